//! The planner that flattens load: it cuts a window into periods as long as the stage, and deals the
//! gangs in small batches to whichever is least booked.

use std::{cmp::Reverse, collections::BinaryHeap, ops::Range};

use muster_model::{ReservationSpec, Span, Timestamp};

use super::{Demand, Sketch};

/// Each period's even share of the gangs is dealt in this many batches.
const SMOOTHNESS: u64 = 10;
/// Periods that are compared, from the preferred end of the window.
const PERIODS: u64 = 4_096;

/// The part of `window` that goes to the first of a sequence: its length, and slack by its weight.
pub(super) fn turn_of(
    sketch: &Sketch<'_>,
    sequence: &[Demand],
    window: &Range<Timestamp>,
) -> Option<Range<Timestamp>> {
    let weight = |it: &Demand| {
        sketch.share_of(&it.class.shape.request) * f64::from(it.gangs * it.together) * it.length.0 as f64
    };
    let needed = sequence.iter().fold(0, |sum: u64, it| sum.saturating_add(it.length.0));
    let slack = (window.end - window.start).0.checked_sub(needed)? / ReservationSpec::STEP.0;
    let own = slack as f64 * (weight(&sequence[0]) / sequence.iter().map(weight).sum::<f64>());
    Some(window.start..window.start + sequence[0].length + Span(own as u64 * ReservationSpec::STEP.0))
}

pub(super) fn spread(sketch: &mut Sketch<'_>, demand: &Demand, window: &Range<Timestamp>) -> Option<()> {
    let periods = ((window.end - window.start).0 / demand.length.0).min(PERIODS);
    let batch = (u64::from(demand.gangs).checked_div(periods)? / SMOOTHNESS).max(1) as u32;
    let priced = |sketch: &Sketch<'_>, start| Reverse((sketch.cost(start..start + demand.length), start));
    let starts = (0..periods).map(|number| window.start + Span(number * demand.length.0));
    let mut cheapest: BinaryHeap<_> = starts.map(|start| priced(sketch, start)).collect();
    let mut left = demand.gangs;
    while left > 0 {
        let Reverse((cost, start)) = cheapest.pop().filter(|_| !sketch.is_exhausted())?;
        // All the batches that it would win in a row go together, as each look at a busy period is dear.
        let lead = cheapest.peek().map_or(u128::MAX, |Reverse((next, _))| next - cost);
        let batches =
            sketch.cost_of(demand, batch).map_or(1, |each| (lead / each).clamp(1, left.into()) as u32);
        let seated = sketch.seat(demand, start, batch.saturating_mul(batches).min(left));
        left -= seated;
        cheapest.extend((seated > 0 && left > 0).then(|| priced(sketch, start)));
    }
    Some(())
}
