//! What the tests stand on. A [`Cluster`] is [`Daemon`]s in a [`Sandbox`], and people reach it from
//! [`Terminal`]s. Every wait is for a condition and has a deadline.

mod cgroup;
mod cluster;
mod daemon;
mod gate;
mod http;
mod invocation;
mod job;
mod patience;
mod pid;
mod process;
mod sandbox;
mod terminal;

use std::io::{self, Write};

pub use muster_model::{AttemptState, api::State};
pub use rustix::process::Signal;

pub use self::{
    cgroup::Cgroup,
    cluster::Cluster,
    daemon::Daemon,
    invocation::Invocation,
    job::Job,
    patience::{eventually, until},
    pid::Pid,
    sandbox::{Sandbox, files_under},
    terminal::Terminal,
};

/// Says that this machine cannot run the current test.
#[expect(clippy::explicit_write, reason = "what `eprintln!` prints is hidden when a test passes")]
pub fn skip(needs: &str) {
    let test = std::thread::current();
    writeln!(io::stderr(), "SKIPPED {}: it needs {needs}", test.name().unwrap_or("a test")).unwrap();
}

/// Asserts that `text` contains `part`, and shows both if it does not.
#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
