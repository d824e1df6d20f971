//! The metrics of the cluster as a whole. No job is looked at, and no label names a job, a user or a node.

use muster_ledger::{Ledger, Presence, Queue};
use muster_model::{
    Resource,
    api::{JobTotals, NodeState},
    limits,
};

use super::page::Page;

const NODE_STATES: [NodeState; 4] =
    [NodeState::Ready, NodeState::Draining, NodeState::Quarantined, NodeState::Lost];

pub(super) fn describe(page: &mut Page, ledger: &Ledger) {
    describe_nodes(page, ledger);
    let queues = Vec::from_iter(ledger.queues().map(|(id, queue)| (queue, ledger.job_totals_of(id))));
    let by_state = |counts: fn(&JobTotals) -> [u64; 2]| {
        queues.iter().flat_map(move |(queue, totals)| {
            let states = ["pending", "running"].into_iter().zip(counts(totals));
            states.map(|(state, count)| ([queue.name.clone(), state.into()], count as f64))
        })
    };
    page.gauges("jobs", "Unfinished jobs", ["queue", "state"], by_state(|it| [it.pending, it.running]));
    page.gauges(
        "tasks",
        "Unfinished tasks",
        ["queue", "state"],
        by_state(|it| [it.tasks_pending, it.tasks_running]),
    );
    let held = queues.iter().map(|(queue, totals)| ([queue.name.clone()], totals.held as f64));
    page.gauges("jobs_held", "Unfinished jobs that are held", ["queue"], held);
    describe_use(page, ledger, &Vec::from_iter(queues.iter().map(|&(queue, _)| queue)));
}

fn describe_nodes(page: &mut Page, ledger: &Ledger) {
    let (mut counts, mut away) = ([[0; NODE_STATES.len()]; 2], [0; 2]);
    for (id, node) in ledger.all_nodes() {
        let (kind, state) = (usize::from(id.is_host()), node.state());
        NODE_STATES.iter().zip(&mut counts[kind]).for_each(|(it, count)| *count += u32::from(*it == state));
        away[kind] += u32::from(node.presence == Presence::Away);
    }
    let kinds = || ["own", "volunteer"].into_iter();
    let rows = kinds().zip(counts).flat_map(|(kind, counts)| {
        NODE_STATES
            .into_iter()
            .zip(counts)
            .map(move |(state, count)| ([kind.into(), state.as_str().into()], count.into()))
    });
    page.gauges("nodes", "Nodes, by state", ["kind", "state"], rows);
    let rows = kinds().zip(away).map(|(kind, count)| ([kind.into()], count.into()));
    page.gauges("nodes_disconnected", "Nodes that are out of touch and not yet lost", ["kind"], rows);
}

fn describe_use(page: &mut Page, ledger: &Ledger, queues: &[&Queue]) {
    let capacity = ledger.capacity();
    let named = capacity.named.keys().take(limits::RESOURCES_IN_METRICS).map(|name| Resource::Named(name));
    let resources = Vec::from_iter([Resource::Cpus, Resource::Memory].into_iter().chain(named));
    let rows = resources.iter().map(|&it| ([it.name().into()], it.in_units(capacity.get(it))));
    page.gauges("capacity", "What the nodes that are not lost offer, memory in bytes", ["resource"], rows);
    let rows = queues.iter().flat_map(|queue| {
        resources
            .iter()
            .map(|&it| ([queue.name.clone(), it.name().into()], it.in_units(queue.holding.held.get(it))))
    });
    page.gauges("allocated", "What running tasks hold, memory in bytes", ["queue", "resource"], rows);
}
