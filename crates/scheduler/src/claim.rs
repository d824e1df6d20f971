//! A waiting group, or a whole gang or service, at its turn.

use std::sync::Arc;

use muster_ledger::{Class, Job, Ledger, Line, Phase, Placement};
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

    /// Whether it starts whole or not at all, as gangs and services do.
    pub fn is_one_piece(&self) -> bool {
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
        match self.is_one_piece() {
            true => least(self.job, 0),
            false => self.class.shape.request.clone(),
        }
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
        let part = |(number, fewest, most)| Self {
            group: GroupId { job: job.id, number },
            class: job.class(number),
            fewest,
            most,
            per_node: job.group_spec(number).per_node.filter(|_| job.service.is_none()),
        };
        together(job, group).map(part).collect()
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

/// What must be free for `group` to start at all. A service's workers, regions and constraints may need more.
pub(crate) fn least(job: &Job, group: u32) -> Resources {
    let mut least = Resources::default();
    together(job, group).for_each(|(number, fewest, _)| least.add(&job.group_spec(number).request(), fewest));
    least
}

/// The groups that start at the turn of `group`, each with its fewest and its most tasks.
fn together(job: &Job, group: u32) -> impl Iterator<Item = (u32, u32, u32)> {
    let groups = if job.is_one_piece() { 0..job.groups.len() as u32 } else { group..group + 1 };
    groups.filter_map(|number| {
        let spec = job.group_spec(number);
        if job.service.is_some() {
            let waiting = job.groups[number as usize].count(Phase::Ready);
            return (waiting > 0).then_some((number, waiting, waiting));
        }
        Some(if job.gang.is_some() { (number, spec.fewest_members(), spec.tasks()) } else { (number, 1, 1) })
    })
}
