//! What a service is short of.

use muster_ledger::{Draft, Job, Lane, Ledger};
use muster_model::api::Fits;

use super::{
    never::limit_in_words,
    tally::{Answer, Tally},
};
use crate::{
    gang::Spot,
    service::{Demand, Failure, Impasse},
};

/// Why a service's waiting tasks could not start even if nothing else ran and every node were open.
pub(super) fn never_fits(ledger: &Ledger, job: &Job) -> Option<String> {
    let is_own = |lane: &Lane| lane.running().any(|running| running.group().job == job.id);
    let spot = |(id, node)| Spot {
        id,
        node,
        room: muster_ledger::Node::room_with(node, |lane| is_own(lane).into()),
    };
    let (demand, spots) = (Demand::of(ledger, job), Vec::from_iter(ledger.nodes().map(spot)));
    match demand.lay_out(&spots, true) {
        Ok(layout) => {
            let (queue, total) = (ledger.queue(job.queue), layout.total());
            queue.allowance(&total, |_| (0, 0)).err().map(|misfit| limit_in_words(&queue.name, misfit, "is"))
        }
        Err(_) if spots.is_empty() => Some("no node has joined the cluster".into()),
        Err(failure) if failure.impasse == Impasse::GaveUp => None,
        Err(failure) => Some(format!(
            "the nodes could not hold it even if they were empty: {}",
            in_words(&demand, &failure)
        )),
    }
}

/// What keeps a service that stands in line off these spots, if anything does.
pub(super) fn obstacle<'a>(draft: &Draft<'a>, job: &'a Job, spots: &[Spot<'a>]) -> Option<(Fits, String)> {
    let demand = Demand::of(draft.ledger, job);
    let reason = match demand.lay_out(spots, true) {
        Ok(layout) => {
            let queue = &draft.ledger.queue(job.queue).name;
            limit_in_words(queue, draft.allowance(job.account(), &layout.total()).err()?, "leaves")
        }
        Err(failure) if failure.impasse == Impasse::GaveUp => format!(
            "the search for a placement that meets its constraints ran out of its budget of {} steps, so nobody is \
             evicted for it; raise `search_budget`, or ease `apart_from` or `max_per_node`",
            demand.budget()
        ),
        Err(failure) => format!("there is no room for it now: {}", in_words(&demand, &failure)),
    };
    Some((Fits::NotNow, reason))
}

fn in_words(demand: &Demand<'_>, failure: &Failure<'_>) -> String {
    let mut tally = Tally::default();
    failure.misfits.iter().for_each(|&misfit| tally.add(Answer::NotNow(misfit)));
    let nodes = tally.in_words().unwrap_or_else(|| "no node is open to it".into());
    let (all, group) = (demand.len(), demand.blueprint.job.group_name(failure.group));
    let rule = if failure.impasse == Impasse::Constrained { " within its constraints" } else { "" };
    format!(
        "{} of its {all} waiting tasks fit{rule}, and the next, of group {group}, does not: {nodes}",
        failure.placed
    )
}
