//! What becomes of bookings when nodes go, and when they come back.
//!
//! A booking that has lost its room moves to other nodes if it can. If it cannot, and its time is within
//! the enforcement window, the active ones are scaled down for a grace period. Then the newest are
//! suspended until the rest fit.

use std::collections::{BTreeMap, BTreeSet};

use muster_ledger::{
    Booking, Calendar, Class, Displace, Ledger, Move, Outlook, Scope, Slot, Standing, Timeline,
};
use muster_model::{QueueId, Resources, Span, Timestamp};

use super::reseat::{Reseating, are_alike};

/// The bookings as a review has left them so far.
struct Review<'a> {
    ledger: &'a Ledger,
    now: Timestamp,
    calendar: Calendar,
    /// Those that have not ended, by order of acceptance.
    original: BTreeMap<u64, &'a Booking>,
    changed: BTreeMap<u64, Booking>,
}

/// By how much a queue's active bookings must be scaled to fit it at `now`: 1 if they do fit.
pub fn scale(ledger: &Ledger, queue: QueueId, now: Timestamp) -> f64 {
    let booked = ledger.calendar().booked(Scope::Queue(queue), now..now + Span(1));
    scale_to(&ledger.bookable(queue), &booked.peak(now, Span(0)))
}

fn scale_to(most: &Resources, booked: &Resources) -> f64 {
    booked.iter().map(|(resource, amount)| most.get(resource) as f64 / amount as f64).fold(1.0, f64::min)
}

/// What must change at `now`, and when to look again if nothing else happens.
pub(super) fn review(ledger: &Ledger, now: Timestamp) -> (Vec<Move>, Option<Timestamp>) {
    let mut suspects = suspects(ledger, now);
    if suspects.is_empty() {
        return (Vec::new(), None);
    }
    let live = ledger.bookings().filter(|booking| !booking.has_ended());
    let original = live.map(|booking| (booking.accepted, booking)).collect();
    let mut review =
        Review { ledger, now, calendar: ledger.calendar().clone(), original, changed: BTreeMap::new() };

    suspects.iter().for_each(|&place| review.try_to_mend(place));
    let suspended: BTreeSet<_> = suspects.iter().flat_map(|&place| review.enforce(place)).collect();
    // Some were only bystanders.
    suspended.iter().for_each(|&place| review.try_to_mend(place));
    review.scale_down(&suspects);

    suspects.extend(review.changed.keys());
    let next = suspects.iter().filter_map(|&place| review.next_look(review.get(place))).min();
    (review.into_moves(), next)
}

/// The bookings that may lack room, by order of acceptance. It costs little when there are none.
fn suspects(ledger: &Ledger, now: Timestamp) -> BTreeSet<u64> {
    let is_strained = |&scope: &Scope| {
        let booked = || ledger.calendar().booked(scope, now..Timeline::NEVER).peak(now, Span(u64::MAX));
        capacity_of(ledger, scope).is_some_and(|most| !most.covers(&booked()))
    };
    let strained: BTreeSet<_> = ledger.calendar().scopes().filter(is_strained).collect();
    let is_suspect = |booking: &&Booking| {
        booking.standing != Standing::Whole
            || strained.contains(&Scope::Queue(booking.account.queue))
            || booking.slots.iter().any(|slot| {
                !has_its_node(ledger, booking, slot)
                    || slot.node.is_some_and(|id| strained.contains(&Scope::Node(id)))
            })
    };
    ledger
        .bookings()
        .filter(|it| !it.has_ended())
        .filter(is_suspect)
        .map(|booking| booking.accepted)
        .collect()
}

/// The most that may be booked of a node or a queue. A user's limit binds only at admission.
fn capacity_of(ledger: &Ledger, scope: Scope) -> Option<Resources> {
    match scope {
        Scope::Node(id) => ledger.node(id).map(|node| node.capacity().clone()),
        Scope::Queue(id) => Some(ledger.bookable(id)),
        Scope::Account(_) => None,
    }
}

fn has_its_node(ledger: &Ledger, booking: &Booking, slot: &Slot) -> bool {
    let class = Class::of_stage(booking.account, &booking.spec.stages[slot.stage as usize]);
    slot.node
        .and_then(|id| ledger.node(id))
        .is_some_and(|node| node.is_bookable() && node.fit_ever(&class).is_ok())
}

impl Review<'_> {
    fn get(&self, place: u64) -> &Booking {
        self.changed.get(&place).unwrap_or_else(|| self.original[&place])
    }

    /// Puts a booking in place of its former self, and returns that.
    fn replace(&mut self, booking: Booking) -> Booking {
        let old = self.get(booking.accepted).clone();
        self.calendar.remove(&old);
        self.calendar.add(&booking);
        self.changed.insert(booking.accepted, booking);
        old
    }

    fn horizon(&self, booking: &Booking) -> Timestamp {
        self.now + self.ledger.queue(booking.account.queue).reservations.enforcement_window
    }

    /// When a booking that is in the calendar first lacks room in its current occurrence, if it does.
    fn first_lack(&self, booking: &Booking) -> Option<Timestamp> {
        let lack = |(during, slot): (std::ops::Range<Timestamp>, &Slot)| {
            let during = during.start.max(self.now)..during.end;
            if !during.is_empty() && !has_its_node(self.ledger, booking, slot) {
                return Some(during.start);
            }
            let scopes = slot.node.map(Scope::Node).into_iter().chain([Scope::Queue(booking.account.queue)]);
            let excess = |scope| {
                let (booked, most) =
                    (self.calendar.booked(scope, during.clone()), capacity_of(self.ledger, scope)?);
                let is_over = |held: &Resources| slot.each.iter().any(|(it, _)| held.get(it) > most.get(it));
                booked.spans(during.clone()).find(|(_, held)| is_over(held)).map(|(time, _)| time.start)
            };
            scopes.filter_map(excess).min()
        };
        booking.current_slots().filter_map(lack).min()
    }

    fn is_short(&self, booking: &Booking) -> bool {
        !booking.is_suspended() && self.first_lack(booking).is_some_and(|time| time < self.horizon(booking))
    }

    fn try_to_mend(&mut self, place: u64) {
        let booking = self.get(place);
        let (horizon, is_whole) = (self.horizon(booking), booking.standing == Standing::Whole);
        match self.first_lack(booking) {
            None if is_whole => {}
            Some(time) if is_whole && time >= horizon => drop(self.mend(place, Timeline::NEVER)),
            _ => drop(self.mend(place, Timeline::NEVER) || self.mend(place, horizon)),
        }
    }

    /// Makes a booking whole up to the `horizon` without disturbing any other, if that can be done.
    fn mend(&mut self, place: u64, horizon: Timestamp) -> bool {
        let slots = self.reseated(self.get(place), 1.0, horizon);
        let old = self.replace(Booking { slots, standing: Standing::Whole, ..self.get(place).clone() });
        let is_mended = self.first_lack(self.get(place)).is_none_or(|time| time >= horizon);
        if !is_mended {
            self.replace(old);
        }
        is_mended
    }

    /// New slots for a booking, with only this `part` of its active tasks seated.
    fn reseated(&self, booking: &Booking, part: f64, horizon: Timestamp) -> Vec<Slot> {
        let outlook = Outlook {
            replaced: Some(booking),
            ..Outlook::of(self.ledger, &self.calendar, booking, self.now)
        };
        let is_active = |first: &_| match &booking.recurrence {
            Some(recurrence) => recurrence.move_to(booking.occurrence, first).contains(&self.now),
            None => first.contains(&self.now),
        };
        let reseating = Reseating::new(&outlook, booking).scaled(part, is_active);
        reseating.stay(Displace::Anything, horizon).go(Displace::Nothing).go(Displace::AtOnce).into_slots()
    }

    /// If a booking's grace is over, suspends the newest around it until it fits or is suspended itself.
    fn enforce(&mut self, place: u64) -> Vec<u64> {
        let booking = self.get(place).clone();
        let rules = self.ledger.queue(booking.account.queue).reservations;
        let since = if let Standing::Short(since) = booking.standing { since } else { self.now };
        if self.now < since + rules.shrink_grace || !self.is_short(&booking) {
            return Vec::new();
        }
        let (horizon, own) = (self.horizon(&booking), booking.extent(booking.occurrence));
        let near = own.start.max(self.now)..own.end.min(horizon);
        let is_rival = |it: &Booking| {
            !it.is_suspended()
                && it.current_slots().any(|(time, _)| time.start < near.end && near.start < time.end)
        };
        let rivals: Vec<_> =
            self.original.range(place..).map(|(&it, _)| it).filter(|&it| is_rival(self.get(it))).collect();
        let mut suspended = Vec::new();
        for newest in rivals.into_iter().rev() {
            if self.mend(place, horizon) {
                break;
            }
            let standing = Standing::Suspended(self.reason(self.get(newest)));
            self.replace(Booking { standing, ..self.get(newest).clone() });
            suspended.push(newest);
        }
        suspended
    }

    fn reason(&self, booking: &Booking) -> String {
        let (queue, most) =
            (&self.ledger.queue(booking.account.queue).name, self.ledger.bookable(booking.account.queue));
        format!(
            "capacity has shrunk: queue {queue} has {most}, and its open nodes have no room for this beside \
             reservations that were accepted earlier; it comes back if the capacity does"
        )
    }

    /// Starts the grace of the suspects that are still short, and scales the active bookings of their queues.
    fn scale_down(&mut self, suspects: &BTreeSet<u64>) {
        let short: BTreeSet<_> =
            suspects.iter().copied().filter(|&place| self.is_short(self.get(place))).collect();
        let part_of = |queue| {
            let booked = self.calendar.booked(Scope::Queue(queue), self.now..self.now + Span(1));
            (queue, scale_to(&self.ledger.bookable(queue), &booked.peak(self.now, Span(0))))
        };
        let queues: BTreeSet<_> = short.iter().map(|&place| self.get(place).account.queue).collect();
        let parts: BTreeMap<_, _> = queues.into_iter().map(part_of).collect();
        // The second pass hands out the room that the first has freed.
        for &place in short.iter().chain(&short) {
            let booking = self.get(place);
            let slots = self.reseated(booking, parts[&booking.account.queue], self.horizon(booking));
            let standing = if booking.standing == Standing::Whole {
                Standing::Short(self.now)
            } else {
                booking.standing.clone()
            };
            self.replace(Booking { slots, standing, ..booking.clone() });
        }
    }

    /// When time alone may change what becomes of a booking.
    fn next_look(&self, booking: &Booking) -> Option<Timestamp> {
        let rules = self.ledger.queue(booking.account.queue).reservations;
        let next_event = || self.ledger.bookings_by_due().map(|it| it.due).find(|&due| due > self.now);
        let times = match booking.standing {
            Standing::Whole => [
                self.first_lack(booking)
                    .map(|time| Timestamp((time.0 + 1).saturating_sub(rules.enforcement_window.0))),
                booking.recurrence.as_ref().map(|_| booking.due),
            ],
            Standing::Short(since) => [Some(since + rules.shrink_grace), next_event()],
            Standing::Suspended(_) => [None, next_event()],
        };
        times.into_iter().flatten().min().map(|time| time.max(self.now + Span(1)))
    }

    fn into_moves(self) -> Vec<Move> {
        let differs = |(place, new): &(u64, Booking)| {
            let old = self.original[place];
            old.standing != new.standing || !are_alike(&old.slots, &new.slots)
        };
        let changed = self.changed.into_iter().filter(differs);
        changed.map(|(_, Booking { id, slots, standing, .. })| Move { id, slots, standing }).collect()
    }
}
