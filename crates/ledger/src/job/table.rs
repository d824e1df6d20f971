//! The state of each task of a group, stored as runs, so that ten million cost what ten do.

use std::{collections::BTreeMap, ops::Range};

use minicbor::{Decode, Encode};
use muster_model::StopReason;

use super::Halt;

/// Where a task is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub enum Phase {
    /// Waits for what it depends on.
    #[default]
    #[n(0)]
    Blocked,
    /// Waits for a node.
    #[n(1)]
    Ready,
    /// A node holds a ticket for it, running or as a successor.
    #[n(2)]
    Granted,
    /// Succeeded.
    #[n(3)]
    Succeeded,
    /// Failed, with no retry left.
    #[n(4)]
    Failed,
    /// Cancelled.
    #[n(5)]
    Cancelled(#[n(0)] Cause),
}

/// Why a task was cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Cause {
    /// It or its job was cancelled on request.
    #[n(0)]
    Request,
    /// It depends, directly or not, on a task of this group that failed.
    #[n(1)]
    Group(#[n(0)] u32),
    /// Its job follows one that did not succeed.
    #[n(2)]
    Job,
    /// Another member of its gang failed.
    #[n(3)]
    GangFailed,
    /// The group that its gang ends with has finished.
    #[n(4)]
    GangFinished,
    /// Its gang ran with fewer members.
    #[n(5)]
    LeftOut,
    /// Its service no longer has that many tasks.
    #[n(6)]
    ScaledDown,
}

impl Cause {
    pub(super) fn of(reason: StopReason) -> Self {
        match reason {
            StopReason::Cancelled | StopReason::Requeued => Self::Request,
            StopReason::Evicted | StopReason::Overstayed | StopReason::GangFailed => Self::GangFailed,
            StopReason::GangFinished => Self::GangFinished,
            StopReason::Replaced | StopReason::Unhealthy | StopReason::Removed => Self::ScaledDown,
        }
    }
}

/// All that the ledger knows of a task that no node holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct TaskState {
    /// Where it is in its life.
    #[n(0)]
    pub phase: Phase,
    /// How many of its attempts have ended.
    #[n(1)]
    pub attempts: u32,
    /// How many retries it has spent.
    #[n(2)]
    pub failures: u16,
    /// How many of its attempts were lost.
    #[n(3)]
    pub losses: u8,
    /// Present while it is granted and is being stopped on its own.
    #[n(4)]
    pub halt: Option<Halt>,
}

/// How many tasks are in each phase.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub(crate) struct Tally(#[n(0)] [u32; 6]);

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct TaskTable {
    /// Each run by its first position. They cover `0..len`, and no two neighbours are equal.
    #[n(0)]
    runs: BTreeMap<u32, TaskState>,
    #[n(1)]
    len: u32,
    #[n(2)]
    tally: Tally,
    /// No task before this one is ready, so the search for the next need not pass finished work.
    #[n(3)]
    ready_from: u32,
}

impl Phase {
    /// Stands for every cause where only the phase matters.
    pub(crate) const CANCELLED: Self = Self::Cancelled(Cause::Request);

    fn slot(self) -> usize {
        match self {
            Self::Blocked => 0,
            Self::Ready => 1,
            Self::Granted => 2,
            Self::Succeeded => 3,
            Self::Failed => 4,
            Self::Cancelled(_) => 5,
        }
    }
}

impl TaskState {
    pub(crate) fn to(self, phase: Phase) -> Self {
        Self { phase, halt: None, ..self }
    }
}

impl Tally {
    pub fn of(&self, phase: Phase) -> u32 {
        self.0[phase.slot()]
    }

    pub fn add(&mut self, phase: Phase, count: u32) {
        self.0[phase.slot()] += count;
    }

    pub fn shift(&mut self, from: Phase, to: Phase, count: u32) {
        self.0[from.slot()] -= count;
        self.add(to, count);
    }

    pub fn unfinished(&self) -> u32 {
        self.of(Phase::Blocked) + self.of(Phase::Ready) + self.of(Phase::Granted)
    }

    pub fn unsuccessful(&self) -> u32 {
        self.of(Phase::Failed) + self.of(Phase::CANCELLED)
    }
}

impl TaskTable {
    pub fn blocked(len: u32) -> Self {
        let mut tally = Tally::default();
        tally.add(Phase::Blocked, len);
        Self { runs: [(0, TaskState::default())].into(), len, tally, ready_from: 0 }
    }

    /// Adds blocked tasks until there are `len`, and returns how many that took.
    pub fn grow_to(&mut self, len: u32) -> u32 {
        let added = len.saturating_sub(self.len);
        if added > 0 && self.get(self.len) != TaskState::default() {
            self.runs.insert(self.len, TaskState::default());
        }
        self.len += added;
        self.tally.add(Phase::Blocked, added);
        added
    }

    pub fn all(&self) -> Range<u32> {
        0..self.len
    }

    pub fn tally(&self) -> &Tally {
        &self.tally
    }

    fn run_at(&self, position: u32) -> (u32, TaskState) {
        let (&start, &state) = self.runs.range(..=position).next_back().expect("a run starts at 0");
        (start, state)
    }

    pub fn get(&self, position: u32) -> TaskState {
        self.run_at(position).1
    }

    /// The runs within `range`, cut to it.
    pub fn runs(&self, range: Range<u32>) -> impl Iterator<Item = (Range<u32>, TaskState)> {
        let end = range.end.min(self.len);
        let mut runs = self.runs.range(self.run_at(range.start).0..).peekable();
        std::iter::from_fn(move || {
            let (&start, &state) = runs.next()?;
            let run = start.max(range.start)..runs.peek().map_or(end, |&(&next, _)| next.min(end));
            (!run.is_empty()).then_some((run, state))
        })
    }

    /// The first run of ready tasks.
    pub fn next_ready(&mut self) -> Option<(Range<u32>, TaskState)> {
        if self.tally.of(Phase::Ready) == 0 {
            return None;
        }
        let found = self.runs(self.ready_from..self.len).find(|(_, state)| state.phase == Phase::Ready)?;
        self.ready_from = found.0.start;
        Some(found)
    }

    /// Sets tasks that all lie in one run, and returns the state that they had.
    pub fn set(&mut self, range: Range<u32>, new: TaskState) -> TaskState {
        let (start, old) = self.run_at(range.start);
        if new == old {
            return old;
        }
        if range.end < self.len && *self.runs.entry(range.end).or_insert(old) == new {
            self.runs.remove(&range.end);
        }
        if start == range.start && start > 0 && self.get(start - 1) == new {
            self.runs.remove(&start);
        } else {
            self.runs.insert(range.start, new);
        }
        if new.phase == Phase::Ready && (range.start < self.ready_from || self.tally.of(Phase::Ready) == 0) {
            self.ready_from = range.start;
        }
        self.tally.shift(old.phase, new.phase, range.len() as u32);
        old
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..ProptestConfig::default() })]

        #[test]
        fn a_table_behaves_as_a_plain_list(changes in prop::collection::vec((0u32..40, 1u32..9, 0usize..3), 0..60)) {
            let mut table = TaskTable::blocked(40);
            let mut plain = [TaskState::default(); 40];
            for (start, length, phase) in changes {
                let state = TaskState::default().to([Phase::Blocked, Phase::Ready, Phase::Failed][phase]);
                for (run, _) in table.runs(start..start + length).collect::<Vec<_>>() {
                    table.set(run, state);
                }
                plain.iter_mut().skip(start as usize).take(length as usize).for_each(|task| *task = state);

                prop_assert!((0..40).map(|position| table.get(position)).eq(plain));
                prop_assert_eq!(table.runs.len(), plain.chunk_by(PartialEq::eq).count());
                let is_ready = |task: &TaskState| task.phase == Phase::Ready;
                prop_assert_eq!(table.tally.of(Phase::Ready) as usize, plain.into_iter().filter(is_ready).count());
                prop_assert_eq!(table.next_ready().map(|(run, _)| run.start as usize), plain.iter().position(is_ready));
            }
        }
    }
}
