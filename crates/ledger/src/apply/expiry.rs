//! Ending what is in flight without a word from its node: when it is overdue, or no longer wanted.

use std::collections::BTreeMap;

use muster_model::{GroupId, JobId, Span};

use crate::{
    Effects, Halt, Intake, Ledger, Need, Presence, TaskAt, TaskId, Want,
    trial::{Outcome, Retry, Stage, Trial},
    trust::Deed,
};

/// Bounds the work of one command. The leader sends another if more is due.
const TRIALS_PER_EXPIRY: usize = 1_024;
/// A retry that is still waiting for a newcomer is looked at no more often than this.
const LEAST_REVIEW: Span = Span::seconds(10);

impl Ledger {
    /// Replaces the replicas that are overdue, and asks less for the retries that have waited.
    pub(super) fn expire(&mut self, effects: &mut Effects) {
        let mut has_newcomer = BTreeMap::new();
        for _ in 0..TRIALS_PER_EXPIRY {
            let due = self.indexes.stock.alarms.first().filter(|(alarm, _)| *alarm <= self.time());
            let Some(&(_, at)) = due else { return };
            self.expire_trial(at, &mut has_newcomer, effects);
            self.settle(at.0.job, effects);
        }
    }

    fn expire_trial(
        &mut self,
        at @ (group, position): TaskAt,
        has_newcomer: &mut BTreeMap<(GroupId, Want), bool>,
        effects: &mut Effects,
    ) {
        let (now, job) = (self.time(), &self.state.jobs[&group.job]);
        let trial = job.trial(TaskId { group: group.number, position }).expect("an alarm is a trial's");
        let overdue =
            trial.runs.iter().filter(|run| run.stage == Stage::Out && run.due.is_some_and(|it| it <= now));
        let overdue = Vec::from_iter(overdue.map(|run| (run.number, run.node, run.party)));
        let retry = if overdue.is_empty() {
            let mut want = trial.want(&job.group_spec(group.number).rules()).unwrap_or_default();
            want.need = Need::Hard;
            let waits =
                *has_newcomer.entry((group, want)).or_insert_with_key(|(_, it)| self.has_taker(group, it));
            let later = self.retry_for(group).and_then(|retry| retry.review).max(Some(now + LEAST_REVIEW));
            Some(Retry { needs_reliable: false, review: later.filter(|_| waits) })
        } else {
            self.retry_for(group)
        };
        for &(_, node, party) in &overdue {
            self.state.trust.note(node, party, Deed::Timeout, now);
        }
        self.try_task(at, None, effects, |trial, _| {
            trial.retry = retry;
            for (number, ..) in overdue {
                trial.run_mut(number).into_iter().for_each(|run| run.stage = Stage::Overdue);
            }
        });
    }

    /// Whether any node that is still about could ever take such a replica.
    fn has_taker(&self, group: GroupId, want: &Want) -> bool {
        let class = self.state.jobs[&group.job].class(group.number);
        let is_for_hosts = class.terms.as_ref().is_some_and(|terms| terms.volunteers);
        let nodes = self.nodes().chain(self.hosts().take_while(|_| is_for_hosts));
        let present = nodes.filter(|(_, node)| node.presence != Presence::Lost && !node.draining);
        present.filter(|&(id, node)| !want.bars(crate::Party::of(id, node))).any(|(id, node)| {
            let intake = Intake::of(self, id, node, self.time());
            intake.admits(&class, want).is_ok() && intake.fit_ever(&class).is_ok()
        })
    }

    /// Dismisses all that a job has in flight, now that it is cancelled or has all its results.
    pub(super) fn close_trials(&mut self, id: JobId, effects: &mut Effects) {
        let Some(trials) = self.state.jobs.get_mut(&id).and_then(|job| job.trials.as_mut()) else { return };
        trials.is_closing = true;
        let tasks = Vec::from_iter(trials.open.keys().map(|&task| (task, Halt::Cancel)));
        self.halt_each(id, tasks, effects);
    }

    /// Carries out a request to requeue or cancel some tasks, for those that are in flight as replicas.
    pub(super) fn halt_trials(&mut self, id: JobId, effects: &mut Effects) {
        let tasks = self.state.jobs.get_mut(&id).map(|job| job.take_halts()).unwrap_or_default();
        self.halt_each(id, tasks, effects);
    }

    fn halt_each(&mut self, job: JobId, tasks: Vec<(TaskId, Halt)>, effects: &mut Effects) {
        let mut dismissed = Vec::new();
        for (TaskId { group: number, position }, halt) in tasks {
            let change = |trial: &mut Trial, _: &muster_model::Rules<'_>| {
                trial.dismiss(|_| true);
                if halt == Halt::Cancel {
                    trial.outcome.get_or_insert(Outcome::Cancelled);
                    trial.is_dismissed = true;
                }
            };
            dismissed.extend(self.revise((GroupId { job, number }, position), None, effects, change));
        }
        self.stop_replicas(dismissed, effects);
    }
}
