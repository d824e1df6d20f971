//! Running a command to its end, timed and bounded.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use tokio::time::timeout;

use super::PATIENCE;

pub struct Finished {
    pub stdout: String,
    /// The whole process, from before its start until it was reaped.
    pub seconds: f64,
}

pub async fn run(command: Command, arguments: &[&str]) -> Result<Finished> {
    run_within(PATIENCE, command, arguments).await
}

/// Past the `limit` the process is killed, and the error is a [`tokio::time::error::Elapsed`].
pub async fn run_within(limit: Duration, command: Command, arguments: &[&str]) -> Result<Finished> {
    let shown = format!("`{} {}`", command.get_program().display(), arguments.join(" "));
    let mut command = tokio::process::Command::from(command);
    command.args(arguments).kill_on_drop(true);
    let start = Instant::now();
    let ended = timeout(limit, command.output()).await.with_context(|| format!("{shown} hung"))?;
    let seconds = start.elapsed().as_secs_f64();
    let output = ended.with_context(|| format!("cannot run {shown}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{shown} ended with {}: {}", output.status, complaint.trim());
    Ok(Finished { stdout: String::from_utf8(output.stdout)?, seconds })
}
