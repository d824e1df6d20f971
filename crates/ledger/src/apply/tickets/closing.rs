//! Closing tickets. Whatever the cause, each is taken out of its lane and goes through [`NodeChange::close`].

use muster_model::{AttemptState, Digest, Ending, GroupId, NodeId, Tickets, Timestamp, wire::Finished};

use super::{NodeChange, kind::Delta};
use crate::{
    Attempt, Effects, Ledger,
    job::Blame,
    lane::{Held, Taken},
};

/// What came of a ticket that was not simply given back.
#[derive(Debug)]
pub(in crate::apply) struct Ended {
    pub attempt: Attempt,
    pub blame: Blame,
    /// Stands for the result that it has sent back, if any.
    pub digest: Option<Digest>,
}

/// A ticket of a trial that a change to a node has closed.
#[derive(Debug)]
pub(in crate::apply) struct Closed {
    pub taken: Taken,
    pub ended: Option<Ended>,
}

impl Ledger {
    /// Tickets that are not open on this node are passed over: they were reported before, or are
    /// not the node's to speak of.
    pub(in crate::apply) fn report(
        &mut self,
        id: NodeId,
        clock_offset: i64,
        finished: Vec<Finished>,
        returned: &[Tickets],
        effects: &mut Effects,
    ) {
        self.change_node(id, effects, |change| {
            returned.iter().for_each(|&tickets| change.take_back(tickets));
            finished.into_iter().for_each(|result| change.finish(result, clock_offset));
        });
    }
}

impl NodeChange<'_> {
    /// Closes tickets that the node says it never started.
    fn take_back(&mut self, tickets: Tickets) {
        loop {
            let is_free = self.kind.may_give_back(self, tickets);
            let Some(taken) = self.take(tickets) else { return };
            if is_free {
                self.close(taken, None);
            } else {
                let ending = Ending::bare(AttemptState::Lost).because("its host gave it back unasked");
                self.end(taken, self.now, ending, Blame::Node);
            }
        }
    }

    /// Closes a ticket with the result that the node has reported.
    fn finish(&mut self, Finished { ticket, started, ending }: Finished, clock_offset: i64) {
        let Some(taken) = self.take(Tickets::one(ticket)) else { return };
        let started = Timestamp(started.0.saturating_add_signed(clock_offset)).min(self.now);
        let (held, ending) = (taken.held(), self.explain(taken, ending));
        let (ending, findings) = self.receive_result(held, ending);
        let blame = self.kind.judge(self, held, &ending);
        let attempt = Attempt::new(held.position, held.attempt, self.id, started, ending);
        self.close(taken, Some(Ended { attempt, blame, digest: findings.map(|it| it.digest) }));
    }

    /// Closes every ticket, since the node can no longer say what became of them.
    pub fn lose_tickets(&mut self, why: &str) {
        // Newest first, so that no successor is promoted on the way out.
        let mut open: Vec<_> = self.node.open().map(|held| held.tickets).collect();
        while let Some(taken) = open.pop().and_then(|tickets| self.take(tickets)) {
            match taken {
                Taken::Queued(_) => self.close(taken, None),
                Taken::Running(running) => {
                    let message = format!("node {} {why}", self.node.name());
                    let ending = Ending { ran: self.now - running.since, ..Ending::bare(AttemptState::Lost) };
                    self.end(taken, running.since, ending.because(message), Blame::Node);
                }
            }
        }
    }

    /// Closes tickets whose trials have dismissed them.
    pub fn close_unwanted(&mut self, tickets: &[Tickets]) {
        // Newest first, so that none of them is promoted on the way out.
        for &tickets in tickets.iter().rev() {
            match self.take(tickets) {
                None => {}
                Some(taken @ Taken::Queued(_)) => self.close(taken, None),
                Some(taken @ Taken::Running(running)) => {
                    let held = taken.held();
                    let run = self.jobs[&held.group.job].run(held.task(), held.attempt);
                    let (state, why) = match run.and_then(|run| run.due).is_some_and(|due| due <= self.now) {
                        true => (AttemptState::Lost, "it was not reported in time"),
                        false => (AttemptState::Cancelled, "its result was no longer wanted"),
                    };
                    let ending = Ending { ran: self.now - running.since, ..Ending::bare(state) };
                    self.end(taken, running.since, ending.because(why), Blame::Nobody);
                }
            }
        }
    }

    /// Takes some open tickets among `tickets` out of their lane. An allocation that one held goes to its successor.
    fn take(&mut self, tickets: Tickets) -> Option<Taken> {
        let (lane, taken) =
            self.node.lanes.iter_mut().find_map(|(&id, lane)| Some((id, lane.take(tickets)?)))?;
        let Held { group, tickets, .. } = taken.held();
        self.indexes.tickets_held.subtract((group.job, self.id), tickets.count.into());
        self.kind.charge_tickets(self, lane, group.job, Delta::Loss);
        if let Taken::Running(_) = taken {
            // A service's process gives up all of its tasks together, when it is closed.
            let job = self.job(group.job);
            if job.service.is_none() {
                job.set_running(taken.held(), false);
            }
            if self.promote(lane).is_none() {
                self.kind.charge_allocations(self, lane, Delta::Loss);
            }
        }
        Some(taken)
    }

    /// Closes a ticket with an ending that the ledger has decided on.
    fn end(&mut self, taken: Taken, started: Timestamp, ending: Ending, blame: Blame) {
        let Held { position, attempt, .. } = taken.held();
        let attempt = Attempt::new(position, attempt, self.id, started, ending);
        self.close(taken, Some(Ended { attempt, blame, digest: None }));
    }

    /// Tells the process, the trial or the task that a ticket was for what has come of it.
    fn close(&mut self, taken: Taken, mut ended: Option<Ended>) {
        let held @ Held { group, .. } = taken.held();
        let job = self.job(group.job);
        if job.service.is_some() {
            return self.close_process(taken, ended.map(|it| (it.attempt.started, it.attempt.ending)));
        }
        if let Some(ended) = ended.as_mut().filter(|_| job.is_requeued(held)) {
            ended.attempt.ending.state = AttemptState::Requeued;
        }
        match ended {
            _ if job.dispatches(group.number) => self.closed.push(Closed { taken, ended }),
            Some(ended) => self.conclude(group, ended),
            None if job.gang.is_none() => job.give_back(group.number, held.positions()),
            // A gang cannot go on without a member, so one that never started ends as if it had been stopped.
            None => {
                let ending = Ending::bare(AttemptState::Cancelled).because("it had not started");
                self.end(taken, self.now, self.explain(taken, ending), Blame::Node);
            }
        }
    }

    fn conclude(&mut self, group: GroupId, Ended { attempt, blame, digest }: Ended) {
        if digest.is_some() && attempt.ending.state == AttemptState::Succeeded {
            self.files.accept(group, attempt.position, Some(attempt.number));
        }
        self.job(group.job).conclude(group.number, &attempt, blame);
        self.effects.record_attempt(group, attempt);
    }
}
