//! Who talks to whom in a service. Every task of a group is taken to hear from every task that it `reads`.

use std::collections::BTreeMap;

use muster_model::JobSpec;

/// Each group's neighbours, whichever way the traffic flows.
#[derive(Debug)]
pub(super) struct Graph(Vec<Vec<u32>>);

/// How many pairs of tasks that talk share a node, a worker and a rack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Locality {
    pub node: u64,
    pub worker: u64,
    pub rack: u64,
}

impl Locality {
    /// Whether it is better than `other`, and parts no more pairs from their node or their worker.
    pub fn beats(self, other: Self) -> bool {
        self > other && self.worker >= other.worker
    }
}

impl Graph {
    pub fn of(spec: &JobSpec) -> Self {
        let mut neighbours = vec![Vec::new(); spec.groups.0.len()];
        for (reader, (_, group)) in (0..).zip(&spec.groups.0) {
            for source in group.reads.iter().flatten().filter_map(|name| spec.group_number(name)) {
                if source != reader && !neighbours[reader as usize].contains(&source) {
                    neighbours[reader as usize].push(source);
                    neighbours[source as usize].push(reader);
                }
            }
        }
        Self(neighbours)
    }

    pub fn neighbours(&self, group: u32) -> &[u32] {
        &self.0[group as usize]
    }

    /// The pairs that talk among so many tasks of each group.
    pub fn pairs_among(&self, counts: &BTreeMap<u32, u32>) -> u64 {
        let of_group = |(&group, &own): (&u32, &u32)| {
            let later = self.neighbours(group).iter().filter(|&&other| other > group);
            u64::from(own)
                * later.filter_map(|other| counts.get(other)).map(|&count| u64::from(count)).sum::<u64>()
        };
        counts.iter().map(of_group).sum()
    }

    /// The groups of each connected part, depth first from one of its ends.
    pub fn connected_parts(&self) -> Vec<Vec<u32>> {
        let mut starts: Vec<_> = (0..self.0.len() as u32).collect();
        starts.sort_by_key(|&group| self.neighbours(group).len());
        let (mut is_seen, mut parts) = (vec![false; self.0.len()], Vec::new());
        for start in starts {
            let (mut part, mut stack) = (Vec::new(), vec![start]);
            while let Some(group) = stack.pop() {
                if !std::mem::replace(&mut is_seen[group as usize], true) {
                    part.push(group);
                    stack.extend(self.neighbours(group).iter().rev());
                }
            }
            parts.extend((!part.is_empty()).then_some(part));
        }
        parts
    }
}
