//! What each user holds in each queue, and has held.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::{Range, RangeInclusive},
};

use minicbor::{Decode, Encode};
use muster_model::{QueueId, Resources, Span, Timestamp, Usage, UserId};

/// How long it takes past usage to count half.
const HALF_LIFE: Span = DAY;
const HOUR: Span = Span::seconds(3_600);
const DAY: Span = Span::seconds(86_400);
/// Usage is kept by the hour for this long,
const HOURS_KEPT: Span = Span(7 * DAY.0);
/// and by the day for this long.
const DAYS_KEPT: Span = Span(400 * DAY.0);
/// Finished groups whose lengths are remembered.
const SAMPLES_KEPT: usize = 8;

/// One user in one queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct AccountId {
    /// The user.
    #[n(0)]
    pub owner: UserId,
    /// The queue.
    #[n(1)]
    pub queue: QueueId,
}

impl AccountId {
    pub(crate) fn all_of(owner: UserId) -> RangeInclusive<Self> {
        Self { owner, queue: QueueId(0) }..=Self { owner, queue: QueueId(u32::MAX) }
    }
}

/// The record of one user in one queue.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Account {
    /// What they hold.
    #[n(0)]
    pub holding: Holding,
    /// The same by priority.
    #[n(1)]
    pub by_priority: BTreeMap<i32, Resources>,
    /// How long their last finished groups took, oldest first.
    #[n(2)]
    pub samples: VecDeque<Sample>,
    /// When a task of their oldest waiting group last started.
    #[n(3)]
    pub served: Timestamp,
    /// Resource-seconds until the holding last changed, by the start of the hour or day.
    #[n(4)]
    periods: BTreeMap<Timestamp, Usage>,
    /// What volunteers' hosts hold for them, buffers included. It counts for no share, limit or guarantee.
    #[n(5)]
    pub donated: Holding,
}

/// What some allocations hold, and have held on average.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Holding {
    /// What they hold now.
    #[n(0)]
    pub held: Resources,
    /// How many they are.
    #[n(1)]
    pub tasks: u64,
    #[n(2)]
    average: Usage,
    #[n(3)]
    changed: Timestamp,
}

/// How long the tasks of a finished group took.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Sample {
    /// Their time limit.
    #[n(0)]
    pub limit: Option<Span>,
    /// Their typical length.
    #[n(1)]
    pub ran: Span,
}

/// Allocations that come or go.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Shift<'a> {
    Gain(&'a Resources, u32),
    Loss(&'a Resources),
}

impl Shift<'_> {
    fn apply_to(self, held: &mut Resources) {
        match self {
            Self::Gain(each, count) => held.add(each, count),
            Self::Loss(each) => held.subtract(each, 1),
        }
    }
}

/// What is left of a weight after `time`. A power by squaring, as `exp` may differ between replicas.
fn decay(time: Span) -> f64 {
    let step = 1.0 / (1.0 + std::f64::consts::LN_2 * time.0 as f64 / HALF_LIFE.0 as f64 / 1024.0);
    (0..10).fold(step, |left, _| left * left)
}

fn start_of(period: Span, time: Timestamp) -> Timestamp {
    Timestamp(time.0 - time.0 % period.0)
}

impl Holding {
    /// What has been held on average until `now`, older times counting less.
    pub fn average(&self, now: Timestamp) -> Usage {
        let (mut average, left) = (self.average.clone(), decay(now - self.changed));
        average.scale(left);
        average.accrue(&self.held, 1.0 - left);
        average
    }

    pub(crate) fn shift(&mut self, shift: Shift<'_>, now: Timestamp) {
        if now > self.changed {
            (self.average, self.changed) = (self.average(now), now);
        }
        shift.apply_to(&mut self.held);
        match shift {
            Shift::Gain(_, count) => self.tasks += u64::from(count),
            Shift::Loss(_) => self.tasks -= 1,
        }
    }
}

impl Account {
    /// `period`, widened to the hours and days by which usage is kept at `now`, and cut to what is kept.
    pub fn widen(period: Range<Timestamp>, now: Timestamp) -> Range<Timestamp> {
        let unit = |time| if time < Self::hourly_from(now) { DAY } else { HOUR };
        let last = period.end.min(now);
        let end = start_of(unit(last), last + Span(unit(last).0 - 1));
        let oldest = start_of(DAY, Timestamp(now.0.saturating_sub(DAYS_KEPT.0)));
        start_of(unit(period.start), period.start).clamp(oldest, now)..end.clamp(oldest, now)
    }

    /// The resource-seconds held in a period that came from [`Self::widen`].
    pub fn usage(&self, period: &Range<Timestamp>) -> Usage {
        let mut usage = Usage::default();
        let past = self.periods.range(period.start..).take_while(|&(&start, _)| start < period.end);
        past.for_each(|(_, used)| usage.merge(used));
        let ongoing = period.end - period.start.max(self.holding.changed);
        usage.accrue(&self.holding.held, ongoing.as_seconds());
        usage
    }

    pub(crate) fn shift(&mut self, shift: Shift<'_>, priority: i32, now: Timestamp) {
        if self.holding.tasks > 0 {
            self.book(now);
        }
        self.holding.shift(shift, now);
        let held = self.by_priority.entry(priority).or_default();
        shift.apply_to(held);
        if held.is_empty() {
            self.by_priority.remove(&priority);
        }
    }

    pub(crate) fn remember(&mut self, sample: Sample) {
        if self.samples.len() == SAMPLES_KEPT {
            self.samples.pop_front();
        }
        self.samples.push_back(sample);
    }

    fn hourly_from(now: Timestamp) -> Timestamp {
        start_of(DAY, Timestamp(now.0.saturating_sub(HOURS_KEPT.0)))
    }

    /// Enters what has been held since the last change.
    fn book(&mut self, now: Timestamp) {
        let oldest = Timestamp(now.0.saturating_sub(DAYS_KEPT.0));
        let last_booked = self.periods.last_key_value().map_or(now, |(&start, _)| start);
        let mut from = self.holding.changed.max(oldest);
        while from < now {
            let (hour, until) = (start_of(HOUR, from), now.min(start_of(HOUR, from) + HOUR));
            self.periods.entry(hour).or_default().accrue(&self.holding.held, (until - from).as_seconds());
            from = until;
        }
        let (was_hourly, is_hourly) =
            (Self::hourly_from(last_booked.min(self.holding.changed)), Self::hourly_from(now));
        if was_hourly < is_hourly {
            for (hour, used) in
                self.periods.extract_if(was_hourly..is_hourly, |_, _| true).collect::<Vec<_>>()
            {
                self.periods.entry(start_of(DAY, hour)).or_default().merge(&used);
            }
            self.periods = self.periods.split_off(&start_of(DAY, oldest));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn days(days: u64) -> Timestamp {
        Timestamp(days * DAY.0)
    }

    #[test]
    fn usage_adds_up_over_any_period_and_its_record_stays_bounded() {
        let (mut account, two) = (Account::default(), "cpus=2".parse().unwrap());
        for day in 0..1_000 {
            account.shift(Shift::Gain(&two, 1), 0, days(day) + Span::seconds(1_800));
            account.shift(Shift::Loss(&two), 0, days(day) + Span::seconds(9_000));
        }
        account.shift(Shift::Gain(&two, 1), 0, days(1_000));
        let hours = |period| account.usage(&Account::widen(period, days(1_000) + HOUR)).cpus / 3_600.0;
        assert_eq!(hours(days(900)..days(910)), 40.0);
        assert_eq!(hours(days(999)..days(999) + HOUR), 1.0);
        assert_eq!(hours(days(999)..days(2_000)), 6.0, "what runs counts until now");
        assert!(account.periods.len() < 450, "{}", account.periods.len());
    }

    #[test]
    fn past_usage_counts_half_after_a_half_life() {
        let (mut holding, eight) = (Holding::default(), "cpus=8".parse().unwrap());
        holding.shift(Shift::Gain(&eight, 1), days(0));
        holding.shift(Shift::Loss(&eight), days(500));
        assert!((holding.average(days(500) + HALF_LIFE).cpus - 4.0).abs() < 0.01);
    }
}
