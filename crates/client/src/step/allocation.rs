//! A new job that is only an allocation, for as long as its caller stays.

use std::time::Duration;

use futures_util::future::try_join_all;
use muster_model::{
    Bare, Command, JobId, JobSpec,
    api::{StepQuery, Submitted},
};

use super::{Interrupts, Step};
use crate::{Client, Error};

/// A wait that is longer than this is worth a word.
const PROMPT: Duration = Duration::from_millis(500);
/// Giving up must not take long. The node releases an allocation that nobody comes for.
const CANCEL_PATIENCE: Duration = Duration::from_secs(2);

/// An attended allocation.
#[derive(Debug)]
pub struct Allocation {
    client: Client,
    /// Its job, and why that may never start.
    pub job: Submitted,
    tasks: Vec<StepQuery>,
}

impl Allocation {
    /// Submits `spec`, with an attended allocation in place of each of its commands.
    pub async fn request(client: &Client, mut spec: JobSpec) -> Result<Self, Error> {
        spec.name = Some(spec.title());
        let mut tasks = Vec::new();
        for (name, group) in &mut spec.groups.0 {
            (group.command, group.bare, group.rerun) =
                (Command::default(), Some(Bare::Attended), Some(false));
            tasks.extend((0..group.tasks()).map(|position| StepQuery {
                group: Some(name.clone()),
                task: Some(group.index_at(position)),
                wait: true,
                ..StepQuery::default()
            }));
        }
        Ok(Self { client: client.clone(), job: client.submit(&spec, None).await?, tasks })
    }

    /// Its job's id.
    pub fn id(&self) -> JobId {
        self.job.id
    }

    /// Waits for it, and opens a step in each of its tasks. If that takes a while, `meanwhile` runs. A signal
    /// to stop cancels it, and gives the status to exit with.
    pub async fn enter(
        &self,
        interrupts: &mut Interrupts,
        meanwhile: impl Future<Output = ()>,
    ) -> Result<Result<Vec<Step>, u8>, Error> {
        let attach = self.tasks.iter().map(|task| self.client.attach(self.id(), task.clone()));
        let meanwhile = async {
            tokio::time::sleep(PROMPT).await;
            meanwhile.await;
            std::future::pending().await
        };
        let entered = tokio::select! {
            steps = try_join_all(attach) => steps.map(Ok),
            status = interrupts.stop() => Ok(Err(status)),
            never = meanwhile => never,
        };
        if !matches!(entered, Ok(Ok(_))) {
            self.cancel().await;
        }
        entered
    }

    /// Gives it up at once. Closing its steps does so too.
    pub async fn cancel(&self) {
        let _ = tokio::time::timeout(CANCEL_PATIENCE, self.client.cancel(self.id())).await;
    }
}
