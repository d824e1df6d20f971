//! What stands in the way of one booking. The planner chooses by it, and the ledger checks by it.

use std::ops::Range;

use muster_model::{NodeId, QueueId, ReservationId, Resources, Span, Timestamp};

use super::{
    Booking, Calendar, Displace, Recurrence, Scope, Slot,
    calendar::{OCCURRENCES, Pattern},
};
use crate::{Ledger, Node, Queue, Timeline};

/// Others' occurrences that may be laid out to judge one scope for a booking that repeats.
const FOLDED_OCCURRENCES: u64 = 65_536;

/// The cluster as one booking finds it. If that repeats, each moment of its window stands for the
/// same moment of every occurrence to come, and shows the most that is held at any of them.
#[derive(Clone, Debug)]
pub struct Outlook<'a> {
    /// The nodes, and what runs on them.
    pub ledger: &'a Ledger,
    /// The other bookings.
    pub calendar: &'a Calendar,
    /// What is before this is over.
    pub now: Timestamp,
    /// The booking, whose own jobs are not in its way.
    pub id: &'a ReservationId,
    /// An earlier form of it that is in the calendar, and is left out.
    pub replaced: Option<&'a Booking>,
    /// The time of its first occurrence.
    pub window: Range<Timestamp>,
    /// Present if it repeats.
    pub recurrence: Option<&'a Recurrence>,
}

impl<'a> Outlook<'a> {
    /// For a booking that is not in `calendar`.
    pub fn of(ledger: &'a Ledger, calendar: &'a Calendar, booking: &'a Booking, now: Timestamp) -> Self {
        let (window, recurrence) = (booking.extent(0), booking.recurrence.as_deref());
        Self { ledger, calendar, now, id: &booking.id, replaced: None, window, recurrence }
    }

    /// What others have booked of a scope.
    pub fn booked(&self, scope: Scope) -> Timeline {
        let (once, patterns) = self.others(scope, self.reach());
        self.fold(once, &patterns)
    }

    /// The same for a node, with the running work that may not be displaced.
    pub fn on_node(&self, id: NodeId, node: &Node, displace: Displace) -> Timeline {
        let (mut once, patterns) = self.others(Scope::Node(id), self.reach());
        if displace != Displace::Anything {
            let occupants = self.ledger.occupants(id, node, self.now);
            for occupant in occupants.iter().filter(|it| it.job.booking.as_ref() != Some(self.id)) {
                once.book(occupant.in_the_way(displace, self.now), &occupant.lane.each, 1);
            }
            self.ledger.add_overruns(id, &mut once, |other| other.id != *self.id);
        }
        self.fold(once, &patterns)
    }

    /// What others hold of a scope `during` a time: those that do not repeat, and those that do.
    pub(super) fn others(&self, scope: Scope, during: Range<Timestamp>) -> (Timeline, Vec<&'a Pattern>) {
        let Some(sheet) = self.calendar.sheet(scope) else { return Default::default() };
        let mut once = sheet.once.slice(during.clone());
        let replaced = self.replaced.filter(|old| old.recurrence.is_none()).into_iter();
        for (_, Slot { during: time, each, tasks, .. }) in
            replaced.flat_map(Booking::charges).filter(|&(its, _)| its == scope)
        {
            once.release(time.start.max(during.start)..time.end.min(during.end), each, *tasks);
        }
        (once, sheet.repeating.iter().filter(|(id, _)| *id != self.id).map(|(_, pattern)| pattern).collect())
    }

    fn reach(&self) -> Range<Timestamp> {
        self.window.start.max(self.now)..if self.recurrence.is_some() {
            Timeline::NEVER
        } else {
            self.window.end
        }
    }

    fn fold(&self, mut once: Timeline, patterns: &[&Pattern]) -> Timeline {
        let Some(own) = self.recurrence else {
            patterns.iter().for_each(|pattern| pattern.lay(&mut once, &self.reach()));
            return once;
        };
        let mut folded = Timeline::default();
        let Some(numbers) = self.telling_occurrences(own, &once, patterns) else {
            let peaks = patterns.iter().map(|pattern| pattern.first.peak(Timestamp(0), Span(u64::MAX)));
            let most = peaks.fold(once.peak(self.now, Span(u64::MAX)), |sum, peak| sum + &peak);
            folded.book(self.window.clone(), &most, 1);
            return folded;
        };
        for number in numbers {
            let time = own.move_to(number, &self.window);
            let time = time.start.max(self.now)..time.end;
            let mut held = once.slice(time.clone());
            patterns.iter().for_each(|pattern| pattern.lay(&mut held, &time));
            let back = |moment| own.start + (moment - own.start_of(number));
            held.spans(time).for_each(|(span, held)| folded.raise(back(span.start)..back(span.end), held));
        }
        folded
    }

    /// The occurrences that between them meet all that any will, unless they are too many. What is
    /// held repeats with a common cycle from one break to the next, so one cycle after each is enough.
    fn telling_occurrences(
        &self,
        own: &Recurrence,
        once: &Timeline,
        patterns: &[&Pattern],
    ) -> Option<Vec<u64>> {
        let others = || patterns.iter().map(|pattern| &*pattern.recurrence);
        let cycle = Span(others().fold(own.period.0, |cycle, it| least_common_multiple(cycle, it.period.0)));
        let of_clocks = others().chain((!patterns.is_empty()).then_some(own)).flat_map(Recurrence::breaks);
        let mut breaks: Vec<_> =
            once.changes().chain(of_clocks).map(|time| time.max(self.reach().start)).collect();
        breaks.sort_unstable();

        let laid_for_each: u64 = others().map(|it| own.period.0 / it.period.0 + 1).sum();
        let most = OCCURRENCES.min((FOLDED_OCCURRENCES / laid_for_each.max(1)) as usize);
        let mut numbers: Vec<u64> = Vec::new();
        for time in breaks {
            let first = numbers.last().map_or(0, |last| last + 1).max(own.number_at(time));
            numbers.extend((first..=own.number_at(time + cycle) + 1).take(most + 1));
            (numbers.len() <= most).then_some(())?;
        }
        Some(numbers)
    }
}

fn least_common_multiple(one: u64, other: u64) -> u64 {
    let (mut divisor, mut rest) = (one, other);
    while rest > 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    (one / divisor).saturating_mul(other)
}

impl Ledger {
    /// The most that a queue's bookings may hold together: its share of the bookable nodes, within its limit.
    pub fn bookable(&self, queue: QueueId) -> Resources {
        let Queue { limit, share, .. } = self.queue(queue);
        self.indexes.bookable.map(|resource, all| {
            let part = u128::from(all) * u128::from(share.0) / 1_000;
            (part as u64).min(limit.bound_on(resource).unwrap_or(all))
        })
    }

    /// The most that one user who is no admin may hold of that.
    pub fn bookable_by_one(&self, id: QueueId) -> Resources {
        let queue = self.queue(id);
        self.bookable(id).map(|resource, all| {
            let part = u128::from(all) * u128::from(queue.reservations.user_peak.0) / 1_000;
            (part as u64).min(queue.user_limit.bound_on(resource).unwrap_or(all))
        })
    }
}
