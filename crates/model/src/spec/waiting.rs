//! The other jobs that a job waits for, and how each must end.

use super::JobSpec;
use crate::JobId;

impl JobSpec {
    /// Every job that must end before this one starts.
    pub fn followed(&self) -> impl Iterator<Item = JobId> {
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
