//! Bookings: reservations that have been accepted, each with its times on real nodes.

mod calendar;
mod lending;
mod outlook;
mod overrun;
mod recurrence;
mod vetting;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use minicbor::{Decode, Encode};
use muster_model::{
    JobId, NodeId, ReservationId, ReservationSpec, Resources, Stage, Timestamp, UserId,
    api::{Problem, ProblemCode, ReservationState},
    codec::Shared,
};

pub(crate) use self::calendar::Agenda;
pub use self::{
    calendar::{Calendar, Scope},
    lending::{Displace, Occupant, STOP_MARGIN},
    outlook::Outlook,
    recurrence::Recurrence,
    vetting::Proposal,
};
use crate::{AccountId, Class, Ledger, Node, Presence, Timeline};

/// A reservation that has been accepted.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Booking {
    /// Its id.
    #[n(0)]
    pub id: ReservationId,
    /// Whose it is, and in which queue.
    #[n(1)]
    pub account: AccountId,
    /// What was asked for.
    #[n(2)]
    pub spec: ReservationSpec,
    /// Who else may run in it.
    #[n(3)]
    pub guests: BTreeSet<UserId>,
    /// The start of the window that it was planned in.
    #[n(4)]
    pub arrival: Timestamp,
    /// Its place in the order of acceptance.
    #[n(5)]
    pub accepted: u64,
    /// What it holds in its first occurrence. There is at least one.
    #[n(6)]
    pub slots: Vec<Slot>,
    /// Present if it repeats.
    #[n(7)]
    pub recurrence: Option<Shared<Recurrence>>,
    /// Whether the cluster still has room for it.
    #[n(8)]
    pub standing: Standing,
    /// The number of its current or next occurrence, from 0.
    #[n(9)]
    pub occurrence: u64,
    /// Whether its time has come, as of the last command that looked.
    #[n(10)]
    pub state: ReservationState,
    /// When that is to be looked at again.
    #[n(11)]
    pub due: Timestamp,
}

/// Room for equal tasks on one node, for a time.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Slot {
    /// The time.
    #[n(0)]
    pub during: Range<Timestamp>,
    /// The stage's place in the spec, from 0.
    #[n(1)]
    pub stage: u32,
    /// The node, unless none has room since the cluster shrank.
    #[n(2)]
    pub node: Option<NodeId>,
    /// What each task holds.
    #[n(3)]
    pub each: Resources,
    /// How many tasks.
    #[n(4)]
    pub tasks: u32,
}

/// Whether the cluster still has room for a booking.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Standing {
    /// It has, within the enforcement window.
    #[n(0)]
    Whole,
    /// It has not since then, and the booking is scaled down.
    #[n(1)]
    Short(#[n(0)] Timestamp),
    /// The booking holds nothing, for this reason.
    #[n(2)]
    Suspended(#[n(0)] String),
}

/// The scheduler's proposal to give a booking other nodes for the same times, or another standing.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Move {
    /// The booking.
    #[n(0)]
    pub id: ReservationId,
    /// Its slots.
    #[n(1)]
    pub slots: Vec<Slot>,
    /// Its standing.
    #[n(2)]
    pub standing: Standing,
}

/// All that the state holds about bookings.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Bookings {
    #[n(0)]
    pub by_id: BTreeMap<ReservationId, Shared<Booking>>,
    /// How many have been accepted, counting each update.
    #[n(1)]
    pub accepted: u64,
    /// Rises with whatever may have taken their room away, or given it back.
    #[n(2)]
    pub upheavals: u64,
    /// What deleted and replaced ones had held by then, which still counts towards an average.
    #[n(3)]
    pub spent: BTreeMap<AccountId, Vec<(Range<Timestamp>, Resources)>>,
}

/// From the first start among `times` to the last end.
fn cover(times: impl Iterator<Item = Range<Timestamp>>) -> Range<Timestamp> {
    times.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end)).unwrap_or_default()
}

impl Booking {
    /// Whether it holds nothing because the cluster has shrunk.
    pub fn is_suspended(&self) -> bool {
        matches!(self.standing, Standing::Suspended(_))
    }

    /// Whether its time is over for good.
    pub fn has_ended(&self) -> bool {
        self.state == ReservationState::Ended
    }

    /// From the start of the first slot to the end of the last, in an occurrence.
    pub fn extent(&self, occurrence: u64) -> Range<Timestamp> {
        cover(self.slots_in(occurrence).map(|(during, _)| during))
    }

    /// Each slot with its time in an occurrence.
    pub fn slots_in(&self, occurrence: u64) -> impl Iterator<Item = (Range<Timestamp>, &Slot)> {
        self.slots.iter().map(move |slot| match &self.recurrence {
            Some(recurrence) => (recurrence.move_to(occurrence, &slot.during), slot),
            None => (slot.during.clone(), slot),
        })
    }

    /// The same for the current or next occurrence.
    pub fn current_slots(&self) -> impl Iterator<Item = (Range<Timestamp>, &Slot)> {
        self.slots_in(self.occurrence)
    }

    /// What it holds on all nodes together over an occurrence.
    pub fn timeline(&self, occurrence: u64) -> Timeline {
        let mut timeline = Timeline::default();
        self.slots_in(occurrence).for_each(|(during, slot)| timeline.book(during, &slot.each, slot.tasks));
        timeline
    }

    /// What it holds on each node at `time`.
    pub fn seats(&self, time: Timestamp) -> BTreeMap<NodeId, Resources> {
        let mut seats = BTreeMap::<_, Resources>::new();
        for (_, slot) in self.current_slots().filter(|(during, _)| during.contains(&time)) {
            if let Some(node) = slot.node.filter(|_| !self.is_suspended()) {
                seats.entry(node).or_default().add(&slot.each, slot.tasks);
            }
        }
        seats
    }

    /// The first occurrence that ends after `time`.
    pub fn first_after(&self, time: Timestamp) -> Option<u64> {
        let current = self.recurrence.as_ref().map_or(0, |recurrence| recurrence.number_at(time));
        (current..=current + u64::from(self.recurrence.is_some()))
            .find(|&number| self.extent(number).end > time)
    }

    /// When it next holds anything, from `now` on.
    pub fn next_start(&self, now: Timestamp) -> Option<Timestamp> {
        self.current_slots()
            .filter(|(during, _)| during.end > now)
            .map(|(during, _)| during.start.max(now))
            .min()
    }

    /// Whether a user's jobs may run in it.
    pub fn admits(&self, user: UserId) -> bool {
        self.account.owner == user || self.guests.contains(&user)
    }

    /// Brings its occurrence and state up to `now`, and returns whether an occurrence has ended.
    pub(crate) fn advance(&mut self, now: Timestamp) -> bool {
        let is_over = self.extent(self.occurrence).end <= now;
        self.occurrence = self.first_after(now).unwrap_or(self.occurrence);
        let times = self.current_slots().flat_map(|(during, _)| [during.start, during.end]);
        let next = times.filter(|&time| time > now).min();
        self.state = match next {
            None => ReservationState::Ended,
            Some(_) if self.is_suspended() => ReservationState::Suspended,
            Some(_) if self.next_start(now) == Some(now) => ReservationState::Active,
            Some(_) => ReservationState::Booked,
        };
        self.due = next.unwrap_or(now + muster_model::limits::RESERVATION_KEPT);
        is_over
    }

    /// What it held, or will, `during` a time. Very many occurrences are cut short.
    pub(crate) fn held_during(
        &self,
        during: Range<Timestamp>,
        most: usize,
    ) -> Vec<(Range<Timestamp>, Resources)> {
        let numbers = self.recurrence.as_ref().map_or(0..=0, |recurrence| recurrence.numbers(&during));
        let mut all = Timeline::default();
        for (time, slot) in numbers.take(most).flat_map(|number| self.slots_in(number)) {
            all.book(time, &slot.each, slot.tasks);
        }
        all.spans(during)
            .filter(|(_, held)| !held.is_empty())
            .map(|(time, held)| (time, held.clone()))
            .collect()
    }
}

impl Class {
    /// The class of the tasks that a stage is booked for.
    pub fn of_stage(account: AccountId, stage: &Stage) -> Self {
        Self {
            account,
            priority: 0,
            shape: stage.shape(),
            queueable: false,
            gang: None,
            stay: Default::default(),
            terms: None,
        }
    }
}

impl Node {
    /// Whether its time may be booked. One that is only out of touch is expected back, and no promise
    /// rests on one that leaves by itself.
    pub fn is_bookable(&self) -> bool {
        self.presence != Presence::Lost
            && !self.draining
            && self.quarantine.is_none()
            && self.volunteer.is_none()
            && self.hello.tenure.is_none()
    }
}

impl Ledger {
    /// The booking with that id.
    pub fn booking(&self, id: &ReservationId) -> Result<&Booking, Problem> {
        let found = self.state.bookings.by_id.get(id).map(|booking| &**booking);
        found.ok_or_else(|| ProblemCode::NotFound.because(format!("there is no reservation {id}")))
    }

    /// Every booking, in order of id.
    pub fn bookings(&self) -> impl Iterator<Item = &Booking> {
        self.state.bookings.by_id.values().map(|booking| &**booking)
    }

    /// The bookings that hold capacity now.
    pub fn active_bookings(&self) -> impl Iterator<Item = &Booking> {
        self.indexes.agenda.active.iter().filter_map(|id| self.booking(id).ok())
    }

    /// Every booking, by when it is next due.
    pub fn bookings_by_due(&self) -> impl Iterator<Item = &Booking> {
        self.indexes.agenda.by_due.iter().filter_map(|(_, id)| self.booking(id).ok())
    }

    /// The bookings that have unfinished jobs.
    pub fn bookings_with_jobs(&self) -> impl Iterator<Item = &Booking> {
        self.indexes.agenda.jobs.keys().filter_map(|id| self.booking(id).ok())
    }

    /// The unfinished jobs that wait for a booking or run in it, oldest first.
    pub fn jobs_in(&self, booking: &ReservationId) -> impl Iterator<Item = JobId> + use<'_> {
        self.indexes.agenda.jobs.get(booking).into_iter().flatten().copied()
    }

    /// What the bookings hold over time.
    pub fn calendar(&self) -> &Calendar {
        &self.indexes.calendar
    }

    /// How many bookings have been accepted, counting each update.
    pub fn bookings_accepted(&self) -> u64 {
        self.state.bookings.accepted
    }

    /// A number that rises with whatever may have taken bookings' room away, or given it back.
    pub fn upheavals(&self) -> u64 {
        self.state.bookings.upheavals
    }
}
