//! Says why a valid request has no room, and which is the earliest window that has.

use std::ops::Range;

use muster_ledger::{Displace, Scope};
use muster_model::{
    Preference, ReservationSpec, Span, StageOrder, Timestamp,
    api::{Problem, ProblemCode},
};

use super::{
    admission::Case,
    plan::{Brief, Planner, first_gap},
};

/// Plans that the search for a window may try.
const TRIES: usize = 64;
/// How far past the arrival it looks.
const HORIZON: Span = Span::seconds(400 * 86_400);

/// What came of trying from some start.
enum Trial {
    Works(Range<Timestamp>),
    NoRoom,
    /// It had room from this start, and failed another check.
    Refused(Timestamp),
    /// It had room with a gap, which starting here would close.
    Gap(Timestamp),
}

/// The whole answer for a request that is refused for `reason`.
pub(super) fn word(case: &Case<'_>, reason: String) -> Problem {
    let advice = match earliest_window(case) {
        Some(Range { start, end }) => {
            format!("the earliest window that would work is from {:.0} to {:.0}", start.civil(), end.civil())
        }
        None => "no later window was found that would work".into(),
    };
    ProblemCode::Conflict.because(format!("there is no room: {reason}; {advice}"))
}

/// What keeps a request out, found by lifting one rule after another until it fits.
pub(super) fn lack(case: &Case<'_>) -> String {
    let (ledger, queue) = (case.ledger, case.account.queue);
    let name = &ledger.queue(queue).name;
    case.with_brief(&case.request.spec, |brief| {
        let fits =
            |displace, is_limited| Brief { displace, is_limited, ..brief }.lay_out(Planner::Greedy).is_some();
        let window = &brief.outlook.window;
        if fits(brief.displace, brief.is_limited) {
            "its stages fit only with a gap between them".into()
        } else if brief.is_limited && fits(brief.displace, false) {
            format!(
                "the limit for one user of queue {name} is {} at any instant",
                ledger.bookable_by_one(queue)
            )
        } else if brief.is_limited && fits(Displace::Evictable, false) {
            let notice = ledger.queue(queue).reservations.notice;
            format!("others' work is running, and to displace it one must book {notice} ahead")
        } else if fits(Displace::Anything, false) {
            "work is running that cannot be evicted, or not in time".into()
        } else {
            let booked =
                brief.outlook.booked(Scope::Queue(queue)).peak(window.start, window.end - window.start);
            format!(
                "queue {name} has {}, other reservations hold up to {booked} of it in that window, and what \
                 is left on each node does not hold every gang for its duration",
                ledger.bookable(queue)
            )
        }
    })
}

fn earliest_window(case: &Case<'_>) -> Option<Range<Timestamp>> {
    let spec = &case.request.spec;
    let asked = spec.window(case.now);
    let mut length =
        spec.period().unwrap_or(Span((asked.end - asked.start).0.max(ReservationSpec::STEP.0) * 2));
    let (mut from, mut stride, mut refused) = (asked.start, Span(length.0 / 2), None);
    for _ in 0..TRIES {
        match trial(case, from..from + length) {
            Trial::Works(window) => {
                return Some(refused.map_or(window.clone(), |at| narrow(case, at, window)));
            }
            Trial::NoRoom if spec.period().is_none() && length < HORIZON => length.0 *= 2,
            Trial::NoRoom if spec.period().is_some() && from - asked.start < HORIZON => {
                (from, stride) = (from + stride, Span(stride.0 * 2));
            }
            Trial::NoRoom => return None,
            Trial::Refused(start) => {
                let window = case.ledger.queue(case.account.queue).reservations.average_window;
                (from, refused) = (start + Span(window.0 / 8).max(ReservationSpec::STEP), Some(start));
            }
            Trial::Gap(start) => from = start,
        }
    }
    None
}

/// Moves a window that `works` back as far as it can towards a start that was `refused`.
fn narrow(case: &Case<'_>, mut refused: Timestamp, mut works: Range<Timestamp>) -> Range<Timestamp> {
    let (length, step) = (works.end - works.start, ReservationSpec::STEP.0);
    while (works.start - refused).0 > step {
        let middle = refused + Span((works.start - refused).0 / step / 2 * step);
        match trial(case, middle..middle + length) {
            Trial::Works(window) if window.start == middle => works = window,
            _ => refused = middle,
        }
    }
    works
}

fn trial(case: &Case<'_>, window: Range<Timestamp>) -> Trial {
    let spec = &case.request.spec;
    let within =
        |it: &Range<Timestamp>| ReservationSpec { arrival: Some(it.start), deadline: it.end, ..spec.clone() };
    let early = ReservationSpec { prefer: Preference::Early, ..within(&window) };
    let Some(slots) = case.with_brief(&early, |brief| brief.lay_out(Planner::Greedy)) else {
        return Trial::NoRoom;
    };
    let start = slots.first().map_or(window.start, |slot| slot.during.start);
    if let Some(gap) = first_gap(&slots).filter(|_| spec.order == StageOrder::OrderNoGap) {
        return Trial::Gap(start + (gap.end - gap.start));
    }
    let tight = start..slots.iter().map(|slot| slot.during.end).fold(start, Ord::max);
    match case.book(&within(&tight)) {
        Some(Ok(_)) => Trial::Works(tight),
        _ => Trial::Refused(start),
    }
}
