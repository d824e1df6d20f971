//! The other jobs that a job waits for, and how each must end.

use super::JobSpec;
use crate::JobId;

impl JobSpec {
    /// Every job that this one waits for.
    pub fn followed(&self) -> impl Iterator<Item = JobId> {
        self.followed_to_the_end().chain(self.after_start.iter().flatten().copied())
    }

    /// The same, but waiting for the jobs that `old` does. An update cannot change what a job follows.
    pub fn following_as(self, old: &Self) -> Self {
        Self {
            after: old.after.clone(),
            after_any: old.after_any.clone(),
            after_failure: old.after_failure.clone(),
            after_start: old.after_start.clone(),
            singleton: old.singleton,
            ..self
        }
    }

    /// Whether `other`, which this job follows, need only start.
    pub fn needs_only_the_start_of(&self, other: JobId) -> bool {
        self.after_start.is_some() && self.followed_to_the_end().all(|job| job != other)
    }

    fn followed_to_the_end(&self) -> impl Iterator<Item = JobId> {
        let others = [&self.after_any, &self.after_failure].into_iter().flatten().flatten();
        self.after.iter().chain(others).copied()
    }

    /// Whether this job may still run once `other`, which it follows, has ended that way.
    pub fn may_follow(&self, other: JobId, succeeded: bool) -> bool {
        match succeeded {
            true => !self.after_failure.iter().flatten().any(|&job| job == other),
            false => !self.after.contains(&other),
        }
    }
}
