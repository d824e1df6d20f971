//! Jobs that are of no use without the proxy's caller, and so end with it.

use std::{collections::BTreeSet, sync::Arc};

use futures_util::future::join_all;
use muster_client::{Client, Error};
use muster_model::{JobId, JobSpec, api::Submitted};
use tokio::sync::Mutex;

use crate::{show, watch};

/// The unfinished jobs that are cancelled when the proxy stops.
#[derive(Clone)]
pub struct Tether {
    client: Client,
    jobs: Arc<Mutex<BTreeSet<JobId>>>,
}

impl Tether {
    pub fn new(client: Client) -> Self {
        Self { client, jobs: Arc::default() }
    }

    /// Submits a job and notes it, even if the caller goes away before the answer comes.
    pub async fn submit(self, spec: JobSpec) -> anyhow::Result<Submitted> {
        let mut jobs = self.jobs.clone().lock_owned().await;
        let submit = async move {
            let submitted = self.client.submit(&spec, None).await?;
            jobs.insert(submitted.id);
            tokio::spawn(self.forget_once_finished(submitted.id));
            Ok::<_, Error>(submitted)
        };
        Ok(tokio::spawn(submit).await??)
    }

    async fn forget_once_finished(self, id: JobId) {
        if watch::until_finished(&self.client, id, None).await.is_ok() {
            self.jobs.lock().await.remove(&id);
        }
    }

    pub async fn cancel_all(&self) {
        let cancel = async |&id| {
            if let Err(error) = self.client.cancel(id).await {
                show::error(format_args!("job {id} could not be cancelled: {error}"));
            }
        };
        join_all(self.jobs.lock().await.iter().map(cancel)).await;
    }
}
