//! What a trial asks of the host of its next replica.

use muster_model::{Rules, Terms};

use super::{Party, Run, Stage, Trial};
use crate::{Misfit, Node};

/// How soon a replica should go out: the least first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// It is a retry, which only a reliable host may have just now.
    Reliable,
    /// It is any other retry, or only some hosts will do.
    Hard,
    /// It is like any other.
    #[default]
    Plain,
}

/// What a task in flight asks of the host of its next replica. Tasks that ask alike wait together.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Want {
    /// How soon it should go out.
    pub need: Need,
    /// The values that the host must have for the labels of `same`, once the task is tied to them.
    same: Vec<String>,
    /// The version that the task is tied to.
    pub(crate) version: Option<u32>,
    /// Values that the host must not have, by the place of their label in the terms.
    unlike: Vec<(usize, String)>,
    /// Those who have had their turn, in order.
    barred: Vec<Party>,
}

impl Want {
    /// That of a task that nobody has yet.
    pub const ANY: &Self =
        &Self { need: Need::Plain, same: Vec::new(), version: None, unlike: Vec::new(), barred: Vec::new() };

    /// Whether `party` has had its turn.
    pub fn bars(&self, party: Party) -> bool {
        self.barred.contains(&party)
    }

    /// The part of the fit test that is about the task's other replicas.
    pub(crate) fn admits<'a>(
        &'a self,
        terms: &'a Terms,
        party: Party,
        node: &Node,
    ) -> Result<(), Misfit<'a>> {
        if self.bars(party) {
            return Err(Misfit::Sibling);
        }
        let has = |key: &str, value: &String| node.label(key) == Some(value);
        if let Some((key, value)) = terms.labels.iter().zip(&self.same).find(|(key, value)| !has(key, value))
        {
            return Err(Misfit::Tied(key, value));
        }
        let alike =
            self.unlike.iter().map(|(at, value)| (&terms.labels[*at], value)).find(|it| has(it.0, it.1));
        alike.map_or(Ok(()), |(key, value)| Err(Misfit::Alike(key, value)))
    }
}

impl Trial {
    /// How many more replicas should be out.
    pub fn lack(&self, rules: &Rules<'_>) -> usize {
        let target = if self.is_alone { 1 } else { usize::from(rules.replicas + self.added) };
        let lack = target.saturating_sub(self.replicas().filter(|run| run.counts()).count());
        if self.outcome.is_some() { 0 } else { lack.min(self.room(rules)) }
    }

    /// What it asks of the next host, if it wants one.
    pub fn want(&self, rules: &Rules<'_>) -> Option<Want> {
        let lack = Some(self.lack(rules)).filter(|&lack| lack > 0)?;
        let is_strict = self.retry.is_some_and(|retry| retry.review.is_some());
        let has_had_turn = |run: &&Run| is_strict || run.is_open() || run.counts();
        let mut barred = Vec::from_iter(self.replicas().filter(has_had_turn).map(|run| run.party));
        barred.sort_unstable();
        barred.dedup();

        // Errors alone tie it to nothing: it may be that kind of host, or that version, that fails.
        let tie = self.replicas().find(|run| run.counts() || run.stage == Stage::Overdue);
        let same = tie.map_or(Vec::new(), |tie| tie.labels[..rules.same.len()].to_vec());
        let version = tie.and_then(|tie| tie.version).filter(|_| rules.same_version);
        let unlike = if lack == 1 { self.sameness(rules) } else { Vec::new() };
        let need = match self.retry {
            Some(retry) if retry.needs_reliable => Need::Reliable,
            None if same.is_empty() && version.is_none() && unlike.is_empty() => Need::Plain,
            _ => Need::Hard,
        };
        Some(Want { need, same, version, unlike, barred })
    }

    /// The values of `differ` labels that keep it from a quorum: those that all replicas have, or all of
    /// the results that would otherwise be one.
    fn sameness(&self, rules: &Rules<'_>) -> Vec<(usize, String)> {
        if rules.differ.is_empty() {
            return Vec::new();
        }
        let is_backed = |result: &&Run| self.backers(result, rules).count() >= self.quorum(rules);
        let peers: Vec<&Run> = match self.results().find(is_backed) {
            Some(result) => self.backers(result, rules).collect(),
            None => self.replicas().filter(|run| run.counts()).collect(),
        };
        let shared = |at: usize| {
            let value = &peers.first()?.labels[at];
            peers.iter().all(|peer| peer.labels[at] == *value).then(|| (at, value.clone()))
        };
        (rules.same.len()..rules.same.len() + rules.differ.len()).filter_map(shared).collect()
    }
}
