//! A timeline as a run of spans: reading, cutting, turning and summing them.

use std::ops::Range;

use muster_model::{Resource, Resources, Span, Timestamp};

use super::Timeline;

impl Default for Timeline {
    /// Nothing is ever held.
    fn default() -> Self {
        Self { steps: vec![(Timestamp(0), Resources::default())] }
    }
}

impl Timeline {
    /// Whether nothing is ever held.
    pub fn is_idle(&self) -> bool {
        self.steps.iter().all(|(_, held)| held.is_empty())
    }

    /// Each step `during` a time, cut to it.
    pub fn spans(
        &self,
        during: Range<Timestamp>,
    ) -> impl DoubleEndedIterator<Item = (Range<Timestamp>, &Resources)> {
        let last = self.steps.partition_point(|&(start, _)| start < during.end);
        (self.step_at(during.start)..if during.is_empty() { 0 } else { last }).map(move |at| {
            let end = self.steps.get(at + 1).map_or(during.end, |&(next, _)| next.min(during.end));
            (self.steps[at].0.max(during.start)..end, &self.steps[at].1)
        })
    }

    /// When the step that `time` is in ends.
    pub fn next_change(&self, time: Timestamp) -> Timestamp {
        self.steps.get(self.step_at(time) + 1).map_or(Self::NEVER, |&(next, _)| next)
    }

    /// What is held `during` a time, and nothing outside it.
    pub fn slice(&self, during: Range<Timestamp>) -> Self {
        Self::from_spans(self.spans(during))
    }

    /// What is held `during` a time, played backwards over that same time.
    pub fn mirrored(&self, during: Range<Timestamp>) -> Self {
        let turn = |time| during.start + (during.end - time);
        Self::from_spans(
            self.spans(during.clone()).rev().map(|(span, held)| (turn(span.end)..turn(span.start), held)),
        )
    }

    /// Takes back what [`Self::hold`] added.
    pub fn release(&mut self, during: Range<Timestamp>, each: &Resources, count: u32) {
        self.alter(during, |held| held.subtract(each, count));
    }

    /// As [`Self::hold`], but so that equal holdings always make equal timelines.
    pub fn book(&mut self, during: Range<Timestamp>, each: &Resources, count: u32) {
        self.alter(during, |held| held.add(each, count));
    }

    /// Makes `changes` that all lie `during` a time, and moves the later steps once and not for each.
    pub fn rework(&mut self, during: Range<Timestamp>, changes: impl FnOnce(&mut Self)) {
        // With the step before, into which the first may merge.
        let stretch = self.step_at(during.start).saturating_sub(1)..self.step_at(during.end) + 1;
        let mut part = Self { steps: self.steps[stretch.clone()].iter_mut().map(std::mem::take).collect() };
        changes(&mut part);
        self.steps.splice(stretch, part.steps);
    }

    /// Holds at least `least` during a time.
    pub fn raise(&mut self, during: Range<Timestamp>, least: &Resources) {
        self.alter(during, |held| held.raise_to(least));
    }

    /// How much of a resource is held `during` a time, times the microseconds for which it is.
    pub fn integral(&self, during: Range<Timestamp>, resource: Resource<'_>) -> u128 {
        let areas = self.spans(during).map(|(span, held)| area(held.get(resource), span.end - span.start));
        areas.fold(0, u128::saturating_add)
    }

    /// The largest [`Self::integral`] over any time of that `length`.
    pub fn heaviest(&self, length: Span, resource: Resource<'_>) -> u128 {
        let mut sums = vec![0u128];
        for pair in self.steps.windows(2) {
            let step = area(pair[0].1.get(resource), pair[1].0 - pair[0].0);
            sums.push(step.saturating_add(sums[sums.len() - 1]));
        }
        // The integral up to each of a rising run of times.
        let sweep = || {
            let (sums, mut at) = (&sums, 0);
            move |time: Timestamp| {
                at += self.steps[at + 1..].iter().take_while(|&&(start, _)| start <= time).count();
                sums[at].saturating_add(area(self.steps[at].1.get(resource), time - self.steps[at].0))
            }
        };
        // The integral is linear between the times at which either end of the window meets a change.
        let heaviest_from = |before: Span| {
            let (mut until_start, mut until_end) = (sweep(), sweep());
            let starts = self.changes().map(|time| Timestamp(time.0.saturating_sub(before.0)));
            starts.map(|start| until_end(start + length) - until_start(start)).max().unwrap_or(0)
        };
        heaviest_from(Span(0)).max(heaviest_from(length))
    }

    /// `spans` must follow one another with no gap.
    fn from_spans<'a>(spans: impl Iterator<Item = (Range<Timestamp>, &'a Resources)>) -> Self {
        let (mut steps, mut end) = (Vec::with_capacity(spans.size_hint().0 + 2), Self::NEVER);
        steps.push((Timestamp(0), Resources::default()));
        for (span, held) in spans {
            steps.pop_if(|(start, _)| *start == span.start);
            steps.push((span.start, held.clone()));
            end = span.end;
        }
        steps.extend((end < Self::NEVER).then(|| (end, Resources::default())));
        Self { steps }
    }

    fn alter(&mut self, during: Range<Timestamp>, change: impl Fn(&mut Resources)) {
        if during.is_empty() {
            return;
        }
        let (start, end) = (self.split_at(during.start), self.split_at(during.end));
        self.steps[start..end].iter_mut().for_each(|(_, held)| change(held));
        for at in [end, start] {
            if (1..self.steps.len()).contains(&at) && self.steps[at].1 == self.steps[at - 1].1 {
                self.steps.remove(at);
            }
        }
    }
}

fn area(amount: u64, length: Span) -> u128 {
    u128::from(amount) * u128::from(length.0)
}
