//! A job, its groups, and what remains of it once it has finished.

mod attempts;
mod flow;
mod table;

use std::{collections::BTreeSet, ops::Range};

use minicbor::{Decode, Encode};
use muster_model::{
    Dependencies, Digest, Ending, GroupId, GroupSpec, JobId, NodeId, Recipe, Size, Span, Timestamp, UserId,
    api::{JobSummary, State, TaskCounts},
    codec::Shared,
};

pub(crate) use self::attempts::blend;
pub use self::table::{Cause, Phase, TaskState};
use self::table::{Tally, TaskTable};
use crate::{Class, Rank};

/// A job. It is in the ledger until it finishes, and in history after that.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Job {
    /// Its id.
    #[n(0)]
    pub id: JobId,
    /// Whose it is.
    #[n(1)]
    pub owner: UserId,
    /// What it runs.
    #[n(2)]
    pub recipe: Shared<Recipe>,
    #[n(3)]
    dependencies: Shared<Dependencies>,
    /// Its groups, in the order of the spec.
    #[n(4)]
    pub groups: Vec<Group>,
    /// The sum of its groups' tallies.
    #[n(5)]
    tally: Tally,
    /// The sum of its groups' running tasks.
    #[n(6)]
    running: u32,
    /// The jobs that it follows and that have not been seen to succeed.
    #[n(7)]
    pub(crate) awaited: BTreeSet<JobId>,
    /// When it was accepted.
    #[n(8)]
    pub submitted: Timestamp,
    /// When its first task started.
    #[n(9)]
    pub started: Option<Timestamp>,
    /// When its last task finished.
    #[n(10)]
    pub finished: Option<Timestamp>,
    /// How many attempts have ended.
    #[n(11)]
    pub attempts: u64,
    /// Their processor time.
    #[n(12)]
    pub cpu_time: Span,
    /// Their highest peak.
    #[n(13)]
    pub peak_memory: Size,
    /// The last attempts of its first few failed tasks, with their groups' numbers.
    #[n(14)]
    pub failures: Vec<(u32, Attempt)>,
    /// The key of the request that submitted it.
    #[n(15)]
    pub(crate) key: Option<Digest>,
    /// The key of the last request that retried it.
    #[n(16)]
    pub(crate) retry_key: Option<Digest>,
    /// How often it has been retried, which tells one archived copy from the next.
    #[n(17)]
    pub(crate) revision: u32,
    /// Whether it was cancelled on request.
    #[n(18)]
    pub(crate) cancelled: bool,
    /// The job that it followed and that did not succeed.
    #[n(19)]
    let_down_by: Option<JobId>,
    /// Whether none of its tasks may be placed until an admin releases it.
    #[n(20)]
    pub held: bool,
    /// Groups changed by the command being applied. Empty between commands.
    #[cbor(skip)]
    pub(crate) touched: Vec<u32>,
}

/// The progress of one group.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Group {
    #[n(0)]
    tasks: TaskTable,
    /// How many of its granted tasks hold an allocation.
    #[n(1)]
    running: u32,
    /// How many of the groups that it follows as a whole have yet to succeed.
    #[n(2)]
    unmet: u32,
    /// How long its recent attempts took.
    #[n(3)]
    pub typical: Option<Span>,
}

/// An attempt that has ended.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Attempt {
    /// Its task's position in the group.
    #[n(0)]
    pub position: u32,
    /// Its number, from 1.
    #[n(1)]
    pub number: u32,
    /// Where it ran.
    #[n(2)]
    pub node: NodeId,
    /// When it started.
    #[n(3)]
    pub started: Timestamp,
    /// How it ended.
    #[n(4)]
    pub ending: Ending,
}

/// What the ledger keeps of a finished job until it is purged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Tombstone {
    /// Whose it was.
    #[n(0)]
    pub owner: UserId,
    /// How it ended.
    #[n(1)]
    pub state: State,
    #[n(2)]
    pub(crate) finished: Timestamp,
    #[n(3)]
    pub(crate) attempts: u64,
    #[n(4)]
    pub(crate) revision: u32,
    #[n(5)]
    pub(crate) environment: Digest,
    #[n(6)]
    pub(crate) key: Option<Digest>,
}

fn counts(tally: &Tally, running: u32) -> TaskCounts {
    TaskCounts {
        pending: (tally.unfinished() - running).into(),
        running: running.into(),
        succeeded: tally.of(Phase::Succeeded).into(),
        failed: tally.of(Phase::Failed).into(),
        cancelled: tally.of(Phase::CANCELLED).into(),
    }
}

impl Group {
    /// Its tasks by the states that users see.
    pub fn counts(&self) -> TaskCounts {
        counts(self.tasks.tally(), self.running)
    }

    /// How many of its tasks are in `phase`.
    pub fn count(&self, phase: Phase) -> u32 {
        self.tasks.tally().of(phase)
    }

    /// The runs of equal tasks among those at `positions`.
    pub fn runs(&self, positions: Range<u32>) -> impl Iterator<Item = (Range<u32>, TaskState)> {
        self.tasks.runs(positions)
    }
}

impl Job {
    /// A job whose tasks are all blocked.
    pub(crate) fn new(
        id: JobId,
        owner: UserId,
        recipe: Recipe,
        dependencies: Dependencies,
        now: Timestamp,
    ) -> Self {
        let mut tally = Tally::default();
        let groups = (0..).zip(&recipe.spec.groups.0).map(|(number, (_, spec))| {
            tally.add(Phase::Blocked, spec.tasks());
            let unmet = dependencies[number].after.len() as u32;
            Group { tasks: TaskTable::blocked(spec.tasks()), running: 0, unmet, typical: None }
        });
        Self {
            groups: groups.collect(),
            awaited: recipe.spec.after.iter().copied().collect(),
            id,
            owner,
            recipe: recipe.into(),
            dependencies: dependencies.into(),
            tally,
            running: 0,
            submitted: now,
            started: None,
            finished: None,
            attempts: 0,
            cpu_time: Span(0),
            peak_memory: Size(0),
            failures: Vec::new(),
            key: None,
            retry_key: None,
            revision: 0,
            cancelled: false,
            let_down_by: None,
            held: false,
            touched: Vec::new(),
        }
    }

    /// The name of a group.
    pub fn group_name(&self, group: u32) -> &str {
        &self.recipe.spec.groups.0[group as usize].0
    }

    /// The spec of a group.
    pub fn group_spec(&self, group: u32) -> &GroupSpec {
        &self.recipe.spec.groups.0[group as usize].1
    }

    /// What a group's tasks ask of a node.
    pub fn class(&self, group: u32) -> Class {
        let spec = self.group_spec(group);
        Class { owner: self.owner, request: spec.request(), queueable: spec.may_rerun() }
    }

    /// A group's place in its owner's line.
    pub fn rank(&self, group: u32) -> Rank {
        Rank {
            priority: std::cmp::Reverse(self.recipe.spec.priority),
            group: GroupId { job: self.id, number: group },
        }
    }

    /// How many more of a group's tasks may be granted now.
    pub fn placeable(&self, group: u32) -> u32 {
        let Some(progress) = self.groups.get(group as usize).filter(|_| !self.held) else { return 0 };
        let cap = self.group_spec(group).max_running.unwrap_or(u32::MAX);
        progress.count(Phase::Ready).min(cap.saturating_sub(progress.count(Phase::Granted)))
    }

    /// Its tasks by the states that users see.
    pub fn counts(&self) -> TaskCounts {
        counts(&self.tally, self.running)
    }

    /// Its state.
    pub fn state(&self) -> State {
        match self.tally.unfinished() {
            0 if self.tally.unsuccessful() == 0 => State::Succeeded,
            0 if self.cancelled || self.tally.of(Phase::Failed) == 0 => State::Cancelled,
            0 => State::Failed,
            _ if self.started.is_some() => State::Running,
            _ => State::Pending,
        }
    }

    /// Why tasks were cancelled, in words.
    pub fn explain(&self, cause: Cause) -> String {
        match (cause, self.let_down_by) {
            (Cause::Group(group), _) => {
                format!("it depends on group {}, which failed", self.group_name(group))
            }
            (Cause::Job, Some(job)) => format!("it depends on job {job}, which did not succeed"),
            _ => "cancelled on request".into(),
        }
    }

    /// What every user may know of it.
    pub fn summary(&self, owner: &str) -> JobSummary {
        let reason = match self.awaited.first() {
            _ if self.let_down_by.is_some() => Some(self.explain(Cause::Job)),
            _ if self.cancelled => Some(self.explain(Cause::Request)),
            _ if self.held => {
                Some("it is held since the cluster was restored, until an admin releases it".into())
            }
            Some(job) if self.awaited.len() == 1 => Some(format!("it waits for job {job}")),
            Some(job) => Some(format!("it waits for job {job} and {} more", self.awaited.len() - 1)),
            None => None,
        };
        JobSummary {
            id: self.id,
            name: self.recipe.spec.title(),
            kind: self.recipe.spec.kind,
            state: self.state(),
            owner: owner.into(),
            priority: self.recipe.spec.priority,
            tasks: self.counts(),
            submitted: self.submitted,
            started: self.started,
            finished: self.finished,
            reason,
        }
    }

    pub(crate) fn hold(&mut self, held: bool) {
        self.held = held;
        self.touched.extend(0..self.groups.len() as u32);
    }

    pub(crate) fn tombstone(&self, finished: Timestamp) -> Tombstone {
        let Self { owner, attempts, revision, key, .. } = *self;
        Tombstone {
            owner,
            state: self.state(),
            finished,
            attempts,
            revision,
            environment: self.recipe.environment,
            key,
        }
    }

    /// Sets tasks that all lie in one run. Every change to a task goes through here.
    fn set(&mut self, group: u32, positions: Range<u32>, state: TaskState) {
        let count = positions.len() as u32;
        let old = self.groups[group as usize].tasks.set(positions, state);
        self.tally.shift(old.phase, state.phase, count);
        if self.touched.last() != Some(&group) {
            self.touched.push(group);
        }
    }

    /// Sets the tasks at `positions` for which `change` gives a new state, and returns which they were.
    fn change(
        &mut self,
        group: u32,
        positions: Range<u32>,
        change: impl Fn(TaskState) -> Option<TaskState>,
    ) -> Vec<Range<u32>> {
        let runs = self.groups[group as usize].runs(positions);
        let changes: Vec<_> = runs.filter_map(|(run, state)| Some((run, change(state)?))).collect();
        changes.iter().for_each(|(run, state)| self.set(group, run.clone(), *state));
        changes.into_iter().map(|(run, _)| run).collect()
    }
}
