//! A waiting group, or a whole gang or service, at its turn.

use std::sync::Arc;

use muster_ledger::{Class, Group, Job, Ledger, Line, Phase, Placement};
use muster_model::{GroupId, NodeId, Resources, Span};

use crate::estimate;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Claim<'a> {
    pub job: &'a Job,
    pub group: GroupId,
    pub class: &'a Arc<Class>,
    pub line: &'a Line,
    /// How many of its tasks this round has yet to place.
    pub tasks: u32,
    pub limit: Option<Span>,
    pub expected: Span,
}

/// One group of a gang, or the next task of any other group.
#[derive(Debug)]
pub(crate) struct Part {
    pub group: GroupId,
    pub class: Class,
    /// The fewest and the most tasks that may start together.
    pub fewest: u32,
    pub most: u32,
    /// How many go on each node, if that is set.
    pub per_node: Option<u32>,
}

impl<'a> Claim<'a> {
    pub fn of(ledger: &'a Ledger, line: &'a Line, group: GroupId, class: &'a Arc<Class>) -> Option<Self> {
        let job = ledger.job(group.job)?;
        let (tasks, limit) = (job.placeable(group.number), job.limit(group.number));
        Some(Self {
            job,
            group,
            class,
            line,
            tasks,
            limit,
            expected: estimate::length(ledger, job, group.number),
        })
    }

    /// Whether it starts whole or not at all, as a service does too.
    pub fn is_gang(&self) -> bool {
        self.class.gang.is_some()
    }

    pub fn is_service(&self) -> bool {
        self.job.service.is_some()
    }

    /// How long it is planned to hold what it gets.
    pub fn length(&self) -> Span {
        self.limit.unwrap_or(if self.is_service() { Span(u64::MAX) } else { self.expected })
    }

    /// What must be free for it to start at all.
    pub fn least(&self) -> Resources {
        if self.is_service() {
            return Part::least(&Part::all_of(self.job, 0));
        }
        if !self.is_gang() {
            return self.class.shape.request.clone();
        }
        let mut least = Resources::default();
        self.job
            .recipe
            .spec
            .groups
            .0
            .iter()
            .for_each(|(_, group)| least.add(&group.request(), group.fewest_members()));
        least
    }

    /// Whether order of submission or priority puts it before `other` among their owner's work.
    pub fn is_senior_to(&self, other: &Class, limit: Option<Span>, group: GroupId) -> bool {
        let is_earlier = self.class.priority == other.priority && self.limit == limit && self.group < group;
        self.class.account == other.account && (self.class.priority > other.priority || is_earlier)
    }
}

impl Part {
    /// What starts together when `group` gets its turn.
    pub fn all_of(job: &Job, group: u32) -> Vec<Self> {
        if job.service.is_some() {
            return Self::of_service(job);
        }
        let part = |number| {
            let spec = job.group_spec(number);
            let (fewest, most) =
                if job.gang.is_some() { (spec.fewest_members(), spec.tasks()) } else { (1, 1) };
            let group = GroupId { job: job.id, number };
            Self { group, class: job.class(number), fewest, most, per_node: spec.per_node }
        };
        let groups = if job.gang.is_some() { 0..job.groups.len() as u32 } else { group..group + 1 };
        groups.map(part).collect()
    }

    /// A service's waiting tasks. They need at least this, before workers, regions and constraints.
    fn of_service(job: &Job) -> Vec<Self> {
        let part = |(number, progress): (u32, &Group)| {
            let (group, tasks) = (GroupId { job: job.id, number }, progress.count(Phase::Ready));
            (tasks > 0).then(|| Self {
                group,
                class: job.class(number),
                fewest: tasks,
                most: tasks,
                per_node: None,
            })
        };
        (0..).zip(&job.groups).filter_map(part).collect()
    }

    /// What must be free for `parts` to start at all.
    pub fn least(parts: &[Self]) -> Resources {
        let mut least = Resources::default();
        parts.iter().for_each(|part| least.add(&part.class.shape.request, part.fewest));
        least
    }

    /// What placements of `parts` hold, which on whole nodes is more than they ask for.
    pub fn charge(ledger: &Ledger, parts: &[Self], placements: &[Placement]) -> Resources {
        let mut sum = Resources::default();
        for placement in placements {
            let part = parts.iter().find(|part| part.group == placement.group);
            if let Some((part, node)) = part.zip(ledger.node(placement.node)) {
                sum.add(node.charge(&part.class.shape), placement.tasks);
            }
        }
        sum
    }

    pub fn on(&self, node: NodeId, tasks: u32) -> Placement {
        Placement { node, group: self.group, tasks }
    }
}
