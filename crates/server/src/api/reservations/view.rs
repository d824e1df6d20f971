//! A booking as users see it.

use std::{collections::BTreeSet, ops::Range};

use muster_ledger::{Booking, Ledger, Standing, Timeline};
use muster_model::{
    Resources, Span, Timestamp,
    api::{AllocationStep, ReservationState, ReservationView},
};

/// Jobs, and occurrences of one that repeats, that a view lists.
const LISTED: usize = 100;

/// If it repeats and there is a `range`, the allocation has the occurrences in that.
pub(super) fn view(
    ledger: &Ledger,
    booking: &Booking,
    now: Timestamp,
    range: Option<Range<Timestamp>>,
) -> ReservationView {
    let nodes = booking.slots.iter().filter_map(|slot| ledger.node(slot.node?));
    ReservationView {
        id: booking.id.clone(),
        name: booking.spec.name.clone(),
        owner: ledger.access().user(booking.account.owner).map(|user| user.name.clone()).unwrap_or_default(),
        queue: ledger.queue(booking.account.queue).name.clone(),
        state: booking.state,
        reason: reason(ledger, booking),
        arrival: booking.arrival,
        deadline: booking.spec.deadline,
        accepted: booking.accepted,
        share: share(ledger, booking, now),
        allocation: allocation(booking, range),
        nodes: BTreeSet::from_iter(nodes.map(|node| node.name().to_owned())).into_iter().collect(),
        jobs: ledger.jobs_in(&booking.id).take(LISTED).collect(),
        definition: booking.spec.clone(),
    }
}

fn reason(ledger: &Ledger, booking: &Booking) -> Option<String> {
    match &booking.standing {
        Standing::Suspended(reason) => Some(reason.clone()),
        Standing::Short(since) if !booking.has_ended() => {
            let until = *since + ledger.queue(booking.account.queue).reservations.shrink_grace;
            Some(format!(
                "capacity has shrunk, so it is scaled down; from {:.0} the newest reservations are suspended",
                until.civil()
            ))
        }
        _ => None,
    }
}

fn share(ledger: &Ledger, booking: &Booking, now: Timestamp) -> f64 {
    if booking.state != ReservationState::Active {
        return 0.0;
    }
    let (queue, held) = (booking.account.queue, booking.timeline(booking.occurrence).peak(now, Span(0)));
    held.share_of(&ledger.bookable(queue)) * muster_scheduler::scale(ledger, queue, now)
}

fn allocation(booking: &Booking, range: Option<Range<Timestamp>>) -> Vec<AllocationStep> {
    let first =
        range.as_ref().and_then(|range| booking.first_after(range.start)).unwrap_or(booking.occurrence);
    let last_start = range.filter(|_| booking.recurrence.is_some()).map(|range| range.end);
    let later = (first + 1..).take_while(|&number| Some(booking.extent(number).start) <= last_start);
    let mut held = Timeline::default();
    for (during, slot) in [first].into_iter().chain(later).take(LISTED).flat_map(|it| booking.slots_in(it)) {
        held.book(during, &slot.each, slot.tasks);
    }
    let step = |(Range { start, end }, held): (_, &Resources)| AllocationStep {
        start,
        end,
        cpus: held.cpus,
        memory: held.memory,
        resources: held.named.clone(),
    };
    held.spans(Timestamp(0)..Timeline::NEVER).filter(|(_, held)| !held.is_empty()).map(step).collect()
}
