//! Puts tasks, in a given order, each into the first process that it fits, and takes some back if it may.

use std::collections::BTreeMap;

use muster_ledger::{Load, Misfit, Plot, Site, TaskId};
use muster_model::{NodeId, Resources};

use super::{Demand, ranking::Rankings, traffic::Locality};
use crate::gang::Spot;

/// So many refusals cost a search that backtracks one step, which bounds its time on any cluster.
const REFUSALS_PER_STEP: usize = 64;

#[derive(Clone, Copy, Debug)]
pub(super) struct Rules {
    pub obeys_constraints: bool,
    pub backtracks: bool,
    /// How many placements may be tried.
    pub budget: usize,
}

/// A place for every task.
#[derive(Debug)]
pub(crate) struct Layout {
    pub plots: Vec<Plot>,
    /// What they hold on each node.
    pub held: BTreeMap<NodeId, Resources>,
    pub(super) locality: Locality,
}

/// Why there is none.
#[derive(Debug)]
pub(crate) struct Failure<'d> {
    pub impasse: Impasse,
    /// How many tasks found a place before one did not.
    pub placed: usize,
    /// That one's group.
    pub group: u32,
    /// What each spot said to it.
    pub misfits: Vec<Misfit<'d>>,
    /// How much was looked at in vain.
    pub effort: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Impasse {
    /// There is too little room.
    Short,
    /// There is room, but none that the constraints allow.
    Constrained,
    /// The budget ran out, so nothing is known.
    GaveUp,
}

pub(super) struct Search<'d, 'r, 'a> {
    demand: &'d Demand<'a>,
    spots: &'r [Spot<'a>],
    rankings: &'r Rankings,
    rules: Rules,
    /// The spots that have been given tasks.
    sites: BTreeMap<usize, Draft<'a>>,
    /// The same in order of first use, without those that are preferred or avoided.
    used: Vec<usize>,
    /// Where each group's next task starts looking. What refused one task would refuse the next.
    cursors: Vec<Cursor>,
    refusals: usize,
}

/// A node with the processes that it is to get.
struct Draft<'a> {
    site: Site<'a>,
    processes: Vec<(Load, Vec<TaskId>)>,
    held: Resources,
}

/// A group's place in the three lists that it looks through, and among the processes of one spot.
#[derive(Clone, Copy, Default)]
struct Cursor {
    passed: [usize; 3],
    process: Option<(usize, usize)>,
}

/// A process to join or to open: its spot, and its place there.
type Choice = (usize, usize);

/// All that it takes to undo one placement.
struct Step<'a> {
    choice: Choice,
    /// The spot and what it held, if it was in use.
    draft: Option<(Site<'a>, Resources)>,
    /// The process, if it was open.
    load: Option<Load>,
    used: usize,
    /// Where the task's group was looking before it, and when it chose.
    cursors: [Cursor; 2],
}

impl Layout {
    pub fn total(&self) -> Resources {
        self.held.values().fold(Resources::default(), |sum, more| sum + more)
    }
}

impl<'d, 'r, 'a> Search<'d, 'r, 'a> {
    pub fn new(demand: &'d Demand<'a>, spots: &'r [Spot<'a>], rankings: &'r Rankings, rules: Rules) -> Self {
        let cursors = vec![Cursor::default(); demand.tasks.len()];
        Self {
            demand,
            spots,
            rankings,
            rules,
            sites: BTreeMap::new(),
            used: Vec::new(),
            cursors,
            refusals: 0,
        }
    }

    /// To backtrack, `order` must keep each group's tasks together.
    pub fn run(mut self, order: &[TaskId]) -> Result<Layout, Failure<'d>> {
        let (mut trail, mut placed, mut steps) = (Vec::<Step<'a>>::new(), 0, 0);
        let mut resumed_from = None;
        while let Some(&task) = order.get(placed) {
            let before = resumed_from.take().unwrap_or(self.cursors[task.group as usize]);
            let spent = steps + if self.rules.backtracks { self.refusals / REFUSALS_PER_STEP } else { 0 };
            if spent >= self.rules.budget {
                return Err(self.failure(Impasse::GaveUp, placed, task.group, steps));
            }
            if let Some(choice) = self.choose(task.group) {
                trail.extend(self.rules.backtracks.then(|| self.remember(choice, task.group, before)));
                self.place(choice, task);
                (placed, steps) = (placed + 1, steps + 1);
            } else if let Some(step) = trail.pop() {
                self.cursors[task.group as usize] = before;
                placed -= 1;
                resumed_from = Some(self.undo(step, order[placed].group));
            } else {
                let impasse = if self.rules.backtracks { Impasse::Constrained } else { Impasse::Short };
                return Err(self.failure(impasse, placed, task.group, steps));
            }
        }
        Ok(self.into_layout())
    }

    /// The preferred spots come first, then those that are in use, then the rest by rank.
    fn choose(&mut self, group: u32) -> Option<Choice> {
        let mut cursor = self.cursors[group as usize];
        let mut found = None;
        for (list, spots) in
            [&self.rankings.preferred, &self.used, self.rankings.of_group(group)].into_iter().enumerate()
        {
            while let Some(&spot) = spots.get(cursor.passed[list]).filter(|_| found.is_none()) {
                let is_in_an_earlier_list =
                    list == 2 && self.sites.contains_key(&spot) && !self.rankings.is_avoided[spot];
                let first =
                    cursor.process.filter(|&(last, _)| last == spot).map_or(0, |(_, process)| process);
                found = (!is_in_an_earlier_list)
                    .then(|| self.fit(spot, first, group).ok())
                    .flatten()
                    .map(|it| (spot, it));
                cursor.passed[list] += usize::from(found.is_none());
                self.refusals += usize::from(found.is_none());
            }
        }
        self.cursors[group as usize] = Cursor { process: found, ..cursor };
        found
    }

    /// The first process on a spot, from the `first` on, that a task fits. A new one comes last.
    fn fit(&self, spot: usize, first: usize, group: u32) -> Result<usize, Misfit<'d>> {
        let blueprint = &self.demand.blueprint;
        let test = |site: &Site<'_>, load: &Load| match self.rules.obeys_constraints {
            true => blueprint.fit(site, load, group),
            false => blueprint.holds(site, load, group),
        };
        let untouched;
        let (site, processes) = match self.sites.get(&spot) {
            Some(draft) => (&draft.site, &draft.processes[..]),
            None => {
                untouched = self.site(spot);
                (&untouched, &[][..])
            }
        };
        let mut open = processes.iter().enumerate().skip(first).take_while(|_| blueprint.packs());
        match open.find(|(_, (load, _))| test(site, load).is_ok()) {
            Some((at, _)) => Ok(at),
            None if first > processes.len() => Err(Misfit::Apart),
            None => test(site, &Load::default()).map(|()| processes.len()),
        }
    }

    fn site(&self, spot: usize) -> Site<'a> {
        let Spot { id, node, room } = &self.spots[spot];
        self.demand.blueprint.site(*id, node, room.clone())
    }

    fn place(&mut self, (spot, at): Choice, task: TaskId) {
        if !self.sites.contains_key(&spot) {
            let is_ordinary = !self.rankings.is_avoided[spot] && !self.rankings.preferred.contains(&spot);
            self.used.extend(is_ordinary.then_some(spot));
            self.sites.insert(
                spot,
                Draft { site: self.site(spot), processes: Vec::new(), held: Resources::default() },
            );
        }
        let Some(Draft { site, processes, held }) = self.sites.get_mut(&spot) else { return };
        processes.extend((at == processes.len()).then(Default::default));
        let (load, tasks) = &mut processes[at];
        held.add(&self.demand.blueprint.add(site, load, task.group).0, 1);
        tasks.push(task);
    }

    fn remember(&self, choice: Choice, group: u32, before: Cursor) -> Step<'a> {
        let cursors = [before, self.cursors[group as usize]];
        let draft = self.sites.get(&choice.0);
        let load = draft.and_then(|it| it.processes.get(choice.1)).map(|(load, _)| load.clone());
        Step {
            choice,
            draft: draft.map(|it| (it.site.clone(), it.held.clone())),
            load,
            used: self.used.len(),
            cursors,
        }
    }

    /// Takes a placement back, so that its task tries its next choice. Returns where it first looked.
    fn undo(
        &mut self,
        Step { choice: (spot, at), draft, load, used, cursors: [before, chosen] }: Step<'a>,
        group: u32,
    ) -> Cursor {
        if let (Some(Draft { mut processes, .. }), Some((site, held))) = (self.sites.remove(&spot), draft) {
            match load {
                Some(load) => {
                    processes[at].0 = load;
                    processes[at].1.pop();
                }
                None => processes.truncate(at),
            }
            self.sites.insert(spot, Draft { site, processes, held });
        }
        self.used.truncate(used);
        self.cursors[group as usize] = Cursor { process: Some((spot, at + 1)), ..chosen };
        before
    }

    fn failure(&self, impasse: Impasse, placed: usize, group: u32, steps: usize) -> Failure<'d> {
        let misfits = (0..self.spots.len()).filter_map(|spot| self.fit(spot, 0, group).err()).collect();
        Failure { impasse, placed, group, misfits, effort: self.spots.len() + steps + self.refusals / 8 }
    }

    fn into_layout(self) -> Layout {
        let graph = &self.demand.graph;
        let mut layout = Layout { plots: Vec::new(), held: BTreeMap::new(), locality: Locality::default() };
        let mut racks = BTreeMap::<_, BTreeMap<u32, u32>>::new();
        for Draft { site, processes, held } in self.sites.into_values() {
            layout.locality.node += graph.pairs_among(&site.counts);
            let rack = racks.entry(site.node.rack()).or_default();
            site.counts.iter().for_each(|(&group, count)| *rack.entry(group).or_default() += count);
            for (load, tasks) in processes {
                layout.locality.worker += graph.pairs_among(&load.counts);
                layout.plots.push(Plot { node: site.id, tasks });
            }
            layout.held.insert(site.id, held);
        }
        layout.locality.rack = racks.values().map(|counts| graph.pairs_among(counts)).sum();
        layout
    }
}
