//! What is held over time, as one step function. Backfill, bookings and start-time estimates all plan on it.

mod spans;

use std::ops::Range;

use muster_model::{Resources, Span, Timestamp};

/// What is held at each moment from some start on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Timeline {
    /// Each holds from its time until the next one's. There is at least one.
    steps: Vec<(Timestamp, Resources)>,
}

impl Timeline {
    /// The end of what has none.
    pub const NEVER: Timestamp = Timestamp(u64::MAX);

    /// A timeline on which each of these is held, so many times over, from `now` until its end.
    pub fn of(now: Timestamp, mut holdings: Vec<(Timestamp, &Resources, u32)>) -> Self {
        holdings.sort_unstable_by_key(|&(end, ..)| std::cmp::Reverse(end));
        let (mut steps, mut held) = (Vec::with_capacity(holdings.len() + 1), Resources::default());
        for (end, each, count) in holdings.into_iter().take_while(|&(end, ..)| end > now) {
            if end < Self::NEVER && steps.last().is_none_or(|&(later, _)| end < later) {
                steps.push((end, held.clone()));
            }
            held.add(each, count);
        }
        steps.push((now, held));
        steps.reverse();
        Self { steps }
    }

    /// Holds `each`, `count` times over, `during` that time.
    pub fn hold(&mut self, during: Range<Timestamp>, each: &Resources, count: u32) {
        let start = self.split_at(during.start);
        let end = self.split_at(during.end.max(during.start));
        self.steps[start..end].iter_mut().for_each(|(_, held)| held.add(each, count));
    }

    /// The moments at which what is held changes, from the start.
    pub fn changes(&self) -> impl Iterator<Item = Timestamp> {
        self.steps.iter().map(|&(time, _)| time)
    }

    /// The most that is held of each resource in `length` from `start`.
    pub fn peak(&self, start: Timestamp, length: Span) -> Resources {
        let (first, end) = (self.step_at(start), start + length);
        let mut peak = self.steps[first].1.clone();
        for (_, held) in self.steps[first + 1..].iter().take_while(|&&(time, _)| time < end) {
            peak.raise_to(held);
        }
        peak
    }

    fn step_at(&self, time: Timestamp) -> usize {
        self.steps.partition_point(|&(start, _)| start <= time).saturating_sub(1)
    }

    /// The step that starts at `time`, made if need be.
    fn split_at(&mut self, time: Timestamp) -> usize {
        let at = self.step_at(time);
        match self.steps[at] {
            _ if time == Self::NEVER => self.steps.len(),
            (start, _) if start >= time => at,
            (_, ref held) => {
                self.steps.insert(at + 1, (time, held.clone()));
                at + 1
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use muster_model::{Cpus, Size};
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]

        #[test]
        fn changes_made_together_equal_those_made_one_by_one(
            batches in prop::collection::vec(prop::collection::vec((0u64..12, 1u64..5), 1..4), 1..8),
        ) {
            let one = Resources::new(Cpus(1), Size(0));
            let (mut together, mut singly) = (Timeline::default(), Timeline::default());
            for batch in batches {
                let times = || batch.iter().map(|&(from, length)| Timestamp(from)..Timestamp(from + length));
                let book = |timeline: &mut Timeline| times().for_each(|time| timeline.book(time, &one, 1));
                together.rework(times().map(|it| it.start).min().unwrap()..times().map(|it| it.end).max().unwrap(), book);
                book(&mut singly);
                prop_assert_eq!(&together, &singly);
            }
        }

        #[test]
        fn a_timeline_behaves_as_a_list_of_moments(
            running in prop::collection::vec((0u64..30, 1u32..3), 0..6),
            planned in prop::collection::vec((5u64..30, 0u64..10, 1u32..3), 0..6),
            (start, length) in (5u64..40, 1u64..20),
        ) {
            let one = Resources::new(Cpus(1), Size(0));
            let holdings = running.iter().map(|&(end, count)| (Timestamp(end), &one, count));
            let mut timeline = Timeline::of(Timestamp(5), holdings.collect());
            for &(from, length, count) in &planned {
                timeline.hold(Timestamp(from)..Timestamp(from + length), &one, count);
            }
            let spans = || running.iter().map(|&(end, count)| (0, end, count)).chain(planned.iter().copied());
            let held = |at| spans().filter(|&(from, length, _)| (from..from + length).contains(&at)).map(|span| span.2).sum();
            let peak: u32 = (start..start + length).map(held).max().unwrap();
            prop_assert_eq!(timeline.peak(Timestamp(start), Span(length)).cpus, Cpus(peak.into()));
        }
    }
}
