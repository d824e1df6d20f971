//! The listing of runs across jobs.

use http::Method;
use muster_model::api::{Run, RunsPage, RunsQuery};

use crate::{Client, Error, call::Call};

impl Client {
    /// Every run that `query` selects, from however many pages.
    pub async fn runs(&self, mut query: RunsQuery) -> Result<Vec<Run>, Error> {
        let mut runs = Vec::new();
        loop {
            let page: RunsPage = self.fetch(Call::new(Method::GET, "/v1/runs").query(&query)).await?;
            runs.extend(page.runs);
            query.cursor = page.next;
            if query.cursor.is_none() {
                return Ok(runs);
            }
        }
    }
}
