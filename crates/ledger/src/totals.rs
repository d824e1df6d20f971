//! The unfinished jobs in sum, kept current so that nobody has to walk them.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeBounds,
};

use muster_model::{
    JobId, QueueId,
    api::{JobTotals, State},
};

use crate::{Job, Ledger};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Totals {
    /// What each job was last counted as, so that it can be taken out again.
    parts: BTreeMap<JobId, Part>,
    /// A queue without jobs has no entry.
    by_queue: BTreeMap<QueueId, JobTotals>,
    running: BTreeSet<JobId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Part {
    queue: QueueId,
    is_running: bool,
    is_held: bool,
    tasks_pending: u32,
    tasks_running: u32,
}

impl Part {
    fn of(job: &Job) -> Self {
        let tasks = job.counts();
        Self {
            queue: job.queue,
            is_running: job.state() == State::Running,
            is_held: job.held.is_some(),
            tasks_pending: tasks.pending as u32,
            tasks_running: tasks.running as u32,
        }
    }

    fn totals(self) -> JobTotals {
        JobTotals {
            pending: (!self.is_running).into(),
            running: self.is_running.into(),
            held: self.is_held.into(),
            tasks_pending: self.tasks_pending.into(),
            tasks_running: self.tasks_running.into(),
        }
    }
}

fn combine(one: &JobTotals, other: &JobTotals, operation: fn(u64, u64) -> u64) -> JobTotals {
    JobTotals {
        pending: operation(one.pending, other.pending),
        running: operation(one.running, other.running),
        held: operation(one.held, other.held),
        tasks_pending: operation(one.tasks_pending, other.tasks_pending),
        tasks_running: operation(one.tasks_running, other.tasks_running),
    }
}

impl Totals {
    /// Counts a job as it is now, in place of how it was.
    pub fn count(&mut self, job: &Job) {
        let new = Part::of(job);
        let old = self.parts.insert(job.id, new);
        if old == Some(new) {
            return;
        }
        let sum = self.by_queue.entry(new.queue).or_default();
        *sum = combine(sum, &new.totals(), u64::saturating_add);
        old.into_iter().for_each(|old| self.subtract(old));
        match (old.is_some_and(|old| old.is_running), new.is_running) {
            (false, true) => drop(self.running.insert(job.id)),
            (true, false) => drop(self.running.remove(&job.id)),
            _ => {}
        }
    }

    pub fn forget(&mut self, job: JobId) {
        self.parts.remove(&job).into_iter().for_each(|old| self.subtract(old));
        self.running.remove(&job);
    }

    fn subtract(&mut self, part: Part) {
        let sum = self.by_queue.entry(part.queue).or_default();
        *sum = combine(sum, &part.totals(), u64::saturating_sub);
        if *sum == JobTotals::default() {
            self.by_queue.remove(&part.queue);
        }
    }
}

impl Ledger {
    /// The unfinished jobs, in sum.
    pub fn job_totals(&self) -> JobTotals {
        let sums = self.indexes.totals.by_queue.values();
        sums.fold(JobTotals::default(), |all, sum| combine(&all, sum, u64::saturating_add))
    }

    /// The same for one queue.
    pub fn job_totals_of(&self, queue: QueueId) -> JobTotals {
        self.indexes.totals.by_queue.get(&queue).cloned().unwrap_or_default()
    }

    /// The jobs among `ids` that have started and not finished, in order.
    pub fn running_jobs(&self, ids: impl RangeBounds<JobId>) -> impl DoubleEndedIterator<Item = &Job> {
        self.indexes.totals.running.range(ids).filter_map(|&id| Some(&**self.job(id)?))
    }
}
