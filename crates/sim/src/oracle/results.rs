//! Promises about results: what is recorded is what happened, and each task has one final result.

use muster_ledger::{Attempt, Job, Phase};
use muster_model::{AttemptState, GroupId, NodeId, Ticket, wire::Finished};

use super::{
    Oracle,
    tickets::{Life, Run, Standing, TaskId},
};
use crate::Probe;

impl Oracle {
    /// No process of a ticket is left on its machine.
    pub fn ended(&mut self, ticket: Ticket, state: AttemptState) {
        let life = self.tickets.get_mut(ticket);
        life.run = Run::Ended(state);
        let is_late = life.standing == Standing::WrittenOff;
        self.reach_if(is_late && state == AttemptState::Succeeded, Probe::LateResult);
        self.reach_if(!is_late && state == AttemptState::Cancelled, Probe::TaskStopped);
    }

    /// An agent has sent a ticket's result.
    pub fn result_sent(&mut self, ticket: Ticket) {
        let is_repeat = std::mem::replace(&mut self.tickets.get_mut(ticket).result_was_sent, true);
        self.reach_if(is_repeat, Probe::ResultRepeated);
    }

    /// An attempt has gone into history.
    pub(super) fn recorded(&mut self, group: GroupId, attempt: &Attempt) {
        let lives = self.tickets.of_task(TaskId { group, position: attempt.position });
        let (life, earlier) = lives.split_last().expect("an attempt has a ticket");
        let state = attempt.ending.state;
        assert_eq!(life.recorded, None, "a ticket has one result: {life:?}");
        assert_eq!((attempt.number, attempt.node), (life.attempt, life.node), "a result is its ticket's");
        if life.is_member() {
            return self.member_recorded(life.ticket, state);
        }
        assert!(!earlier.iter().any(has_succeeded), "nothing is recorded after a success: {life:?}");
        let truth =
            if life.standing == Standing::WrittenOff { Run::Ended(AttemptState::Lost) } else { life.run };
        let is_evicted = state == AttemptState::Evicted;
        assert!(!is_evicted || life.spec().may_rerun(), "only what may be rerun is evicted: {life:?}");
        assert_eq!(
            Run::Ended(if is_evicted { AttemptState::Cancelled } else { state }),
            truth,
            "what is recorded is what happened: {life:?}"
        );

        let (ticket, is_only_run) = (life.ticket, !life.spec().may_rerun());
        self.reach_if(is_evicted, Probe::TaskEvicted);
        self.reach_if(is_only_run && state == AttemptState::Lost, Probe::OnlyRunLost);
        self.tickets.get_mut(ticket).recorded = Some(state);
    }

    /// How a member fell depends on its gang, so only a success can be held to the truth.
    fn member_recorded(&mut self, ticket: Ticket, state: AttemptState) {
        let life = self.tickets.get_mut(ticket);
        let has_succeeded =
            life.standing != Standing::WrittenOff && life.run == Run::Ended(AttemptState::Succeeded);
        assert_eq!(
            state == AttemptState::Succeeded,
            has_succeeded,
            "what is recorded is what happened: {life:?}"
        );
        life.recorded = Some(state);
    }

    /// A report has been applied. Whatever it closed without a result was returned.
    pub(super) fn reported(&mut self, node: NodeId, results: &[Finished]) {
        let closed = self.tickets.close(node, Standing::Reported, &self.ledger);
        for ticket in closed.into_iter().filter(|&ticket| results.iter().all(|it| it.ticket != ticket)) {
            let life = self.tickets.get(ticket);
            assert_eq!(life.run, Run::NotStarted, "a ticket that has started is not returned: {life:?}");
            self.reach(Probe::TicketsReturned);
        }
    }

    /// A job has gone into history.
    pub(super) fn check_final_results(&self, job: &Job) {
        for (number, progress) in (0..).zip(&job.groups) {
            let group = GroupId { job: job.id, number };
            for (positions, state) in progress.runs(0..job.group_spec(number).tasks()) {
                let tasks = positions.map(|position| TaskId { group, position });
                // A member that was left out of its gang's last attempt may have any past.
                let tasks =
                    tasks.filter(|_| job.gang.is_none() || !matches!(state.phase, Phase::Cancelled(_)));
                tasks.for_each(|task| check_final_result(state.phase, self.tickets.of_task(task)));
            }
        }
    }
}

fn has_succeeded(life: &Life) -> bool {
    life.recorded == Some(AttemptState::Succeeded)
}

fn check_final_result(phase: Phase, lives: &[Life]) {
    assert!(lives.iter().all(|life| life.standing != Standing::Open), "a finished job holds no ticket");
    let last = lives.iter().rev().find_map(|life| life.recorded);
    let agrees = match phase {
        Phase::Succeeded => last == Some(AttemptState::Succeeded),
        Phase::Failed => last.is_some_and(|last| last != AttemptState::Succeeded),
        Phase::Cancelled(_) => last != Some(AttemptState::Succeeded),
        Phase::Blocked | Phase::Ready | Phase::Granted => false,
    };
    assert!(agrees, "a task ended as {phase:?} after {lives:?}");
}
