//! Reading one stream of a job's output, page after page.

use bytes::Bytes;
use muster_client::{Client, Error, LogsPage};
use muster_model::{JobId, api::LogsQuery, limits};
use tokio::sync::mpsc;

use super::{PACE, ranks};
use crate::show::Pipe;

/// A page this large suggests that more is already waiting.
const BACKLOG_BYTES: usize = limits::OUTPUT_READ_BYTES as usize / 4;

#[derive(Clone, Copy, clap::Args)]
pub struct Layout {
    /// Start each line of a gang's output with its member's rank, and follow all members at once
    #[arg(long)]
    pub ranks: bool,
}

/// Some output, and which output after it could not be read.
pub struct Piece {
    pub bytes: Bytes,
    pub gap: Option<String>,
}

impl Layout {
    /// Hands the output that `query` selects to `show`, until it ends or is no longer read.
    pub async fn read(
        self,
        client: &Client,
        job: JobId,
        query: LogsQuery,
        mut show: impl AsyncFnMut(Piece) -> anyhow::Result<Pipe>,
    ) -> anyhow::Result<()> {
        if !self.ranks {
            let mut output = Output::new(client, job, query);
            while let Some(LogsPage { bytes, gap, .. }) = output.next().await?
                && show(Piece { bytes, gap }).await? == Pipe::Open
            {}
            return Ok(());
        }
        let (sender, mut pieces) = mpsc::channel(1);
        let show_all = async {
            while let Some(piece) = pieces.recv().await
                && show(piece).await? == Pipe::Open
            {}
            Ok(())
        };
        tokio::select! {
            biased;
            Err(error) = ranks::read(client, job, query, sender) => Err(error),
            shown = show_all => shown,
        }
    }
}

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
