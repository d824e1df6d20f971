//! What the tests stand on. A [`Cluster`] is [`Daemon`]s in a [`Sandbox`], and people reach it from
//! [`Terminal`]s. Every wait is for a condition and has a deadline.

mod audience;
mod cgroup;
mod cluster;
mod daemon;
mod disk;
mod gate;
mod http;
mod invocation;
mod job;
mod load;
mod network;
mod patience;
mod pid;
mod process;
mod pty;
mod quorum;
mod sandbox;
mod server;
mod terminal;

use std::{
    io::{self, Write},
    path::Path,
};

use muster_client::ClusterFile;
use muster_model::ConnectionString;
pub use muster_model::{AttemptState, api::State};
pub use rustix::process::Signal;

pub use self::{
    audience::Audience,
    cgroup::Cgroup,
    cluster::Cluster,
    daemon::Daemon,
    disk::SmallDisk,
    invocation::Invocation,
    job::Job,
    load::Load,
    network::{Host, Network},
    patience::{eventually, in_one_of_a_few_tries, until},
    pid::Pid,
    process::Process,
    pty::Pty,
    sandbox::{Sandbox, bytes_under, files_under},
    server::Server,
    terminal::Terminal,
};

/// Says that this machine cannot run the current test.
#[expect(clippy::explicit_write, reason = "what `eprintln!` prints is hidden when a test passes")]
pub fn skip(needs: &str) {
    let test = std::thread::current();
    writeln!(io::stderr(), "SKIPPED {}: it needs {needs}", test.name().unwrap_or("a test")).unwrap();
}

/// Where a program is, if it is installed.
pub fn on_path(program: &str) -> Option<std::path::PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(program))
        .find(|it| it.is_file())
}

/// Asserts that `text` contains `part`, and shows both if it does not.
pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// The connection string in a cluster file.
#[track_caller]
pub fn connection_in(file: &Path) -> ConnectionString {
    ClusterFile::read(file).unwrap().connection
}

/// Where `text` first occurs in a file's `bytes`.
#[track_caller]
pub fn offset_of(text: &str, bytes: &[u8]) -> usize {
    bytes.windows(text.len()).position(|window| window == text.as_bytes()).unwrap()
}
