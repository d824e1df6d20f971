//! The API's routes for volunteers and apps.

use http::Method;
use muster_model::api::{AppView, NodeWhy, Publication, RemoveAppQuery, VolunteerView, VolunteersQuery};

use super::WHY_HOLD;
use crate::{
    Client, Error,
    call::{Call, escape},
};

fn app_call(method: Method, name: &str) -> Call<'static> {
    Call::new(method, format!("/v1/apps/{}", escape(name)))
}

impl Client {
    /// Every app.
    pub async fn apps(&self) -> Result<Vec<AppView>, Error> {
        self.fetch(Call::new(Method::GET, "/v1/apps")).await
    }

    /// An app.
    pub async fn app(&self, name: &str) -> Result<AppView, Error> {
        self.fetch(app_call(Method::GET, name)).await
    }

    /// Publishes a version of an app. A repeat changes nothing.
    pub async fn publish(&self, name: &str, publication: &Publication) -> Result<AppView, Error> {
        self.fetch(app_call(Method::POST, name).json(publication)).await
    }

    /// Removes one version of an app, or all.
    pub async fn remove_app(&self, name: &str, version: Option<u32>) -> Result<(), Error> {
        self.send(&app_call(Method::DELETE, name).query(&RemoveAppQuery { version })).await.map(drop)
    }

    /// Why a node is given no work.
    pub async fn why_node(&self, name: &str) -> Result<NodeWhy, Error> {
        self.fetch(Call::new(Method::GET, format!("/v1/nodes/{}/why", escape(name))).held(WHY_HOLD)).await
    }

    /// One page of volunteers.
    pub async fn volunteers(&self, query: &VolunteersQuery) -> Result<Vec<VolunteerView>, Error> {
        self.fetch(Call::new(Method::GET, "/v1/volunteers").query(query)).await
    }
}
