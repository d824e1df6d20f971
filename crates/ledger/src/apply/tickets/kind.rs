//! Where the life of a ticket depends on whose node it is on.

use muster_model::{Ending, JobId, LaneId, NodeId, Resources, Tickets};

use super::{NodeChange, host::Host, own::Own};
use crate::{Class, Lane, account::Shift, job::Blame, lane::Held};

/// The cluster's own node, or a volunteer's host.
pub(super) trait Kind {
    /// A lane has gained allocations, or lost one.
    fn charge_allocations(&self, change: &mut NodeChange<'_>, lane: LaneId, delta: Delta);

    /// A lane has gained tickets of `job`, or lost one.
    fn charge_tickets(&self, change: &mut NodeChange<'_>, lane: LaneId, job: JobId, delta: Delta);

    /// Whether a replica of `class` may join `lane`.
    fn shares(&self, lane: &Lane, class: &Class) -> bool;

    /// Whether the node may give back the next open ticket among `tickets` at no cost.
    fn may_give_back(&self, change: &NodeChange<'_>, tickets: Tickets) -> bool;

    /// Takes note of an attempt that the node has reported, and says whose fault it is if it went wrong.
    fn judge(&self, change: &mut NodeChange<'_>, held: Held, ending: &Ending) -> Blame;
}

/// How a number of allocations or tickets changes.
#[derive(Clone, Copy)]
pub(super) enum Delta {
    Gain(u32),
    Loss,
}

impl Delta {
    pub fn of(self, each: &Resources) -> Shift<'_> {
        match self {
            Self::Gain(count) => Shift::Gain(each, count),
            Self::Loss => Shift::Loss(each),
        }
    }
}

pub(super) fn of(node: NodeId) -> &'static dyn Kind {
    if node.is_host() { &Host } else { &Own }
}
