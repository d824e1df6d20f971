//! Reads from a time zone how its changes of clocks move a repeating booking.

use jiff::tz::TimeZone;
use muster_ledger::Recurrence;
use muster_model::{ReservationSpec, Span, Timestamp};

const DAY: Span = Span::seconds(86_400);
/// How far ahead changes are read. After that, the last offset stays.
const DAYS_READ: u64 = 20 * 366;

/// The recurrence of a reservation whose window begins at `start`, if it repeats. A time that the
/// clocks skip comes that much later, and one that they show twice comes the first time.
pub(super) fn recurrence(spec: &ReservationSpec, start: Timestamp, zone: &TimeZone) -> Option<Recurrence> {
    let mut recurrence = Recurrence { start, period: spec.period()?, shifts: Vec::new() };
    let (first, days) = (zone.to_datetime(start.civil()), recurrence.period.0 / DAY.0);
    for number in 1..=DAYS_READ.checked_div(days).unwrap_or(0) {
        let on_the_clock = first.checked_add(jiff::SignedDuration::from_hours((24 * days * number) as i64));
        let Ok(time) = on_the_clock.and_then(|time| zone.to_timestamp(time)) else { break };
        let shift = time.duration_since(start.civil()).as_secs() - (86_400 * days * number) as i64;
        if shift != recurrence.shifts.last().map_or(0, |&(_, last)| last.into()) {
            recurrence.shifts.push((number, shift as i32));
        }
    }
    Some(recurrence)
}
