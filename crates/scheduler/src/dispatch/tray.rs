//! What a round has left to give out of one class.

use std::{
    collections::{BTreeSet, btree_map, btree_set},
    iter::Peekable,
};

use muster_ledger::{Class, Intake, Ledger, Misfit, Need, Pick, Place, Shelf, TaskAt, Want};
use muster_model::{GroupId, limits};

/// The oldest groups of a class among which a host is given one whose inputs it holds.
const GROUPS_AT_ONCE: usize = 16;

/// A shelf, less what the round has proposed. It is unpacked only as far as it is looked at.
#[derive(Debug)]
pub(crate) struct Tray<'a> {
    pub class: &'a Class,
    piles: Vec<Pile<'a>>,
    unopened: btree_map::Iter<'a, Want, BTreeSet<TaskAt>>,
    /// The first groups that have fresh tasks, with how many.
    groups: Vec<(GroupId, u32)>,
    later: btree_set::Iter<'a, GroupId>,
}

/// Tasks in flight that ask alike. It is never empty.
#[derive(Debug)]
struct Pile<'a> {
    want: &'a Want,
    size: usize,
    tasks: Peekable<btree_set::Iter<'a, TaskAt>>,
}

/// The replica that a tray has for one node.
#[derive(Debug)]
pub(crate) struct Offer<'a> {
    pub group: GroupId,
    pub need: Need,
    pub place: Place<'a>,
    source: Source,
}

#[derive(Clone, Copy, Debug)]
enum Source {
    Pile(usize),
    Fresh(usize),
}

impl<'a> Tray<'a> {
    pub fn of((class, shelf): (&'a Class, &'a Shelf)) -> Self {
        let (piles, groups) = Default::default();
        Self { class, piles, unopened: shelf.wants.iter(), groups, later: shelf.fresh.iter() }
    }

    pub fn is_empty(&self) -> bool {
        self.piles.len() + self.unopened.len() + self.groups.len() + self.later.len() == 0
    }

    /// Its most pressing replica that a node may have. If it has none, why, unless it is empty.
    pub fn offer(
        &mut self,
        ledger: &'a Ledger,
        intake: &Intake<'a>,
    ) -> Result<Offer<'a>, Option<Misfit<'a>>> {
        if self.is_empty() {
            return Err(None);
        }
        // First, so that nothing is unpacked of a class that the node could never run.
        intake.fit_ever(self.class)?;
        let (group, want, source) = match self.find_in_flight(intake) {
            Ok(found) => found,
            Err((misfit, lead)) => match self.find_fresh(ledger, intake) {
                Some((at, group)) if lead < limits::LEAD => (group, Want::ANY, Source::Fresh(at)),
                fresh => return Err(fresh.map(|_| Misfit::Ahead).or(misfit)),
            },
        };
        Ok(Offer { group, need: want.need, place: intake.fit(group, self.class, want)?, source })
    }

    /// Gives out what it has just offered.
    pub fn take(&mut self, offer: &Offer<'a>) -> Pick {
        match offer.source {
            Source::Fresh(at) => {
                self.groups[at].1 -= 1;
                self.groups.retain(|&(_, left)| left > 0);
                Pick::Fresh(1)
            }
            Source::Pile(at) => {
                let positions = Vec::from_iter(self.piles[at].tasks.next().map(|&(_, position)| position));
                if self.piles[at].tasks.peek().is_none() {
                    self.piles.remove(at);
                }
                let compares = self.class.terms.as_ref().is_some_and(|terms| terms.compares);
                if compares { Pick::Comparisons(positions) } else { Pick::Replicas(positions) }
            }
        }
    }

    /// The first pile that admits a node. Failing that, why the first did not, and how many tasks wait
    /// for others to confirm what the node's owner has had.
    fn find_in_flight(
        &mut self,
        intake: &Intake<'a>,
    ) -> Result<(GroupId, &'a Want, Source), (Option<Misfit<'a>>, usize)> {
        let (mut first, mut lead) = (None, 0);
        for at in 0.. {
            if at == self.piles.len() {
                let Some((want, tasks)) = self.unopened.next() else { break };
                self.piles.push(Pile { want, size: tasks.len(), tasks: tasks.iter().peekable() });
            }
            let pile = &mut self.piles[at];
            match (intake.admits(self.class, pile.want), pile.tasks.peek()) {
                (Ok(()), Some(&&(group, _))) => return Ok((group, pile.want, Source::Pile(at))),
                (refusal, _) => first = first.or(refusal.err()),
            }
            lead += if pile.want.bars(intake.party()) { pile.size } else { 0 };
        }
        Err((first, lead))
    }

    fn find_fresh(&mut self, ledger: &Ledger, intake: &Intake<'_>) -> Option<(usize, GroupId)> {
        let fresh = |&group: &GroupId| Some((group, ledger.job(group.job)?.fresh(group.number)));
        self.groups.extend(self.later.by_ref().take(GROUPS_AT_ONCE - self.groups.len()).filter_map(fresh));
        let is_local = |&(group, _): &(GroupId, u32)| ledger.holds_inputs(intake.node, group);
        let at =
            (self.groups.len() > 1).then(|| self.groups.iter().position(is_local)).flatten().unwrap_or(0);
        Some((at, self.groups.get(at)?.0))
    }
}
