//! Uploading all captured output before the node leaves, a bundle for each job.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use muster_client::{
    Backoff, Error,
    staging::{Item, Transfers, on_disk},
};
use muster_model::{JobId, api::ProblemCode, files::UploadQuery};
use tokio::sync::Mutex;

use crate::output::OutputStore;

const JOBS_AT_A_TIME: usize = 8;
const PAUSES: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(60));

#[derive(Clone, Debug)]
pub struct Handover {
    transfers: Transfers,
    output: OutputStore,
    /// How many bytes of each job have been handed over. Output only ever grows.
    done: Arc<Mutex<BTreeMap<JobId, u64>>>,
}

fn size_of(segments: &[Item]) -> u64 {
    segments.iter().filter_map(|segment| Some(segment.source.as_ref()?.size)).fold(0, u64::saturating_add)
}

impl Handover {
    pub fn new(transfers: Transfers, output: OutputStore) -> Self {
        Self { transfers, output, done: Arc::default() }
    }

    pub async fn run_until_done(self) {
        let mut backoff = Backoff::new(PAUSES.0, PAUSES.1);
        while let Err(error) = self.clone().run().await {
            tracing::warn!(
                event = "hand_over_failed",
                "cannot upload the tasks' output, and will try again: {error}"
            );
            backoff.pause().await;
        }
    }

    pub async fn run(self) -> Result<(), Error> {
        let mut done = self.done.lock().await;
        let output = self.output.clone();
        let mut jobs = on_disk(move || output.segments()).await;
        jobs.retain(|job, segments| done.get(job) != Some(&size_of(segments)));
        let sends = stream::iter(jobs).map(|(job, segments)| self.send(job, segments));
        let mut sent = sends.buffer_unordered(JOBS_AT_A_TIME).boxed();
        while let Some((job, size)) = sent.try_next().await? {
            done.insert(job, size);
        }
        Ok(())
    }

    async fn send(&self, job: JobId, segments: Vec<Item>) -> Result<(JobId, u64), Error> {
        let size = size_of(&segments);
        match self.transfers.send(UploadQuery { job: Some(job), ticket: None }, segments).await {
            // The job has been purged.
            Err(Error::Refused(problem)) if problem.code == ProblemCode::NotFound => Ok((job, size)),
            sent => sent.map(|_| (job, size)),
        }
    }
}
