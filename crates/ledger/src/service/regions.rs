//! A service's shared regions by number, so that a fit test's cost does not grow with those already in use.

use std::collections::BTreeMap;

use muster_model::{Region, Scope, Size};

/// A region and its number.
pub(super) type Numbered<'a> = (usize, &'a Region);

/// Gives equal regions equal numbers.
#[derive(Debug, Default)]
pub(super) struct Numbering<'a>(BTreeMap<(&'a str, Size, bool), usize>);

/// The regions that a worker or a node has paid for, one bit each.
#[derive(Clone, Debug, Default)]
pub(super) struct Paid(Vec<u64>);

fn key(region: &Region) -> (&str, Size, bool) {
    (&region.name, region.memory, region.scope == Scope::Node)
}

impl<'a> Numbering<'a> {
    pub fn number(&mut self, region: &'a Region) -> Numbered<'a> {
        let next = self.0.len();
        (*self.0.entry(key(region)).or_insert(next), region)
    }

    pub fn find(&self, region: &'a Region) -> Option<Numbered<'a>> {
        self.0.get(&key(region)).map(|&number| (number, region))
    }
}

impl Paid {
    pub fn add(&mut self, regions: &[Numbered<'_>]) {
        for (number, _) in regions {
            self.0.resize(self.0.len().max(number / 64 + 1), 0);
            self.0[number / 64] |= 1 << (number % 64);
        }
    }

    /// Those of `regions` that are yet to be paid for.
    pub fn lacks<'a>(&self, regions: &[Numbered<'a>]) -> impl Iterator<Item = &'a Region> {
        let has =
            |number: usize| self.0.get(number / 64).is_some_and(|bits| bits & (1 << (number % 64)) != 0);
        regions.iter().filter(move |&&(number, _)| !has(number)).map(|&(_, region)| region)
    }
}
