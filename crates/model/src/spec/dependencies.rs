//! The graph that `after` and `after_each` draw among a job's groups.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};

use super::{Groups, SpecError};
use crate::limits;

/// One group's edges in both directions, as group numbers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Edges {
    /// The groups that this one follows as a whole.
    #[n(0)]
    pub after: Vec<u32>,
    /// The groups that this one follows task by task.
    #[n(1)]
    pub after_each: Vec<u32>,
    /// The groups that follow this one as a whole.
    #[n(2)]
    pub before: Vec<u32>,
    /// The groups that follow this one task by task.
    #[n(3)]
    pub before_each: Vec<u32>,
}

impl Edges {
    /// The groups that this one follows in either way.
    pub(super) fn followed(&self) -> impl Iterator<Item = u32> {
        self.after.iter().chain(&self.after_each).copied()
    }
}

/// The edges of each of a job's groups.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct Dependencies(#[n(0)] Vec<Edges>);

impl std::ops::Index<u32> for Dependencies {
    type Output = Edges;

    fn index(&self, group: u32) -> &Edges {
        &self.0[group as usize]
    }
}

impl Dependencies {
    /// So many groups, of which none follows another.
    pub fn none(groups: usize) -> Self {
        Self(vec![Edges::default(); groups])
    }

    /// Resolves the names in `groups`.
    pub fn of(groups: &Groups) -> Result<Self, SpecError> {
        let mut numbers = BTreeMap::new();
        for (number, (name, _)) in (0u32..).zip(&groups.0) {
            if numbers.insert(name.as_str(), number).is_some() {
                return Err(SpecError::at(&["groups", name], "two groups have this name"));
            }
        }
        let mut edges = vec![Edges::default(); groups.0.len()];
        for (number, (name, group)) in (0u32..).zip(&groups.0) {
            let resolve = |key, others: &[String]| {
                let find = |other: &String| {
                    let unknown =
                        || SpecError::at(&["groups", name, key], format!("there is no group {other:?}"));
                    numbers.get(other.as_str()).copied().ok_or_else(unknown)
                };
                let mut found = others.iter().map(find).collect::<Result<Vec<_>, _>>()?;
                found.sort_unstable();
                found.dedup();
                Ok(found)
            };
            let (after, after_each) =
                (resolve("after", &group.after)?, resolve("after_each", &group.after_each)?);
            after.iter().for_each(|&other| edges[other as usize].before.push(number));
            after_each.iter().for_each(|&other| edges[other as usize].before_each.push(number));
            edges[number as usize].after = after;
            edges[number as usize].after_each = after_each;
        }
        Ok(Self(edges))
    }

    pub(super) fn check_pairs(&self, groups: &Groups) -> Result<(), SpecError> {
        let mut uneven = 0;
        for ((name, group), edges) in groups.0.iter().zip(&self.0) {
            let refuse = |fault| Err(SpecError::at(&["groups", name, "after_each"], fault));
            for (other_name, other) in edges.after_each.iter().map(|&other| &groups.0[other as usize]) {
                if group.array != other.array && group.gapless().and(other.gapless()).is_none() {
                    uneven += u64::from(group.tasks().max(other.tasks()));
                }
                if uneven > limits::UNEVEN_PAIRS {
                    let limit = limits::UNEVEN_PAIRS;
                    return refuse(format!(
                        "different arrays with gaps may pair {limit} tasks at most; give both groups the same array"
                    ));
                }
                let led =
                    other.paired(0..other.tasks(), group).into_iter().next().filter(|run| run.start == 0);
                let unled = led.map_or(0, |run| run.end);
                if unled < group.tasks() {
                    return refuse(format!(
                        "task {} has no task of equal index in {other_name:?} to follow",
                        group.index_at(unled)
                    ));
                }
            }
        }
        Ok(())
    }

    pub(super) fn check_cycles(&self, groups: &Groups) -> Result<(), SpecError> {
        let Some(cycle) = self.find_cycle() else { return Ok(()) };
        let name = |number: &u32| groups.0[*number as usize].0.as_str();
        let key = if self[cycle[0]].after.contains(&cycle[1]) { "after" } else { "after_each" };
        let mut names: Vec<_> = cycle.iter().map(name).collect();
        if names.len() > 12 {
            names.splice(10..names.len() - 1, ["..."]);
        }
        let fault = format!("these groups wait for each other in a cycle: {}", names.join(" -> "));
        Err(SpecError::at(&["groups", name(&cycle[0]), key], fault))
    }

    /// A path that ends where it starts. Iterative, as a chain may be 200,000 groups long.
    fn find_cycle(&self) -> Option<Vec<u32>> {
        let mut unmet: Vec<usize> =
            self.0.iter().map(|edges| edges.after.len() + edges.after_each.len()).collect();
        let mut free: Vec<u32> =
            (0..).zip(&unmet).filter_map(|(number, &unmet)| (unmet == 0).then_some(number)).collect();
        while let Some(number) = free.pop() {
            for &next in self[number].before.iter().chain(&self[number].before_each) {
                unmet[next as usize] -= 1;
                if unmet[next as usize] == 0 {
                    free.push(next);
                }
            }
        }
        // Each group left waits for another that is left, so following them must come round.
        let mut at = unmet.iter().position(|&unmet| unmet > 0)? as u32;
        let mut path = Vec::new();
        let mut seen = BTreeMap::new();
        while !seen.contains_key(&at) {
            seen.insert(at, path.len());
            path.push(at);
            at = self[at].followed().find(|&other| unmet[other as usize] > 0)?;
        }
        path.push(at);
        Some(path.split_off(seen[&at]))
    }
}
