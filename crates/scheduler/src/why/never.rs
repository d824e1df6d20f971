//! Work that could not start on any day, as the nodes and the limits are.

use muster_ledger::{Job, Ledger, Misfit};
use muster_model::Resources;

use super::{
    dispatch, service,
    tally::{Answer, Tally},
};
use crate::{
    claim::{self, Part},
    gang::{self, Spot},
};

/// Why a group's next task, or its whole gang, could not start even if nothing else ran and every
/// node were open.
pub fn never_fits(ledger: &Ledger, job: &Job, group: u32) -> Option<String> {
    if job.service.is_some() {
        return service::never_fits(ledger, job);
    }
    if job.dispatches(group) {
        return dispatch::never_fits(ledger, job, group);
    }
    let mut parts = Part::all_of(job, group);
    let queue = ledger.queue(job.queue);
    let least = claim::least(job, group);
    if let Err(misfit) = queue.allowance(&least, |_| (0, 0)) {
        return Some(limit_in_words(&queue.name, misfit, "is"));
    }
    for part in &parts {
        let mut tally = Tally::default();
        let fits_one = ledger.nodes().any(|(_, node)| {
            let is_allowed = |_: &u32| queue.allowance(node.charge(&part.class.shape), |_| (0, 0)).map(drop);
            let fit = node.fit_ever(&part.class).and_then(|count| is_allowed(&count));
            fit.map_err(|misfit| tally.add(Answer::Never(misfit))).is_ok()
        });
        if !fits_one {
            return Some(match tally.in_words() {
                Some(reasons) => format!("no node could ever run it: {reasons}"),
                None if ledger.hosts().next().is_some() => {
                    "only volunteers' hosts have joined the cluster".into()
                }
                None => "no node has joined the cluster".into(),
            });
        }
    }
    let spots = || {
        ledger
            .nodes()
            .map(|(id, node)| Spot { id, node, room: node.room_when_empty().clone() })
            .collect::<Vec<_>>()
    };
    let allow = |amount: &Resources| queue.allowance(amount, |_| (0, 0)).ok();
    (job.gang.is_some() && gang::pack_within(ledger, allow, &mut parts, &spots()).is_none()).then(|| {
        if gang::pack(&parts, &spots()).is_some() {
            return format!("the whole nodes that it needs are past the limits of queue {}", queue.name);
        }
        let members: u32 = parts.iter().map(|part| part.fewest).sum();
        let layout = if parts.iter().any(|part| part.per_node.is_some()) { ", as `per_node` spreads them" } else { "" };
        format!("its {members} members need {least} together{layout}, and the nodes could not hold them all even if they were empty")
    })
}

pub(super) fn limit_in_words(queue: &str, misfit: Misfit<'_>, verb: &str) -> String {
    let (whose, short) = match misfit {
        Misfit::UserLimit(short) => (" for each user", short),
        Misfit::QueueLimit(short) => ("", short),
        _ => return format!("the limits of queue {queue} keep it waiting"),
    };
    let [needed, available] = [short.needed, short.available].map(|amount| short.resource.describe(amount));
    format!("it needs {needed}, and the limit of queue {queue}{whose} {verb} {available}")
}
