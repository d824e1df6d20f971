//! Making tickets, and giving them lanes and allocations.

use muster_model::{
    Assignment, Binding, Errand, GroupId, LaneId, Order, Ticket, Tickets, Timestamp,
    api::{EventKind, Subject},
};

use super::{NodeChange, kind::Delta};
use crate::{Class, Job, Lane, Note, app::errand, lane::Held};

impl NodeChange<'_> {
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
    pub(super) fn open_lane(&mut self, class: Class, binding: Binding) -> LaneId {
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
    pub(super) fn hand_over(&mut self, id: LaneId, held: Held, allocations: u32) {
        let lane = self.node.lanes.get_mut(&id).expect("the proposal was rechecked");
        let job = &self.jobs[&held.group.job];
        let mut order = job.assignment(held, id, lane, errand(self.apps, self.id, job, held), self.now);
        order.width += allocations;
        self.effects.orders.push((self.id, Order::Run(order)));
        lane.enqueue(held);
        *self.tickets_made += u64::from(held.tickets.count);
    }

    /// Ends the handing over of so many `tasks`, by giving the lane its new `allocations`.
    pub(super) fn widen(&mut self, id: LaneId, group: GroupId, tasks: u32, allocations: u32) {
        self.indexes.tickets_held.add((group.job, self.id), tasks.into());
        self.kind.charge_tickets(self, id, group.job, Delta::Gain(tasks));
        for _ in 0..allocations {
            self.promote(id);
        }
        if allocations > 0 {
            self.kind.charge_allocations(self, id, Delta::Gain(allocations));
        }
    }

    /// Gives a lane's next successor an allocation, and returns its group.
    pub(super) fn promote(&mut self, lane: LaneId) -> Option<GroupId> {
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

    /// Has a new lane's one allocation paid for.
    pub fn charge(&mut self, lane: LaneId) {
        self.kind.charge_allocations(self, lane, Delta::Gain(1));
    }

    /// Changes what a lane's one allocation holds, and what is paid for it.
    pub fn resize(&mut self, lane: LaneId, change: impl FnOnce(&mut Lane)) {
        self.kind.charge_allocations(self, lane, Delta::Loss);
        if let Some(lane) = self.node.lanes.get_mut(&lane) {
            change(lane);
        }
        self.charge(lane);
    }
}

impl Job {
    /// What a node is told of tickets in one of its lanes.
    pub(in crate::apply) fn assignment(
        &self,
        held: Held,
        id: LaneId,
        lane: &Lane,
        errand: Option<Box<Errand>>,
        now: Timestamp,
    ) -> Assignment {
        let Held { tickets, group, position, attempt } = held;
        let process = self.process(tickets.first);
        let recipe = process.map_or(&self.recipe, |process| self.recipe_of(process.version)).clone();
        let brief = process.map(|process| self.brief(process, lane, now).into());
        let (width, binding) = (lane.width(), lane.binding.clone());
        Assignment { lane: id, width, binding, tickets, group, position, attempt, recipe, brief, errand }
    }
}
