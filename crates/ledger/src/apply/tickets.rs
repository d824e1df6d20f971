//! Tickets: granted to a node, and closed by its report or its loss.

use std::collections::BTreeMap;

use muster_model::{
    Assignment, AttemptState, Ending, JobId, LaneId, NodeId, Order, Ticket, Tickets, Timestamp,
    codec::Shared, wire::Finished,
};

use crate::{
    Attempt, Effects, Job, Lane, Ledger, Node, Placement, Record,
    index::Indexes,
    job::blend,
    lane::{Held, Taken},
};

/// A node that is being changed, with the rest of the ledger that its tickets touch.
pub(super) struct NodeChange<'a> {
    id: NodeId,
    pub node: &'a mut Node,
    jobs: &'a mut BTreeMap<JobId, Shared<Job>>,
    indexes: &'a mut Indexes,
    effects: &'a mut Effects,
    now: Timestamp,
    unsettled: Vec<JobId>,
}

pub(super) fn assignment(lane: LaneId, width: u32, held: Held, job: &Job) -> Assignment {
    let Held { tickets, group, position, attempt } = held;
    Assignment { lane, width, tickets, group, position, attempt, recipe: job.recipe.clone() }
}

impl Ledger {
    /// Makes any change to a node's lanes, capacity or presence, and then tidies up after it.
    /// A node that is gone is left so: commands about it may still be on their way.
    pub(super) fn change_node(
        &mut self,
        id: NodeId,
        effects: &mut Effects,
        change: impl FnOnce(&mut NodeChange<'_>),
    ) {
        let Some(node) = self.state.nodes.get_mut(&id) else { return };
        self.indexes.remove_load(id, node);
        let (jobs, indexes, now) = (&mut self.state.jobs, &mut self.indexes, self.state.time);
        let mut changing = NodeChange { id, node, jobs, indexes, effects, now, unsettled: Vec::new() };
        change(&mut changing);
        let NodeChange { node, indexes, mut unsettled, .. } = changing;
        node.lanes.retain(|_, lane| lane.width() > 0);
        indexes.add_load(id, node);
        effects.changed_nodes.push(id);
        unsettled.sort_unstable();
        unsettled.dedup();
        unsettled.into_iter().for_each(|job| self.settle(job, effects));
    }

    pub(super) fn place(&mut self, placement: Placement, effects: &mut Effects) {
        let Some((lane, placement)) = self.recheck(placement) else { return };
        let first = Ticket(self.state.tickets_made + 1);
        self.state.tickets_made += u64::from(placement.tasks);
        // A new lane is named after its first ticket, so no name is used twice.
        let lane = lane.unwrap_or(LaneId(first.0));
        self.change_node(placement.node, effects, |change| change.grant(lane, first, placement));
    }

    /// Cuts a proposal down to what is possible now, and finds the lane that it would join.
    fn recheck(&self, proposal: Placement) -> Option<(Option<LaneId>, Placement)> {
        let (job, node) = (self.job(proposal.group.job)?, self.node(proposal.node)?);
        let mut tasks = proposal.tasks.min(job.placeable(proposal.group.number));
        let class = (tasks > 0).then(|| job.class(proposal.group.number))?;
        node.fit(&class, node.hello.capacity).ok()?;
        let allocations = proposal.allocations.min(tasks).min(node.fit(&class, node.free()).unwrap_or(0));
        let lane = node.lane_of(&class).map(|(id, _)| id);
        if !class.queueable || node.is_overfull() || (lane.is_none() && allocations == 0) {
            tasks = allocations;
        }
        (tasks > 0).then_some((lane, Placement { tasks, allocations, ..proposal }))
    }

    /// Asks a node for the successors of the chosen lanes back.
    pub(super) fn recall(&mut self, id: NodeId, chosen: impl Fn(LaneId) -> bool, effects: &mut Effects) {
        self.change_node(id, effects, |change| {
            let lanes = change.node.lanes.iter_mut().filter(|(lane, _)| chosen(**lane));
            let tickets: Vec<_> = lanes.flat_map(|(_, lane)| lane.recall()).collect();
            if !tickets.is_empty() {
                change.effects.orders.push((id, Order::Recall(tickets)));
            }
        });
    }

    /// Tickets that are not open on this node are passed over: they were reported before, or are
    /// not the node's to speak of.
    pub(super) fn report(
        &mut self,
        id: NodeId,
        clock_offset: i64,
        finished: Vec<Finished>,
        returned: &[Tickets],
        effects: &mut Effects,
    ) {
        self.change_node(id, effects, |change| {
            for &tickets in returned {
                while let Some(taken) = change.take(tickets) {
                    change.give_back(taken.held());
                }
            }
            for Finished { ticket, started, ending } in finished {
                if let Some(taken) = change.take(Tickets::one(ticket)) {
                    change.node.typical = blend(change.node.typical, ending.ran);
                    let started = Timestamp(started.0.saturating_add_signed(clock_offset)).min(change.now);
                    change.conclude(taken.held(), started, ending);
                }
            }
        });
    }
}

impl NodeChange<'_> {
    fn job(&mut self, id: JobId) -> &mut Job {
        if self.unsettled.last() != Some(&id) {
            self.unsettled.push(id);
        }
        self.jobs.get_mut(&id).expect("a job with open tickets is in the ledger")
    }

    fn grant(
        &mut self,
        lane_id: LaneId,
        mut next: Ticket,
        Placement { group, tasks, allocations, .. }: Placement,
    ) {
        let class = self.job(group.job).class(group.number);
        let width = self.node.lanes.entry(lane_id).or_insert_with(|| Lane::new(class)).width() + allocations;
        let mut left = tasks;
        while left > 0 {
            let job = self.job(group.job);
            let (positions, attempt) = job.grant(group.number, left).expect("the proposal was rechecked");
            let tickets = Tickets { first: next, count: positions.len() as u32 };
            let held = Held { tickets, group, position: positions.start, attempt };
            let order = Order::Run(assignment(lane_id, width, held, job));
            self.effects.orders.push((self.id, order));
            self.node.lanes.entry(lane_id).and_modify(|lane| lane.enqueue(held));
            (next, left) = (tickets.end(), left - tickets.count);
        }
        self.indexes.tickets_held.add((group.job, self.id), tasks.into());
        (0..allocations).for_each(|_| self.promote(lane_id));
    }

    fn promote(&mut self, lane: LaneId) {
        let now = self.now;
        if let Some(group) = self.node.lanes.get_mut(&lane).and_then(|lane| lane.promote(now)) {
            self.job(group.job).occupy(group.number, now);
        }
    }

    /// Closes some open tickets among `tickets`. An allocation that one held goes to its successor.
    fn take(&mut self, tickets: Tickets) -> Option<Taken> {
        let (lane, taken) =
            self.node.lanes.iter_mut().find_map(|(&id, lane)| Some((id, lane.take(tickets)?)))?;
        let Held { group, tickets, .. } = taken.held();
        self.indexes.tickets_held.subtract((group.job, self.id), tickets.count.into());
        if let Taken::Running(_) = taken {
            self.job(group.job).vacate(group.number);
            self.promote(lane);
        }
        Some(taken)
    }

    fn give_back(&mut self, held: Held) {
        self.job(held.group.job).give_back(held.group.number, held.positions());
    }

    fn conclude(&mut self, held: Held, started: Timestamp, ending: Ending) {
        let mut attempt =
            Attempt { position: held.position, number: held.attempt, node: self.id, started, ending };
        self.job(held.group.job).conclude(held.group.number, &attempt);
        // The job has kept the tail if it wants it.
        if let Some(detail) = &mut attempt.ending.detail {
            detail.stderr_tail = Vec::new();
        }
        self.effects.records.push(Record::Attempt(held.group, attempt));
    }

    /// Closes every ticket, since the node can no longer say what became of them.
    pub fn lose_tickets(&mut self, why: &str) {
        // Newest first, so that no successor is promoted on the way out.
        let mut open: Vec<_> = self.node.open().map(|held| held.tickets).collect();
        while let Some(taken) = open.pop().and_then(|tickets| self.take(tickets)) {
            match taken {
                Taken::Queued(held) => self.give_back(held),
                Taken::Running(running) => {
                    let message = format!("node {} {why}", self.node.name());
                    let ending = Ending { ran: self.now - running.since, ..Ending::bare(AttemptState::Lost) };
                    self.conclude(running.held, running.since, ending.because(message));
                }
            }
        }
    }
}
