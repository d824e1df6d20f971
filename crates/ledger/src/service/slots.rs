//! A node's processes and slots, and what services never give back.

use std::{borrow::Cow, collections::BTreeSet};

use muster_model::{JobId, LaneId, Resources, Ticket};

use crate::{AccountId, Lane, Ledger, Node, Room};

impl Ledger {
    /// Whether a queue's limits will ever leave an account that `amount`, while its services run on.
    pub fn allows_beside_services(&self, account: AccountId, amount: &Resources) -> bool {
        let (mut all, mut own) = (Resources::default(), Resources::default());
        let services = self.indexes.services.iter().filter_map(|&id| self.job(id));
        for job in services.filter(|job| job.queue == account.queue) {
            let lanes =
                job.processes().filter_map(|(ticket, it)| self.node(it.node)?.lanes.get(&LaneId(ticket.0)));
            for lane in lanes.filter(|lane| lane.is_endless()) {
                all.add(&lane.each, 1);
                own.add(&lane.each, (job.owner == account.owner).into());
            }
        }
        self.queue(account.queue).allowance(amount, |resource| (all.get(resource), own.get(resource))).is_ok()
    }
}

impl Node {
    /// Its processes of services, with their lanes.
    pub fn processes(&self) -> impl Iterator<Item = (JobId, Ticket, &Lane)> {
        let lanes = self.lanes.values().filter(|lane| lane.tenancy.is_some());
        lanes.flat_map(|lane| lane.running().map(move |it| (it.group().job, it.ticket(), lane)))
    }

    /// The most that will ever be free on it, while its services run on.
    pub fn room_beside_services(&self) -> Cow<'_, Room> {
        match self.lanes.values().any(Lane::is_endless) {
            true => Cow::Owned(self.room_with(|lane| lane.is_endless().into())),
            false => Cow::Borrowed(&self.when_empty),
        }
    }

    pub(crate) fn worker_in(&self, slot: u32) -> Option<(JobId, Ticket)> {
        self.processes().find(|(.., lane)| lane.slot() == Some(slot)).map(|(job, ticket, _)| (job, ticket))
    }

    pub(crate) fn is_free(&self, slot: u32) -> bool {
        slot < self.hello.slots && self.worker_in(slot).is_none()
    }

    pub(crate) fn free_slot(&self) -> Option<u32> {
        let used: BTreeSet<_> = self.processes().filter_map(|(.., lane)| lane.slot()).collect();
        (0..self.hello.slots).find(|slot| !used.contains(slot))
    }
}
