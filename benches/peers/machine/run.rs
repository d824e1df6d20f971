//! Running a command to its end, timed and bounded.

use std::{
    cell::Cell,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use tokio::time::timeout;

use super::{PATIENCE, daemon::status_bytes};

pub struct Finished {
    pub stdout: String,
    /// The whole process, from before its start until it was reaped.
    pub seconds: f64,
}

pub async fn run(command: Command, arguments: &[&str]) -> Result<Finished> {
    run_within(PATIENCE, command, arguments).await
}

/// The same, with the most memory that the process held, in bytes. The kernel forgets that mark when
/// the process ends, so it is read until then.
pub async fn run_measured(command: Command, arguments: &[&str]) -> Result<(Finished, f64)> {
    let (pid, mut peak) = (Cell::new(None), None);
    let watch = async {
        loop {
            tokio::time::sleep(Duration::from_millis(5)).await;
            peak = pid.get().and_then(|pid| status_bytes(pid, "VmHWM:").ok()).or(peak);
        }
    };
    let finished = tokio::select! {
        finished = run_telling(PATIENCE, command, arguments, &pid) => finished?,
        never = watch => never,
    };
    Ok((finished, peak.context("the process ended before its memory was read")?))
}

/// Past the `limit` the process is killed, and the error is a [`tokio::time::error::Elapsed`].
pub async fn run_within(limit: Duration, command: Command, arguments: &[&str]) -> Result<Finished> {
    run_telling(limit, command, arguments, &Cell::default()).await
}

async fn run_telling(
    limit: Duration,
    command: Command,
    arguments: &[&str],
    pid: &Cell<Option<u32>>,
) -> Result<Finished> {
    let shown = format!("`{} {}`", command.get_program().display(), arguments.join(" "));
    let mut command = tokio::process::Command::from(command);
    command.args(arguments).kill_on_drop(true).stdout(Stdio::piped()).stderr(Stdio::piped());
    let start = Instant::now();
    let child = command.spawn().with_context(|| format!("cannot run {shown}"))?;
    pid.set(child.id());
    let ended = timeout(limit, child.wait_with_output()).await.with_context(|| format!("{shown} hung"))?;
    let seconds = start.elapsed().as_secs_f64();
    let output = ended.with_context(|| format!("cannot run {shown}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{shown} ended with {}: {}", output.status, complaint.trim());
    Ok(Finished { stdout: String::from_utf8(output.stdout)?, seconds })
}
