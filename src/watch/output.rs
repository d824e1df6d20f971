//! Reading one stream of a job's output, page after page.

use muster_client::{Client, Error, LogsPage};
use muster_model::{JobId, api::LogsQuery, limits};

use super::PACE;

/// A page this large suggests that more is already waiting.
const BACKLOG_BYTES: usize = limits::OUTPUT_READ_BYTES as usize / 4;

/// A place in a job's output.
pub struct Output<'a> {
    client: &'a Client,
    job: JobId,
    /// The next request, until everything has been read.
    query: Option<LogsQuery>,
    /// Whether tasks may still be writing.
    live: bool,
    caught_up: bool,
}

impl<'a> Output<'a> {
    /// The start of the output that `query` selects.
    pub fn new(client: &'a Client, job: JobId, query: LogsQuery) -> Self {
        Self { client, job, live: query.follow, query: Some(query), caught_up: false }
    }

    /// The next page, if there is one.
    pub async fn next(&mut self) -> Result<Option<LogsPage>, Error> {
        let Some(query) = self.query.take() else { return Ok(None) };
        if self.live && self.caught_up {
            // A pause that lets output gather, and that the job's end cuts short.
            self.live = !self.client.wait(self.job, PACE).await?.state.is_final();
        }
        let page = self.client.logs(self.job, &query).await?;
        self.caught_up = page.bytes.len() < BACKLOG_BYTES;
        self.query = page.next.clone().map(|cursor| LogsQuery { cursor: Some(cursor), ..query });
        Ok(Some(page))
    }
}
