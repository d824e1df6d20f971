//! The orders in which a service's tasks are placed. Tasks that follow each other end up together.

use std::cmp::Reverse;

use muster_ledger::TaskId;

use super::Demand;

/// Storm's: the groups with the most traffic first, each taking turns with its neighbours.
pub(super) fn classic(demand: &Demand<'_>) -> Vec<TaskId> {
    let (job, graph) = (demand.blueprint.job, &demand.graph);
    let size = |group: u32| u64::from(job.group_spec(group).tasks());
    let weight = |group| size(group) * graph.neighbours(group).iter().map(|&other| size(other)).sum::<u64>();
    let mut groups: Vec<_> = (0..demand.tasks.len() as u32).collect();
    groups.sort_by_cached_key(|&group| (Reverse(weight(group)), job.group_name(group)));

    let mut left: Vec<_> = demand.tasks.iter().map(|tasks| tasks.iter().copied()).collect();
    let mut order = Vec::with_capacity(demand.len());
    for group in groups {
        let mut circle = graph.neighbours(group).to_vec();
        circle.sort_by_key(|&other| (size(other), job.group_name(other)));
        circle.insert(0, group);
        while !circle.is_empty() {
            circle.retain(|&member| left[member as usize].next().map(|task| order.push(task)).is_some());
        }
    }
    order
}

/// Each connected part of the graph in turn, with its groups mixed in proportion to their sizes.
pub(super) fn in_proportion(demand: &Demand<'_>) -> Vec<TaskId> {
    let mut order = Vec::with_capacity(demand.len());
    for part in demand.graph.connected_parts() {
        let groups = part.into_iter().map(|group| &demand.tasks[group as usize]);
        let spread = groups.flat_map(|tasks| {
            (0u64..).zip(tasks).map(|(at, &task)| (((2 * at + 1) << 32) / tasks.len() as u64, task))
        });
        let mut tasks: Vec<_> = spread.collect();
        tasks.sort_by_key(|&(place, _)| place);
        order.extend(tasks.into_iter().map(|(_, task)| task));
    }
    order
}

/// Whole groups, each after one that it talks to. It suits groups that are small beside a node.
pub(super) fn along_the_flow(demand: &Demand<'_>) -> Vec<TaskId> {
    whole_groups(demand, demand.graph.connected_parts().concat())
}

/// The tasks that are hardest to fit first.
pub(super) fn largest_first(demand: &Demand<'_>) -> Vec<TaskId> {
    let (mut groups, all) = (Vec::from_iter(demand.groups()), demand.least());
    groups.sort_by_cached_key(|&group| {
        let shape = &demand.blueprint.class(group).shape;
        let size = (shape.request.share_of(&all) * 1e12) as u64;
        Reverse((shape.whole_node, !shape.requires.is_empty(), !shape.request.named.is_empty(), size))
    });
    whole_groups(demand, groups)
}

/// The groups with the severest constraints first.
pub(super) fn strictest_first(demand: &Demand<'_>) -> Vec<TaskId> {
    let (blueprint, mut groups) = (&demand.blueprint, Vec::from_iter(demand.groups()));
    groups.sort_by_key(|&group| {
        let spread =
            blueprint.max_per_node(group).map_or(0, |most| demand.tasks.len() / most.max(1) as usize);
        Reverse((blueprint.apart_from(group).len() + spread, blueprint.job.group_name(group)))
    });
    whole_groups(demand, groups)
}

fn whole_groups(demand: &Demand<'_>, groups: Vec<u32>) -> Vec<TaskId> {
    groups.into_iter().flat_map(|group| demand.tasks[group as usize].iter().copied()).collect()
}
