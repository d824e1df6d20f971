//! A set of a gang's members.

use std::{fmt, ops::Range};

use minicbor::{Decode, Encode};

/// Runs that are shown before the rest is only counted.
const RUNS_SHOWN: usize = 16;

/// A set of ranks, kept as runs that neither touch nor overlap, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct Ranks(#[n(0)] Vec<(u32, u32)>);

impl Ranks {
    /// How many there are.
    pub fn len(&self) -> u32 {
        self.runs().map(|run| run.len() as u32).sum()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `rank` is among them.
    pub fn contains(&self, rank: u32) -> bool {
        self.0.get(self.0.partition_point(|run| run.1 <= rank)).is_some_and(|run| run.0 <= rank)
    }

    /// How many of them are below `rank`, if it is among them.
    pub fn place_of(&self, rank: u32) -> Option<u32> {
        let below = self.runs().map(|run| run.end.min(rank).saturating_sub(run.start));
        self.contains(rank).then(|| below.sum())
    }

    /// Each rank, in order.
    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.runs().flatten()
    }

    /// One port for each, and with rank 0 one more for a framework's coordinator.
    pub fn ports_needed(&self) -> usize {
        self.len() as usize + usize::from(self.contains(0))
    }

    /// Adds a run.
    pub fn insert(&mut self, Range { mut start, mut end }: Range<u32>) {
        if start < end {
            let met = self.0.partition_point(|run| run.1 < start)..self.0.partition_point(|run| run.0 <= end);
            for run in &self.0[met.clone()] {
                (start, end) = (start.min(run.0), end.max(run.1));
            }
            self.0.splice(met, [(start, end)]);
        }
    }

    /// Adds all of `other`.
    pub fn add(&mut self, other: &Self) {
        other.runs().for_each(|run| self.insert(run));
    }

    /// Those that are not in `other`, whose runs may be in any order, as an agent's may.
    pub fn without(&self, other: &Self) -> Self {
        let mut rest = self.0.clone();
        for Range { start, end } in other.runs().filter(|run| !run.is_empty()) {
            let met = rest.partition_point(|run| run.1 <= start)..rest.partition_point(|run| run.0 < end);
            if !met.is_empty() {
                let ends = [(rest[met.start].0, start), (end, rest[met.end - 1].1)];
                rest.splice(met, ends.into_iter().filter(|run| run.0 < run.1));
            }
        }
        Self(rest)
    }

    /// Those that are also in `other`, of which the same holds.
    pub fn among(&self, other: &Self) -> Self {
        self.without(&self.without(other))
    }

    fn runs(&self) -> impl Iterator<Item = Range<u32>> {
        self.0.iter().map(|&(start, end)| start..end)
    }
}

impl From<Range<u32>> for Ranks {
    fn from(run: Range<u32>) -> Self {
        Self(Vec::from_iter((!run.is_empty()).then_some((run.start, run.end))))
    }
}

impl FromIterator<u32> for Ranks {
    fn from_iter<I: IntoIterator<Item = u32>>(ranks: I) -> Self {
        let mut set = Self::default();
        ranks.into_iter().for_each(|rank| set.insert(rank..rank + 1));
        set
    }
}

/// As in `rank 3`, or `ranks 1, 2, 4-7`.
impl fmt::Display for Ranks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.len() == 1 { "rank" } else { "ranks" })?;
        for (at, run) in self.runs().take(RUNS_SHOWN).enumerate() {
            write!(f, "{} {}", if at == 0 { "" } else { "," }, run.start)?;
            match run.len() {
                1 => {}
                2 => write!(f, ", {}", run.end - 1)?,
                _ => write!(f, "-{}", run.end - 1)?,
            }
        }
        match self.runs().skip(RUNS_SHOWN).map(|run| run.len()).sum() {
            0_usize => Ok(()),
            more => write!(f, " and {more} more"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::{collection::vec, prelude::*};

    use super::*;

    proptest! {
        #[test]
        fn they_behave_as_a_set_whatever_runs_an_agent_sends(
            own in vec(0..40_u32, 0..40),
            sent in vec((0..40_u32, 0..40_u32), 0..4),
        ) {
            let (ranks, sent) = (Ranks::from_iter(own.clone()), Ranks(sent));
            let (own, other) = (BTreeSet::from_iter(own), BTreeSet::from_iter(sent.iter()));
            prop_assert_eq!(ranks.without(&sent), own.difference(&other).copied().collect());
            prop_assert_eq!(ranks.among(&sent), own.intersection(&other).copied().collect());
            for rank in 0..40 {
                prop_assert_eq!(ranks.place_of(rank), own.iter().position(|&it| it == rank).map(|at| at as u32));
            }
        }
    }

    #[test]
    fn they_read_well() {
        assert_eq!(Ranks::from(3..4).to_string(), "rank 3");
        assert_eq!(Ranks::from_iter([7, 1, 2, 4, 5, 6]).to_string(), "ranks 1, 2, 4-7");
        assert!(Ranks::from_iter((0..40).step_by(2)).to_string().ends_with("28, 30 and 4 more"));
    }
}
