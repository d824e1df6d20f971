//! A server or an agent, through any number of lives in one data folder.

use std::path::PathBuf;

use super::{Invocation, Signal, process::Process};

pub struct Daemon {
    pub data: PathBuf,
    /// The command with only `--data`, which is all that a restart may need.
    command: Invocation,
    process: Option<Process>,
}

impl Daemon {
    /// Starts `command` for the first time, with `flags`.
    pub fn create(command: Invocation, data: PathBuf, flags: &str) -> Self {
        let command = command.arg("--data").arg(&data);
        Self { process: Some(command.clone().words(flags).spawn()), command, data }
    }

    pub fn process(&mut self) -> &mut Process {
        self.process.as_mut().expect("the daemon was started")
    }

    /// What it has logged in this life.
    pub fn log(&self) -> String {
        self.process.as_ref().expect("the daemon was started").output().stderr
    }

    /// Starts it, and does not wait for it to serve: clients do.
    pub fn start(&mut self) {
        self.start_with(|command| command);
    }

    /// Starts it with a change that holds for this life only.
    pub fn start_with(&mut self, change: impl FnOnce(Invocation) -> Invocation) {
        assert!(self.process.replace(change(self.command()).spawn()).is_none(), "it was running");
    }

    pub fn cluster_file(&self) -> PathBuf {
        self.data.join("muster.cluster")
    }

    pub fn command(&self) -> Invocation {
        self.command.clone()
    }

    /// Sends SIGKILL. It must not have ended by itself.
    #[track_caller]
    pub fn kill(&mut self) {
        assert!(self.process().is_running(), "the daemon died by itself");
        self.process = None;
    }

    /// Sends SIGTERM, and asserts a clean exit.
    #[track_caller]
    pub fn stop(&mut self) {
        self.signal(Signal::TERM);
        self.exits(0);
    }

    /// Waits for it to end, and returns its stderr.
    #[track_caller]
    pub fn exits(&mut self, status: i32) -> String {
        self.process.take().expect("the daemon was started").exits(status).stderr
    }

    pub fn signal(&mut self, signal: Signal) {
        self.process().pid().signal(signal);
    }

    #[track_caller]
    pub fn crash_and_restart(&mut self) {
        self.kill();
        self.start();
    }
}
