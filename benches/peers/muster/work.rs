//! The work that a cluster is given, and the checks that it was done.

use std::fs;

use anyhow::{Result, ensure};
use muster_model::{Command, Environment, GroupSpec, Groups, JobSpec, api::JobsQuery};

use super::Cluster;
use crate::{
    load,
    machine::{ENVIRONMENT, NO_OP},
};

/// A job of one task, as the command line would submit it.
pub fn no_op_job() -> JobSpec {
    let group = GroupSpec { command: Command::Program(vec![NO_OP.into()]), ..GroupSpec::default() };
    JobSpec {
        cwd: Some("/".into()),
        env: Environment(ENVIRONMENT.map(|(name, value)| (name.into(), value.into())).into()),
        groups: Groups(vec![(GroupSpec::DEFAULT_NAME.into(), group)]),
        ..JobSpec::default()
    }
}

impl Cluster {
    /// The seconds to submit an array.
    pub async fn submit_array(&self, tasks: u32) -> Result<f64> {
        Ok(self.run(&["submit", &format!("--count={tasks}"), "--", NO_OP]).await?.seconds)
    }

    /// Tasks a second, from submitting an array to seeing it finished. It must be the cluster's only job.
    pub async fn array_rate(&self, tasks: u32) -> Result<f64> {
        let finished = self.run(&["submit", "--wait", &format!("--count={tasks}"), "--", NO_OP]).await?;
        self.expect_succeeded(tasks).await?;
        Ok(f64::from(tasks) / finished.seconds)
    }

    /// The seconds to submit and wait for one task.
    pub async fn run_one(&self) -> Result<f64> {
        Ok(self.run(&["submit", "--wait", "--", NO_OP]).await?.seconds)
    }

    /// The seconds to submit and wait for tasks that each depend on the one before.
    pub async fn run_chain(&self, tasks: u32) -> Result<f64> {
        self.write_chain(tasks)?;
        Ok(self.run(&["submit", "--wait", "chain.toml"]).await?.seconds)
    }

    /// Writes such a job as `chain.toml`.
    pub fn write_chain(&self, tasks: u32) -> Result<()> {
        Ok(fs::write(self.path("chain.toml"), (0..tasks).map(chained_group).collect::<String>())?)
    }

    /// Separate jobs accepted a second. The cluster must be new, and have no agent.
    pub async fn accept_rate(&self) -> Result<f64> {
        let job = no_op_job();
        let served = load::apply(async |_| Ok(self.client.submit(&job, None).await.map(drop)?)).await?;
        self.expect_pending(served.requests).await?;
        Ok(served.per_second)
    }

    pub async fn expect_pending(&self, tasks: u64) -> Result<()> {
        let pending = self.client.status().await?.jobs.tasks_pending;
        ensure!(pending == tasks, "Muster has {pending} tasks waiting, and was given {tasks}");
        Ok(())
    }

    pub async fn expect_succeeded(&self, tasks: u32) -> Result<()> {
        let jobs = self.client.jobs(&JobsQuery { all: true, ..JobsQuery::default() }).await?;
        let succeeded: u64 = jobs.iter().map(|job| job.tasks.succeeded).sum();
        ensure!(succeeded == u64::from(tasks), "Muster finished {succeeded} tasks of {tasks}");
        Ok(())
    }
}

fn chained_group(number: u32) -> String {
    let before = number.checked_sub(1).map(|before| format!("'hop{before}'")).unwrap_or_default();
    format!("[groups.hop{number}]\ncommand = ['{NO_OP}']\nafter = [{before}]\n")
}
