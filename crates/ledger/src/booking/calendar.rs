//! The indexes of the bookings: what they hold over time, and which need attention when.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use muster_model::{
    JobId, NodeId, QueueId, ReservationId, Span, Timestamp, api::ReservationState, codec::Shared,
};

use super::{Booking, Recurrence, Slot};
use crate::{AccountId, Job, Timeline};

/// A booking with more occurrences than this in a time is taken to hold its most throughout.
pub(super) const OCCURRENCES: usize = 4_096;
/// So is one whose occurrences, if there are more than three, have more steps than this together.
const STEPS: usize = 4 * OCCURRENCES;

/// Something that bookings take a part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// A node.
    Node(NodeId),
    /// A queue.
    Queue(QueueId),
    /// What one user may book in a queue.
    Account(AccountId),
}

/// What the bookings that are not suspended hold of each [`Scope`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Calendar(BTreeMap<Scope, Sheet>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Sheet {
    /// The sum of those that do not repeat.
    pub once: Timeline,
    pub repeating: BTreeMap<ReservationId, Pattern>,
}

/// What one repeating booking holds of a scope.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Pattern {
    pub recurrence: Shared<Recurrence>,
    pub first: Timeline,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Agenda {
    pub by_due: BTreeSet<(Timestamp, ReservationId)>,
    pub active: BTreeSet<ReservationId>,
    /// No set is empty.
    pub jobs: BTreeMap<ReservationId, BTreeSet<JobId>>,
    /// The same for the jobs that cannot be evicted.
    pub firm: BTreeMap<ReservationId, BTreeSet<JobId>>,
    /// How many bookings each user has in each queue.
    pub counts: crate::index::Sums<AccountId>,
}

impl Booking {
    /// Each slot, once for every scope that it takes a part of.
    pub(super) fn charges(&self) -> impl Iterator<Item = (Scope, &Slot)> {
        let shared = [Scope::Queue(self.account.queue), Scope::Account(self.account)];
        let slots = self.slots.iter().filter(|_| !self.is_suspended());
        slots.flat_map(move |slot| {
            shared.into_iter().chain(slot.node.map(Scope::Node)).map(move |it| (it, slot))
        })
    }

    /// The same by scope, where slots that differ only in their node are one: a busy queue has hundreds of
    /// steps in the time of each.
    pub(super) fn charges_by_scope(&self) -> BTreeMap<Scope, Vec<Slot>> {
        let mut by_scope = BTreeMap::<_, Vec<Slot>>::new();
        for (scope, slot) in self.charges() {
            let slots = by_scope.entry(scope).or_default();
            let alike =
                slots.last_mut().filter(|last| (&last.during, &last.each) == (&slot.during, &slot.each));
            match alike.and_then(|last| Some((last.tasks.checked_add(slot.tasks)?, last))) {
                Some((tasks, last)) => last.tasks = tasks,
                None => slots.push(slot.clone()),
            }
        }
        by_scope
    }
}

impl Calendar {
    /// Whether any booking holds, has held or will hold a part of `scope`.
    pub fn has(&self, scope: Scope) -> bool {
        self.0.contains_key(&scope)
    }

    /// Every such scope.
    pub fn scopes(&self) -> impl Iterator<Item = Scope> {
        self.0.keys().copied()
    }

    /// Enters a booking.
    pub fn add(&mut self, booking: &Booking) {
        for (scope, slots) in booking.charges_by_scope() {
            let sheet = self.0.entry(scope).or_default();
            let timeline = match booking.recurrence.clone() {
                Some(recurrence) => {
                    let pattern = Pattern { recurrence, first: Timeline::default() };
                    &mut sheet.repeating.entry(booking.id.clone()).or_insert(pattern).first
                }
                None => &mut sheet.once,
            };
            timeline.rework(super::cover(slots.iter().map(|slot| slot.during.clone())), |part| {
                slots.iter().for_each(|slot| part.book(slot.during.clone(), &slot.each, slot.tasks));
            });
        }
    }

    /// Takes out a booking as it was entered.
    pub fn remove(&mut self, booking: &Booking) {
        for (scope, slot) in booking.charges() {
            let Some(sheet) = self.0.get_mut(&scope) else { continue };
            match booking.recurrence {
                Some(_) => drop(sheet.repeating.remove(&booking.id)),
                None => sheet.once.release(slot.during.clone(), &slot.each, slot.tasks),
            }
            if sheet.repeating.is_empty() && sheet.once.is_idle() {
                self.0.remove(&scope);
            }
        }
    }

    /// What is booked of `scope` during a time.
    pub fn booked(&self, scope: Scope, during: Range<Timestamp>) -> Timeline {
        let Some(sheet) = self.0.get(&scope) else { return Timeline::default() };
        let mut timeline = sheet.once.slice(during.clone());
        sheet.repeating.values().for_each(|pattern| pattern.lay(&mut timeline, &during));
        timeline
    }

    /// How many repeating bookings besides `id` hold a part of `scope`.
    pub(super) fn repeating_besides(&self, id: &ReservationId, scope: Scope) -> usize {
        self.sheet(scope).map_or(0, |it| it.repeating.len() - usize::from(it.repeating.contains_key(id)))
    }

    pub(super) fn sheet(&self, scope: Scope) -> Option<&Sheet> {
        self.0.get(&scope)
    }
}

impl Pattern {
    /// Adds its occurrences `during` a time to `timeline`.
    pub fn lay(&self, timeline: &mut Timeline, during: &Range<Timestamp>) {
        let Recurrence { start, period, .. } = *self.recurrence;
        let numbers = self.recurrence.numbers(during);
        let most = (STEPS / self.first.changes().count().max(1)).clamp(3, OCCURRENCES);
        if numbers.end().saturating_sub(*numbers.start()) >= most as u64 {
            return timeline.book(
                during.start.max(start)..during.end,
                &self.first.peak(start, Span(u64::MAX)),
                1,
            );
        }
        for number in numbers {
            for (time, held) in self.first.spans(start..start + period).filter(|(_, held)| !held.is_empty()) {
                let time = self.recurrence.move_to(number, &time);
                timeline.book(time.start.max(during.start)..time.end.min(during.end), held, 1);
            }
        }
    }
}

impl Agenda {
    pub fn add(&mut self, booking: &Booking) {
        self.by_due.insert((booking.due, booking.id.clone()));
        self.active.extend((booking.state == ReservationState::Active).then(|| booking.id.clone()));
        self.counts.add(booking.account, (!booking.has_ended()).into());
    }

    pub fn remove(&mut self, booking: &Booking) {
        self.by_due.remove(&(booking.due, booking.id.clone()));
        self.active.remove(&booking.id);
        self.counts.subtract(booking.account, (!booking.has_ended()).into());
    }

    pub fn add_job(&mut self, job: &Job) {
        if let Some(booking) = &job.booking {
            self.jobs.entry(booking.clone()).or_default().insert(job.id);
            if job.is_firm() {
                self.firm.entry(booking.clone()).or_default().insert(job.id);
            }
        }
    }

    pub fn remove_job(&mut self, job: &Job) {
        let Some(booking) = &job.booking else { return };
        for index in [&mut self.jobs, &mut self.firm] {
            if index.get_mut(booking).is_some_and(|jobs| jobs.remove(&job.id) && jobs.is_empty()) {
                index.remove(booking);
            }
        }
    }
}
