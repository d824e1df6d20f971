//! Places a service's waiting tasks, all or none, with those that talk to each other close together.
//!
//! Tasks are taken in some `order`, and each goes into the first process that it fits, on nodes by their
//! `ranking`. Several orders are tried, and the one that leaves the most `traffic` local wins. Where
//! constraints defeat them all, a bounded `search` backtracks.

mod demand;
mod order;
mod ranking;
mod search;
mod traffic;

use std::collections::{BTreeMap, BTreeSet};

use muster_ledger::{Command, Deployment, Job, Ledger, Node, Placement, Room, Timeline, Victims};
use muster_model::{NodeId, Span, Timestamp};

pub(crate) use self::{
    demand::Demand,
    search::{Failure, Impasse, Layout},
};
use crate::{
    allocate,
    backfill::room_at,
    gang::{self, Spot},
    round::Round,
    turns::Turn,
    vacancies::Vacancies,
};

/// A quick round lays out no more tasks than this, or one service that does not fit would slow every round.
const QUICK_TASKS: usize = 256;

/// Starts the tasks that the service of `turn` lacks. Returns how many that deals with, if they fit.
pub(crate) fn start<'a>(round: &mut Round<'a>, vacancies: &mut Vacancies, turn: &Turn<'a>) -> Option<u32> {
    let (whole, job) = (Demand::of(round.ledger, turn.claim.job), turn.claim.job);
    let ledger = round.ledger;
    // Tasks that were added and do not fit must not hold up the repair of those that ran.
    let repair = || {
        Some(Demand::among(ledger, job, |task| job.has_run(task)))
            .filter(|it| (1..whole.len()).contains(&it.len()))
    };
    try_start(round, vacancies, turn, &whole)
        .or_else(|| try_start(round, vacancies, turn, &repair()?))
        .map(|()| turn.claim.tasks)
}

fn try_start<'a>(
    round: &mut Round<'a>,
    vacancies: &mut Vacancies,
    turn: &Turn<'a>,
    demand: &Demand<'a>,
) -> Option<()> {
    let (job, ledger) = (turn.claim.job, round.ledger);
    let shunned = allocate::shunned(round, vacancies, &turn.claim);
    let offered =
        demand.groups().flat_map(|group| vacancies.with_room(ledger, demand.blueprint.class(group)));
    let offered: BTreeSet<_> = offered.filter(|id| !shunned.contains(id)).collect();
    let nodes = offered.into_iter().filter_map(|id| Some((id, ledger.node(id)?)));
    let mut spots: Vec<_> =
        nodes.map(|(id, node)| Spot { id, node, room: round.draft.room(id, node).clone() }).collect();
    if !gang::has_room_in_sum(&demand.least(), &spots) {
        round.effort.spend(spots.len());
        return None;
    }
    if demand.len() > QUICK_TASKS && !round.effort.allows_survey() {
        round.undecided.extend([job.id]);
        return None;
    }
    round.plan_blocked(vacancies);
    spots.iter_mut().for_each(|spot| spot.room = round.usable(turn, spot.id, spot.node));
    let layout = demand.lay_out(&spots, round.effort.is_thorough()).map_err(|failure| {
        // A quick round leaves the search to a thorough one.
        round.effort.allows_survey();
        round.effort.spend(failure.effort);
        round.undecided.extend((failure.impasse == Impasse::GaveUp).then_some(job.id));
    });
    let deployment = Deployment { job: job.id, plots: layout.ok()?.plots, victims: Victims::new() };
    let Some(held) = round.draft.deploy(&demand.blueprint, &deployment.plots) else {
        round.effort.spend(demand.len());
        return None;
    };
    for placement @ Placement { node, group, tasks } in deployment.placements() {
        round.placed.entry(node).or_default().push((job, group.number, tasks));
        round.hold_on_timeline(job, &demand.blueprint.class(group.number).shape.request, placement);
    }
    for id in held.into_keys() {
        vacancies.set_free(id, &round.draft.room(id, ledger.node(id)?).free);
        round.touched.push(id);
        round.effort.note_placement();
    }
    round.commands.push(Command::Deploy(deployment));
    Some(())
}

/// Whether a service's waiting tasks would fit on the open nodes once all that ever ends had ended.
pub(crate) fn could_ever_start(ledger: &Ledger, job: &Job) -> bool {
    let open = ledger.nodes().filter(|(_, node)| node.is_open());
    let spots = Vec::from_iter(open.map(|(id, node)| Spot {
        id,
        node,
        room: node.room_beside_services().into_owned(),
    }));
    let is_allowed = |layout: Layout| ledger.queue(job.queue).allowance(&layout.total(), |_| (0, 0)).is_ok();
    Demand::of(ledger, job).lay_out(&spots, true).is_ok_and(is_allowed)
}

/// The earliest time at which a service's waiting tasks fit for `length` on these nodes, and where.
pub(crate) fn earliest(
    ledger: &Ledger,
    job: &Job,
    length: Span,
    nodes: &[(NodeId, &Node, &Timeline)],
) -> Option<(Timestamp, Layout)> {
    let demand = Demand::of(ledger, job);
    let slots: BTreeMap<_, _> =
        nodes.iter().map(|&(id, node, _)| (id, node.room_beside_services().slots)).collect();
    let at = |start| {
        let spot = |&(id, node, timeline): &(_, _, &Timeline)| {
            let mut room: Room = room_at(node, timeline, start, length);
            room.slots = slots[&id];
            Spot { id, node, room }
        };
        Some((start, demand.lay_out(&Vec::from_iter(nodes.iter().map(spot)), false).ok()?))
    };
    let times =
        Vec::from_iter(nodes.iter().flat_map(|(.., timeline)| timeline.changes()).collect::<BTreeSet<_>>());
    at(*times.get(times.partition_point(|&start| at(start).is_none()))?)
}
