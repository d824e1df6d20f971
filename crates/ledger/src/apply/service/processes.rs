//! A process's lane: opened, grown and closed.

use std::collections::BTreeSet;

use muster_model::{
    Ending, GroupId, JobId, LaneId, Order, Region, Resources, Scope, Shape, Span, Ticket, Tickets, Timestamp,
    service::{PeerNews, Stage},
};

use crate::{
    Class, Lane, Process, TaskId, Tenancy,
    apply::tickets::NodeChange,
    lane::{Held, Taken},
    service::{Charge, Fate},
};

/// A process that has been found to fit.
pub(super) struct Opening {
    tasks: Vec<TaskId>,
    charge: Charge,
    /// The slot, if it is not to be the first that is free.
    pub slot: Option<u32>,
    predecessor: Option<Predecessor>,
}

struct Predecessor {
    process: Process,
    /// When the first process in its place got that.
    since: Timestamp,
    /// The version that follows it.
    version: u32,
}

impl Opening {
    pub fn new(tasks: Vec<TaskId>, charge: Charge) -> Self {
        Self { tasks, charge, slot: None, predecessor: None }
    }

    /// The same, as that `version` of a process which has held its place `since` then.
    pub fn after(self, process: Process, since: Timestamp, version: u32) -> Self {
        Self { slot: process.slot, predecessor: Some(Predecessor { process, since, version }), ..self }
    }
}

impl NodeChange<'_> {
    pub(super) fn open_process(&mut self, id: JobId, Opening { tasks, charge, slot, predecessor }: Opening) {
        *self.tickets_made += 1;
        let (ticket, node, now) = (Ticket(*self.tickets_made), self.id, self.now);
        let slot = slot.filter(|&slot| self.node.is_free(slot)).or_else(|| self.node.free_slot());
        let job = self.job(id);
        let Some((current, is_updating)) = job.service.as_ref().map(|it| (it.version, it.is_updating()))
        else {
            return;
        };
        let (version, since) = predecessor.as_ref().map_or((current, now), |it| (it.version, it.since));
        let before = predecessor.map(|it| it.process);
        let spec = &job.recipe_of(version).spec;
        let first = &spec.groups.0[tasks[0].group as usize].1;
        let (slot, limit) = (slot.filter(|_| spec.worker.is_some()), first.time);
        let class =
            Class { shape: Shape { request: charge.amount.clone(), ..first.shape() }, ..job.class(0) };
        let process = Process {
            node,
            slot,
            members: tasks.into_iter().map(|task| job.enlist(task)).collect(),
            version,
            start: now + before.as_ref().map_or(Span(0), Process::back_off),
            crashes: before.as_ref().map_or(0, |it| it.crashes),
            is_on_trial: is_updating
                && before.as_ref().is_none_or(|it| it.is_on_trial || it.version != version),
            endpoint: before.and_then(|it| it.endpoint),
            stage: Stage::Waiting,
            fate: None,
            pays_for: charge.regions,
            deadline: limit.map(|limit| since + limit),
        };
        let lead = process.members[0];
        let (group, position) = (GroupId { job: id, number: lead.task.group }, lead.task.position);
        let held = Held { tickets: Tickets::one(ticket), group, position, attempt: lead.attempt };
        job.begin_process(ticket, process, now);

        let (lane_id, mut lane) = (LaneId(ticket.0), Lane::new(class, charge.amount, charge.binding));
        lane.tenancy = Some(Tenancy { slot, is_endless: limit.is_none() });
        lane.enqueue(held);
        lane.promote(since);
        let order = self.jobs[&id].assignment(held, lane_id, &lane, None, now);
        self.effects.orders.push((node, Order::Run(order)));
        self.node.lanes.insert(lane_id, lane);
        self.indexes.tickets_held.add((id, node), 1);
        self.charge(lane_id);
    }

    /// Adds a task that has been found to fit to a worker, which is restarted to learn of it.
    pub(super) fn join_process(&mut self, id: JobId, ticket: Ticket, task: TaskId, charge: Charge) {
        let now = self.now;
        let job = self.job(id);
        let member = job.enlist(task);
        if job.process(ticket).is_some_and(|process| !process.is_resting()) {
            job.occupy(task.group, now);
        }
        self.add_charge(id, ticket, charge, Some(member));
        if let Some(service) = self.jobs.get_mut(&id).and_then(|job| job.service.as_mut()) {
            service.doom(ticket, Fate::Replaced, &mut self.effects.orders);
        }
    }

    /// Notes that those of `tickets` that are processes are being evicted.
    pub(in crate::apply) fn evict_processes(&mut self, tickets: &BTreeSet<Ticket>) {
        let evicted = self.node.processes().filter(|(_, ticket, _)| tickets.contains(ticket));
        for (id, ticket) in evicted.map(|(id, ticket, _)| (id, ticket)).collect::<Vec<_>>() {
            if let Some(process) = self.job(id).service.as_mut().and_then(|it| it.processes.get_mut(&ticket))
            {
                process.fate = Some(Fate::Evicted);
            }
        }
    }

    /// Records the end of a process whose ticket has been taken. One that never started has no `ending`.
    pub(in crate::apply) fn close_process(&mut self, taken: Taken, ending: Option<(Timestamp, Ending)>) {
        let Taken::Running(running) = taken else { return };
        let id = running.group().job;
        let Some((process, attempts)) = self.job(id).end_process(running.ticket(), running.since, ending)
        else {
            return;
        };
        for (number, attempt) in attempts {
            self.effects.record_attempt(GroupId { job: id, number }, attempt);
        }
        process.pays_for.into_iter().for_each(|region| self.bequeath(id, region));
        if self.indexes.tickets_held.get(&(id, self.id)) == 0 {
            self.effects.orders.push((self.id, Order::Peers(PeerNews::farewell(id).into())));
        }
    }

    /// Charges a node-scope region to another process that uses it, if there is one.
    fn bequeath(&mut self, id: JobId, region: Region) {
        let job = &self.jobs[&id];
        let uses_it = |process: &Process| {
            let groups = &job.recipe_of(process.version).spec.groups.0;
            let mut regions =
                process.members.iter().flat_map(|it| groups[it.task.group as usize].1.regions(Scope::Node));
            regions.any(|own| *own == region)
        };
        let heir = self.node.processes().find(|&(_, ticket, _)| job.process(ticket).is_some_and(uses_it));
        if let Some((_, ticket, _)) = heir {
            let amount = Resources { memory: region.memory, ..Resources::default() };
            self.add_charge(id, ticket, Charge { amount, regions: vec![region], ..Charge::default() }, None);
        }
    }

    fn add_charge(&mut self, id: JobId, ticket: Ticket, charge: Charge, member: Option<crate::Member>) {
        if let Some(process) = self.job(id).service.as_mut().and_then(|it| it.processes.get_mut(&ticket)) {
            process.pays_for.extend(charge.regions);
            process.members.extend(member);
        }
        self.resize(LaneId(ticket.0), |lane| {
            lane.each.add(&charge.amount, 1);
            lane.binding.merge(charge.binding);
        });
    }
}
