//! `srun` outside any job. For one node it makes two requests on one connection, and waits for two commits.

use std::path::Path;

use anyhow::{Context, ensure};
use muster_client::{
    Client,
    step::{Allocation, Interrupts},
};
use muster_model::{Command, GPU, OsText};

use super::{Ready, plan::Tasks, promptly, streams::Streams, watch};
use crate::{Outcome, allocation::Request, options::Given, terminal::notice, values::JobRef};

pub async fn run(given: &Given, streams: &Streams, wishes: watch::Wishes) -> Outcome {
    ensure!(!given.has("relative"), "--relative needs a job to run in");
    let program = Path::new(&given.operands[0]).file_name().unwrap_or_default().to_string_lossy();
    let client = Client::find(None)?;
    let mut request = Request::new(given, &program, &client).await?;
    request.group.command = Command::Program(given.operands.iter().cloned().map(OsText::from).collect());
    request.warn(given)?;
    let layout = request.layout.clone();
    let tasks = Tasks::of(given, layout.tasks, layout.nodes)?;
    streams.check(layout.tasks)?;
    let spec = request.into_spec()?;
    let job_name = spec.title();

    let mut interrupts = Interrupts::catch()?;
    let allocation = Allocation::request(&client, spec).await.context("Unable to allocate resources")?;
    let id = allocation.id();
    for warning in &allocation.job.warnings {
        notice(format_args!("warning: the job waits until the cluster changes: {warning}"));
    }
    let mut has_waited = false;
    let mention_wait = async {
        has_waited = !given.has("quiet");
        has_waited.then(|| notice(format_args!("job {id} queued and waiting for resources")));
    };
    let outcome = async {
        let entered =
            promptly(given, "allocate resources", allocation.enter(&mut interrupts, mention_wait)).await?;
        anyhow::Ok(entered?)
    };
    let outcome = match outcome.await {
        Ok(Ok(steps)) => {
            has_waited.then(|| notice(format_args!("job {id} has been allocated resources")));
            let gpus = layout.resources.get(GPU).map(|&count| Vec::from_iter(0..count as u32));
            let berths =
                (0..layout.nodes).map(|at| tasks.berth(at, at, gpus.clone().filter(|_| tasks.binds_gpus())));
            let (job, parts) = (JobRef { job: id, tasks: None }, steps.into_iter().zip(berths).collect());
            let ready = Ready { job, job_name, number: 0, env: Default::default(), cwd: None, parts };
            watch::see_through(given, ready, streams, wishes.without_time_limit(), &mut interrupts).await
        }
        Ok(Err(status)) => {
            notice(format_args!("Job allocation {id} has been revoked"));
            Ok(status.into())
        }
        Err(error) => Err(error),
    };
    if outcome.is_err() {
        allocation.cancel().await;
    }
    outcome
}
