//! The ledger as it would be after some placements. The scheduler tries its proposals on one, and
//! the ledger checks them on another.

use std::collections::{BTreeMap, BTreeSet};

use muster_model::{NodeId, QueueId, Resource, Resources, Ticket, UserId};

use crate::{AccountId, Class, Ledger, Misfit, Node, Placement, Room, fit::times};

/// Running attempts, by their nodes and tickets.
pub type Victims = BTreeMap<NodeId, BTreeSet<Ticket>>;

/// A ledger, and allocations that it does not have yet.
#[derive(Clone, Debug)]
pub struct Draft<'a> {
    /// The ledger.
    pub ledger: &'a Ledger,
    rooms: BTreeMap<NodeId, Room>,
    by_account: BTreeMap<AccountId, Resources>,
    by_queue: BTreeMap<QueueId, Resources>,
}

impl<'a> Draft<'a> {
    /// A draft that adds nothing.
    pub fn new(ledger: &'a Ledger) -> Self {
        let (rooms, by_account, by_queue) = Default::default();
        Self { ledger, rooms, by_account, by_queue }
    }

    /// A draft in which `victims` have ended, and so have the evictions under way where room is
    /// promised or `wanted`, and the promised room has been taken.
    pub(crate) fn without(ledger: &'a Ledger, victims: &Victims, wanted: &[Placement]) -> Self {
        let mut draft = Self::new(ledger);
        let promised = ledger.promised().map(|(it, _)| it).chain(wanted.iter().copied()).map(|it| it.node);
        for (id, node) in
            promised.chain(victims.keys().copied()).filter_map(|id| Some((id, ledger.node(id)?)))
        {
            let goes = |ticket| victims.get(&id).is_some_and(|on| on.contains(&ticket));
            draft.rooms.insert(id, node.room_without(goes));
        }
        for (placement, class) in ledger.promised() {
            let Some(node) = ledger.node(placement.node) else { continue };
            let tasks = node.holds(&class.shape, draft.room(placement.node, node)).unwrap_or(0);
            draft.take(&class, placement.node, node, tasks.min(placement.tasks));
        }
        draft
    }

    /// What is free on a node.
    pub fn room<'b>(&'b self, id: NodeId, node: &'b Node) -> &'b Room {
        self.rooms.get(&id).unwrap_or(&node.room)
    }

    /// What the draft adds to each of a user's accounts.
    pub fn gained_by(&self, owner: UserId) -> impl Iterator<Item = &Resources> {
        self.by_account.range(AccountId::all_of(owner)).map(|(_, gained)| gained)
    }

    /// How much of a resource a queue holds.
    pub fn held_in(&self, queue: QueueId, resource: Resource<'_>) -> u64 {
        let gained = self.by_queue.get(&queue).map_or(0, |gained| gained.get(resource));
        self.ledger.queue(queue).holding.held.get(resource).saturating_add(gained)
    }

    fn held_by(&self, id: AccountId, resource: Resource<'_>) -> u64 {
        let held = self.ledger.account(id).map_or(0, |account| account.holding.held.get(resource));
        held.saturating_add(self.by_account.get(&id).map_or(0, |gained| gained.get(resource)))
    }

    /// How many more allocations of `each` the queue's limits allow an account.
    pub fn allowance<'b>(&self, account: AccountId, each: &'b Resources) -> Result<u32, Misfit<'b>> {
        self.ledger.queue(account.queue).allowance(each, |resource| {
            (self.held_in(account.queue, resource), self.held_by(account, resource))
        })
    }

    /// How many tasks of `class` may start on a node now.
    pub fn fit<'b>(&self, class: &'b Class, id: NodeId, node: &'b Node) -> Result<u32, Misfit<'b>> {
        let room = node.fit(class, self.room(id, node))?;
        Ok(room.min(self.allowance(class.account, node.charge(&class.shape))?))
    }

    /// Adds `count` allocations of `class`, which must fit, to a node.
    pub fn take(&mut self, class: &Class, id: NodeId, node: &Node, count: u32) {
        node.take(&class.shape, count, self.rooms.entry(id).or_insert_with(|| node.room.clone()));
        self.charge(class.account, node.charge(&class.shape), count);
    }

    pub(crate) fn set_room(&mut self, id: NodeId, room: Room) {
        self.rooms.insert(id, room);
    }

    /// Counts allocations against an account and its queue, without taking room on any node.
    pub fn charge(&mut self, account: AccountId, each: &Resources, count: u32) {
        self.by_account.entry(account).or_default().add(each, count);
        self.by_queue.entry(account.queue).or_default().add(each, count);
    }
}

impl crate::Queue {
    /// How many allocations of `each` its limits allow, given what it and the owner hold.
    pub fn allowance<'a>(
        &self,
        each: &'a Resources,
        held: impl Fn(Resource<'_>) -> (u64, u64),
    ) -> Result<u32, Misfit<'a>> {
        let left = |limit: &Resources, pick: fn((u64, u64)) -> u64| {
            times(each, |resource| {
                limit.bound_on(resource).map_or(u64::MAX, |most| most.saturating_sub(pick(held(resource))))
            })
        };
        let together = left(&self.limit, |(queue, _)| queue).map_err(Misfit::QueueLimit)?;
        Ok(together.min(left(&self.user_limit, |(_, own)| own).map_err(Misfit::UserLimit)?))
    }
}
