//! A job as every user may see it.

use muster_model::api::JobSummary;

use super::{Cause, Hold, Job, Phase};

impl Hold {
    fn explain(self) -> &'static str {
        match self {
            Self::Owner => "it is held, until `muster release`",
            Self::Admin => "an admin has held it, until an admin releases it",
            Self::Restore => "it is held since the cluster was restored, until an admin releases it",
        }
    }
}

impl Job {
    /// Why tasks were cancelled, in words.
    pub fn explain(&self, cause: Cause) -> String {
        match (cause, self.let_down_by) {
            (Cause::Group(group), _) => {
                let has_failed = self.groups[group as usize].count(Phase::Failed) > 0;
                let fate = if has_failed { "failed" } else { "was cancelled" };
                format!("it depends on group {}, which {fate}", self.group_name(group))
            }
            (Cause::Job, Some(job)) if !self.recipe.spec.may_follow(job, true) => {
                format!("it was to run only if job {job} failed")
            }
            (Cause::Job, Some(job)) => format!("it depends on job {job}, which did not succeed"),
            (Cause::GangFailed, _) => "another member of its gang failed".into(),
            (Cause::GangFinished, _) => "the group that its gang ends with had finished".into(),
            (Cause::LeftOut, _) => "its gang ran with fewer members".into(),
            (Cause::ScaledDown, _) => "its service was scaled down".into(),
            _ => "cancelled on request".into(),
        }
    }

    /// What every user may know of it.
    pub fn summary(&self, owner: &str, queue: &str) -> JobSummary {
        let reason = match self.awaited.first() {
            _ if self.let_down_by.is_some() => Some(self.explain(Cause::Job)),
            _ if self.cancelled => Some(self.explain(Cause::Request)),
            _ if self.held.is_some() => self.held.map(|hold| hold.explain().into()),
            Some(job) if self.awaited.len() == 1 => Some(format!("it waits for job {job}")),
            Some(job) => Some(format!("it waits for job {job} and {} more", self.awaited.len() - 1)),
            None if self.deferred.is_some() => {
                self.deferred.map(|due| format!("it may not start before {due}"))
            }
            None if self.awaits_booking => {
                self.booking.as_ref().map(|id| format!("it waits for reservation {id}"))
            }
            None => self.gang.as_ref().and_then(|gang| gang.explain()),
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
            reason: reason.or_else(|| self.service_reason()),
            queue: queue.into(),
            held: self.held.is_some(),
        }
    }
}
