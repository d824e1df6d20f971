//! The conditions that every contender shares: cpus, environment, disk and network.

pub mod network;

mod daemon;
mod run;

use std::{
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Result, ensure};
use nix::{
    sched::{CpuSet, sched_getaffinity, sched_setaffinity},
    sys::statfs::{TMPFS_MAGIC, statfs},
    unistd::Pid,
};
use tempfile::TempDir;

pub use self::{
    daemon::Daemon,
    run::{Finished, run, run_measured, run_within},
};

pub const CPUS: usize = 2;
/// The task that costs nothing but its start.
pub const NO_OP: &str = "/bin/true";
/// A large environment slows every process start, so everyone gets this one.
pub const ENVIRONMENT: [(&str, &str); 2] = [("PATH", "/usr/bin:/bin"), ("LANG", "C")];
/// Whatever takes longer than this has hung.
pub const PATIENCE: Duration = Duration::from_secs(180);

const DISK: &str = env!("CARGO_TARGET_TMPDIR");

/// Confines this process and its children to [`CPUS`] cpus, and checks that syncs reach a disk.
pub fn prepare() -> Result<()> {
    ensure!(statfs(DISK)?.filesystem_type() != TMPFS_MAGIC, "{DISK} is in memory, where syncs are free");
    let this_process = Pid::from_raw(0);
    let allowed = sched_getaffinity(this_process)?;
    let cpus: Vec<_> = (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true)).collect();
    ensure!(cpus.len() >= CPUS, "the benchmark needs {CPUS} cpus");
    let mut chosen = CpuSet::new();
    cpus[..CPUS].iter().try_for_each(|&cpu| chosen.set(cpu))?;
    Ok(sched_setaffinity(this_process, &chosen)?)
}

/// A new folder on a real disk.
pub fn scratch() -> Result<TempDir> {
    Ok(TempDir::with_prefix_in("peers-", DISK)?)
}

/// A command in the shared environment.
pub fn command(program: impl AsRef<OsStr>, folder: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(ENVIRONMENT).current_dir(folder).stdin(Stdio::null());
    command
}

/// Every program of that name on the user's PATH.
pub fn on_path(name: &str) -> impl Iterator<Item = PathBuf> {
    let folders: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    folders.into_iter().filter_map(move |folder| folder.join(name).canonicalize().ok())
}

/// The first line of a program's `--version`.
pub async fn version(program: &Path) -> Result<String> {
    let printed = run(command(program, DISK), &["--version"]).await?.stdout;
    Ok(printed.lines().next().unwrap_or_default().into())
}
