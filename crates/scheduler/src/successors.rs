//! Keeps a short queue behind running tasks, and takes it back when it is in the wrong place.

use std::collections::{BTreeMap, BTreeSet};

use muster_ledger::{Class, Command, Job, Lane, Node, Placement, Scope};
use muster_model::{GroupId, LaneId, NodeId, Span};

use crate::{
    claim::Claim,
    rank::{HOLDING_WEIGHT, Tier},
    round::Round,
    turns::Turn,
    vacancies::Vacancies,
};

/// How much work waits behind each allocation: many round trips, yet too little for anyone to notice.
const HORIZON: Span = Span::millis(200);
/// Tasks this long lose nothing that matters to a round trip, and get no successors.
const LONG: Span = Span::seconds(2);
/// Successors behind one allocation, however short the tasks.
const DEEPEST: u64 = 1_024;
/// The same, when all that is known is how long other groups' tasks took on the node.
const DEEPEST_ON_HEARSAY: u64 = 128;
/// A lane yields only to a claim whose score is better by this much, or two equal arrays would
/// keep taking each other's allocations.
const MARGIN: f64 = 0.5;

/// The first blocked claim of each class, and the group that its next successor would come from.
type Sources<'a> = BTreeMap<&'a Class, (Turn<'a>, Option<Claim<'a>>)>;

pub(crate) fn top_up(round: &mut Round<'_>, vacancies: &mut Vacancies, changed: &BTreeSet<NodeId>) {
    let ledger = round.ledger;
    let nodes = changed.iter().filter_map(|&id| Some((id, ledger.node(id)?)));
    let mut sources = None;
    for (id, node) in nodes.filter(|(_, node)| node.is_open()) {
        for (&lane_id, lane) in &node.lanes {
            if lane.class.queueable && !is_stalled(round, lane) && !is_being_cleared(round, id, lane) {
                let sources = sources.get_or_insert_with(|| {
                    let gangs =
                        round.blocked.iter().map(|turn| &turn.claim).filter(|claim| claim.is_one_piece());
                    let hopeless = gangs.filter(|gang| round.is_hopeless(vacancies, gang));
                    round.hopeless = hopeless.map(|gang| gang.group).collect();
                    let blocked = round.blocked.iter().rev();
                    blocked
                        .map(|&turn| (&**turn.claim.class, (turn, Some(turn.claim))))
                        .collect::<Sources<'_>>()
                });
                if let Some((turn, next)) = sources.get_mut(&lane.class) {
                    top_up_lane(round, (id, node), (lane_id, lane), turn, next);
                }
            }
        }
    }
}

fn top_up_lane<'a>(
    round: &mut Round<'a>,
    (id, node): (NodeId, &Node),
    (lane_id, lane): (LaneId, &Lane),
    turn: &Turn<'a>,
    next: &mut Option<Claim<'a>>,
) {
    let wanted = |claim: &Claim<'_>| lane.width().saturating_mul(depth(claim.job, claim.group, node));
    let mut queued: u32 = lane.successors().map(|(_, count)| count).sum();
    // Waiting until half are gone makes fewer and larger grants.
    if next.is_none_or(|claim| wanted(&claim) == 0 || queued > wanted(&claim) / 2) || node.is_overfull() {
        return;
    }
    let rivals: Vec<_> = rivals(round, node, &lane.class).copied().collect();
    if is_over_limit(round, &lane.class) || rivals.iter().any(|rival| outranks(round, rival, turn)) {
        return;
    }
    while let Some(claim) = next.as_mut().filter(|_| !round.is_full()) {
        let tasks = wanted(claim).saturating_sub(queued).min(claim.tasks);
        let has_senior =
            rivals.iter().any(|rival| rival.claim.is_senior_to(claim.class, claim.limit, claim.group));
        if tasks == 0 || has_senior || claim.job.shunned.contains(&id) {
            return;
        }
        round.commands.push(Command::Enqueue(lane_id, Placement { node: id, group: claim.group, tasks }));
        (queued, claim.tasks) = (queued + tasks, claim.tasks - tasks);
        if claim.tasks == 0 {
            let Claim { line, class, group, .. } = *claim;
            *next = line.behind(class, group).and_then(|group| Claim::of(round.ledger, line, group, class));
        }
    }
}

/// How many tasks of `group` should wait behind each allocation.
fn depth(job: &Job, group: GroupId, node: &Node) -> u32 {
    let (typical, deepest) = match (job.groups[group.number as usize].typical, node.typical) {
        (Some(own), _) => (own, DEEPEST),
        // A lone task has no siblings to learn from.
        (None, Some(others)) if job.group_spec(group.number).tasks() == 1 => (others, DEEPEST_ON_HEARSAY),
        (None, _) => return 0,
    };
    if typical >= LONG { 0 } else { (HORIZON.0 / typical.0.max(1)).clamp(1, deepest) as u32 }
}

/// Whether a limit has been lowered below what is held, so that allocations must be given up.
fn is_over_limit(round: &Round<'_>, class: &Class) -> bool {
    let queue = round.ledger.queue(class.account.queue);
    let own = round.ledger.account(class.account).map(|account| (&queue.user_limit, &account.holding.held));
    own.into_iter().chain([(&queue.limit, &queue.holding.held)]).any(|(limit, held)| {
        let is_over = |(resource, _)| limit.bound_on(resource).is_some_and(|most| held.get(resource) > most);
        class.shape.request.iter().any(is_over)
    })
}

/// The blocked claims of other classes that could use what `class` holds on a node.
fn rivals<'r, 'a>(
    round: &'r Round<'a>,
    node: &'r Node,
    class: &'r Class,
) -> impl Iterator<Item = &'r Turn<'a>> {
    round.blocked.iter().filter(move |Turn { claim, .. }| {
        let shares_limit = claim.class.account == class.account
            || claim.class.account.queue == class.account.queue
                && !round.ledger.queue(class.account.queue).limit.is_empty();
        **claim.class != *class
            && node.fit_ever(claim.class).is_ok()
            && (shares_limit || round.draft.allowance(claim.class.account, &claim.least()).is_ok())
            && !round.hopeless.contains(&claim.group)
    })
}

/// Whether `rival` would still rank before `own` once it had one of its allocations.
fn outranks(round: &Round<'_>, rival: &Turn<'_>, own: &Turn<'_>) -> bool {
    let is_owners = rival.claim.class.account == own.claim.class.account;
    let one = own.claim.class.shape.request.share_of(round.ledger.capacity());
    match rival.rank.lead_over(own.rank) {
        _ if is_owners && rival.claim.class.priority < own.claim.class.priority => false,
        Some(lead) if own.rank.tier >= Tier::Entitled => {
            lead > MARGIN + if is_owners { 0.0 } else { HOLDING_WEIGHT * one }
        }
        _ => rival.rank < own.rank,
    }
}

pub(crate) fn recall_misplaced(round: &mut Round<'_>, vacancies: &Vacancies) {
    let ledger = round.ledger;
    // One lane's successors are enough to fill a gap; if not, the next round asks for more.
    let mut seen = BTreeSet::new();
    for (id, node) in ledger.nodes_with_successors().filter(|(_, node)| node.is_open() || node.draining) {
        for (&lane_id, lane) in node.lanes.iter().filter(|(_, lane)| lane.has_successors_to_recall()) {
            let could_start_elsewhere = seen.insert(&lane.class) && has_idle_room(round, vacancies, lane);
            let is_stuck = node.draining || node.is_overfull() || is_stalled(round, lane);
            if could_start_elsewhere || is_stuck || is_in_the_way(round, node, lane) {
                round.commands.push(Command::Recall(id, lane_id));
            } else if let Some(since) = lane.running().map(|running| running.since).max() {
                round.wake_by(since + LONG);
            }
        }
    }
}

/// Whether a successor could take over an allocation that is wanted for other work.
fn is_being_cleared(round: &Round<'_>, node: NodeId, lane: &Lane) -> bool {
    lane.is_being_cleared() || round.promises.clears(node)
}

/// Whether every task that a lane runs has turned out to be long, so that its queue is not moving.
fn is_stalled(round: &Round<'_>, lane: &Lane) -> bool {
    lane.running().all(|running| round.now - running.since >= LONG)
}

/// Whether there is room that nothing else is waiting for.
fn has_idle_room(round: &Round<'_>, vacancies: &Vacancies, lane: &Lane) -> bool {
    let (ledger, class) = (round.ledger, &lane.class);
    let job = lane.successors().next().and_then(|(group, _)| ledger.job(group.job));
    // Where a booking or a limit might refuse them, they would only be queued again, and recalled again.
    let queue = ledger.queue(class.account.queue);
    let is_limited = [&queue.limit, &queue.user_limit].iter().any(|limit| !limit.is_empty());
    if is_limited && round.blocked.iter().any(|turn| turn.claim.class.account.queue == class.account.queue) {
        return false;
    }
    let is_idle = |id| {
        ledger.node(id).is_some_and(|node| {
            round.draft.fit(class, id, node).is_ok()
                && !ledger.calendar().has(Scope::Node(id))
                && rivals(round, node, class).next().is_none()
        })
    };
    round.blocked.iter().all(|turn| **turn.claim.class != *class)
        && vacancies
            .with_room(ledger, class)
            .filter(|id| job.is_none_or(|job| !job.shunned.contains(id)))
            .any(is_idle)
}

/// Only the owner's higher priority turns successors out. Ranks shift as tasks are queued, so by those
/// a lane could be filled and emptied for ever; a better-ranked claim waits for one queue's worth.
fn is_in_the_way(round: &Round<'_>, node: &Node, lane: &Lane) -> bool {
    let own = &lane.class;
    rivals(round, node, own)
        .any(|Turn { claim, .. }| claim.class.account == own.account && claim.class.priority > own.priority)
}
