//! What follows when a replica ends: its trial is weighed again, and the rest of it is stopped or added to.

use muster_model::{
    AttemptState, Cpus, Digest, Ending, GroupId, NodeId, Order, Rules, Span, StopReason, Ticket, Tickets,
    Timestamp, Verdict,
};

use super::tickets::{Closed, Ended};
use crate::{
    Attempt, Effects, Judgement, Ledger, TaskAt, TaskId,
    fit::expected,
    job::Blame,
    lane::{Held, Taken},
    trial::{Outcome, Retry, Run, Stage, Trial, weigh},
    trust::Deed,
};

/// A retry is kept for better hosts at least this long.
const LEAST_PATIENCE: Span = Span::seconds(1);

impl Ledger {
    /// Enters a closed ticket into its trial.
    pub(super) fn hear_of_replica(&mut self, Closed { taken, ended }: Closed, effects: &mut Effects) {
        let held @ Held { group, position, attempt: number, .. } = taken.held();
        let Some(run) = self.job(group.job).and_then(|job| job.run(held.task(), number)).cloned() else {
            return;
        };
        let Some(Ended { mut attempt, blame, digest }) = ended else {
            let forget = |trial: &mut Trial, _: &Rules<'_>| trial.runs.retain(|run| run.number != number);
            return self.try_task((group, position), None, effects, forget);
        };
        if run.node.is_host() {
            self.doubt(&mut attempt, &run, group);
        }
        let stage = stage_after(&run, &attempt.ending, blame, digest);
        self.note_attempt(taken, &run, &attempt, stage);
        let verdict = match stage {
            _ if run.compares.is_some() => Verdict::Comparison,
            Some(Stage::Gave(..)) => Verdict::Pending,
            _ if attempt.ending.state == AttemptState::Succeeded => Verdict::Unchecked,
            _ => Verdict::NoResult,
        };
        attempt.judgement = Some(Judgement { verdict, is_accepted: false });

        let has_let_down = run.stage == Stage::Out && matches!(stage, Some(Stage::Failed | Stage::Lost));
        let retry = self.retry_for(group).filter(|_| has_let_down && run.compares.is_none());
        let is_still_trusted = self.track_record(run.node).checked_one_in() > 1;
        self.try_task((group, position), Some(&mut attempt), effects, |trial, _| {
            trial.is_alone &= is_still_trusted && !trial.is_drawn;
            trial.retry = retry.or(trial.retry);
            match stage {
                Some(stage) => trial.run_mut(number).into_iter().for_each(|run| run.stage = stage),
                None => trial.runs.retain(|run| run.number != number),
            }
        });
        effects.record_attempt(group, attempt);
    }

    /// Holds a volunteer's figures to what the ledger knows to be possible.
    fn doubt(&self, Attempt { started, ending, .. }: &mut Attempt, run: &Run, group: GroupId) {
        let Some((node, job)) = self.node(run.node).zip(self.job(group.job)) else { return };
        let cpus = job.group_spec(group.number).request().cpus.0.div_ceil(Cpus::ONE.0);
        *started = (*started).max(run.sent);
        ending.ran = ending.ran.min(self.time() - *started);
        ending.cpu_time = ending.cpu_time.min(Span(ending.ran.0.saturating_mul(cpus)));
        ending.peak_memory = ending.peak_memory.min(node.capacity().memory);
        ending.steps = None;
        if matches!(ending.state, AttemptState::Running | AttemptState::Evicted | AttemptState::Requeued) {
            ending.state = AttemptState::Lost;
        }
    }

    /// Enters an attempt into its job's totals and its host's record.
    fn note_attempt(&mut self, taken: Taken, run: &Run, attempt: &Attempt, stage: Option<Stage>) {
        let (held, now) = (taken.held(), self.time());
        let Some(job) = self.job(held.group.job) else { return };
        let estimate =
            job.group_spec(held.group.number).estimate.map(|it| expected(it, self.version_of(job, held)));
        let took = if let Taken::Running(running) = taken { now - running.since } else { Span(0) };
        match (stage, estimate) {
            (Some(Stage::Gave(..)), Some(estimate)) => {
                self.state.trust.record(run.node).note_length(took, estimate)
            }
            (Some(Stage::Failed | Stage::Lost), _) if run.stage == Stage::Out && run.compares.is_none() => {
                self.state.trust.note(run.node, run.party, Deed::Error, now);
            }
            _ => {}
        }
        let job = self.state.jobs.get_mut(&held.group.job).expect("it was just seen");
        job.count_attempt(held.group.number, attempt, matches!(stage, Some(Stage::Gave(..))));
    }

    /// Who may have the next replica of a task of `group` that is let down now.
    pub(super) fn retry_for(&self, group: GroupId) -> Option<Retry> {
        let job = self.job(group.job)?;
        let spec = Some(job.group_spec(group.number)).filter(|spec| spec.rules().doubts_hosts)?;
        // A busy host asks for more about once in a task's length.
        let length = spec.estimate.or(job.groups[group.number as usize].typical).unwrap_or_default();
        let patience = Span(length.0.saturating_mul(2).min(spec.terms()?.bound().0 / 4)).max(LEAST_PATIENCE);
        Some(Retry {
            needs_reliable: self.state.trust.reliable_hosts > 0,
            review: Some(self.time() + patience),
        })
    }

    /// Makes a change to a task's trial, weighs it again, and carries out all that follows. `cause` is the
    /// attempt that has just ended. The caller settles the job.
    pub(super) fn try_task(
        &mut self,
        at: TaskAt,
        cause: Option<&mut Attempt>,
        effects: &mut Effects,
        change: impl FnOnce(&mut Trial, &Rules<'_>),
    ) {
        let dismissed = self.revise(at, cause, effects, change);
        self.stop_replicas(dismissed, effects);
    }

    /// The same, but for stopping the tickets that it returns.
    pub(super) fn revise(
        &mut self,
        at @ (group, position): TaskAt,
        cause: Option<&mut Attempt>,
        effects: &mut Effects,
        change: impl FnOnce(&mut Trial, &Rules<'_>),
    ) -> Vec<(NodeId, Ticket)> {
        let (task, now) = (TaskId { group: group.number, position }, self.time());
        let Some(job) = self.state.jobs.get_mut(&group.job) else { return Vec::new() };
        let (it, has_disagreed) =
            job.revise_trial(task, &mut self.indexes.stock, |trial, rules| weigh(trial, rules, change));
        // Verdicts go first: a result that catches a cheat must not complete a group that is full of its lies.
        it.judged.iter().for_each(|result| self.note_verdict(at, result, &it, effects));
        let job = self.state.jobs.get_mut(&group.job).expect("no verdict finishes a job");
        match it.outcome {
            Some(Outcome::Accepted(number)) => {
                job.accept(task);
                self.state.files.accept(group, position, Some(number));
            }
            Some(Outcome::Failed(defeat)) => {
                let mut overdue = it.last.as_ref().map(|run| overdue_attempt(position, run, now));
                if let Some(attempt) = cause.or(overdue.as_mut()) {
                    add_reason(&mut attempt.ending, defeat.explain(&job.group_spec(group.number).rules()));
                    job.note_failure(group.number, attempt);
                }
            }
            _ => {}
        }
        if let Some((outcome, attempts)) = it.end.filter(|_| it.accepted.is_none()) {
            job.give_up(task, outcome, attempts);
        }
        if has_disagreed {
            let (retry, job) =
                (self.retry_for(group), self.state.jobs.get_mut(&group.job).expect("it is open"));
            job.revise_trial(task, &mut self.indexes.stock, |trial, _| trial.retry = retry);
        }
        for &(node, ticket) in &it.spare {
            effects.orders.push((node, Order::Recall(vec![Tickets::one(ticket)])));
        }
        it.dismissed
    }

    /// Tells nodes to stop replicas. A volunteer's are closed at once, as no job may wait on a volunteer's word.
    pub(super) fn stop_replicas(&mut self, mut tickets: Vec<(NodeId, Ticket)>, effects: &mut Effects) {
        tickets.sort_unstable();
        for on_node in tickets.chunk_by(|one, other| one.0 == other.0) {
            let (node, tickets) = (on_node[0].0, Vec::from_iter(on_node.iter().map(|it| Tickets::one(it.1))));
            effects.orders.push((node, Order::Stop(tickets.clone(), StopReason::Cancelled)));
            if node.is_host() {
                self.change_node(node, effects, |change| change.close_unwanted(&tickets));
            }
        }
    }
}

/// What a run has become by its ending, unless it is to be forgotten.
fn stage_after(run: &Run, ending: &Ending, blame: Blame, digest: Option<Digest>) -> Option<Stage> {
    use AttemptState::{Evicted, Failed, OutOfMemory, Succeeded, TimedOut};
    Some(match (ending.state, blame) {
        _ if run.stage == Stage::Dismissed => return None,
        (Evicted, _) => return None,
        (Succeeded, _) if run.compares.is_some() => Stage::Compared(true),
        (Succeeded, _) => Stage::Gave(digest.unwrap_or_default(), ending.ran, Verdict::Pending),
        // A result that breaks the program agrees with nothing, or any host could fail any task.
        (Failed | TimedOut | OutOfMemory, _) if run.compares.is_some() && !ending.is_unstarted() => {
            Stage::Compared(false)
        }
        (Failed | TimedOut | OutOfMemory, Blame::Task) => Stage::Failed,
        _ => Stage::Lost,
    })
}

fn overdue_attempt(position: u32, run: &Run, now: Timestamp) -> Attempt {
    let ending = Ending { ran: now - run.sent, ..Ending::bare(AttemptState::Lost) };
    let ending = ending.because("it was not reported in time");
    Attempt::new(position, run.number, run.node, run.sent, ending)
}

fn add_reason(ending: &mut Ending, reason: Option<String>) {
    if let Some(reason) = reason {
        let message = ending.message().map_or(reason.clone(), |own| format!("{own}; {reason}"));
        ending.detail.get_or_insert_default().message = message;
    }
}
