//! A process that runs in the background until it is dropped.

use std::{
    fs::{self, File},
    os::unix::process::ExitStatusExt,
    process::{Child, Command},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tempfile::NamedTempFile;

const START_LIMIT: Duration = Duration::from_secs(30);
/// Short, since a restart is timed by polling.
const POLL: Duration = Duration::from_millis(2);
/// Enough for an agent to dismiss its runners.
const GRACE: Duration = Duration::from_millis(200);
/// The unit of times in `/proc`.
const TICK: Duration = Duration::from_millis(10);

pub struct Daemon {
    child: Child,
    log: NamedTempFile,
    /// Whether it never became ready, so that its log is worth showing.
    is_suspect: bool,
}

impl Daemon {
    pub fn start(command: &mut Command) -> Result<Self> {
        let log = NamedTempFile::new()?;
        let output = || File::options().append(true).open(&log);
        let child = command.stdout(output()?).stderr(output()?).spawn();
        let child = child.with_context(|| format!("cannot start {}", command.get_program().display()))?;
        Ok(Self { child, log, is_suspect: false })
    }

    /// Repeats `probe` until it succeeds, unless the daemon exits or takes too long.
    pub async fn until<T>(&mut self, probe: impl AsyncFn() -> Result<T>) -> Result<T> {
        let start = Instant::now();
        loop {
            let miss = match probe().await {
                Ok(found) => return Ok(found),
                Err(miss) => miss,
            };
            if self.has_exited() || start.elapsed() > START_LIMIT {
                self.is_suspect = true;
                return Err(miss);
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Waits for a line that begins with `start`, and returns it.
    pub async fn until_it_prints(&mut self, start: &str) -> Result<String> {
        let log = self.log.path().to_owned();
        let find = |text: String| text.lines().find(|line| line.starts_with(start)).map(String::from);
        self.until(async || find(fs::read_to_string(&log)?).context("it printed no such line")).await
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill(Pid::from_raw(self.child.id().cast_signed()), signal)?)
    }

    /// `kill -9`, returning once the process has let go of its files and ports.
    pub fn kill(&mut self) -> Result<()> {
        self.child.kill()?;
        Ok(self.child.wait().map(drop)?)
    }

    pub fn resident_bytes(&self) -> Result<f64> {
        status_bytes(self.child.id(), "VmRSS:")
    }

    pub fn peak_resident_bytes(&self) -> Result<f64> {
        status_bytes(self.child.id(), "VmHWM:")
    }

    /// User and system time so far, of all its threads.
    pub fn cpu_time(&self) -> Result<Duration> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id()))?;
        // They are fields 14 and 15 in proc(5), and the name, which may hold anything, is field 2.
        let after_name = stat.rsplit_once(')').context("the daemon has no name")?.1;
        let ticks = after_name.split_whitespace().skip(11).take(2).map(str::parse::<u32>);
        Ok(TICK * ticks.sum::<Result<u32, _>>()?)
    }

    pub fn log(&self) -> Result<String> {
        Ok(fs::read_to_string(&self.log)?)
    }

    fn has_exited(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }
}

/// A size from a process's status.
pub(super) fn status_bytes(pid: u32, name: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let field = status.lines().find_map(|line| line.strip_prefix(name)?.strip_suffix("kB"));
    Ok(field.context("the process has exited")?.trim().parse::<f64>()? * 1024.0)
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let ended = self.child.try_wait().ok().flatten();
        let crashed = ended.is_some_and(|status| status.signal() != Some(Signal::SIGKILL as i32));
        if crashed || self.is_suspect {
            eprintln!("  a daemon failed, with this log:\n{}", self.log().unwrap_or_default());
        }
        // The pid of a process that was reaped may be another's by now.
        if ended.is_some() {
            return;
        }
        let _ = self.signal(Signal::SIGTERM);
        let asked = Instant::now();
        while !self.has_exited() && asked.elapsed() < GRACE {
            thread::sleep(POLL);
        }
        let _ = self.kill();
    }
}
