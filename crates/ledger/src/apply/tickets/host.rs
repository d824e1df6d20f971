//! Volunteers' hosts: what they lend is counted by the ticket, and their word is not taken.

use muster_model::{Ending, JobId, LaneId, Tickets};

use super::{
    NodeChange,
    kind::{Delta, Kind},
};
use crate::{Class, Lane, job::Blame, lane::Held};

pub(super) struct Host;

impl Kind for Host {
    /// A lane serves several accounts, so none of them can pay for its allocations.
    fn charge_allocations(&self, _: &mut NodeChange<'_>, _: LaneId, _: Delta) {}

    fn charge_tickets(&self, change: &mut NodeChange<'_>, lane: LaneId, job: JobId, delta: Delta) {
        let account = change.accounts.entry(change.jobs[&job].account()).or_default();
        account.donated.shift(delta.of(&change.node.lanes[&lane].each), change.now);
    }

    /// All tasks of one size share a lane, but for those that take no cpu.
    fn shares(&self, lane: &Lane, class: &Class) -> bool {
        let request = &class.shape.request;
        if request.cpus.0 > 0 { lane.each == *request } else { lane.class == *class }
    }

    /// Only what it was asked for, or cheats could pick the tasks that they share. That it is leaving is no
    /// cause, as it has only its own word for that.
    fn may_give_back(&self, change: &NodeChange<'_>, tickets: Tickets) -> bool {
        let next = change.node.lanes.values().find_map(|lane| Some((lane, lane.find(tickets)?)));
        next.is_some_and(|(lane, held)| {
            let trial = change.jobs[&held.group.job].trial(held.task());
            lane.has_recalled(held.tickets.first) || trial.is_some_and(|trial| trial.outcome.is_some())
        })
    }

    /// It has a track record in place of health, which its trials keep.
    fn judge(&self, _: &mut NodeChange<'_>, _: Held, _: &Ending) -> Blame {
        Blame::Task
    }
}
