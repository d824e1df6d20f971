//! The order in which nodes are tried: Storm's classic ranking of racks and nodes, with signed shares.

use std::{cmp::Reverse, collections::BTreeMap};

use muster_ledger::Node;
use muster_model::{NodeId, Resource, Resources};

use super::Demand;
use crate::gang::Spot;

/// The spots, by their place in the list.
#[derive(Debug)]
pub(super) struct Rankings {
    /// Those that the service prefers, in its order.
    pub preferred: Vec<usize>,
    /// The others, once for each set of scarce resources that a group asks for.
    ranked: Vec<Vec<usize>>,
    /// Which of those each group goes by.
    by_group: Vec<usize>,
    pub is_avoided: Vec<bool>,
}

/// How many tasks the service already runs in each place, full nodes included.
#[derive(Debug, Default)]
struct Presence<'a> {
    nodes: BTreeMap<NodeId, usize>,
    racks: BTreeMap<Option<&'a str>, usize>,
}

/// A rack or a node.
#[derive(Debug)]
struct Candidate {
    /// The service's tasks that are already there.
    tasks: usize,
    free: Resources,
}

impl Rankings {
    pub fn of(demand: &Demand<'_>, spots: &[Spot<'_>]) -> Self {
        let (job, spec) = (demand.blueprint.job, demand.blueprint.spec);
        let place_of = |name: &String| spots.iter().position(|spot| spot.node.name() == name);
        let preferred: Vec<_> = spec.prefer.iter().flatten().filter_map(place_of).collect();
        let is_avoided: Vec<_> = spots.iter().map(|spot| spec.avoids(spot.node.name())).collect();
        let mut tasks = Presence::default();
        for (_, process) in job.processes() {
            *tasks.nodes.entry(process.node).or_default() += process.members.len();
            *tasks.racks.entry(demand.ledger.node(process.node).and_then(Node::rack)).or_default() +=
                process.members.len();
        }

        let (mut kinds, mut ranked) = (BTreeMap::new(), Vec::new());
        let by_group = (0..demand.tasks.len() as u32).map(|group| {
            let asked = &demand.blueprint.class(group).shape.request;
            *kinds.entry(Vec::from_iter(asked.named.keys())).or_insert_with(|| {
                let mut order = by_rack(spots, &tasks, asked);
                order.retain(|at| !preferred.contains(at));
                order.sort_by_key(|&at| is_avoided[at]);
                ranked.push(order);
                ranked.len() - 1
            })
        });
        Self { by_group: by_group.collect(), preferred, ranked, is_avoided }
    }

    pub fn of_group(&self, group: u32) -> &[usize] {
        &self.ranked[self.by_group[group as usize]]
    }
}

/// The spots of the best rack, the best first, then those of the next.
fn by_rack(spots: &[Spot<'_>], tasks: &Presence<'_>, asked: &Resources) -> Vec<usize> {
    let mut racks = BTreeMap::<_, (Vec<usize>, Vec<Candidate>)>::new();
    for (at, spot) in spots.iter().enumerate() {
        let (places, nodes) = racks.entry(spot.node.rack()).or_default();
        places.push(at);
        nodes.push(Candidate {
            tasks: tasks.nodes.get(&spot.id).copied().unwrap_or(0),
            free: spot.room.free.clone(),
        });
    }
    let of_rack = |(rack, (_, nodes)): (_, &(_, Vec<_>))| Candidate {
        tasks: tasks.racks.get(rack).copied().unwrap_or(0),
        free: free_in(nodes),
    };
    let sums = Vec::from_iter(racks.iter().map(of_rack));
    let racks = Vec::from_iter(racks.into_values());
    let ranked = rank(&sums, asked).into_iter().map(|rack| &racks[rack]);
    ranked.flat_map(|(places, nodes)| rank(nodes, asked).into_iter().map(|node| places[node])).collect()
}

fn free_in(candidates: &[Candidate]) -> Resources {
    candidates.iter().fold(Resources::default(), |sum, more| sum + &more.free)
}

/// By the service's tasks, then by the smallest and the mean share of what all have free. The share of a
/// scarce resource that is not `asked` for counts against a candidate, which keeps ordinary work off it.
fn rank(candidates: &[Candidate], asked: &Resources) -> Vec<usize> {
    let all = free_in(candidates);
    let mut order: Vec<_> = (0..candidates.len()).collect();
    order.sort_by_cached_key(|&at| {
        let share = |(resource, all): (Resource<'_>, u64)| {
            let is_wanted = !matches!(resource, Resource::Named(_)) || asked.get(resource) > 0;
            (candidates[at].free.get(resource) as f64 / all as f64 * if is_wanted { 1e12 } else { -1e12 })
                as i64
        };
        Reverse((candidates[at].tasks, all.iter().map(share).min(), all.iter().map(share).sum::<i64>()))
    });
    order
}

#[cfg(test)]
mod tests {
    use muster_model::{Cpus, Size};

    use super::*;

    #[test]
    fn racks_go_by_their_smallest_share_and_then_their_mean() {
        let racks = [(400, 8_000), (200, 4_000), (0, 8_000), (10, 20_000), (610, 1_000), (0, 0)];
        let racks = racks
            .map(|(cpus, memory)| Candidate { tasks: 0, free: Resources::new(Cpus(cpus), Size(memory)) });
        assert_eq!(rank(&racks, &Resources::default()), [0, 1, 4, 3, 2, 5]);
    }
}
