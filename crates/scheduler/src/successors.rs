//! Keeps a short queue behind running tasks, and takes it back when it is in the wrong place.

use std::collections::BTreeSet;

use muster_ledger::{Class, Lane, Node, Rank};
use muster_model::{GroupId, NodeId, Span};

use crate::round::Round;

/// How much work waits behind each allocation: many round trips, yet too little for anyone to notice.
const HORIZON: Span = Span::millis(200);
/// Tasks this long lose nothing that matters to a round trip, and get no successors.
const LONG: Span = Span::seconds(2);
/// Successors behind one allocation, however short the tasks.
const DEEPEST: u64 = 1_024;
/// The same, when all that is known is how long other groups' tasks took on the node.
const DEEPEST_ON_HEARSAY: u64 = 128;

pub(crate) fn top_up(round: &mut Round<'_>, changed: &BTreeSet<NodeId>) {
    let ledger = round.ledger;
    let nodes = changed.iter().filter_map(|&id| Some((id, ledger.node(id)?)));
    for (id, node) in nodes.filter(|(_, node)| node.is_open() && !node.is_overfull()) {
        for lane in node.lanes.values().filter(|lane| lane.class.queueable) {
            top_up_lane(round, id, node, lane);
        }
    }
}

fn top_up_lane(round: &mut Round<'_>, id: NodeId, node: &Node, lane: &Lane) {
    let wanted = |round: &Round<'_>, group| lane.width().saturating_mul(depth(round, group, node));
    let mut queued: u32 = lane.successors().map(|(_, count)| count).sum();
    if is_stalled(round, lane) {
        return;
    }
    // Waiting until half are gone makes fewer and larger grants.
    if round.head(&lane.class).is_none_or(|head| queued > wanted(round, head.rank.group) / 2) {
        return;
    }
    while let Some(head) = round.head(&lane.class).filter(|_| !round.is_full()) {
        let tasks = wanted(round, head.rank.group).saturating_sub(queued).min(head.tasks);
        if tasks == 0 || is_outranked(round, node, &lane.class, |other| other < head.rank) {
            return;
        }
        round.place(&lane.class, id, tasks, 0);
        queued += tasks;
    }
}

/// How many tasks of `group` should wait behind each allocation.
fn depth(round: &Round<'_>, group: GroupId, node: &Node) -> u32 {
    let Some(job) = round.ledger.job(group.job) else { return 0 };
    let (typical, deepest) = match (job.groups[group.number as usize].typical, node.typical) {
        (Some(own), _) => (own, DEEPEST),
        // A lone task has no siblings to learn from.
        (None, Some(others)) if job.group_spec(group.number).tasks() == 1 => (others, DEEPEST_ON_HEARSAY),
        (None, _) => return 0,
    };
    if typical >= LONG { 0 } else { (HORIZON.0 / typical.0.max(1)).clamp(1, deepest) as u32 }
}

/// Whether waiting work that `node` could run has a better claim to its allocations than `class`:
/// the same owner's if its rank `is_better`, or another's if that would even their shares out.
fn is_outranked(round: &Round<'_>, node: &Node, class: &Class, is_better: impl Fn(Rank) -> bool) -> bool {
    round.heads().any(|(other, head)| {
        let has_claim = if other.owner == class.owner {
            is_better(head.rank)
        } else {
            let held = round.cpus_held_by(other.owner).0;
            held == 0 || held + other.request.cpus.0 < round.cpus_held_by(class.owner).0
        };
        has_claim && node.fit(&other, node.hello.capacity).is_ok()
    })
}

pub(crate) fn recall_misplaced(round: &mut Round<'_>) {
    let ledger = round.ledger;
    // One lane's successors are enough to fill a gap; if not, the next round asks for more.
    let mut seen = BTreeSet::new();
    for (id, node) in ledger.nodes_with_successors().filter(|(_, node)| node.is_open() || node.draining) {
        for (&lane_id, lane) in node.lanes.iter().filter(|(_, lane)| lane.has_successors_to_recall()) {
            let could_start_elsewhere = seen.insert(lane.class) && has_idle_room(round, &lane.class);
            let is_stuck = node.draining || node.is_overfull() || is_stalled(round, lane);
            if could_start_elsewhere || is_stuck || is_in_the_way(round, node, lane) {
                round.recall(id, lane_id);
            }
        }
    }
}

/// Whether every task that a lane runs has turned out to be long, so that its queue is not moving.
fn is_stalled(round: &Round<'_>, lane: &Lane) -> bool {
    lane.running().all(|running| round.ledger.time() - running.since >= LONG)
}

fn has_idle_room(round: &Round<'_>, class: &Class) -> bool {
    round.head(class).is_none()
        && round
            .ledger
            .nodes_with_free(class.request.cpus)
            .any(|(id, node)| round.room_for(class, id, node).is_some())
}

/// Only priority counts here, not age: a retried task must not empty every queue in the cluster.
fn is_in_the_way(round: &Round<'_>, node: &Node, lane: &Lane) -> bool {
    let priorities = lane
        .successors()
        .filter_map(|(group, _)| Some(round.ledger.job(group.job)?.rank(group.number).priority));
    priorities
        .max()
        .is_some_and(|lowest| is_outranked(round, node, &lane.class, |other| other.priority < lowest))
}
