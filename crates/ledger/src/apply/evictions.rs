//! Stopping attempts to make room, and giving that room to the job that it was made for.

use std::collections::{BTreeMap, BTreeSet};

use muster_model::{
    JobId, Order, StopReason, Tickets,
    api::{EventKind, Subject},
};

use crate::{Draft, Effects, Eviction, Job, Lane, Ledger, Note, Placement, Presence, Victims};

impl Ledger {
    /// Does nothing unless every victim may be evicted and the placements will then fit.
    pub(super) fn evict(&mut self, Eviction { victims, placements }: Eviction, effects: &mut Effects) {
        let Some(job) = placements.first().map(|placement| placement.group.job) else { return };
        let Some(victims) = self
            .check_victims(&victims, Job::may_be_evicted)
            .filter(|_| !self.state.promises.contains_key(&job))
        else {
            return;
        };
        if self.check_all(&placements, &mut Draft::without(self, &victims, &placements), true).is_none() {
            return;
        }
        self.clear(job, victims, placements, effects);
    }

    /// Stops the victims, and keeps the nodes of the placements for `job`.
    pub(super) fn clear(
        &mut self,
        job: JobId,
        victims: Victims,
        placements: Vec<Placement>,
        effects: &mut Effects,
    ) {
        self.stop_victims(victims, job, StopReason::Evicted, effects);
        self.promise(job, &placements, true, effects);
        self.state.promises.insert(job, placements);
    }

    pub(super) fn stop_victims(
        &mut self,
        victims: Victims,
        job: JobId,
        reason: StopReason,
        effects: &mut Effects,
    ) {
        self.note_victims(&victims, job, effects);
        for (node, tickets) in victims {
            // A successor would take over the allocation that is to be freed.
            let has_victim = |lane: &Lane| lane.running().any(|running| tickets.contains(&running.ticket()));
            self.recall(node, |_, lane| has_victim(lane), effects);
            self.change_node(node, effects, |change| {
                change.node.lanes.values_mut().for_each(|lane| lane.evict(&tickets, job, change.now));
                change.evict_processes(&tickets);
            });
            let tickets = tickets.into_iter().map(Tickets::one).collect();
            effects.orders.push((node, Order::Stop(tickets, reason)));
        }
    }

    fn note_victims(&self, victims: &Victims, beneficiary: JobId, effects: &mut Effects) {
        let mut losses = BTreeMap::<JobId, u32>::new();
        for (node, tickets) in victims.iter().filter_map(|(&id, tickets)| Some((self.node(id)?, tickets))) {
            let running = node.lanes.values().flat_map(Lane::running);
            for victim in running.filter(|running| tickets.contains(&running.ticket())) {
                *losses.entry(victim.group().job).or_default() += 1;
            }
        }
        for (job, count) in losses {
            let evicted = Note::new(Subject::Job(job), EventKind::Evicted);
            effects.notes.push(evicted.with(format_args!("{count} of its attempts, for job {beneficiary}")));
        }
    }

    /// The victims by node, with all else that their gangs and services run.
    pub(super) fn check_victims(&self, named: &Victims, yields: fn(&Job, u32) -> bool) -> Option<Victims> {
        let (mut victims, mut gangs) = (Victims::new(), BTreeSet::new());
        for (id, ticket) in named.iter().flat_map(|(&id, on)| on.iter().map(move |&ticket| (id, ticket))) {
            let mut running = self.node(id)?.lanes.values().flat_map(Lane::running);
            let group = running.find(|it| it.ticket() == ticket && it.evicted_for.is_none())?.group();
            let job = self.job(group.job).filter(|job| yields(job, group.number))?;
            gangs.extend(job.is_one_piece().then_some(job.id));
            victims.entry(id).or_default().insert(ticket);
        }
        for (id, member) in gangs.into_iter().flat_map(|gang| self.running(gang)) {
            victims.entry(id).or_default().insert(member.ticket());
        }
        Some(victims)
    }

    /// Closes the nodes to other work and takes the job out of line, or undoes that.
    fn promise(&mut self, id: JobId, placements: &[Placement], made: bool, effects: &mut Effects) {
        for placement in placements {
            self.change_node(placement.node, effects, |change| {
                change.node.promises = if made { change.node.promises + 1 } else { change.node.promises - 1 };
            });
        }
        if let Some(job) = self.state.jobs.get_mut(&id) {
            job.promised = made;
            job.touch_all();
            self.settle(id, effects);
        }
    }

    /// Makes the placements whose nodes have been cleared. If they no longer fit, the job waits again.
    pub(super) fn keep_promises(&mut self, effects: &mut Effects) {
        let is_cleared = |placement: &Placement| {
            self.node(placement.node).is_none_or(|node| {
                let mut running = node.lanes.values().flat_map(Lane::running);
                node.presence != Presence::Away && running.all(|running| running.evicted_for.is_none())
            })
        };
        // Nodes are not kept closed for a job that no longer wants them.
        let is_withdrawn = |id| self.job(id).is_none_or(|job| job.cancelled || job.held.is_some());
        let promises = self.state.promises.iter();
        let due = promises.filter(|&(&id, placements)| is_withdrawn(id) || placements.iter().all(is_cleared));
        for job in due.map(|(&job, _)| job).collect::<Vec<_>>() {
            let placements = self.state.promises.remove(&job).unwrap_or_default();
            self.promise(job, &placements, false, effects);
            self.place_all(placements, true, effects);
            self.deploy_promised(job, effects);
        }
    }
}
