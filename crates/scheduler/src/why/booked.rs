//! What bookings have to do with a job's wait: its own, or another's that keeps it out.

use muster_ledger::{Booking, Job, Ledger, Node, STOP_MARGIN, Standing};
use muster_model::{NodeId, Resources, Timestamp, api::WhyGroup};

use super::tally::Answer;
use crate::{round::Round, turns::Turn};

fn awaited<'a>(ledger: &'a Ledger, job: &Job) -> Option<&'a Booking> {
    ledger.booking(job.booking.as_ref().filter(|_| job.awaits_booking)?).ok()
}

/// Why a job is out of line, if it is for its booking.
pub(super) fn wait(ledger: &Ledger, job: &Job, now: Timestamp) -> Option<String> {
    let booking = awaited(ledger, job)?;
    Some(match &booking.standing {
        Standing::Suspended(reason) => {
            format!("it waits for reservation {}, which is suspended: {reason}", booking.id)
        }
        _ => {
            let start = booking.next_start(now).unwrap_or(now).civil();
            let hitch = overrun(ledger, job, 0, now).map(|it| format!("; {it}")).unwrap_or_default();
            format!("it waits for reservation {}, which starts at {start:.0}{hitch}", booking.id)
        }
    })
}

/// Why a group's tasks will not start in their booking, if it is that they could run into another.
pub fn overrun(ledger: &Ledger, job: &Job, group: u32, now: Timestamp) -> Option<String> {
    let booking = job.booking.as_ref().filter(|_| !job.may_be_evicted(group))?;
    let (booking, class) = (ledger.booking(booking).ok()?, job.class(group));
    let start = booking.next_start(now)?;
    // Clearing the room may take a little past the start.
    let stay = start..job.all_gone_by(group, start + STOP_MARGIN);
    let (mut booked, mut usable) = (0u64, 0u64);
    for (id, seat) in booking.seats(start) {
        let Some(node) = ledger.node(id) else { continue };
        let mut room = node.room_when_empty().clone();
        room.narrow(&seat, &Resources::default());
        booked += u64::from(node.holds(&class.shape, &room).unwrap_or(0));
        room.narrow(node.capacity(), &ledger.barred(booking, (id, node), stay.clone()));
        usable += u64::from(node.holds(&class.shape, &room).unwrap_or(0));
    }
    (usable < booked.min(job.groups[group as usize].counts().pending)).then(|| {
        format!(
            "it has rerun = false and could run past reservation {} into a later one, so not all of it \
             can start there; give it a time limit that, with its grace and two seconds, ends in time",
            booking.id
        )
    })
}

/// A `reason` for waiting, after what the job's active booking has to do with it.
pub(super) fn preface(round: &Round<'_>, job: &Job, group: u32, reason: String) -> String {
    match job.booking.as_ref().filter(|_| job.placeable(group) > 0) {
        Some(id) if round.promises.has_room_for(job.id) => {
            format!("work that borrowed from reservation {id} is being evicted to make room for it")
        }
        Some(_) if let Some(hitch) = overrun(round.ledger, job, group, round.now) => hitch,
        Some(id) => format!("reservation {id} has no room left that it fits in, and beyond that {reason}"),
        None => reason,
    }
}

/// A node's answer, if it has room for a task but for what is booked.
pub(super) fn answer<'a, 'r>(
    round: &mut Round<'r>,
    turn: Option<&Turn<'r>>,
    (job, group): (&Job, u32),
    (id, node): (NodeId, &Node),
) -> Option<Answer<'a>> {
    let (shape, mut room) = (job.group_spec(group).shape(), round.draft.room(id, node).clone());
    node.holds(&shape, &room).ok()?;
    round.keep_booked((job, group), (id, node), &mut room);
    if let Some(turn) = turn {
        round.keep_recalled(turn, (id, node), &mut room);
    }
    node.holds(&shape, &room).is_err().then(|| round.next_booked(id).map(Answer::Booked))?
}

/// When a job should start, given a `forecast` that knows nothing of bookings.
pub(super) fn expected_start(
    ledger: &Ledger,
    job: &Job,
    now: Timestamp,
    groups: &[WhyGroup],
    forecast: Option<Timestamp>,
) -> Option<Timestamp> {
    let is_kept_out = groups.first().is_some_and(|group| {
        group.nodes.iter().any(|nodes| nodes.reason == "booked") && group.fits != muster_model::api::Fits::Now
    });
    match awaited(ledger, job) {
        Some(booking) => booking.next_start(now).filter(|_| {
            !booking.is_suspended() && job.held.is_none() && overrun(ledger, job, 0, now).is_none()
        }),
        None => forecast.filter(|_| !is_kept_out && overrun(ledger, job, 0, now).is_none()),
    }
}
