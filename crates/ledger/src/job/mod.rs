//! A job, its groups, and what remains of it once it has finished.

mod attempts;
mod demand;
mod flow;
mod gang;
mod halts;
mod rendezvous;
mod service;
mod summary;
mod table;
mod trials;

use std::{collections::BTreeSet, ops::Range};

use minicbor::{Decode, Encode};
use muster_model::{
    Dependencies, Digest, Feed, GroupSpec, JobId, NodeId, QueueId, Recipe, ReservationId, Size, Span,
    Timestamp, UserId,
    api::{State, TaskCounts},
    codec::Shared,
};

pub use self::attempts::{Attempt, Judgement};
pub(crate) use self::attempts::{Blame, blend};
pub use self::gang::{Berth, Downfall, Gang};
pub use self::halts::{Chosen, Halt};
pub use self::service::Service;
pub use self::table::{Cause, Phase, TaskState};
use self::table::{Tally, TaskTable};
pub(crate) use self::trials::Listing;
use crate::Queue;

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
    /// The jobs that it follows and that have not been seen to end as it needs.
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
    /// The key of the last request that retried or requeued it.
    #[n(16)]
    pub(crate) retry_key: Option<Digest>,
    /// How often it has been retried, which tells one archived copy from the next.
    #[n(17)]
    pub(crate) revision: u32,
    /// Whether it was cancelled on request.
    #[n(18)]
    pub(crate) cancelled: bool,
    /// The job that it followed and that did not end as it needs.
    #[n(19)]
    let_down_by: Option<JobId>,
    /// Present while none of its tasks may be placed.
    #[n(20)]
    pub held: Option<Hold>,
    /// Its queue.
    #[n(21)]
    pub queue: QueueId,
    /// Whether tasks are being evicted for it.
    #[n(22)]
    pub promised: bool,
    /// Nodes that have failed it, and that it keeps off while any other would do.
    #[n(23)]
    pub shunned: Vec<NodeId>,
    /// Present if it is a gang.
    #[n(24)]
    pub gang: Option<Box<Gang>>,
    /// Present if it is a service.
    #[n(25)]
    pub service: Option<Box<Service>>,
    /// The booking that it waits for or runs in, until that is over.
    #[n(26)]
    pub booking: Option<ReservationId>,
    /// Whether that holds nothing just now.
    #[n(27)]
    pub awaits_booking: bool,
    /// The time before which it may not start, until that has come.
    #[n(51)]
    pub deferred: Option<Timestamp>,
    #[n(36)]
    pub(crate) trials: Option<Box<trials::Trials>>,
    /// Whether the command being applied has yet to have its attempts stopped.
    #[cbor(skip)]
    pub(crate) must_stop: bool,
    /// Whether the command being applied has started its first task, and has yet to tell its followers.
    #[cbor(skip)]
    pub(crate) has_just_started: bool,
    /// Groups changed by the command being applied. Empty between commands.
    #[cbor(skip)]
    pub(crate) touched: Vec<u32>,
}

/// Who has held a job. Only an admin releases one that its owner has not held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(index_only)]
pub enum Hold {
    /// Its owner.
    #[n(0)]
    Owner,
    /// An admin.
    #[n(1)]
    Admin,
    /// A restore from a backup.
    #[n(2)]
    Restore,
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

/// What the ledger keeps of a finished job until it is purged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Tombstone {
    /// Whose it was.
    #[n(0)]
    pub owner: UserId,
    /// How it ended.
    #[n(1)]
    pub state: State,
    /// When it did.
    #[n(2)]
    pub finished: Timestamp,
    #[n(3)]
    pub(crate) attempts: u64,
    #[n(4)]
    pub(crate) revision: u32,
    #[n(5)]
    pub(crate) environment: Digest,
    #[n(6)]
    pub(crate) key: Option<Digest>,
    /// The queue that it was in.
    #[n(7)]
    pub queue: QueueId,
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
            awaited: recipe.spec.followed().collect(),
            deferred: recipe.spec.not_before.filter(|&due| due > now),
            held: (recipe.spec.hold == Some(true)).then_some(Hold::Owner),
            gang: recipe
                .spec
                .is_gang()
                .then(|| Gang { layout: gang::layout(&recipe.spec), ..Gang::default() }.into()),
            service: recipe.spec.is_service().then(Box::default),
            booking: recipe.spec.reservation.clone(),
            awaits_booking: false,
            trials: recipe.spec.groups.0.iter().any(|(_, group)| group.is_dispatched()).then(Box::default),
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
            queue: Queue::DEFAULT,
            promised: false,
            shunned: Vec::new(),
            must_stop: false,
            has_just_started: false,
            touched: Vec::new(),
        }
    }

    /// The name of a group.
    pub fn group_name(&self, group: u32) -> &str {
        &self.recipe.spec.groups.0[group as usize].0
    }

    /// The groups whose outputs a group's tasks are given.
    pub(crate) fn feeds(&self, group: u32) -> Vec<Feed> {
        self.recipe.spec.feeds(&self.dependencies, group)
    }

    /// The spec of a group.
    pub fn group_spec(&self, group: u32) -> &GroupSpec {
        &self.recipe.spec.groups.0[group as usize].1
    }

    /// Its tasks by the states that users see.
    pub fn counts(&self) -> TaskCounts {
        counts(&self.tally, self.running)
    }

    /// Its state.
    pub fn state(&self) -> State {
        if let Some(outcome) = self.gang.as_ref().and_then(|gang| gang.outcome) {
            return outcome;
        }
        if self.service.is_some() {
            return self.service_state();
        }
        match self.tally.unfinished() {
            // Replicas that were not needed are still being stopped.
            0 if self.has_trials() => State::Running,
            0 if self.tally.unsuccessful() == 0 => State::Succeeded,
            0 if self.cancelled || self.tally.of(Phase::Failed) == 0 => State::Cancelled,
            0 => State::Failed,
            _ if self.started.is_some() => State::Running,
            _ => State::Pending,
        }
    }

    pub(crate) fn tombstone(&self, finished: Timestamp) -> Tombstone {
        let Self { owner, attempts, revision, key, queue, .. } = *self;
        Tombstone {
            owner,
            state: self.state(),
            finished,
            attempts,
            revision,
            environment: self.recipe.environment,
            key,
            queue,
        }
    }

    /// Sets tasks that all lie in one run. Every change to a task goes through here.
    fn set(&mut self, group: u32, positions: Range<u32>, state: TaskState) {
        let count = positions.len() as u32;
        let old = self.groups[group as usize].tasks.set(positions, state);
        self.tally.shift(old.phase, state.phase, count);
        self.touch(group);
    }

    /// Has a group's place in line looked at again.
    fn touch(&mut self, group: u32) {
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
