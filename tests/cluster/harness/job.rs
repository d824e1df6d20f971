//! A job, as one person sees it through the command line.

use std::fmt;

use muster_model::api::{AttemptView, JobDetail, TaskView, Why};

use super::{AttemptState, Invocation, State, Terminal, until};

pub struct Job {
    pub id: u64,
    pub(super) terminal: Terminal,
}

impl Job {
    /// `muster WORDS ID`.
    pub fn muster(&self, words: &str) -> Invocation {
        self.terminal.muster(words).arg(self.to_string())
    }

    pub fn detail(&self) -> JobDetail {
        self.muster("job").json()
    }

    pub fn state(&self) -> State {
        self.detail().summary.state
    }

    pub fn why(&self) -> Why {
        self.muster("why").json()
    }

    /// Waits until exactly `count` of its tasks hold allocations.
    #[track_caller]
    pub fn until_running(&self, count: u64) -> &Self {
        until(&format!("job {self} runs {count} tasks"), || self.detail().summary.tasks.running == count);
        self
    }

    pub fn tasks(&self) -> Vec<TaskView> {
        self.muster("tasks").json()
    }

    pub fn task_states(&self) -> Vec<State> {
        self.tasks().iter().map(|task| task.state).collect()
    }

    /// Every attempt, by task and then number.
    pub fn attempts(&self) -> Vec<AttemptView> {
        self.tasks().into_iter().flat_map(|task| task.attempts).collect()
    }

    pub fn attempt_states(&self) -> Vec<AttemptState> {
        self.attempts().iter().map(|attempt| attempt.state).collect()
    }

    #[track_caller]
    pub fn only_attempt(&self) -> AttemptView {
        let [attempt] = self.attempts().try_into().expect("there is one attempt");
        attempt
    }

    #[track_caller]
    pub fn logs(&self) -> String {
        self.muster("logs").succeeds()
    }

    #[track_caller]
    pub fn cancel(&self) {
        self.muster("cancel").succeeds();
    }

    /// Waits for it, and asserts that it succeeded.
    #[track_caller]
    pub fn succeeds(&self) -> &Self {
        self.muster("wait").succeeds();
        self
    }

    /// Waits for it, and asserts that it failed or was cancelled, as `state` says.
    #[track_caller]
    pub fn ends(&self, state: State) -> &Self {
        self.muster("wait").fails(1, &format!("job {self} {}", state.as_str()));
        self
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id.fmt(f)
    }
}
