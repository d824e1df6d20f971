//! Proposals to start a service's processes, and their check.

use std::collections::{BTreeMap, BTreeSet};

use minicbor::{Decode, Encode};
use muster_model::{
    Binding, GroupId, JobId, NodeId, Region, Resources,
    api::{Problem, ProblemCode},
};

use super::{Blueprint, Load, Site};
use crate::{Closure, Draft, Ledger, Node, Placement, Victims};

/// A task of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct TaskId {
    /// Its group's number.
    #[n(0)]
    pub group: u32,
    /// Its position, which in a service is also its index.
    #[n(1)]
    pub position: u32,
}

/// A process to start.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Plot {
    /// Its node.
    #[n(0)]
    pub node: NodeId,
    /// Its tasks.
    #[n(1)]
    pub tasks: Vec<TaskId>,
}

/// The scheduler's proposal to start all of these processes, or none.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Deployment {
    /// The service.
    #[n(0)]
    pub job: JobId,
    /// The processes.
    #[n(1)]
    pub plots: Vec<Plot>,
    /// The attempts that are to be evicted first.
    #[n(2)]
    pub victims: Victims,
}

/// An operation on a node's slots. A worker whose tasks change is restarted in its slot, and what is
/// freed is free once its process has ended.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum SlotChange {
    /// Starts a worker with these tasks of a service, in that slot or in the first that is free.
    #[n(0)]
    Assign(#[n(0)] Option<u32>, #[n(1)] JobId, #[n(2)] Vec<TaskId>),
    /// Adds a task to its service's worker in that slot, or starts one there.
    #[n(1)]
    AssignTask(#[n(0)] u32, #[n(1)] JobId, #[n(2)] TaskId),
    /// Stops the worker in that slot.
    #[n(2)]
    Free(#[n(0)] u32),
    /// Takes a task out of its process, which goes with its last.
    #[n(3)]
    FreeTask(#[n(0)] JobId, #[n(1)] TaskId),
    /// Stops every process of every service.
    #[n(4)]
    FreeAll,
}

/// What some tasks add to a process.
#[derive(Debug, Default)]
pub(crate) struct Charge {
    pub amount: Resources,
    pub binding: Binding,
    /// The node-scope regions among the amount.
    pub regions: Vec<Region>,
}

impl Deployment {
    /// How many tasks of each group go on each node.
    pub fn placements(&self) -> Vec<Placement> {
        let mut counts = BTreeMap::<_, u32>::new();
        for (node, task) in self.plots.iter().flat_map(|plot| plot.tasks.iter().map(|task| (plot.node, task)))
        {
            *counts.entry((node, GroupId { job: self.job, number: task.group })).or_default() += 1;
        }
        counts.into_iter().map(|((node, group), tasks)| Placement { node, group, tasks }).collect()
    }
}

impl Ledger {
    /// A node that may be given a process. Room that is `kept` for it may be on one being cleared.
    pub(crate) fn open_node(&self, id: NodeId, kept: bool) -> Result<&Node, Problem> {
        let node = self.known_node(id)?;
        match node.closure().filter(|&closure| !kept || closure != Closure::Clearing) {
            Some(closure) => Err(refusal(format!("node {} is {}", node.name(), closure.as_str()))),
            None => Ok(node),
        }
    }

    pub(crate) fn known_node(&self, id: NodeId) -> Result<&Node, Problem> {
        self.node(id).ok_or_else(|| ProblemCode::NotFound.because("there is no such node"))
    }
}

fn refusal(message: String) -> Problem {
    ProblemCode::Conflict.because(message)
}

impl<'a> Draft<'a> {
    /// Adds these processes if all fit, and returns what they hold on each node.
    pub fn deploy(
        &mut self,
        blueprint: &Blueprint<'a>,
        plots: &[Plot],
    ) -> Option<BTreeMap<NodeId, Resources>> {
        let charges = self.take_plots(blueprint, plots, false).ok()?;
        let mut held = BTreeMap::<_, Resources>::new();
        plots
            .iter()
            .zip(charges)
            .for_each(|(plot, it)| held.entry(plot.node).or_default().add(&it.amount, 1));
        Some(held)
    }

    /// Adds these processes and returns what each holds, or changes nothing and says why not.
    pub(crate) fn take_plots(
        &mut self,
        blueprint: &Blueprint<'a>,
        plots: &[Plot],
        kept: bool,
    ) -> Result<Vec<Charge>, Problem> {
        let (mut sites, mut seen, mut charges) = (BTreeMap::new(), BTreeSet::new(), Vec::new());
        for Plot { node: id, tasks } in plots {
            let node = self.ledger.open_node(*id, kept)?;
            let site =
                sites.entry(*id).or_insert_with(|| blueprint.site(*id, node, self.room(*id, node).clone()));
            if !tasks.iter().all(|task| seen.insert(task)) {
                return Err(refusal("a task is given twice".into()));
            }
            if tasks.is_empty() || (tasks.len() > 1 && blueprint.spec.worker.is_none()) {
                return Err(refusal("a process needs one task, and only a worker may have more".into()));
            }
            charges.push(blueprint.admit(site, &mut Load::default(), tasks)?);
        }
        let sum = charges.iter().fold(Resources::default(), |sum, charge| sum + &charge.amount);
        self.check_limits(blueprint, &sum)?;
        self.charge(blueprint.job.account(), &sum, 1);
        sites.into_values().for_each(|site| self.set_room(site.id, site.room));
        Ok(charges)
    }

    pub(crate) fn check_limits(&self, blueprint: &Blueprint<'_>, amount: &Resources) -> Result<(), Problem> {
        let allowed = self.allowance(blueprint.job.account(), amount);
        allowed.map(drop).map_err(|_| refusal(format!("the queue's limits do not leave {amount}")))
    }
}

impl<'a> Blueprint<'a> {
    /// Adds waiting `tasks` to a process, or says why the first that cannot be added cannot.
    pub(crate) fn admit(
        &self,
        site: &mut Site<'a>,
        load: &mut Load,
        tasks: &[TaskId],
    ) -> Result<Charge, Problem> {
        let mut charge = Charge::default();
        for &task in tasks {
            if task.group as usize >= self.spec.groups.0.len() || !self.job.has(task) {
                return Err(ProblemCode::NotFound.because(format!("job {} has no such task", self.job.id)));
            }
            if !self.job.is_ready(task) {
                return Err(refusal(format!("task {} is already placed", self.job.name_of(task))));
            }
            self.fit(site, load, task.group).map_err(|_| {
                let (name, node) = (self.job.name_of(task), site.node.name());
                refusal(format!("task {name} does not fit on node {node}"))
            })?;
            charge.regions.extend(self.new_regions(site, task.group).cloned());
            let (amount, binding) = self.add(site, load, task.group);
            charge.amount.add(&amount, 1);
            charge.binding.merge(binding.unwrap_or_default());
        }
        Ok(charge)
    }
}
