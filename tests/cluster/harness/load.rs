//! A user who submits one job after another while a test does its worst.

use std::{
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread::{self, JoinHandle},
    time::Duration,
};

use super::Terminal;

const RUNS: &str = "load-runs";
/// Between jobs, so that the load leaves the cluster some of a small machine.
const PAUSE: Duration = Duration::from_millis(20);

pub struct Load {
    user: Terminal,
    /// Dropping it stops the submitter, which then gives the id of each job in turn.
    submitter: Option<(Sender<()>, JoinHandle<Vec<u64>>)>,
}

impl Load {
    pub fn start(user: &Terminal) -> Self {
        Self::padded(user, 0)
    }

    /// With jobs of about this many kilobytes, which take the log through segments and checkpoints.
    pub fn padded(user: &Terminal, kilobytes: usize) -> Self {
        let (terminal, (go_on, told)) = (user.clone(), mpsc::channel());
        let submit = move |number| {
            let command = terminal.muster(&format!("submit --name load-{number}"));
            let command = command.script(&format!("echo {number} >> {RUNS}"));
            terminal.job_from(command.args(vec!["x".repeat(1_000); kilobytes])).id
        };
        let numbers = (0..).take_while(move |_| told.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout));
        Self { user: user.clone(), submitter: Some((go_on, thread::spawn(|| numbers.map(submit).collect()))) }
    }

    /// Waits until a few more jobs have run.
    #[track_caller]
    pub fn until_progress(&self) {
        self.user.until_lines(RUNS, self.user.lines(RUNS).len() + 5);
    }

    /// Stops submitting, and asserts that the cluster has just the acknowledged jobs, and ran each once.
    #[track_caller]
    pub fn finish(self) {
        self.finish_after(|| {});
    }

    /// The same, with a last `blow` once the last job is acknowledged.
    #[track_caller]
    pub fn finish_after(mut self, blow: impl FnOnce()) {
        let ids = self.stop().expect("every submission was acknowledged");
        blow();
        let jobs = self.user.jobs().into_iter();
        let kept = jobs.filter_map(|job| Some((job.name.strip_prefix("load-")?.parse().unwrap(), job.id.0)));
        assert_eq!(Vec::from_iter(kept), Vec::<(usize, u64)>::from_iter(ids.iter().copied().enumerate()));
        self.user.muster("wait").args(ids.iter().map(u64::to_string)).succeeds();
        self.user.assert_each_ran_once(RUNS, ids.len());
    }

    fn stop(&mut self) -> Option<Vec<u64>> {
        let (go_on, submitter) = self.submitter.take()?;
        drop(go_on);
        submitter.join().ok()
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.stop();
    }
}
