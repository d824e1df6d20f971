//! What nodes are planned to have free, and when a set of tasks first fits on them.

use std::collections::BTreeSet;

use muster_ledger::{Ledger, Node, Placement, Room, Timeline};
use muster_model::{NodeId, Span, Timestamp};

use crate::{
    claim::Part,
    estimate,
    gang::{self, Spot},
};

/// What the allocations in the ledger hold on a node, until they are planned to end.
pub(crate) fn timeline(ledger: &Ledger, node: &Node, now: Timestamp) -> Timeline {
    let mut holdings = Vec::new();
    for lane in node.lanes.values() {
        for (first, count) in lane.batches() {
            let (group, since) = (first.group(), first.since);
            let end =
                ledger.job(group.job).map_or(now, |job| estimate::end(ledger, job, group.number, since, now));
            holdings.push((end, &lane.each, count));
        }
    }
    Timeline::of(now, holdings)
}

/// The room that a node is planned to have for all of `length` from `start`.
pub(crate) fn room_at(node: &Node, timeline: &Timeline, start: Timestamp, length: Span) -> Room {
    let mut room = node.room_with(|_| 0);
    room.narrow(&room.free.clone(), &timeline.peak(start, length));
    room
}

/// The earliest time at which `parts` fit for `length` on these nodes, and where.
pub(crate) fn earliest(
    parts: &[Part],
    length: Span,
    nodes: &[(NodeId, &Node, &Timeline)],
) -> Option<(Timestamp, Vec<Placement>)> {
    if let [part] = parts
        && (part.most == 1 || nodes.len() == 1 && part.per_node.is_none())
    {
        let on = |&(id, node, timeline): &(_, &Node, _)| {
            node.admits(&part.class).ok()?;
            let (start, count) = earliest_on(node, timeline, part, part.fewest, length)?;
            Some((start, vec![part.on(id, count.min(part.most))]))
        };
        return nodes.iter().filter_map(on).min_by_key(|&(start, _)| start);
    }
    let at = |start| {
        let spots = nodes.iter().map(|&(id, node, timeline)| Spot {
            id,
            node,
            room: room_at(node, timeline, start, length),
        });
        Some((start, gang::pack(parts, &spots.collect::<Vec<_>>())?))
    };
    // Room only grows with time where nothing is planned. Where something is, this finds a later start.
    let times =
        Vec::from_iter(nodes.iter().flat_map(|(.., timeline)| timeline.changes()).collect::<BTreeSet<_>>());
    at(*times.get(times.partition_point(|&start| at(start).is_none()))?)
}

/// The earliest time at which `count` tasks of `part` fit on a node, and how many fit then.
pub(super) fn earliest_on(
    node: &Node,
    timeline: &Timeline,
    part: &Part,
    count: u32,
    length: Span,
) -> Option<(Timestamp, u32)> {
    let fits = |start, length| {
        node.holds(&part.class.shape, &room_at(node, timeline, start, length))
            .ok()
            .filter(|&fits| fits >= count)
    };
    timeline
        .changes()
        .find_map(|start| Some((start, fits(start, Span(0)).and_then(|_| fits(start, length))?)))
}
