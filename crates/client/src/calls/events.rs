//! Reading events, a page after another.

use http::Method;
use muster_model::api::{EventsPage, EventsQuery};

use crate::{Client, Error, call::Call};

impl Client {
    /// One page of events. `query` is moved on past it, so calling again misses and repeats nothing,
    /// whichever server answers.
    pub async fn next_events(&self, query: &mut EventsQuery) -> Result<EventsPage, Error> {
        let call = Call::new(Method::GET, "/v1/events").query(query);
        let page: EventsPage = self.fetch(call.held(query.wait.unwrap_or_default().into())).await?;
        query.after = Some(page.next);
        Ok(page)
    }
}
