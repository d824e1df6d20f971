//! The cluster that `run` brings along where there is no other. It leaves nothing behind.

use std::{
    fs::Permissions,
    net::{Ipv4Addr, SocketAddr},
    os::unix::fs::PermissionsExt,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::Context;
use muster_client::{Client, Error};
use muster_model::{
    Address, JobSpec,
    api::{JobsQuery, Submitted},
    limits,
};

use super::{flags::NodeFlags, machine::Machine};
use crate::{
    exit::{BadInput, Outcome},
    watch,
};

/// How long leftover tasks are waited for. One that ignores SIGTERM longer is still killed, by its
/// runner, at the end of its grace period.
const FAREWELL: Duration = Duration::from_secs(1);
/// How often to look whether the node has registered, which takes one sync.
const REGISTRATION_POLL: Duration = Duration::from_millis(1);

/// Starts a cluster, hands `work` a client of it, and removes it again.
pub async fn with_cluster(work: impl AsyncFnOnce(&Client) -> Outcome) -> Outcome {
    with_cluster_of(NodeFlags::default(), async |client, _| work(client).await).await
}

/// The same with this `node`. `work` is also handed the folder that holds the cluster file.
pub async fn with_cluster_of(node: NodeFlags, work: impl AsyncFnOnce(&Client, &Path) -> Outcome) -> Outcome {
    let folder = tempfile::Builder::new()
        .prefix("muster-run-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir()
        .context("cannot make a folder for the embedded cluster")?;
    let listen = Some(Address::Ip(SocketAddr::from((Ipv4Addr::LOCALHOST, 0))));
    let config = muster_server::Config { data: folder.path().into(), listen, ..Default::default() };
    let machine = Machine::start(config, node).await?;
    let work = async {
        let client = Client::in_folder(folder.path())?;
        let outcome = work(&client, folder.path()).await;
        let cancelled = cancel_leftovers(&client).await;
        let status = outcome?;
        cancelled?;
        Ok(status)
    };
    machine.serve_during(work, Err).await?
}

/// Returns once the cluster's node has registered.
pub async fn await_node(client: &Client) -> Result<(), Error> {
    while client.nodes().await?.is_empty() {
        tokio::time::sleep(REGISTRATION_POLL).await;
    }
    Ok(())
}

/// Submits a job, or refuses it. No other node will ever join, so what does not fit would wait for ever.
pub async fn submit(client: &Client, spec: &JobSpec) -> anyhow::Result<Submitted> {
    if spec.hold == Some(true) {
        return Err(BadInput("nobody could release a job that is held on an embedded cluster".into()).into());
    }
    await_node(client).await?;
    // Held at first, so that the groups that do fit have not started when another is refused.
    let held = (spec.groups.0.len() > 1).then(|| JobSpec { hold: Some(true), ..spec.clone() });
    let submitted = client.submit(held.as_ref().unwrap_or(spec), None).await?;
    if let Some(reason) = submitted.warnings.first() {
        return Err(BadInput(format!("this job can never run on this machine: {reason}")).into());
    }
    if held.is_some() {
        client.release(submitted.id).await?;
    }
    Ok(submitted)
}

/// Tasks outlive their agent, so whatever still runs is stopped first: a job that was given up on,
/// or one that a task submitted.
async fn cancel_leftovers(client: &Client) -> Result<(), Error> {
    loop {
        let jobs = client.jobs(&JobsQuery::default()).await?;
        for job in &jobs {
            client.cancel(job.id).await?;
        }
        let deadline = Instant::now() + FAREWELL;
        for job in &jobs {
            watch::until_finished(client, job.id, Some(deadline)).await?;
        }
        if jobs.len() < limits::PAGE_ROWS {
            return Ok(());
        }
    }
}
