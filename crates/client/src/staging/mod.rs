//! Moving files to and from the cluster, a block at a time.
//!
//! A block is one request, which is safe to repeat. So a transfer rides through a failover, resumes
//! where it was cut short, and holds only a few blocks in memory.

mod cache;
mod folder;
mod inputs;
mod progress;
mod receive;
mod send;

use std::{io, path::Path, sync::Arc, time::Duration};

use muster_model::{
    JobId,
    files::{Checksum, ListingQuery, UploadQuery},
};
use tokio::sync::Semaphore;

pub use self::{
    cache::Cache,
    folder::{Folder, Owner},
    progress::{Progress, Tally},
    send::{Item, Source},
};
use crate::{Client, Error};

/// Blocks in memory at a time, over all that share a [`Transfers`].
const BLOCKS_IN_FLIGHT: usize = 4;
/// Files that one transfer works on at a time.
const FILES_IN_FLIGHT: usize = 8;
/// How long a server may take to gather what it is asked for from the others.
const SERVER_HOLD: Duration = Duration::from_secs(30);

/// Uploads and downloads that share a bound on their memory. So do its clones.
#[derive(Clone, Debug)]
pub struct Transfers {
    client: Client,
    cache: Option<Arc<Cache>>,
    progress: Progress,
    room: Arc<Semaphore>,
    /// A download stops once it has been listed more bytes than this.
    most_bytes: u64,
}

impl Transfers {
    /// Transfers that keep what they download in `cache`, and look there first.
    pub fn new(client: Client, cache: Option<Cache>) -> Self {
        let room = Semaphore::new(BLOCKS_IN_FLIGHT).into();
        Self { client, cache: cache.map(Arc::new), progress: Progress::default(), room, most_bytes: u64::MAX }
    }

    /// The same, refusing as too large a download of more than so many bytes before it has written them.
    pub fn up_to(self, most_bytes: u64) -> Self {
        Self { most_bytes, ..self }
    }

    /// The same, counted in `progress`.
    pub fn reporting_to(&self, progress: &Progress) -> Self {
        Self { progress: progress.clone(), ..self.clone() }
    }
}

impl Client {
    /// Uploads the files and folders at `paths`, which lie inside `folder`, as one bundle of the caller's.
    pub async fn upload(
        &self,
        folder: &Path,
        paths: Vec<Vec<u8>>,
        progress: &Progress,
    ) -> Result<Checksum, Error> {
        let folder = folder.to_owned();
        let items = on_disk(move || inputs::gather(&folder, &paths)).await?;
        progress.expect(&items);
        self.transfers(progress).send(UploadQuery::default(), items).await
    }

    /// Downloads a job's accepted outputs, as `GROUP/INDEX/NAME` in `folder`. A file that is already
    /// there, in whole or in part, is not downloaded again.
    pub async fn fetch_outputs(
        &self,
        job: JobId,
        query: &ListingQuery,
        folder: &Path,
        progress: &Progress,
    ) -> Result<Tally, Error> {
        let route = format!("/v1/jobs/{job}/outputs");
        let transfers = self.transfers(progress);
        // Before the folder is made, so that a refusal leaves nothing behind.
        let first = transfers.list(&route, query).await?;
        if first.next.is_some() || !first.parts.is_empty() {
            std::fs::create_dir_all(folder).map_err(Error::file("create", folder))?;
            transfers.receive_from(first, &route, query.clone(), &Folder::open(folder, None)?).await?;
        }
        Ok(progress.tally())
    }

    fn transfers(&self, progress: &Progress) -> Transfers {
        Transfers::new(self.clone(), None).reporting_to(progress)
    }
}

/// Does `work` on a thread that may wait for the disk.
pub async fn on_disk<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(done) => done,
        // The runtime is shutting down, and the caller with it.
        Err(_) => std::future::pending().await,
    }
}

fn refusal(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, why.into())
}
