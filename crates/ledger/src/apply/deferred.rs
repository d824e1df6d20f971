//! Jobs that may not start before a time.

use muster_model::Timestamp;

use crate::{Effects, Ledger};

/// Bounds the work of one command. The leader sends another if more are due.
const JOBS_PER_WAKE: usize = 10_000;

impl Ledger {
    /// Whether a [`crate::Command::Wake`] at `now` would let a job start.
    pub fn wake_is_due(&self, now: Timestamp) -> bool {
        self.indexes.deferred.first().is_some_and(|&(due, _)| due <= now)
    }

    pub(super) fn wake(&mut self, effects: &mut Effects) {
        for _ in 0..JOBS_PER_WAKE {
            let due = self.wake_is_due(self.time()).then(|| self.indexes.deferred.pop_first());
            let Some((_, id)) = due.flatten() else { return };
            if let Some(job) = self.state.jobs.get_mut(&id) {
                job.deferred = None;
                job.release_all();
                self.settle(id, effects);
            }
        }
    }
}
