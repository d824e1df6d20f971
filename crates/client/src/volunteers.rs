//! The API's routes for volunteers and apps.

use http::Method;
use muster_model::api::{VolunteerView, VolunteersQuery};

use crate::{Client, Error, call::Call};

impl Client {
    /// One page of volunteers.
    pub async fn volunteers(&self, query: &VolunteersQuery) -> Result<Vec<VolunteerView>, Error> {
        self.fetch(Call::new(Method::GET, "/v1/volunteers").query(query)).await
    }
}
