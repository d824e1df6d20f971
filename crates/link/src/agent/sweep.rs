//! Finding out which jobs' output the node need no longer keep.

use std::collections::BTreeSet;

use muster_model::{JobId, Span, limits, wire::Uptime};

#[derive(Debug, Default)]
pub(super) struct Sweep {
    kept: BTreeSet<JobId>,
    next_question: Uptime,
    last_asked: usize,
}

impl Sweep {
    pub(super) fn keep(&mut self, job: JobId) {
        self.kept.insert(job);
    }

    pub(super) fn ask_soon(&mut self) {
        self.next_question = Uptime(0);
    }

    /// The oldest jobs, since those are purged first, if it is time to ask about them.
    pub(super) fn question(&mut self, now: Uptime, timeout: Span) -> Option<Vec<JobId>> {
        if now < self.next_question {
            return None;
        }
        self.next_question = Uptime(now.0.saturating_add(timeout.0 / 2));
        let jobs: Vec<_> = self.kept.iter().copied().take(limits::JOBS_PER_SWEEP).collect();
        self.last_asked = jobs.len();
        (!jobs.is_empty()).then_some(jobs)
    }

    pub(super) fn purged(&mut self, jobs: &[JobId]) {
        for job in jobs {
            self.kept.remove(job);
        }
        if jobs.len() > self.last_asked / 2 {
            self.ask_soon();
        }
    }
}
