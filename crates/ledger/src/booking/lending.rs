//! Booked capacity and running work: who is in whose way, and for how long.

use std::{collections::BTreeMap, ops::Range};

use muster_model::{NodeId, ReservationId, Resources, Span, Timestamp, UserId, limits};

use super::{Booking, Scope};
use crate::{Draft, Job, Lane, Ledger, Node, Room, Running, Timeline};

/// What it takes, beyond a task's grace, for the order to stop it to go out and its end to be known.
pub const STOP_MARGIN: Span = Span::seconds(1);

/// Which running work a booking may displace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Displace {
    /// Running work is not looked at.
    Anything,
    /// What may be evicted, even if there is no time for its grace.
    AtOnce,
    /// What may be evicted, once it has had its grace.
    Evictable,
    /// The same, but work that is not this user's only after so much notice.
    AfterNotice(UserId, Span),
    /// None: it counts until its time limit.
    Nothing,
}

/// An attempt that runs on a node.
#[derive(Clone, Copy, Debug)]
pub struct Occupant<'a> {
    /// Its job.
    pub job: &'a Job,
    /// Its lane.
    pub lane: &'a Lane,
    /// The attempt.
    pub running: &'a Running,
    /// If it is within what its job's booking holds here, when that is over.
    pub booked_until: Option<Timestamp>,
}

impl Job {
    /// How long it takes to be sure that an evicted task of a group is gone.
    pub fn time_to_evict(&self, group: u32) -> Span {
        Span(self.longest_grace(group).min(limits::EVICTION_GRACE).0 + STOP_MARGIN.0)
    }

    /// When a task of a group that starts at `since` is sure to be gone, if nobody stops it.
    pub fn gone_by(&self, group: u32, since: Timestamp) -> Timestamp {
        let spec = self.group_spec(group);
        spec.time.map_or(Timeline::NEVER, |limit| since + limit + spec.grace_period() + STOP_MARGIN)
    }
}

impl Occupant<'_> {
    /// When it is sure to be gone, if nobody stops it.
    pub fn gone_by(&self, now: Timestamp) -> Timestamp {
        self.job.gone_by(self.running.group().number, self.running.since).max(now + STOP_MARGIN)
    }

    /// The time for which it takes room from a new booking, beyond what its own has booked.
    pub(crate) fn in_the_way(&self, displace: Displace, now: Timestamp) -> Range<Timestamp> {
        let (group, from) = (self.running.group().number, self.booked_until.unwrap_or(now));
        let evicted = match displace {
            _ if !self.job.may_be_evicted(group) => Timeline::NEVER,
            Displace::Nothing => Timeline::NEVER,
            _ if self.booked_until.is_some() || displace == Displace::AtOnce => from,
            Displace::AfterNotice(user, notice) if user != self.job.owner => {
                now + notice.max(self.job.time_to_evict(group))
            }
            _ => now + self.job.time_to_evict(group),
        };
        from..evicted.min(self.gone_by(now))
    }
}

impl Ledger {
    /// The attempts on a node. A booking covers its jobs' oldest, as far as it reaches.
    pub fn occupants<'a>(&'a self, id: NodeId, node: &'a Node, now: Timestamp) -> Vec<Occupant<'a>> {
        let mut seats = BTreeMap::<&ReservationId, (Resources, Timestamp)>::new();
        let attempts =
            node.lanes.values().flat_map(|lane| lane.running().map(move |running| (lane, running)));
        let occupant = |(lane, running): (&'a Lane, &'a Running)| {
            let job = self.job(running.group().job)?;
            let booked_until = job.booking.as_ref().and_then(|booking| {
                let (left, until) = seats.entry(booking).or_insert_with(|| self.seat(booking, id, now));
                left.covers(&lane.each).then(|| left.subtract(&lane.each, 1)).map(|()| *until)
            });
            Some(Occupant { job, lane, running, booked_until })
        };
        attempts.filter_map(occupant).collect()
    }

    /// What a booking holds on a node now, and when it first holds less there.
    fn seat(&self, booking: &ReservationId, node: NodeId, now: Timestamp) -> (Resources, Timestamp) {
        let (mut own, booking) = (Timeline::default(), self.booking(booking).ok());
        let slots = booking.into_iter().filter(|it| !it.is_suspended()).flat_map(|it| it.current_slots());
        for (during, slot) in slots.filter(|(during, slot)| slot.node == Some(node) && during.end > now) {
            own.book(during, &slot.each, slot.tasks);
        }
        let held = own.peak(now, Span(0));
        let less = own.spans(now..Timeline::NEVER).find(|(_, later)| !later.covers(&held));
        let until = less.map_or(now, |(time, _)| time.start);
        (held, until)
    }

    /// A job's booking, if that holds anything on a node now. There, the queue's limits do not apply to it.
    pub(crate) fn seated_in(&self, job: &Job, node: NodeId) -> Option<&Booking> {
        let booking = self.booking(job.booking.as_ref()?).ok()?;
        (!self.seat(&booking.id, node, self.time()).0.is_empty()).then_some(booking)
    }

    /// What is booked on a node during a time, with the attempts that cannot be evicted.
    pub(crate) fn spoken_for(&self, id: NodeId, node: &Node, during: Range<Timestamp>) -> Option<Timeline> {
        let mut held = self.calendar().booked(Scope::Node(id), during.clone());
        if held.is_idle() {
            return None;
        }
        self.add_overruns(id, &mut held, |_| true);
        for occupant in self.occupants(id, node, self.time()) {
            if !occupant.job.may_be_evicted(occupant.running.group().number) {
                held.book(occupant.in_the_way(Displace::Nothing, self.time()), &occupant.lane.each, 1);
            }
        }
        Some(held)
    }
}

impl Draft<'_> {
    /// Narrows `room` on a node to what a task that starts `now` and cannot be evicted may have: it must
    /// be gone before any booking needs its place.
    pub fn keep_booked(
        &self,
        (job, group): (&Job, u32),
        (id, node): (NodeId, &Node),
        now: Timestamp,
        room: &mut Room,
    ) {
        if !self.ledger.calendar().has(Scope::Node(id)) || job.may_be_evicted(group) {
            return;
        }
        let gone = job.gone_by(group, now);
        if let Some(held) = self.ledger.spoken_for(id, node, now..gone) {
            let drafted = node.room.free.clone() - &self.room(id, node).free;
            room.narrow(node.capacity(), &(held.peak(now, gone - now) + &drafted));
        }
    }
}
