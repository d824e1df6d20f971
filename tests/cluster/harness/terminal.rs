//! One person's shell: a home, a working folder, and the `muster` command.

use std::{fs, path::PathBuf};

use muster_model::{
    Address,
    api::{JobSummary, NodeView, UserView},
};

use super::{Invocation, Job, Pid, eventually, gate::Gate, patience::PATIENCE};

#[derive(Clone)]
pub struct Terminal {
    muster: Invocation,
    work: PathBuf,
    home: PathBuf,
}

impl Terminal {
    pub(super) fn new(muster: Invocation, work: PathBuf, home: PathBuf) -> Self {
        Self { muster, work, home }
    }

    /// `muster WORDS`, which outwaits any restart of the servers unless the words set a time-out.
    pub fn muster(&self, words: &str) -> Invocation {
        let patience = format!("--connect-timeout={}", PATIENCE.as_secs());
        self.muster.clone().args((!words.contains("--connect-timeout")).then_some(patience)).words(words)
    }

    #[track_caller]
    pub fn submit(&self, flags: &str, script: &str) -> Job {
        self.job_from(self.muster("submit").words(flags).script(script))
    }

    #[track_caller]
    pub fn submit_file(&self, toml: &str) -> Job {
        self.job_from(self.muster("submit -").input(toml))
    }

    /// Runs a command that prints a job's id alone.
    #[track_caller]
    pub fn job_from(&self, submit: Invocation) -> Job {
        self.job(submit.succeeds().strip_suffix('\n').unwrap().parse().unwrap())
    }

    pub fn job(&self, id: u64) -> Job {
        Job { id, terminal: self.clone() }
    }

    /// Every job, finished or not.
    pub fn jobs(&self) -> Vec<JobSummary> {
        self.muster("jobs --all").json()
    }

    pub fn users(&self) -> Vec<UserView> {
        self.muster("users").json()
    }

    pub fn nodes(&self) -> Vec<NodeView> {
        self.muster("nodes").json()
    }

    #[track_caller]
    pub fn until_node(&self, name: &str, holds: impl Fn(&NodeView) -> bool) -> NodeView {
        eventually(&format!("node {name} is as expected"), || {
            self.nodes().into_iter().find(|node| node.name == name && holds(node))
        })
    }

    #[track_caller]
    pub fn invite(&self, words: &str) -> String {
        self.muster("invite").words(words).succeeds().trim_end().into()
    }

    /// Where the login is saved.
    pub fn configuration(&self) -> PathBuf {
        self.home.join("config/muster")
    }

    pub fn cluster_file(&self) -> PathBuf {
        self.configuration().join("muster.cluster")
    }

    /// The addresses that `muster WORDS` connects to, in order.
    #[track_caller]
    pub fn dialled_by(&self, words: &str) -> Vec<Address> {
        self.write("dials", "");
        self.muster(words).shimmed(muster_shim::DIALS_VARIABLE, self.path("dials")).succeeds();
        self.lines("dials").iter().map(|line| line.parse().unwrap()).collect()
    }

    pub fn token(&self) -> String {
        fs::read_to_string(self.configuration().join("muster.token")).unwrap().trim_end().into()
    }

    pub fn gate(&self) -> Gate {
        Gate::closed(&self.home)
    }

    /// A path in the working folder, where tasks start.
    pub fn path(&self, name: &str) -> PathBuf {
        self.work.join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// The lines that tasks have written to a file, which need not exist yet.
    pub fn lines(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.path(name)).unwrap_or_default().lines().map(String::from).collect()
    }

    #[track_caller]
    pub fn until_lines(&self, name: &str, count: usize) -> Vec<String> {
        eventually(&format!("{name} has {count} lines"), || {
            Some(self.lines(name)).filter(|lines| lines.len() >= count)
        })
    }

    /// Waits for tasks to write `N` pids to a file.
    #[track_caller]
    pub fn until_pids<const N: usize>(&self, name: &str) -> [Pid; N] {
        let lines = self.until_lines(name, N);
        std::array::from_fn(|index| Pid(lines[index].parse().unwrap()))
    }

    /// Asserts that a file holds each number below `count` exactly once.
    #[track_caller]
    pub fn assert_each_ran_once(&self, name: &str, count: usize) {
        let mut runs = vec![0; count];
        self.lines(name).iter().for_each(|line| runs[line.parse::<usize>().unwrap()] += 1);
        let wrong = Vec::from_iter(runs.iter().enumerate().filter(|&(_, &runs)| runs != 1));
        assert!(wrong.is_empty(), "these (task, runs) are not 1: {wrong:?}");
    }
}
