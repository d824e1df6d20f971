//! Storm's scheduling scenes, on the shipped ledger and scheduler alone, and two placements to compare with.

use std::{cmp::Reverse, collections::BTreeMap, time::Instant};

use anyhow::{Result, ensure};
use muster_model::{JobId, JobSpec, RACK_LABEL, Span, Timestamp, wire::Hello};
use muster_sim::{Policy, Rig};
use serde_json::{Value, json};

const FOR_EVER: Span = Span::seconds(1_000_000_000);

/// Groups of equal size, each with the groups that it reads.
pub struct Graph {
    pub reads: Vec<Vec<usize>>,
    pub tasks_each: usize,
}

/// The node of each task, by group.
pub type Placement = Vec<Vec<usize>>;

pub struct Scene(Rig);

impl Graph {
    pub fn chain(groups: usize, tasks_each: usize) -> Self {
        Self { reads: (0..groups).map(|group| Vec::from_iter(group.checked_sub(1))).collect(), tasks_each }
    }

    /// A source, three groups that read it, and a sink that reads those.
    pub fn diamond(tasks_each: usize) -> Self {
        Self { reads: vec![vec![], vec![0], vec![0], vec![0], vec![1, 2, 3]], tasks_each }
    }

    /// Two sources, a hub that reads them, and two sinks that read it.
    pub fn star(tasks_each: usize) -> Self {
        Self { reads: vec![vec![], vec![], vec![0, 1], vec![2], vec![2]], tasks_each }
    }

    /// The service whose tasks each ask for that much, in workers of 8 GiB.
    pub fn spec(&self, cpus: f64, memory: &str) -> Result<JobSpec> {
        let group = |(number, reads): (usize, &Vec<usize>)| {
            let reads = Vec::from_iter(reads.iter().map(|other| format!("g{other}")));
            (
                format!("g{number}"),
                json!({"count": self.tasks_each, "cpus": cpus, "memory": memory, "reads": reads}),
            )
        };
        let groups = Value::from_iter(self.reads.iter().enumerate().map(group));
        let spec =
            json!({"kind": "service", "worker": {"command": "true", "max_memory": "8G"}, "groups": groups});
        Ok(serde_json::from_value(spec)?)
    }

    /// How many pairs of tasks that talk are on different nodes.
    pub fn traffic(&self, nodes: &Placement) -> usize {
        let edges =
            self.reads.iter().enumerate().flat_map(|(to, from)| from.iter().map(move |&from| (from, to)));
        let apart = |(from, to): (usize, usize)| {
            nodes[from]
                .iter()
                .map(|one| nodes[to].iter().filter(|&other| other != one).count())
                .sum::<usize>()
        };
        edges.map(apart).sum()
    }

    /// Storm's default scheduler: tasks are dealt to the nodes in turn.
    pub fn round_robin(&self, nodes: usize) -> Placement {
        let of_group =
            |group| (0..self.tasks_each).map(|task| (group * self.tasks_each + task) % nodes).collect();
        (0..self.reads.len()).map(of_group).collect()
    }

    /// Storm's resource-aware scheduler: nodes are filled with each group and its neighbours in turn.
    pub fn storms_ordering(&self, tasks_per_node: usize) -> Placement {
        let groups = 0..self.reads.len();
        let neighbours = |own: usize| {
            groups
                .clone()
                .filter(move |&other| self.reads[own].contains(&other) || self.reads[other].contains(&own))
        };
        let mut heaviest_first = Vec::from_iter(groups.clone());
        heaviest_first.sort_by_key(|&group| Reverse(neighbours(group).count()));
        let (mut nodes, mut placed) = (vec![Vec::new(); groups.len()], 0);
        for group in heaviest_first {
            for member in (0..self.tasks_each).flat_map(|_| [group].into_iter().chain(neighbours(group))) {
                if nodes[member].len() < self.tasks_each {
                    nodes[member].push(placed / tasks_per_node);
                    placed += 1;
                }
            }
        }
        nodes
    }
}

impl Scene {
    pub fn new(nodes: usize, racks: usize, slots: u32, resources: &str) -> Result<Self> {
        let mut rig = Rig::new(Policy::Fair, Default::default(), Timestamp(0))?;
        for number in 0..nodes {
            let labels = [(RACK_LABEL.into(), (number * racks / nodes).to_string())].into();
            rig.add_node(Hello {
                name: format!("n{number}"),
                capacity: resources.parse()?,
                slots,
                labels,
                ..Hello::default()
            })?;
        }
        rig.settle();
        Ok(Self(rig))
    }

    /// Submits services together, and returns them with the seconds until the ledger has all their tasks running.
    pub fn place(&mut self, specs: Vec<JobSpec>) -> Result<(Vec<JobId>, f64)> {
        let start = Instant::now();
        let jobs = specs
            .into_iter()
            .map(|spec| self.0.submit(Rig::ADMIN, spec, FOR_EVER))
            .collect::<Result<Vec<_>, _>>()?;
        self.0.settle();
        let seconds = start.elapsed().as_secs_f64();
        let is_placed = |&job: &JobId| self.0.ledger.job(job).is_some_and(|job| job.counts().pending == 0);
        ensure!(jobs.iter().all(is_placed), "a service was not placed");
        Ok((jobs, seconds))
    }

    pub fn placement(&self, job: JobId) -> Placement {
        let mut nodes = BTreeMap::<_, Vec<_>>::new();
        for (_, process) in self.0.ledger.job(job).into_iter().flat_map(|job| job.processes()) {
            process
                .members
                .iter()
                .for_each(|member| nodes.entry(member.task.group).or_default().push(process.node.0 as usize));
        }
        nodes.into_values().collect()
    }
}
