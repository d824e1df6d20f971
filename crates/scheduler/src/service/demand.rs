//! The tasks of a service that are to be placed, and the strategy for placing them.

use muster_ledger::{Blueprint, Job, Ledger, TaskId};
use muster_model::Resources;

use super::{
    order,
    ranking::Rankings,
    search::{Failure, Impasse, Layout, Rules, Search},
    traffic::Graph,
};
use crate::gang::{Spot, has_room_in_sum};

/// The placements that a search may take back, unless the service says otherwise.
const SPARE_STEPS: usize = 10_000;
/// Up to this many tasks are searched for even when room seems short, in case it is only a tight fit.
const SMALL: usize = 32;

#[derive(Debug)]
pub(crate) struct Demand<'a> {
    pub blueprint: Blueprint<'a>,
    pub(super) ledger: &'a Ledger,
    pub(super) graph: Graph,
    /// By group.
    pub(super) tasks: Vec<Vec<TaskId>>,
}

impl<'a> Demand<'a> {
    /// All that a service lacks.
    pub fn of(ledger: &'a Ledger, job: &'a Job) -> Self {
        Self::among(ledger, job, |_| true)
    }

    pub fn among(ledger: &'a Ledger, job: &'a Job, chosen: impl Fn(TaskId) -> bool) -> Self {
        let of_group = |group| job.ready_tasks(group).filter(|&task| chosen(task)).collect();
        let tasks = (0..job.groups.len() as u32).map(of_group).collect();
        Self { ledger, blueprint: Blueprint::of(job), graph: Graph::of(&job.recipe.spec), tasks }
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

    fn is_constrained(&self) -> bool {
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

        let mut best = run(&order::classic(self), greedy);
        let others =
            if self.groups().count() > 1 { &[order::in_proportion, order::along_the_flow][..] } else { &[] };
        for layout in others.iter().filter_map(|order| run(&order(self), greedy).ok()) {
            best = Ok(better(best.ok(), layout));
        }
        best.or_else(|failure| self.squeeze_in(spots, may_search, failure, run))
    }

    /// Gives up on traffic, after the `failure` of the orders that serve it, and looks for any layout.
    fn squeeze_in<'d>(
        &'d self,
        spots: &[Spot<'a>],
        may_search: bool,
        failure: Failure<'d>,
        run: impl Fn(&[TaskId], Rules) -> Result<Layout, Failure<'d>>,
    ) -> Result<Layout, Failure<'d>> {
        let free = Rules { obeys_constraints: false, backtracks: false, budget: usize::MAX };
        let unconstrained =
            run(&order::largest_first(self), free).or_else(|_| run(&order::classic(self), free));
        let is_short = match unconstrained {
            Ok(layout) if !self.is_constrained() => return Ok(layout),
            other => other.is_err(),
        };
        let is_hopeless = !has_room_in_sum(&self.least(), spots)
            || self.groups().any(|it| self.is_short_of_nodes(it, spots));
        let is_worth_a_search = may_search && !is_hopeless && (!is_short || self.len() <= SMALL);
        let order =
            if self.is_constrained() { order::strictest_first(self) } else { order::largest_first(self) };
        let rules = Rules { obeys_constraints: true, backtracks: is_worth_a_search, budget: self.budget() };
        run(&order, rules).map_err(|last| {
            let impasse = match () {
                () if is_short => Impasse::Short,
                () if is_hopeless => Impasse::Constrained,
                () if is_worth_a_search => last.impasse,
                () => Impasse::GaveUp,
            };
            Failure { impasse, effort: last.effort, ..failure }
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
