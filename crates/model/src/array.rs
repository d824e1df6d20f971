//! The indices of a group's tasks.

use std::{fmt, ops::Range, str::FromStr};

use minicbor::{Decode, Encode};

use crate::{
    ParseError, limits,
    textual::{digits, json_as_text, refuse},
};

/// A set of task indices such as `1-100:2,200`, whose size does not depend on how many it holds.
///
/// Users see *indices*. Everything inside counts *positions*, which number the same tasks from 0
/// without gaps.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct TaskArray {
    /// Ascending, and no stride starts before the one before it ends.
    #[n(0)]
    strides: Vec<Stride>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
struct Stride {
    #[n(0)]
    first: u32,
    #[n(1)]
    last: u32,
    #[n(2)]
    step: u32,
    /// The position of `first`.
    #[n(3)]
    position: u32,
}

json_as_text!(TaskArray, "task indices, such as \"1-100:2,200\"");

impl Stride {
    fn single(index: u32) -> Self {
        Self { first: index, last: index, step: 1, position: 0 }
    }

    fn count(self) -> u64 {
        u64::from((self.last - self.first) / self.step) + 1
    }

    fn indices(self) -> impl Iterator<Item = u32> {
        (self.first..=self.last).step_by(self.step as usize)
    }

    /// Takes in a stride that starts within this one, if neither has gaps.
    fn absorb(&mut self, next: Self) -> bool {
        let joins = self.step == 1 && next.step == 1 && next.first <= self.last;
        if joins {
            self.last = self.last.max(next.last);
        }
        joins
    }

    fn parse(part: &str) -> Result<Self, ParseError> {
        let (range, step) = part.split_once(':').unwrap_or((part, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let [Some(first), Some(last), Some(step)] =
            [first, last, step].map(|text| digits::<u32>(text.trim()))
        else {
            refuse!("{part:?} is not an index or a range: write 7, 1-100 or 1-100:2, up to {}", u32::MAX);
        };
        if last < first {
            refuse!("the range {part:?} runs backwards");
        }
        if step == 0 {
            refuse!("the range {part:?} has a step of 0");
        }
        Ok(Self { first, last: last - (last - first) % step, step, position: 0 })
    }
}

impl TaskArray {
    /// How many tasks there are: at least one.
    pub fn count(&self) -> u32 {
        self.strides.last().map_or(0, |last| last.position + last.count() as u32)
    }

    /// How many separate ranges there are, which is what it costs to keep.
    pub fn ranges(&self) -> usize {
        self.strides.len()
    }

    /// The index of the task at `position`, which must be below [`Self::count`].
    pub fn index_at(&self, position: u32) -> u32 {
        let stride = self.strides[self.strides.partition_point(|stride| stride.position <= position) - 1];
        stride.first + (position - stride.position) * stride.step
    }

    /// The position of the task with `index`, if there is one.
    pub fn position_of(&self, index: u32) -> Option<u32> {
        let stride = self.strides.get(self.strides.partition_point(|stride| stride.last < index))?;
        let offset = index.checked_sub(stride.first)?;
        offset.is_multiple_of(stride.step).then(|| stride.position + offset / stride.step)
    }

    /// The indices at `positions`, which ascend, of `whole` or else of tasks that are numbered from 0.
    pub fn part_of(whole: Option<&Self>, positions: &[Range<u32>]) -> Self {
        let from_zero = [Stride { first: 0, last: u32::MAX, step: 1, position: 0 }];
        let strides = whole.map_or(&from_zero[..], |whole| &whole.strides);
        let mut parts = Vec::new();
        for Range { mut start, end } in positions.iter().cloned() {
            while start < end {
                let stride = strides[strides.partition_point(|stride| stride.position <= start) - 1];
                let first = stride.first + (start - stride.position) * stride.step;
                let more = (end - start - 1).min((stride.last - first) / stride.step);
                parts.push(Stride { first, last: first + more * stride.step, ..stride });
                start += more + 1;
            }
        }
        Self::from_ascending(parts)
    }

    /// Joins neighbours, so that a list of consecutive indices is as small as a range.
    fn from_ascending(parts: Vec<Stride>) -> Self {
        let mut array = Self { strides: Vec::new() };
        for part in parts {
            let position = array.count();
            match array.strides.last_mut() {
                Some(last) if last.step == 1 && part.step == 1 && last.last + 1 == part.first => {
                    last.last = part.last
                }
                _ => array.strides.push(Stride { position, ..part }),
            }
        }
        array
    }
}

impl FromStr for TaskArray {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        if text.split(',').count() > limits::ARRAY_PARTS {
            refuse!("an array may have {} parts at most", limits::ARRAY_PARTS);
        }
        let mut parts = text.split(',').map(Stride::parse).collect::<Result<Vec<_>, _>>()?;
        let count: u64 = parts.iter().map(|part| part.count()).sum();
        if count > limits::TASKS_PER_JOB.into() {
            refuse!("this array has {count} tasks, and a job may have {} at most", limits::TASKS_PER_JOB);
        }
        parts.sort_by_key(|part| part.first);
        parts.dedup_by(|next, part| part.absorb(*next));
        if parts.windows(2).any(|pair| pair[1].first <= pair[0].last) {
            if count > limits::INTERLEAVED_TASKS {
                refuse!(
                    "an array in which a range with a step overlaps another part may have {} tasks at most",
                    limits::INTERLEAVED_TASKS
                );
            }
            let mut indices: Vec<u32> = parts.into_iter().flat_map(Stride::indices).collect();
            indices.sort_unstable();
            indices.dedup();
            parts = indices.into_iter().map(Stride::single).collect();
        }
        Ok(Self::from_ascending(parts))
    }
}

impl fmt::Display for TaskArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for &Stride { first, last, step, position } in &self.strides {
            let comma = if position == 0 { "" } else { "," };
            match step {
                _ if first == last => write!(f, "{comma}{first}")?,
                1 => write!(f, "{comma}{first}-{last}")?,
                _ => write!(f, "{comma}{first}-{last}:{step}")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn impossible_arrays_are_refused() {
        for text in ["", "5-1", "1-10:0", "1,,2", "-1", "+1", "a-b", "0-4294967295", "1-4294967296"] {
            assert!(text.parse::<TaskArray>().is_err(), "{text}");
        }
    }

    #[test]
    fn only_ranges_with_a_step_are_limited_in_how_they_overlap() {
        assert_eq!("17,1-5000000,9-6000000".parse::<TaskArray>().unwrap().to_string(), "1-6000000");
        assert_eq!("0-9998:2,1-9999:2".parse::<TaskArray>().unwrap().to_string(), "0-9999");
        assert!("0-10000:2,1-9999:2".parse::<TaskArray>().unwrap_err().0.contains("10000 tasks at most"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn an_array_is_the_set_that_it_spells(parts in prop::collection::vec((0u32..200, 0u32..40, 1u32..5), 1..5)) {
            let text: Vec<_> = parts.iter().map(|(first, more, step)| format!("{first}-{}:{step}", first + more)).collect();
            let expected: BTreeSet<u32> =
                parts.iter().flat_map(|&(first, more, step)| (first..=first + more).step_by(step as usize)).collect();
            let array: TaskArray = text.join(", ").parse().unwrap();
            let reread: TaskArray = array.to_string().parse().unwrap();
            let (third, all) = (array.count() / 3, array.count());
            let part = TaskArray::part_of(Some(&array), &[0..third, third * 2..all]);
            let kept = (0..third).chain(third * 2..all).map(|position| array.index_at(position));
            prop_assert!((0..part.count()).map(|position| part.index_at(position)).eq(kept));
            for array in [array, reread] {
                prop_assert!((0..array.count()).map(|position| array.index_at(position)).eq(expected.iter().copied()));
                for index in 0..250 {
                    let position = expected.iter().position(|&other| other == index).map(|at| at as u32);
                    prop_assert_eq!(array.position_of(index), position);
                }
            }
        }
    }
}
