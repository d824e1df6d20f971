//! The tasks of a service that are to be placed, and the strategy for placing them.

use muster_ledger::{Blueprint, Job, TaskId};
use muster_model::Resources;

use super::{
    order,
    ranking::Rankings,
    search::{Failure, Impasse, Layout, Rules, Search},
    traffic::Graph,
};
use crate::gang::Spot;

/// The placements that a search may take back, unless the service says otherwise.
const SPARE_STEPS: usize = 10_000;

#[derive(Debug)]
pub(crate) struct Demand<'a> {
    pub blueprint: Blueprint<'a>,
    pub(super) graph: Graph,
    /// By group.
    pub(super) tasks: Vec<Vec<TaskId>>,
}

impl<'a> Demand<'a> {
    /// All that a service lacks.
    pub fn of(job: &'a Job) -> Self {
        Self::among(job, |_| true)
    }

    pub fn among(job: &'a Job, chosen: impl Fn(TaskId) -> bool) -> Self {
        let of_group = |group| job.ready_tasks(group).filter(|&task| chosen(task)).collect();
        let tasks = (0..job.groups.len() as u32).map(of_group).collect();
        Self { blueprint: Blueprint::of(job), graph: Graph::of(&job.recipe.spec), tasks }
    }

    pub fn len(&self) -> usize {
        self.tasks.iter().map(Vec::len).sum()
    }

    /// The groups that have any of the tasks.
    pub fn groups(&self) -> impl Iterator<Item = u32> {
        (0..).zip(&self.tasks).filter(|(_, tasks)| !tasks.is_empty()).map(|(group, _)| group)
    }

    /// What they ask for, without what workers and regions add.
    pub fn least(&self) -> Resources {
        let mut least = Resources::default();
        for (group, tasks) in (0..).zip(&self.tasks) {
            least.add(&self.blueprint.class(group).shape.request, tasks.len() as u32);
        }
        least
    }

    pub fn is_constrained(&self) -> bool {
        let blueprint = &self.blueprint;
        self.groups().any(|it| {
            blueprint.max_per_node(it).is_some()
                || (blueprint.packs() && !blueprint.apart_from(it).is_empty())
        })
    }

    /// How many placements of one task a search under constraints may try.
    pub fn budget(&self) -> usize {
        self.blueprint.spec.search_budget.map_or(self.len() + SPARE_STEPS, |steps| steps as usize)
    }

    /// Finds every task a place on these spots. Unless it `may_search`, it takes no placement back.
    pub fn lay_out(&self, spots: &[Spot<'a>], may_search: bool) -> Result<Layout, Failure<'_>> {
        let rankings = Rankings::of(self, spots);
        let run = |order: &[TaskId], rules| Search::new(self, spots, &rankings, rules).run(order);
        let budget = if self.is_constrained() { self.budget() } else { usize::MAX };
        let greedy = Rules { obeys_constraints: true, backtracks: false, budget };

        let classic = run(&order::classic(self), greedy);
        if self.groups().count() == 1 && (classic.is_ok() || !self.is_constrained()) {
            return classic;
        }
        let others = [order::in_proportion, order::along_the_flow].map(|order| run(&order(self), greedy));
        let failure =
            match others.into_iter().flatten().fold(classic, |best, other| Ok(better(best.ok(), other))) {
                Ok(layout) => return Ok(layout),
                Err(failure) => failure,
            };
        let largest_first = order::largest_first(self);
        if !self.is_constrained() {
            return run(&largest_first, greedy).map_err(|_| failure);
        }
        // What does not fit even without its constraints is short of room, which no search will find.
        let free = Rules { obeys_constraints: false, backtracks: false, budget: usize::MAX };
        run(&largest_first, free).or_else(|_| run(&order::classic(self), free))?;
        if self.groups().any(|group| self.is_short_of_nodes(group, spots)) {
            return Err(Failure { impasse: Impasse::Constrained, ..failure });
        }
        let searched = run(&order::strictest_first(self), Rules { backtracks: may_search, ..greedy });
        searched.map_err(|last| match may_search {
            true => Failure { impasse: last.impasse, effort: last.effort, ..failure },
            false => Failure { impasse: Impasse::GaveUp, ..failure },
        })
    }

    /// Whether the spots are too few for a group's constraints, even if it had them to itself.
    fn is_short_of_nodes(&self, group: u32, spots: &[Spot<'a>]) -> bool {
        let (blueprint, class) = (&self.blueprint, self.blueprint.class(group));
        let is_solitary = blueprint.spec.worker.is_some() && blueprint.apart_from(group).contains(&group);
        let most_on = |Spot { id, node, room }: &Spot<'a>| {
            let here = blueprint.site(*id, node, room.clone()).counts.get(&group).copied().unwrap_or(0);
            let fits = node.admits(class).and_then(|()| node.holds(&class.shape, room)).unwrap_or(0);
            let allowed = blueprint.max_per_node(group).map_or(u32::MAX, |most| most.saturating_sub(here));
            fits.min(allowed).min(if is_solitary { room.slots } else { u32::MAX }) as usize
        };
        spots.iter().map(most_on).sum::<usize>() < self.tasks[group as usize].len()
    }
}

/// `other`, if it keeps more traffic local than `best` on no more nodes and workers.
fn better(best: Option<Layout>, other: Layout) -> Layout {
    let is_beaten = |best: &Layout| {
        other.held.len() <= best.held.len()
            && other.plots.len() <= best.plots.len()
            && other.locality.beats(best.locality)
    };
    best.filter(|best| !is_beaten(best)).unwrap_or(other)
}
