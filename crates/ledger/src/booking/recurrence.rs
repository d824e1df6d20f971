//! When each occurrence of a repeating booking comes.

use std::ops::{Range, RangeInclusive};

use minicbor::{Decode, Encode};
use muster_model::{ReservationSpec, Span, Timestamp, limits};

/// A period, with the changes of clocks that the leader read from its time zone. Replicas read no
/// zone, as theirs may differ.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Recurrence {
    /// When occurrence 0 begins. Each lasts until the next begins.
    #[n(0)]
    pub start: Timestamp,
    /// The time from one to the next, while no clock changes.
    #[n(1)]
    pub period: Span,
    /// From the occurrence of each number on, they begin so many seconds off the period.
    #[n(2)]
    pub shifts: Vec<(u64, i32)>,
}

impl Recurrence {
    /// When an occurrence begins.
    pub fn start_of(&self, number: u64) -> Timestamp {
        let shift = self.shifts[..self.shifts.partition_point(|&(from, _)| from <= number)].last();
        let shift = shift.map_or(0, |&(_, seconds)| i64::from(seconds) * 1_000_000);
        Timestamp((self.start + Span(self.period.0.saturating_mul(number))).0.saturating_add_signed(shift))
    }

    /// The last occurrence that has begun by `time`, or else the first.
    pub fn number_at(&self, time: Timestamp) -> u64 {
        let guess = (time - self.start).0 / self.period.0;
        (guess..=guess + 1).rfind(|&number| self.start_of(number) <= time).unwrap_or(guess.saturating_sub(1))
    }

    /// The occurrences that a time touches.
    pub fn numbers(&self, during: &Range<Timestamp>) -> RangeInclusive<u64> {
        self.number_at(during.start)..=self.number_at(during.end)
    }

    /// A time of the first occurrence as it falls in another. A day that the clocks shorten cuts it.
    pub fn move_to(&self, number: u64, time: &Range<Timestamp>) -> Range<Timestamp> {
        let (start, next) = (self.start_of(number), self.start_of(number.saturating_add(1)));
        let moved = |time| (start + (time - self.start)).min(next);
        moved(time.start)..moved(time.end)
    }

    /// The moments at which it stops being periodic: its start, and each change of clocks.
    pub(super) fn breaks(&self) -> impl Iterator<Item = Timestamp> {
        let before_shifts = self.shifts.iter().map(|&(number, _)| self.start_of(number.saturating_sub(1)));
        before_shifts.chain([self.start])
    }

    /// Whether the occurrences keep their order, on which all of the above rests.
    pub(super) fn is_sound(&self) -> bool {
        let is_small = |&(number, seconds): &(u64, i32)| {
            number > 0 && Span::seconds(seconds.unsigned_abs().into()).0 < self.period.0 / 2
        };
        (ReservationSpec::STEP..=limits::RESERVATION_PERIOD).contains(&self.period)
            && self.shifts.is_sorted_by(|one, next| one.0 < next.0)
            && self.shifts.iter().all(is_small)
    }
}
