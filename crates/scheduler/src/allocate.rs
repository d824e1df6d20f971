//! Hands free capacity to waiting tasks: the owner who holds the least goes next, with their best
//! ranked task that fits, on the fullest node that it fits.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    iter::Peekable,
};

use muster_ledger::{Class, Node, Rank};
use muster_model::{Cpus, NodeId, UserId};

use crate::round::Round;

/// The nodes that a class has yet to try. Room only shrinks in a round, so none is tried twice.
type Candidates<'a> = Peekable<Box<dyn Iterator<Item = (NodeId, &'a Node)> + 'a>>;

/// One owner's waiting work.
#[derive(Default)]
struct Claims<'a> {
    classes: BTreeMap<(Rank, Class), Candidates<'a>>,
    /// Nodes being cleared for a task of this priority that fits nowhere yet. The owner's tasks of
    /// lower priority keep off them, or a stream of narrow ones would hold a wide one back for ever.
    clearing: BTreeMap<NodeId, Reverse<i32>>,
}

pub(crate) fn free_capacity(round: &mut Round<'_>) {
    let ledger = round.ledger;
    if ledger.nodes_with_free(Cpus(1)).next().is_none() {
        return;
    }
    let mut owners = BTreeMap::<UserId, Claims<'_>>::new();
    for (class, head) in round.heads() {
        let nodes: Box<dyn Iterator<Item = _>> = Box::new(ledger.nodes_with_free(class.request.cpus));
        owners.entry(class.owner).or_default().classes.insert((head.rank, class), nodes.peekable());
    }
    let turn = |round: &Round<'_>, owner, claims: &Claims<'_>| {
        let ((rank, _), _) = claims.classes.first_key_value()?;
        Some((round.cpus_held_by(owner), rank.group, owner))
    };
    let mut turns: BTreeSet<_> =
        owners.iter().filter_map(|(&owner, claims)| turn(round, owner, claims)).collect();
    while let Some((_, _, owner)) = turns.pop_first().filter(|_| !round.is_full()) {
        let Some(claims) = owners.get_mut(&owner) else { continue };
        let lead = turns.first().map(|&(rival, ..)| rival.0 - round.cpus_held_by(owner).0);
        claims.take_turn(round, lead);
        turns.extend(turn(round, owner, claims));
    }
}

impl<'a> Claims<'a> {
    /// Places tasks of the best class on one node, until the owner has caught up by `lead`
    /// thousandths of cpus with the next in turn.
    fn take_turn(&mut self, round: &mut Round<'a>, lead: Option<u64>) {
        let Some(((rank, class), mut nodes)) = self.classes.pop_first() else { return };
        let Some(head) = round.head(&class) else { return };
        while let Some(&(id, node)) = nodes.peek() {
            let is_being_cleared = self.clearing.get(&id).is_some_and(|&priority| priority < rank.priority);
            let Some(room) = round.room_for(&class, id, node).filter(|_| !is_being_cleared) else {
                nodes.next();
                continue;
            };
            let share = lead.map_or(u64::MAX, |lead| lead / class.request.cpus.0.max(1) + 1);
            let tasks = room.min(head.tasks).min(share.try_into().unwrap_or(u32::MAX));
            round.place(&class, id, tasks, tasks);
            self.classes.extend(round.head(&class).map(|head| ((head.rank, class), nodes)));
            return;
        }
        if self.classes.last_key_value().is_some_and(|((last, _), _)| last.priority > rank.priority) {
            self.clear_a_node(round, &class, rank);
        }
    }

    fn clear_a_node(&mut self, round: &Round<'_>, class: &Class, rank: Rank) {
        let able = round
            .ledger
            .nodes_with_free(Cpus(1))
            .filter(|(_, node)| node.fit(class, node.hello.capacity).is_ok());
        if let Some((emptiest, _)) = able.last() {
            self.clearing.entry(emptiest).or_insert(rank.priority);
        }
    }
}
