//! `scale` and `peers`, and waiting for an update.

use std::time::Duration;

use clap::Args;
use muster_client::Client;
use muster_model::{
    JobId,
    api::{JobDetail, ScaleRequest},
};

use super::Target;
use crate::{
    exit::{DONE, Outcome},
    job,
    show::Format,
};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Args)]
pub struct ScaleArgs {
    /// The service
    id: JobId,
    /// A group, and how many tasks it is to have
    #[arg(value_name = "GROUP=N", required = true, value_parser = size)]
    counts: Vec<(String, u32)>,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub struct PeersArgs {
    /// The service; inside one of its tasks, that one by default
    id: Option<JobId>,
    /// Only this group's tasks
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    #[command(flatten)]
    format: Format,
}

fn size(text: &str) -> Result<(String, u32), &'static str> {
    let parsed = text.split_once('=').and_then(|(group, count)| Some((group.into(), count.parse().ok()?)));
    parsed.ok_or("write GROUP=N, as in web=4")
}

impl ScaleArgs {
    pub async fn run(self, target: &Target) -> Outcome {
        let request = ScaleRequest { counts: job::table_of("scale", self.counts)? };
        let job = target.client()?.scale(self.id, &request).await?;
        let sizes = request.counts.iter().map(|(group, count)| format!("{group}={count}"));
        self.format
            .confirm(&job, format!("job {} is scaled to {}", job.id, sizes.collect::<Vec<_>>().join(", ")))?;
        DONE
    }
}

impl PeersArgs {
    pub async fn run(self, target: &Target) -> Outcome {
        let id = self
            .id
            .or_else(muster_client::own_job)
            .ok_or(crate::exit::BadInput("give the id of a service".into()))?;
        let client = target.client()?;
        let mut peers = client.peers(id).await?;
        if let Some(group) = self.group {
            peers.retain(|peer| peer.task.group == group);
            if peers.is_empty() && client.job(id).await?.groups.iter().all(|it| it.name != group) {
                anyhow::bail!("job {id} has no group {group:?}");
            }
        }
        self.format.list(&peers, "no task has an address yet")?;
        DONE
    }
}

/// Waits until a service's update is complete, and fails if it is stopped.
pub async fn await_update(client: &Client, id: JobId) -> anyhow::Result<JobDetail> {
    loop {
        let job = client.job(id).await?;
        anyhow::ensure!(!job.summary.state.is_final(), "job {id} has finished");
        match job.service.as_ref() {
            Some(service) if service.updating => tokio::time::sleep(POLL_INTERVAL).await,
            Some(muster_model::api::ServiceView { update_stopped: Some(why), .. }) => {
                anyhow::bail!("job {id}: {why}")
            }
            _ => return Ok(job),
        }
    }
}
