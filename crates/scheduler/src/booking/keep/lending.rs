//! What ordinary work may borrow of what is booked.

use std::collections::BTreeSet;

use muster_ledger::{Job, Node, Room, Scope, Timeline};
use muster_model::{NodeId, Span, Ticket, Timestamp};

use super::foresight::{self, Recall};
use crate::{booking::board::count_beside, claim::Claim, round::Round};

/// Nothing is lent to a task that would have to be evicted sooner than this.
const SHORTEST_LOAN: Span = Span::seconds(1);

impl Round<'_> {
    /// Narrows `room` to what a group's tasks may borrow: what they would leave, or could be evicted from,
    /// before a booking needs it.
    pub fn keep_booked(&self, (job, group): (&Job, u32), (id, node): (NodeId, &Node), room: &mut Room) {
        self.draft.keep_booked((job, group), (id, node), self.now, room);
        for (time, spare) in self.promises.spare.get(&id).into_iter().flatten() {
            let evicted = if job.may_be_evicted(group) {
                self.now + SHORTEST_LOAN + job.time_to_evict(group)
            } else {
                Timeline::NEVER
            };
            if *time < evicted.min(job.gone_by(group, self.now)) {
                let drafted = node.room.free.clone() - &self.draft.room(id, node).free;
                room.narrow(node.capacity(), &(node.capacity().clone() - spare + &drafted));
            }
        }
    }

    /// What bookings' waiting jobs will take back of a node.
    pub fn recalls(&self, id: NodeId) -> &[Recall] {
        if !self.ledger.calendar().has(Scope::Node(id)) {
            return &[];
        }
        let all = self.promises.recalls.get_or_init(|| foresight::recalls(self.ledger, self.now));
        all.get(&id).map_or(&[], Vec::as_slice)
    }

    /// Whether bookings would keep a claim off a node even if nothing ran there, so that it is of no use
    /// to keep the node for it or to clear it.
    pub fn is_booked_against(&self, claim: &Claim<'_>, id: NodeId) -> bool {
        let (job, group, calendar) = (claim.job, claim.group.number, self.ledger.calendar());
        if !calendar.has(Scope::Node(id)) || job.may_be_evicted(group) {
            return false;
        }
        let (Some(node), gone) = (self.ledger.node(id), job.gone_by(group, self.now)) else { return false };
        let booked = calendar.booked(Scope::Node(id), self.now..gone).peak(self.now, gone - self.now);
        let needed =
            if claim.is_one_piece() { node.fit_ever(claim.class).unwrap_or(0).min(claim.tasks) } else { 1 };
        !booked.is_empty() && count_beside(node, claim.class, &booked) < needed
    }

    /// The attempts on a node that run within their bookings, and that nothing may evict.
    pub fn booked_on(&self, id: NodeId, node: &Node) -> BTreeSet<Ticket> {
        if !self.ledger.calendar().has(Scope::Node(id)) {
            return BTreeSet::new();
        }
        let occupants = self.ledger.occupants(id, node, self.now).into_iter();
        occupants.filter(|it| it.booked_until.is_some()).map(|it| it.running.ticket()).collect()
    }

    /// When a node is next booked, from now on.
    pub fn next_booked(&self, id: NodeId) -> Option<Timestamp> {
        let mut lengths = [60, 3_600, 28 * 86_400, u64::from(u32::MAX)].into_iter().map(Span::seconds);
        // Over a long time, a booking that repeats often would be taken to hold the node throughout.
        lengths.find_map(|length| {
            let booked = self.ledger.calendar().booked(Scope::Node(id), self.now..self.now + length);
            booked
                .spans(self.now..self.now + length)
                .find(|(_, held)| !held.is_empty())
                .map(|(time, _)| time.start)
        })
    }
}
