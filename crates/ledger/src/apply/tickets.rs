//! Tickets: granted to a node, and closed by its report or its loss.

use std::collections::BTreeMap;

use muster_model::{
    Assignment, AttemptState, Binding, Ending, GroupId, JobId, LaneId, NodeId, Order, Ticket, Tickets,
    Timestamp,
    api::{EventKind, Subject},
    codec::Shared,
    wire::Finished,
};

use super::trials::Closed;
use crate::{
    Account, AccountId, Attempt, Class, Effects, Files, Job, Lane, Ledger, Node, Note, Queue, Record,
    account::Shift,
    app::errand,
    index::Indexes,
    job::{Blame, blend},
    lane::{Held, Taken},
};

/// A node that is being changed, with the rest of the ledger that its tickets touch.
pub(super) struct NodeChange<'a> {
    pub id: NodeId,
    pub node: &'a mut Node,
    pub jobs: &'a mut BTreeMap<JobId, Shared<Job>>,
    pub accounts: &'a mut BTreeMap<AccountId, Shared<Account>>,
    queues: &'a mut [Queue],
    pub files: &'a mut Files,
    pub tickets_made: &'a mut u64,
    pub indexes: &'a mut Indexes,
    pub effects: &'a mut Effects,
    pub now: Timestamp,
    apps: &'a BTreeMap<String, crate::App>,
    unsettled: Vec<JobId>,
    /// Tickets of trials. What follows from them may reach other nodes, so it waits until this one is tidy.
    closed: Vec<Closed>,
    /// Nodes that failed a job which has now succeeded here.
    shown_up: Vec<NodeId>,
}

pub(super) fn assignment(
    (id, lane): (LaneId, &Lane),
    width: u32,
    held: Held,
    job: &Job,
    errand: Option<Box<muster_model::Errand>>,
    now: Timestamp,
) -> Assignment {
    let Held { tickets, group, position, attempt } = held;
    let process = job.process(tickets.first);
    let recipe = process.map_or(&job.recipe, |process| job.recipe_of(process.version)).clone();
    let (binding, brief) =
        (lane.binding.clone(), process.map(|process| job.brief(process, lane, now).into()));
    Assignment { lane: id, width, binding, tickets, group, position, attempt, recipe, brief, errand }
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
        let Self { state, indexes } = self;
        let Some(node) = state.nodes.get_mut(&id) else { return };
        indexes.remove_standing(id, node);
        let mut changing = NodeChange {
            id,
            node,
            jobs: &mut state.jobs,
            accounts: &mut state.accounts,
            queues: &mut state.queues,
            files: &mut state.files,
            tickets_made: &mut state.tickets_made,
            indexes,
            effects,
            now: state.time,
            apps: &state.apps,
            unsettled: Vec::new(),
            closed: Vec::new(),
            shown_up: Vec::new(),
        };
        change(&mut changing);
        let NodeChange { node, indexes, mut unsettled, shown_up, closed, .. } = changing;
        node.lanes.retain(|_, lane| lane.width() > 0);
        node.room = node.room_with(Lane::width);
        indexes.add_standing(id, node);
        effects.changed_nodes.push(id);
        closed.into_iter().for_each(|closed| self.hear_of_replica(closed, effects));
        unsettled.sort_unstable();
        unsettled.dedup();
        unsettled.into_iter().for_each(|job| self.settle(job, effects));
        shown_up.into_iter().for_each(|other| self.prove_faulty(other, effects));
    }

    /// Asks a node for the successors of the chosen lanes back.
    pub(super) fn recall(
        &mut self,
        id: NodeId,
        chosen: impl Fn(LaneId, &Lane) -> bool,
        effects: &mut Effects,
    ) {
        self.change_node(id, effects, |change| {
            let lanes = change.node.lanes.iter_mut().filter(|(id, lane)| chosen(**id, lane));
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
                loop {
                    let is_unasked = id.is_host() && !change.was_asked_for(tickets);
                    let Some(taken) = change.take(tickets) else { break };
                    match is_unasked {
                        true => change.abandon(taken),
                        false => change.give_back(taken),
                    }
                }
            }
            for Finished { ticket, started, ending } in finished {
                if let Some(taken) = change.take(Tickets::one(ticket)) {
                    let started = Timestamp(started.0.saturating_add_signed(clock_offset)).min(change.now);
                    let ending = change.explain(taken, ending);
                    let (ending, findings) = change.receive_result(taken.held(), ending);
                    let blame = change.judge(taken.held(), &ending);
                    change.conclude(taken, started, ending, blame, findings.map(|it| it.digest));
                }
            }
        });
    }
}

impl NodeChange<'_> {
    pub fn job(&mut self, id: JobId) -> &mut Job {
        if self.unsettled.last() != Some(&id) {
            self.unsettled.push(id);
        }
        self.jobs.get_mut(&id).expect("a job with open tickets is in the ledger")
    }

    /// Starts a group's next `tasks`, which must fit. Allocations share a lane only if any of them
    /// would do for any of its tickets, and a gang's tickets wait behind no others.
    pub fn allocate(&mut self, class: Class, group: GroupId, tasks: u32) {
        if self.node.binds(&class.shape) {
            for binding in self.node.take(&class.shape, tasks, &mut self.node.room.clone()) {
                let lane = self.open_lane(class.clone(), binding);
                self.grant(lane, group, 1, 1);
            }
            return;
        }
        let is_shared = |lane: &Lane| lane.class == class && class.gang.is_none() && lane.binding.is_empty();
        let shared = self.node.lanes.iter().find(|(_, lane)| is_shared(lane)).map(|(&id, _)| id);
        let lane = shared.unwrap_or_else(|| self.open_lane(class, Binding::default()));
        self.grant(lane, group, tasks, tasks);
    }

    /// A lane is named after its first ticket, so no name is used twice.
    pub fn open_lane(&mut self, class: Class, binding: Binding) -> LaneId {
        let (id, each) = (LaneId(*self.tickets_made + 1), self.node.charge(&class.shape).clone());
        self.node.lanes.insert(id, Lane::new(class, each, binding));
        id
    }

    /// Adds a group's next `tasks` to a lane, with new `allocations` for that many.
    pub fn grant(&mut self, id: LaneId, group: GroupId, tasks: u32, allocations: u32) {
        let mut left = tasks;
        while left > 0 {
            let (positions, attempt) =
                self.job(group.job).grant(group.number, left).expect("the proposal was rechecked");
            let tickets = Tickets { first: Ticket(*self.tickets_made + 1), count: positions.len() as u32 };
            self.hand_over(id, Held { tickets, group, position: positions.start, attempt }, allocations);
            left -= tickets.count;
        }
        self.widen(id, group, tasks, allocations);
    }

    /// Makes the next tickets and puts them at the back of a lane, which is about to gain `allocations`.
    pub fn hand_over(&mut self, id: LaneId, held: Held, allocations: u32) {
        let lane = self.node.lanes.get_mut(&id).expect("the proposal was rechecked");
        let job = &self.jobs[&held.group.job];
        let errand = errand(self.apps, self.id, job, held);
        let order = assignment((id, lane), lane.width() + allocations, held, job, errand, self.now);
        self.effects.orders.push((self.id, Order::Run(order)));
        lane.enqueue(held);
        *self.tickets_made += u64::from(held.tickets.count);
    }

    /// Ends the handing over of so many `tasks`, by giving the lane its new `allocations`.
    pub fn widen(&mut self, id: LaneId, group: GroupId, tasks: u32, allocations: u32) {
        self.indexes.tickets_held.add((group.job, self.id), tasks.into());
        for _ in 0..allocations {
            self.promote(id);
        }
        if allocations > 0 {
            self.charge(id, Some(allocations));
        }
    }

    /// Enters that a lane has gained so many allocations, or else lost one.
    pub fn charge(&mut self, lane: LaneId, gained: Option<u32>) {
        // A host's lanes serve several accounts, which are charged for each ticket.
        if self.id.is_host() {
            return;
        }
        let Lane { class, each, .. } = &self.node.lanes[&lane];
        let shift = gained.map_or(Shift::Loss(each), |count| Shift::Gain(each, count));
        self.accounts.entry(class.account).or_default().shift(shift, class.priority, self.now);
        self.queues[class.account.queue.0 as usize].holding.shift(shift, self.now);
    }

    fn promote(&mut self, lane: LaneId) -> Option<GroupId> {
        let now = self.now;
        let held @ Held { group, .. } = self.node.lanes.get_mut(&lane)?.promote(now)?;
        let job = self.job(group.job);
        let is_first = job.started.is_none();
        job.set_running(held, true);
        job.note_start(now);
        if is_first {
            self.effects.notes.push(Note::new(Subject::Job(group.job), EventKind::Started));
        }
        Some(group)
    }

    /// Closes some open tickets among `tickets`. An allocation that one held goes to its successor.
    pub fn take(&mut self, tickets: Tickets) -> Option<Taken> {
        let (lane, taken) =
            self.node.lanes.iter_mut().find_map(|(&id, lane)| Some((id, lane.take(tickets)?)))?;
        let Held { group, tickets, .. } = taken.held();
        self.indexes.tickets_held.subtract((group.job, self.id), tickets.count.into());
        if self.id.is_host() {
            let donated = &mut self.accounts.entry(self.jobs[&group.job].account()).or_default().donated;
            donated.shift(Shift::Loss(&self.node.lanes[&lane].each), self.now);
        }
        if let Taken::Running(_) = taken {
            // A service's process gives up all of its tasks together, when it is closed.
            let job = self.job(group.job);
            if job.service.is_none() {
                job.set_running(taken.held(), false);
            }
            if self.promote(lane).is_none() {
                self.charge(lane, None);
            }
        }
        Some(taken)
    }

    /// A gang cannot go on without a member, so one that never started ends as if it had been stopped.
    pub fn give_back(&mut self, taken: Taken) {
        let held = taken.held();
        match self.job(held.group.job) {
            job if job.service.is_some() => self.close_process(taken, None),
            job if job.dispatches(held.group.number) => self.closed.push(Closed { taken, ended: None }),
            job if job.gang.is_none() => job.give_back(held.group.number, held.positions()),
            _ => {
                let ending =
                    self.explain(taken, Ending::bare(AttemptState::Cancelled).because("it had not started"));
                self.conclude(taken, self.now, ending, Blame::Node, None);
            }
        }
    }

    /// Enters an attempt that the node has reported into its record, and decides whose fault it is
    /// if it went wrong.
    fn judge(&mut self, Held { group, attempt, .. }: Held, ending: &Ending) -> Blame {
        // A volunteer has a track record instead.
        if self.id.is_host() {
            return Blame::Task;
        }
        let (health, job) = (&mut self.node.health, &self.jobs[&group.job]);
        if ending.state != AttemptState::Lost && !ending.is_unstarted() {
            health.note_run();
            self.node.typical = blend(self.node.typical, ending.ran);
            // A job that fails on more nodes than it runs on needs something that few have, such as its folder.
            let is_usual = || {
                let others = self.indexes.holders(job.id).filter(|&other| other != self.id);
                others.take(job.shunned.len()).count() + 1 >= job.shunned.len()
            };
            if ending.state == AttemptState::Succeeded
                && !job.shunned.is_empty()
                && self.shown_up.is_empty()
                && is_usual()
            {
                self.shown_up.extend(job.shunned.iter().filter(|&&other| other != self.id));
            }
            return Blame::Task;
        }
        health.note_fault(job.owner, ending);
        let here = self.indexes.tickets_held.get(&(group.job, self.id));
        let may_be_the_task = ending.state != AttemptState::Lost && !job.starts_elsewhere(group.number, here);
        // With no sibling to compare it with, only another node can tell. Otherwise a broken node,
        // which is always the free one, would fail a whole backlog of single tasks.
        let is_tried_elsewhere = may_be_the_task
            && attempt == 1
            && job.gang.is_none()
            && job.shunned.iter().all(|&node| node == self.id)
            && self.indexes.node_names.len() > 1;
        let blame = if is_tried_elsewhere {
            Blame::Nobody
        } else if may_be_the_task {
            Blame::Task
        } else if health.strikes == 1 || job.shunned.contains(&self.id) {
            Blame::Node
        } else {
            Blame::Nobody
        };
        if health.is_suspect() || is_tried_elsewhere {
            let id = self.id;
            self.job(group.job).shun(id);
        }
        blame
    }

    /// Records an attempt. `digest` stands for the result that it has sent back, if any.
    pub fn conclude(
        &mut self,
        taken: Taken,
        started: Timestamp,
        ending: Ending,
        blame: Blame,
        digest: Option<muster_model::Digest>,
    ) {
        let held = taken.held();
        if self.job(held.group.job).service.is_some() {
            return self.close_process(taken, Some((started, ending)));
        }
        let state =
            if self.job(held.group.job).is_requeued(held) { AttemptState::Requeued } else { ending.state };
        let ending = Ending { state, ..ending };
        let mut attempt = Attempt {
            position: held.position,
            number: held.attempt,
            node: self.id,
            started,
            ending,
            packed: None,
            judgement: None,
        };
        if self.job(held.group.job).dispatches(held.group.number) {
            return self.closed.push(Closed { taken, ended: Some((attempt, blame, digest)) });
        }
        if digest.is_some() && attempt.ending.state == AttemptState::Succeeded {
            self.files.accept(held.group, held.position, Some(held.attempt));
        }
        self.job(held.group.job).conclude(held.group.number, &attempt, blame);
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
                Taken::Queued(_) => self.give_back(taken),
                Taken::Running(running) => {
                    let message = format!("node {} {why}", self.node.name());
                    let ending = Ending { ran: self.now - running.since, ..Ending::bare(AttemptState::Lost) };
                    self.conclude(taken, running.since, ending.because(message), Blame::Node, None);
                }
            }
        }
    }
}
