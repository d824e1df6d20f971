//! Finds times and nodes for a reservation's stages, one stage after another.

mod flatten;
mod sketch;
mod walk;

use std::ops::Range;

use muster_ledger::{AccountId, Class, Displace, Outlook, Slot};
use muster_model::{Preference, ReservationSpec, Span, StageOrder, Timestamp};

use self::sketch::Sketch;

/// How times are chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Planner {
    /// Where the queue is least booked, and failing that as [`Self::Greedy`].
    Flattening,
    /// Each gang as near the preferred end of the window as it fits.
    Greedy,
}

/// What to plan, and under which rules.
#[derive(Clone, Copy, Debug)]
pub(super) struct Brief<'a> {
    pub outlook: &'a Outlook<'a>,
    pub spec: &'a ReservationSpec,
    pub account: AccountId,
    pub displace: Displace,
    /// Whether the limit on what one user holds at once applies.
    pub is_limited: bool,
}

/// A stage as the planner sees it.
#[derive(Debug)]
struct Demand {
    stage: u32,
    class: Class,
    gangs: u32,
    together: u32,
    length: Span,
}

impl Brief<'_> {
    /// Slots for the whole reservation.
    pub fn plan(&self, planner: Planner) -> Option<Vec<Slot>> {
        let is_gapless =
            |slots: &Vec<Slot>| self.spec.order != StageOrder::OrderNoGap || first_gap(slots).is_none();
        let flattened = (planner == Planner::Flattening).then(|| self.lay_out(planner).filter(is_gapless));
        flattened.flatten().or_else(|| self.lay_out(Planner::Greedy).filter(is_gapless))
    }

    /// The same by one planner alone, and whatever gaps that leaves.
    pub fn lay_out(&self, planner: Planner) -> Option<Vec<Slot>> {
        let mut demands: Vec<_> = (0..)
            .zip(&self.spec.stages)
            .map(|(stage, it)| Demand {
                stage,
                class: Class::of_stage(self.account, it),
                gangs: it.tasks() / it.together(),
                together: it.together(),
                length: it.length(),
            })
            .collect();
        if self.spec.prefer == Preference::Late {
            demands.reverse();
        }
        match self.spec.order {
            StageOrder::Any => demands.chunks(1).find_map(|only| self.lay_out_all(only, planner)),
            _ => self.lay_out_all(&demands, planner),
        }
    }

    fn lay_out_all(&self, demands: &[Demand], planner: Planner) -> Option<Vec<Slot>> {
        let (mut sketch, mut window) = (Sketch::new(self), self.outlook.window.clone());
        let is_sequence = self.spec.order.is_sequence();
        for (at, demand) in demands.iter().enumerate() {
            match planner {
                Planner::Greedy => greedily(&mut sketch, demand, &window)?,
                Planner::Flattening => {
                    let own = if is_sequence {
                        flatten::turn_of(&sketch, &demands[at..], &window)?
                    } else {
                        window.clone()
                    };
                    flatten::spread(&mut sketch, demand, &own)?;
                }
            }
            if is_sequence {
                window.start = sketch.end();
            }
        }
        Some(sketch.into_slots())
    }
}

fn greedily(sketch: &mut Sketch<'_>, demand: &Demand, window: &Range<Timestamp>) -> Option<()> {
    let (mut start, mut left) = (window.start, demand.gangs);
    while start + demand.length <= window.end && !sketch.is_exhausted() {
        left -= sketch.seat(demand, start, left);
        if left == 0 {
            return Some(());
        }
        start = sketch.next_chance(demand, start)?;
    }
    None
}

/// The first idle time between slots, which are in order of start.
pub(super) fn first_gap(slots: &[Slot]) -> Option<Range<Timestamp>> {
    let mut end = slots.first()?.during.end;
    slots.iter().find_map(|Slot { during, .. }| {
        let gap = end..during.start;
        end = end.max(during.end);
        (!gap.is_empty()).then_some(gap)
    })
}
