//! Work that cannot be evicted and may outlast its booking. It must never run into another.

use std::ops::Range;

use muster_model::{NodeId, Resources, Timestamp};

use super::{Booking, Displace, Outlook, STOP_MARGIN, Scope};
use crate::{Job, Ledger, Node, Timeline};

impl Job {
    /// Whether any of its groups cannot be evicted.
    pub(crate) fn is_firm(&self) -> bool {
        self.recipe.spec.groups.0.iter().any(|(_, group)| !group.may_rerun())
    }

    /// As [`Self::gone_by`], but for a gang when all of it is.
    pub fn all_gone_by(&self, group: u32, since: Timestamp) -> Timestamp {
        self.sharing_fate(group).map(|group| self.gone_by(group, since)).fold(since, Ord::max)
    }
}

impl Ledger {
    /// The most that a task of booking `own` must leave free on a node `during` a time: what other
    /// bookings hold, with the attempts that cannot be evicted. Nothing, if there is no other booking.
    pub fn barred(&self, own: &Booking, (id, node): (NodeId, &Node), during: Range<Timestamp>) -> Resources {
        let (now, window) = (self.time(), during.clone());
        let outlook = Outlook::of(self, self.calendar(), own, now);
        let mut held =
            Outlook { replaced: Some(own), window, recurrence: None, ..outlook }.booked(Scope::Node(id));
        let peak = |held: &Timeline| held.peak(during.start, during.end - during.start);
        if peak(&held).is_empty() {
            return Resources::default();
        }
        self.add_overruns(id, &mut held, |other| other.accepted < own.accepted);
        for it in self.occupants(id, node, now) {
            if !it.job.may_be_evicted(it.running.group().number) {
                let time = it.in_the_way(Displace::Nothing, now);
                let is_own = it.job.booking.as_ref() == Some(&own.id);
                held.book(if is_own { now..time.end } else { time }, &it.lane.each, 1);
            }
        }
        peak(&held)
    }

    /// The jobs that wait in a booking and cannot be evicted.
    pub fn firm_jobs_in(&self, booking: &Booking) -> impl Iterator<Item = &Job> + use<'_> {
        let jobs = self.indexes.agenda.firm.get(&booking.id).into_iter().flatten();
        jobs.filter_map(|&id| self.job(id).map(|job| &**job)).filter(|job| job.counts().pending > 0)
    }

    /// Adds what such jobs would hold of a node once their bookings, of those `counted`, are over.
    /// Whatever else took that room for good would keep them from starting.
    pub(super) fn add_overruns(&self, node: NodeId, held: &mut Timeline, counted: impl Fn(&Booking) -> bool) {
        let bookings = self.indexes.agenda.firm.keys().filter_map(|id| self.booking(id).ok());
        for booking in bookings.filter(|it| !it.is_suspended() && counted(it)) {
            let mut here = booking.current_slots().filter(|(_, slot)| slot.node == Some(node)).peekable();
            let stay = |job: &Job| {
                let groups = (0..job.groups.len() as u32).filter(|&group| !job.may_be_evicted(group));
                groups.map(|group| job.gone_by(group, Timestamp(0)) - Timestamp(0)).max()
            };
            let Some(stay) = here.peek().and_then(|_| self.firm_jobs_in(booking).filter_map(stay).max())
            else {
                continue;
            };
            for (during, slot) in here.filter(|(during, _)| during.end > self.time()) {
                // It may start as much as the margin late.
                held.book(during.end..during.start + stay + STOP_MARGIN, &slot.each, slot.tasks);
            }
        }
    }
}
