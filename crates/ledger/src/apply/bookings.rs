//! Bookings coming and going, and the passing of their time.

use std::collections::BTreeMap;

use muster_model::{
    ReservationId, ReservationSpec, UserId,
    api::{EventKind, Problem, ProblemCode, Subject},
};

use crate::{Booking, Command, Effects, Ledger, Move, Note, Proposal, Reply, Slot};

/// Bounds the work of one command. The scheduler sends another if more are due.
const BOOKINGS_PER_TICK: usize = 10_000;

impl Command {
    /// Whether it may take room away from bookings, or give it back.
    pub(super) fn is_upheaval(&self) -> bool {
        matches!(
            self,
            Self::Register(..)
                | Self::Lose(_)
                | Self::Drain(..)
                | Self::RemoveNode { .. }
                | Self::Devices(..)
                | Self::Quarantine(..)
                | Self::Revoke(_)
                | Self::Restore { .. }
                | Self::SetQueue(..)
                | Self::RemoveQueue(_)
        )
    }
}

impl Ledger {
    /// A proposal that no longer fits is outdated: it was checked when it was made.
    pub(super) fn book(&mut self, proposal: Proposal, effects: &mut Effects) -> Result<Reply, Problem> {
        if self.booking(&proposal.id).ok().map(|old| old.accepted) != proposal.replaces {
            return Ok(Reply::Outdated);
        }
        let booking = match self.vet(proposal) {
            Err(problem) if problem.code == ProblemCode::Conflict => return Ok(Reply::Outdated),
            vetted => vetted?,
        };
        self.retire(&booking.id);
        self.state.bookings.accepted = booking.accepted;
        self.indexes.calendar.add(&booking);
        self.enter(booking, false, effects);
        Ok(Reply::Done)
    }

    pub(super) fn relabel(
        &mut self,
        id: &ReservationId,
        spec: ReservationSpec,
        effects: &mut Effects,
    ) -> Result<Reply, Problem> {
        if !self.booking(id)?.spec.asks_the_same_as(&spec) {
            return Ok(Reply::Outdated);
        }
        spec.check().map_err(|fault| ProblemCode::Invalid.because(fault))?;
        let guests = self.guests_of(&spec)?;
        if let Some(booking) = self.withdraw(id) {
            self.enter(Booking { spec, guests, ..booking }, false, effects);
        }
        Ok(Reply::Done)
    }

    pub(super) fn unbook(&mut self, id: &ReservationId, effects: &mut Effects) -> Result<(), Problem> {
        self.booking(id)?;
        effects.notes.push(Note::new(Subject::Reservation(id.to_string()), EventKind::Removed));
        self.retire(id);
        self.attend_to_jobs(id, true, effects);
        Ok(())
    }

    pub(super) fn unbook_all_of(&mut self, user: UserId, effects: &mut Effects) -> Result<(), Problem> {
        let own = self.bookings().filter(|booking| booking.account.owner == user);
        let own: Vec<_> = own.map(|booking| booking.id.clone()).collect();
        own.iter().try_for_each(|id| self.unbook(id, effects))
    }

    /// Opens, closes, ends and forgets the bookings that are due.
    pub(super) fn tick(&mut self, effects: &mut Effects) {
        let now = self.time();
        let due = self.bookings_by_due().take_while(|booking| booking.due <= now).take(BOOKINGS_PER_TICK);
        for id in due.map(|booking| booking.id.clone()).collect::<Vec<_>>() {
            let Some(mut booking) = self.withdraw(&id) else { continue };
            if booking.has_ended() {
                self.indexes.calendar.remove(&booking);
            } else {
                let is_over = booking.advance(now);
                self.enter(booking, is_over, effects);
            }
        }
    }

    /// Makes all of the moves, unless a booking has been accepted since they were planned.
    pub(super) fn rearrange(&mut self, accepted: u64, moves: Vec<Move>, effects: &mut Effects) {
        let keeps_times = |it: &Move| {
            let old = self.booking(&it.id).ok().filter(|old| !old.has_ended());
            old.is_some_and(|old| times_of(&old.slots) == times_of(&it.slots))
                && it.slots.iter().all(|slot| slot.tasks > 0 && !slot.each.is_empty())
        };
        if accepted != self.bookings_accepted()
            || !moves.iter().all(keeps_times)
            || !self.has_room_for(&moves)
        {
            self.state.bookings.upheavals += 1;
            return;
        }
        for Move { id, slots, standing } in moves {
            let Some(old) = self.withdraw(&id) else { continue };
            self.indexes.calendar.remove(&old);
            let mut booking = Booking { slots, standing, ..old };
            let is_over = booking.advance(self.time());
            self.indexes.calendar.add(&booking);
            self.enter(booking, is_over, effects);
        }
    }

    /// Whether what the moves add to any node fits there, beside the bookings that stay as they are.
    fn has_room_for(&mut self, moves: &[Move]) -> bool {
        let old: BTreeMap<_, _> = moves
            .iter()
            .filter_map(|it| Some((&it.id, self.state.bookings.by_id.get(&it.id)?.clone())))
            .collect();
        old.values().for_each(|old| self.indexes.calendar.remove(old));
        let fits =
            moves.iter().all(|it| old.get(&it.id).is_some_and(|old| self.has_room_to_move(old, &it.slots)));
        old.values().for_each(|old| self.indexes.calendar.add(old));
        fits
    }

    /// Takes a booking out for good. What it has held still counts towards its owner's average.
    fn retire(&mut self, id: &ReservationId) {
        let Some(old) = self.withdraw(id) else { return };
        self.indexes.calendar.remove(&old);
        let (now, window) = (self.time(), self.queue(old.account.queue).reservations.average_window);
        let bookings = &mut self.state.bookings;
        let mut spent = bookings.spent.remove(&old.account).unwrap_or_default();
        spent.retain(|(time, _)| now - time.end < window);
        spent.extend(old.spent_by(now, window));
        bookings.spent.extend((!spent.is_empty()).then_some((old.account, spent)));
        bookings.upheavals += 1;
    }

    /// Takes a booking out of the state and the agenda, and leaves it in the calendar.
    fn withdraw(&mut self, id: &ReservationId) -> Option<Booking> {
        let booking = self.state.bookings.by_id.remove(id)?;
        self.indexes.agenda.remove(&booking);
        Some(Booking::clone(&booking))
    }

    fn enter(&mut self, booking: Booking, is_over: bool, effects: &mut Effects) {
        let (id, is_over) = (booking.id.clone(), is_over || booking.has_ended());
        self.indexes.agenda.add(&booking);
        self.state.bookings.by_id.insert(id.clone(), booking.into());
        self.attend_to_jobs(&id, is_over, effects);
    }
}

/// How many tasks of each stage have each time.
fn times_of(slots: &[Slot]) -> BTreeMap<impl Ord + use<>, u64> {
    let mut times = BTreeMap::new();
    for Slot { during, stage, tasks, .. } in slots {
        *times.entry((during.start, during.end, *stage)).or_default() += u64::from(*tasks);
    }
    times
}
