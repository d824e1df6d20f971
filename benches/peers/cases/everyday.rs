//! The commands that people type all day, on an empty cluster and behind a million waiting tasks.

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use muster_model::{Command, Cpus, JobId, JobSpec};

use crate::{
    load::IN_FLIGHT,
    machine::PATIENCE,
    muster::{Cluster, no_op_job},
    report::{Row, Target::AtMost},
    series::{Series, Unit::Seconds, median},
};

const BACKLOG_TASKS: u32 = 1_000_000;
/// Into how many jobs the backlog is divided.
const BACKLOG_JOBS: [u32; 3] = [1, 1_000, 100_000];
const CALLS: usize = 15;

/// `DONE` is a job that has finished, and `WAITING` one at the end of the line.
const COMMANDS: &[&str] = &[
    "status",
    "nodes",
    "queues",
    "users",
    "usage",
    "jobs",
    "jobs --state running",
    "job WAITING",
    "why WAITING",
    "tasks DONE",
    "logs DONE",
    "wait DONE",
    "events",
    "events --job WAITING",
    "change WAITING --name other",
    "reservation list",
    "reservation create --dry-run --arrival +1d --deadline +2d --duration 1h",
    "submit --cpus 2 -- /bin/true",
    "submit --wait --priority 1 -- /bin/true",
];

pub async fn everyday() -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for jobs in BACKLOG_JOBS {
        let (empty, busy) = (Site::behind(0).await?, Site::behind(jobs).await?);
        for command in COMMANDS {
            let (mut alone, mut behind) = (Vec::new(), Vec::new());
            for _ in 0..CALLS {
                alone.push(empty.time(command).await?);
                behind.push(busy.time(command).await?);
            }
            let series = |name, seconds| Some(Series::given(name, Seconds, median(seconds)?));
            let (behind, alone) = series("Muster", behind).zip(series("empty", alone)).context("no calls")?;
            rows.push(Row::relative(format!("{command}, behind {jobs} jobs"), &behind, &alone, AtMost(5.0)));
        }
        empty.close().await?;
        busy.close().await?;
    }
    Ok(rows)
}

/// A node of three cpus. One task holds two of them for good, and the backlog waits for those.
struct Site {
    cluster: Cluster,
    done: String,
    waiting: String,
    blocker: JobId,
}

impl Site {
    async fn behind(jobs: u32) -> Result<Self> {
        let mut cluster = Cluster::start(1).await?;
        cluster.add_agent(3).await?;
        let done = cluster.run(&["submit", "--wait", "--", "/bin/echo", "done"]).await?.stdout.trim().into();
        let submit = async |spec: &JobSpec| cluster.client.submit(spec, None).await;
        let blocker = submit(&sleepers(1)).await?.id;
        let part = sleepers(BACKLOG_TASKS / jobs.max(1));
        stream::iter(0..jobs)
            .map(|_| submit(&part))
            .buffer_unordered(IN_FLIGHT)
            .try_collect::<Vec<_>>()
            .await?;
        let waiting = submit(&sleepers(1)).await?.id.to_string();
        Ok(Self { cluster, done, waiting, blocker })
    }

    /// A task outlives its agent, so the one that runs is stopped, and nothing let in behind it.
    async fn close(self) -> Result<()> {
        self.cluster.run(&["node", "drain", "agent-0"]).await?;
        self.cluster.client.cancel(self.blocker).await?;
        self.cluster.client.wait(self.blocker, PATIENCE).await?;
        Ok(())
    }

    async fn time(&self, command: &str) -> Result<f64> {
        let command = command.replace("DONE", &self.done).replace("WAITING", &self.waiting);
        Ok(self.cluster.run(&Vec::from_iter(command.split(' '))).await?.seconds)
    }
}

fn sleepers(tasks: u32) -> JobSpec {
    let mut job = no_op_job();
    let (_, group) = &mut job.groups.0[0];
    group.command = Command::Program(vec!["/bin/sleep".into(), "600".into()]);
    (group.count, group.cpus) = (Some(tasks), Some(Cpus(2 * Cpus::ONE.0)));
    job
}
