//! What a command needs around it: a runtime, a log and signals.

use std::{io, thread};

use muster_client::step::is_ignored;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    runtime::Builder,
    signal::unix::{Signal, SignalKind, signal},
};
use tracing::Level;

use crate::{
    exit::{self, Outcome},
    logging::{self, LogFlags, LogFormat},
};

/// Runs a client's `work` on this thread alone, since starting others takes longer than most commands.
pub fn as_client<F: Future<Output = Outcome>>(work: impl FnOnce() -> F) -> Outcome {
    logging::start(Level::WARN, LogFormat::Text);
    block_on(Builder::new_current_thread(), work)
}

/// The fewest threads that a daemon works on. Beyond that it takes half of the cores, and leaves the rest to tasks.
#[derive(Clone, Copy)]
pub enum Threads {
    One = 1,
    /// For a server, where one would have to both answer requests and apply the log.
    Two = 2,
}

/// Runs a daemon's `work`.
pub fn as_daemon<F: Future<Output = Outcome>>(level: Level, work: impl FnOnce() -> F) -> Outcome {
    logging::start(level, LogFormat::Text);
    on_threads(Threads::One, work)
}

/// The same for one that logs what it does, as its flags say.
pub fn as_logging_daemon<F: Future<Output = Outcome>>(
    log: LogFlags,
    fewest: Threads,
    work: impl FnOnce() -> F,
) -> Outcome {
    logging::start(Level::INFO, log.log_format);
    match on_threads(fewest, work) {
        Err(error) if log.log_format == LogFormat::Json => {
            tracing::error!(event = "fatal", "{error:#}");
            Ok(exit::status(&error))
        }
        outcome => outcome,
    }
}

fn on_threads<F: Future<Output = Outcome>>(fewest: Threads, work: impl FnOnce() -> F) -> Outcome {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let mut runtime = Builder::new_multi_thread();
    runtime.worker_threads((cores / 2).max(fewest as usize));
    block_on(runtime, work)
}

/// The future is made here, so that each command touches only the stack that it needs itself.
#[inline(never)]
fn block_on<F: Future<Output = Outcome>>(mut runtime: Builder, work: impl FnOnce() -> F) -> Outcome {
    let runtime = runtime.enable_all().build()?;
    let outcome = runtime.block_on(Box::pin(work()));
    // A thread may be stuck writing to a pipe that nobody reads.
    runtime.shutdown_background();
    outcome
}

/// Raises the limit on open files as far as it goes. Not for a process that starts tasks, which
/// would inherit it.
pub fn allow_many_connections() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

/// Requests to stop. From the moment that this is made, they no longer kill the process.
pub struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
    hangup: Option<Signal>,
}

impl StopSignals {
    /// Catches SIGINT, SIGTERM and, unless the process runs under `nohup`, SIGHUP.
    pub fn catch() -> io::Result<Self> {
        let hangup = SignalKind::hangup();
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: (!is_ignored(hangup)).then(|| signal(hangup)).transpose()?,
        })
    }

    /// Waits for the next one.
    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
            Some(()) = async { self.hangup.as_mut()?.recv().await } => {}
        }
    }

    /// Waits for the first one.
    pub async fn first(mut self) {
        self.next().await;
    }
}
