//! The order in which a plan asks nodes for room.
//!
//! Bookings fill nodes in order, so a long run of full ones is likely to go on. A walk takes ever longer
//! strides over such a run, and comes back for what it passed before it goes on to scarcer nodes.

use std::{collections::VecDeque, ops::Range};

use crate::booking::board::Square;

/// So many full nodes in a row are asked one by one, which packs a small cluster as tightly as can be.
const PATIENCE: u32 = 16;
/// After that, the stride doubles with every so many.
const DOUBLING: u32 = 2;
/// A longer stride could land far beyond the booked nodes, and scatter bookings over the cluster.
const LONGEST_STRIDE: usize = 32;

#[derive(Debug)]
pub(super) struct Walk {
    stretches: VecDeque<Range<usize>>,
    passed: VecDeque<usize>,
    misses: u32,
}

impl Walk {
    /// Visits each place in `stretches` once, and all of one stretch before any of the next.
    pub fn over(stretches: impl IntoIterator<Item = Range<usize>>) -> Self {
        Self { stretches: stretches.into_iter().collect(), passed: VecDeque::new(), misses: 0 }
    }

    /// Notes that the last node had room, as the next may. A walk that was striding goes on so if it has not.
    pub fn slow_down(&mut self) {
        self.misses = if self.misses > PATIENCE { PATIENCE } else { 0 };
    }
}

impl Iterator for Walk {
    type Item = Square;

    fn next(&mut self) -> Option<Square> {
        loop {
            let stretch = self.stretches.front_mut()?;
            let stride = 2usize.saturating_pow(self.misses.saturating_sub(PATIENCE).div_ceil(DOUBLING));
            self.passed.extend(stretch.by_ref().take(stride.min(LONGEST_STRIDE) - 1));
            if let Some(at) = stretch.next().or_else(|| self.passed.pop_front()) {
                self.misses += 1;
                return Some(Square(at));
            }
            self.stretches.pop_front();
            self.misses = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_walk_strides_over_full_nodes_and_misses_none() {
        let mut asked: Vec<_> = Walk::over([100..900, 0..100, 900..1_000]).map(|Square(at)| at).collect();
        assert!(asked[..16].iter().copied().eq(100..116));
        assert!(asked[45] > 700);
        assert!(asked[..800].iter().all(|at| (100..900).contains(at)));
        asked.sort_unstable();
        assert!(asked.into_iter().eq(0..1_000));
    }
}
