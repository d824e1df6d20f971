//! Reservations: finding times for one, and keeping the promise.
//!
//! A request goes through `admission`, which has it planned on a `board` of the nodes. From then on
//! every round does what it takes to `keep` it, and a `shortage` of nodes has it `reseat`ed, scaled
//! down or suspended.

mod admission;
mod board;
mod clocks;
mod keep;
mod plan;
mod refusal;
mod reseat;
mod shortage;

use std::collections::BTreeSet;

use muster_ledger::Command;
use muster_model::{ReservationId, Timestamp};

pub(crate) use self::keep::{Promises, serve};
pub use self::{
    admission::{Admission, Request, admit},
    plan::Planner,
    shortage::scale,
};
use crate::{round::Round, vacancies::Vacancies};

/// What the scheduler remembers of bookings between rounds, to save work.
#[derive(Debug, Default)]
pub(crate) struct Keeper {
    /// The ledger's count of upheavals when the bookings' room was last reviewed.
    reviewed: Option<u64>,
    next_review: Option<Timestamp>,
    /// The bookings that have looked for idle nodes in place of evicting, by when that may be tried again.
    tried_moving: BTreeSet<(Timestamp, ReservationId)>,
}

impl Keeper {
    /// The first part of a round.
    pub fn attend(&mut self, round: &mut Round<'_>, vacancies: &mut Vacancies) {
        let (ledger, now) = (round.ledger, round.now);
        let Some(first) = ledger.bookings_by_due().next() else { return };
        match first.due <= now {
            true => round.commands.push(Command::Tick),
            false => round.wake_by(first.due),
        }
        if self.reviewed.replace(ledger.upheavals()) != Some(ledger.upheavals())
            || self.next_review.is_some_and(|due| due <= now)
        {
            let (moves, next_review) = shortage::review(ledger, now);
            self.next_review = next_review;
            round.rearrange(moves);
        }
        self.next_review.into_iter().for_each(|due| round.wake_by(due));
        self.tried_moving.retain(|&(until, _)| until > now);
        serve(round, vacancies, |booking| self.tried_moving.insert((booking.due, booking.id.clone())));
    }
}
