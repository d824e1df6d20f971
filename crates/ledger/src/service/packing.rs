//! What one more task costs in a process. Whether a node has that much is the one fit test's to say.

use std::collections::BTreeMap;

use muster_model::{Binding, GroupSpec, JobSpec, NodeId, Region, Resource, Resources, Scope, Shape};

use super::regions::{Numbered, Numbering, Paid};
use crate::{Class, Job, Misfit, Node, Room, Shortfall};

/// One version of a service, made ready for fit tests.
#[derive(Debug)]
pub struct Blueprint<'a> {
    /// The service.
    pub job: &'a Job,
    /// The version's spec.
    pub spec: &'a JobSpec,
    groups: Vec<Terms<'a>>,
    regions: Numbering<'a>,
    /// The processes that it has, by node.
    running: BTreeMap<NodeId, Vec<&'a super::Process>>,
}

#[derive(Debug)]
struct Terms<'a> {
    spec: &'a GroupSpec,
    class: Class,
    /// The groups that it may not share a worker with, whichever of the two says so.
    apart: Vec<u32>,
    worker_regions: Vec<Numbered<'a>>,
    node_regions: Vec<Numbered<'a>>,
}

/// The tasks of one process.
#[derive(Clone, Debug, Default)]
pub struct Load {
    /// How many there are of each group.
    pub counts: BTreeMap<u32, u32>,
    /// What they ask for, with their worker-scope regions.
    asked: Resources,
    regions: Paid,
}

/// A node, as one service sees it.
#[derive(Clone, Debug)]
pub struct Site<'a> {
    /// The node's id.
    pub id: NodeId,
    /// The node.
    pub node: &'a Node,
    /// The room that the service may use.
    pub room: Room,
    /// How many tasks of each group it has here.
    pub counts: BTreeMap<u32, u32>,
    /// The node-scope regions that are paid for.
    regions: Paid,
}

impl<'a> Blueprint<'a> {
    /// The version that a service is to run.
    pub fn of(job: &'a Job) -> Self {
        Self::of_version(job, &job.recipe.spec)
    }

    pub(crate) fn of_version(job: &'a Job, spec: &'a JobSpec) -> Self {
        let own = job.class(0);
        let mut regions = Numbering::default();
        let terms = |(_, spec): &'a (_, GroupSpec)| Terms {
            spec,
            class: Class { shape: spec.shape(), ..own.clone() },
            apart: Vec::new(),
            worker_regions: spec.regions(Scope::Worker).map(|it| regions.number(it)).collect(),
            node_regions: spec.regions(Scope::Node).map(|it| regions.number(it)).collect(),
        };
        let mut groups: Vec<_> = spec.groups.0.iter().map(terms).collect();
        let numbers = BTreeMap::from_iter(spec.groups.0.iter().map(|(name, _)| name).zip(0u32..));
        for (number, (_, group)) in (0..).zip(&spec.groups.0) {
            for other in group.apart_from.iter().flatten().filter_map(|name| numbers.get(name).copied()) {
                groups[number as usize].apart.push(other);
                groups[other as usize].apart.push(number);
            }
        }
        for terms in &mut groups {
            terms.apart.sort_unstable();
            terms.apart.dedup();
        }
        let mut running = BTreeMap::<_, Vec<_>>::new();
        job.processes().for_each(|(_, process)| running.entry(process.node).or_default().push(process));
        Self { job, spec, groups, regions, running }
    }

    /// What a group's tasks ask of a node.
    pub fn class(&self, group: u32) -> &Class {
        &self.groups[group as usize].class
    }

    /// The groups that one may not share a worker with.
    pub fn apart_from(&self, group: u32) -> &[u32] {
        &self.groups[group as usize].apart
    }

    /// The most tasks of a group that may be on one node, if that is set.
    pub fn max_per_node(&self, group: u32) -> Option<u32> {
        self.groups[group as usize].spec.max_per_node
    }

    /// Whether a process may hold more than one task.
    pub fn packs(&self) -> bool {
        self.spec.worker.as_ref().is_some_and(|worker| !worker.one_task)
    }

    /// A node that has `room`, with what the service already runs there.
    pub fn site(&self, id: NodeId, node: &'a Node, room: Room) -> Site<'a> {
        let mut site = Site { id, node, room, counts: BTreeMap::new(), regions: Paid::default() };
        for process in self.running.get(&id).into_iter().flatten() {
            process.members.iter().for_each(|member| *site.counts.entry(member.task.group).or_default() += 1);
            site.regions.add(&Vec::from_iter(process.pays_for.iter().filter_map(|it| self.regions.find(it))));
        }
        site
    }

    /// Whether a task of `group` would fit into the process with `load`, which is a new one if empty.
    pub fn fit(&self, site: &Site<'_>, load: &Load, group: u32) -> Result<(), Misfit<'_>> {
        self.allows(site, load, group)?;
        self.holds(site, load, group)
    }

    /// The part of the test that is about the service's own constraints.
    pub fn allows(&self, site: &Site<'_>, load: &Load, group: u32) -> Result<(), Misfit<'_>> {
        let Terms { spec, apart, .. } = &self.groups[group as usize];
        if let Some(most) = spec.max_per_node.filter(|most| site.counts.get(&group) >= Some(most)) {
            return Err(Misfit::PerNode(most));
        }
        if apart.iter().any(|other| load.counts.contains_key(other)) { Err(Misfit::Apart) } else { Ok(()) }
    }

    /// The part of the test that is about the node, its slots and the size of a worker.
    pub fn holds(&self, site: &Site<'_>, load: &Load, group: u32) -> Result<(), Misfit<'_>> {
        let class = self.class(group);
        site.node.admits(class)?;
        if let Some(worker) = &self.spec.worker {
            if load.counts.is_empty() && site.room.slots == 0 {
                return Err(Misfit::Slots);
            }
            if load.counts.keys().any(|&other| worker.one_task || (worker.one_group && other != group)) {
                return Err(Misfit::Apart);
            }
            let available =
                worker.max_memory.map_or(u64::MAX, |most| most.0.saturating_sub(load.asked.memory.0));
            let needed = self.request(load, group).memory.0;
            if needed > available {
                return Err(Misfit::WorkerFull(Shortfall { resource: Resource::Memory, needed, available }));
            }
        }
        let rise = self.rise(site, load, group);
        site.node.holds(&rise, &site.room).map(drop).map_err(|misfit| outliving(misfit, &class.shape.request))
    }

    /// Adds a task of `group`, which must fit. Returns how much more is held, and on which devices and cores.
    pub fn add(&self, site: &mut Site<'a>, load: &mut Load, group: u32) -> (Resources, Option<Binding>) {
        let rise = self.rise(site, load, group);
        let binding = site.node.take(&rise, 1, &mut site.room).pop();
        site.room.slots -= u32::from(self.spec.worker.is_some() && load.counts.is_empty());
        *site.counts.entry(group).or_default() += 1;
        site.regions.add(&self.groups[group as usize].node_regions);
        self.load(load, group);
        (site.node.charge(&rise).clone(), binding)
    }

    /// Counts a task of `group` into `load`, on no node.
    pub(crate) fn load(&self, load: &mut Load, group: u32) {
        let request = self.request(load, group);
        load.asked.add(&request, 1);
        load.regions.add(&self.groups[group as usize].worker_regions);
        *load.counts.entry(group).or_default() += 1;
    }

    /// What a task asks for, with the worker-scope regions that `load` does not have yet.
    fn request(&self, load: &Load, group: u32) -> Resources {
        let Terms { class, worker_regions, .. } = &self.groups[group as usize];
        let mut request = class.shape.request.clone();
        for region in load.regions.lacks(worker_regions) {
            request.memory.0 = request.memory.0.saturating_add(region.memory.0);
        }
        request
    }

    /// The node-scope regions that a task of `group` would bring to `site`.
    pub(super) fn new_regions(&self, site: &Site<'_>, group: u32) -> impl Iterator<Item = &'a Region> {
        site.regions.lacks(&self.groups[group as usize].node_regions)
    }

    /// How much more a node holds with one more task. A worker below its least has paid for headroom.
    fn rise(&self, site: &Site<'_>, load: &Load, group: u32) -> Shape {
        let class = self.class(group);
        let mut request = self.request(load, group);
        let least = self.spec.worker.as_ref().and_then(|worker| worker.min_cpus).map_or(0, |cpus| cpus.0);
        let before = if load.counts.is_empty() { 0 } else { load.asked.cpus.0.max(least) };
        request.cpus.0 = load.asked.cpus.0.saturating_add(request.cpus.0).max(least) - before;
        for region in self.new_regions(site, group) {
            request.memory.0 = request.memory.0.saturating_add(region.memory.0);
        }
        Shape { request, whole_node: class.shape.whole_node, pinned: class.shape.pinned, ..Shape::default() }
    }
}

/// A misfit of a task's rise, with its resource named as in the task's own `request`.
fn outliving<'a>(misfit: Misfit<'_>, request: &'a Resources) -> Misfit<'a> {
    let renamed = |Shortfall { resource, needed, available }: Shortfall<'_>| {
        let own = request.iter().map(|(own, _)| own).find(|own| own.name() == resource.name());
        // Regions are all that a task needs beyond what it asks for.
        Shortfall { resource: own.unwrap_or(Resource::Memory), needed, available }
    };
    match misfit {
        Misfit::Short(short) => Misfit::Short(renamed(short)),
        Misfit::Cores(short) => Misfit::Cores(renamed(short)),
        _ => Misfit::Busy,
    }
}
