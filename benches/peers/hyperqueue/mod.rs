//! HyperQueue: a server with its journal on, and one worker.

mod trials;

use std::{fs, path::PathBuf, process::Command, time::Duration};

use anyhow::{Result, ensure};
use serde_json::Value;
use tempfile::TempDir;
use tokio::time::error::Elapsed;

pub use self::trials::Trials;
use crate::machine::{self, CPUS, Daemon, NO_OP};

/// HyperQueue is at its fastest when it keeps no output, so it is spared what Muster does.
const SUBMIT_AND_WAIT: [&str; 4] = ["submit", "--wait", "--stdout=none", "--stderr=none"];
/// `submit --wait` now and then misses the end of a tiny job, and waits for ever.
const TINY_JOB_LIMIT: Duration = Duration::from_secs(2);

pub struct Release {
    pub name: String,
    program: PathBuf,
}

impl Release {
    /// One of each version on PATH.
    pub async fn on_path() -> Result<Vec<Self>> {
        let mut releases = Vec::<Self>::new();
        for program in machine::on_path("hq") {
            let name = machine::version(&program).await?;
            // Other tools are called `hq` too.
            if name.starts_with("hyperqueue") && releases.iter().all(|known| known.name != name) {
                releases.push(Self { name, program });
            }
        }
        Ok(releases)
    }
}

pub struct HyperQueue {
    daemons: Vec<Daemon>,
    program: PathBuf,
    folder: TempDir,
}

impl HyperQueue {
    pub async fn start(release: &Release) -> Result<Self> {
        let mut hq =
            Self { daemons: Vec::new(), program: release.program.clone(), folder: machine::scratch()? };
        hq.add_daemon(&["server", "start", "--host=127.0.0.1", "--journal=journal"], 0).await?;
        hq.add_daemon(&["worker", "start", &format!("--cpus={CPUS}")], 1).await?;
        Ok(hq)
    }

    /// The seconds to submit and wait for an array.
    pub async fn run_array(&self, tasks: u32) -> Result<f64> {
        let array = format!("--array=1-{tasks}");
        Ok(machine::run(self.command(), &[&SUBMIT_AND_WAIT[..], &[&array, NO_OP]].concat()).await?.seconds)
    }

    /// The seconds to submit and wait for one task, unless the command hung.
    pub async fn run_one(&self) -> Result<Option<f64>> {
        let arguments = [&SUBMIT_AND_WAIT[..], &[NO_OP]].concat();
        match machine::run_within(TINY_JOB_LIMIT, self.command(), &arguments).await {
            Err(error) if error.is::<Elapsed>() => {
                eprintln!("  not counted: {error:#}");
                Ok(None)
            }
            finished => Ok(Some(finished?.seconds)),
        }
    }

    /// The seconds to submit and wait for tasks that each depend on the one before.
    pub async fn run_chain(&self, tasks: u32) -> Result<f64> {
        fs::write(self.folder.path().join("chain.toml"), (0..tasks).map(chained_task).collect::<String>())?;
        let submitted = machine::run(self.command(), &["job", "submit-file", "chain.toml"]).await?;
        let awaited = machine::run(self.command(), &["job", "wait", "last"]).await?;
        Ok(submitted.seconds + awaited.seconds)
    }

    async fn expect_succeeded(&self, tasks: u32) -> Result<()> {
        let jobs = self.list(&["job", "list", "--all"]).await?;
        let succeeded: u64 = jobs.iter().filter_map(|job| job["task_stats"]["finished"].as_u64()).sum();
        ensure!(succeeded == u64::from(tasks), "HyperQueue finished {succeeded} tasks of {tasks}");
        Ok(())
    }

    /// Starts a daemon, and waits until the server lists that many `workers`.
    async fn add_daemon(&mut self, arguments: &[&str], workers: usize) -> Result<()> {
        let mut daemon = Daemon::start(self.command().args(arguments))?;
        let is_ready = async || {
            ensure!(self.list(&["worker", "list"]).await?.len() == workers, "the worker has not connected");
            Ok(())
        };
        daemon.until(is_ready).await?;
        self.daemons.insert(0, daemon);
        Ok(())
    }

    async fn list(&self, arguments: &[&str]) -> Result<Vec<Value>> {
        let listed = machine::run(self.command(), &[&["--output-mode=json"], arguments].concat()).await?;
        Ok(serde_json::from_str(&listed.stdout)?)
    }

    fn command(&self) -> Command {
        let mut command = machine::command(&self.program, &self.folder);
        command.arg("--server-dir").arg(self.folder.path().join("server"));
        command
    }
}

fn chained_task(id: u32) -> String {
    let before = id.checked_sub(1).map(|before| before.to_string()).unwrap_or_default();
    format!(
        "[[task]]\nid = {id}\ndeps = [{before}]\ncommand = ['{NO_OP}']\nstdout = 'none'\nstderr = 'none'\n"
    )
}
