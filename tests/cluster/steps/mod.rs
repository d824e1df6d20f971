//! Reaching into a job that runs: steps, terminals, signals, and requeueing or cancelling its tasks.

mod exec;
mod faults;
mod halts;
mod shell;
mod signals;

use crate::harness::*;

/// A job of one allocation that does nothing until it is cancelled.
fn standing(terminal: &Terminal, keys: &str) -> Job {
    let job = terminal.submit_file(&format!("[groups.main]\nbare = 'standing'\ngrace = '1s'\n{keys}"));
    job.muster("exec --wait").script("true").succeeds();
    job
}
