//! The scheduler's proposal to book, and the checks that it must pass.

use std::{borrow::Borrow, collections::BTreeMap, ops::Range};

use minicbor::{Decode, Encode};
use muster_model::{
    Amount, QueueId, ReservationId, ReservationSpec, Resource, Resources, Span, StageOrder, Timestamp,
    UserId,
    api::{DEFAULT_QUEUE, Problem, ProblemCode, ReservationState},
    limits,
};

use super::{
    Booking, Displace, Outlook, Recurrence, Scope, Slot, Standing,
    calendar::{OCCURRENCES, Pattern},
};
use crate::{AccountId, Class, Ledger, Timeline};

/// A reservation with the slots that the planner has found for it.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Proposal {
    /// Its id.
    #[n(0)]
    pub id: ReservationId,
    /// Who asks. A new one is theirs.
    #[n(1)]
    pub by: UserId,
    /// What is asked for.
    #[n(2)]
    pub spec: ReservationSpec,
    /// For an update, the [`Booking::accepted`] of what it replaces.
    #[n(3)]
    pub replaces: Option<u64>,
    /// When it was planned, which is what notice and grace are counted from.
    #[n(4)]
    pub planned: Timestamp,
    /// What it is to hold in its first occurrence.
    #[n(5)]
    pub slots: Vec<Slot>,
    /// Present if it repeats.
    #[n(6)]
    pub recurrence: Option<Recurrence>,
}

impl Ledger {
    /// Whose a reservation would be and in which queue, if it may be asked for there.
    pub fn account_for(
        &self,
        by: UserId,
        spec: &ReservationSpec,
        old: Option<&Booking>,
    ) -> Result<AccountId, Problem> {
        let invalid = |fault: String| ProblemCode::Invalid.because(format!("queue: {fault}"));
        let named = spec.queue.as_deref().map(|name| self.queue_named(name));
        let queue =
            named.or(old.map(|old| Ok(old.account.queue))).unwrap_or_else(|| self.queue_named(DEFAULT_QUEUE));
        let queue = queue.map_err(|problem| invalid(problem.message))?;
        let name = &self.queue(queue).name;
        if old.is_some_and(|old| old.account.queue != queue) {
            return Err(invalid(format!("a reservation cannot move to another queue; book anew in {name}")));
        }
        if !self.queue(queue).reservations.reservable {
            return Err(invalid(format!("{name} is not reservable, until an admin sets it --reservable")));
        }
        let owner = old.map_or(by, |old| old.account.owner);
        self.access().present_user(owner).map(|_| AccountId { owner, queue })
    }

    /// Which running work a booking that `by` asks for may displace.
    pub fn displacement(&self, by: UserId, queue: QueueId) -> Displace {
        match self.access().user(by).is_some_and(|user| user.admin) {
            true => Displace::Evictable,
            false => Displace::AfterNotice(by, self.queue(queue).reservations.notice),
        }
    }

    /// The users whom a reservation names.
    pub fn guests_of(&self, spec: &ReservationSpec) -> Result<std::collections::BTreeSet<UserId>, Problem> {
        let guests = spec.users.iter().map(|name| self.access().user_named(name)).collect::<Result<_, _>>();
        guests.map_err(|fault| ProblemCode::Invalid.because(format!("users: {fault}")))
    }

    /// The booking that a proposal would make. It is a conflict if there is no room for it.
    pub fn vet(&self, proposal: Proposal) -> Result<Booking, Problem> {
        let Proposal { id, by, spec, planned, slots, recurrence, .. } = proposal;
        let replaced = self.booking(&id).ok();
        let account = self.account_for(by, &spec, replaced)?;
        spec.check().map_err(|fault| ProblemCode::Invalid.because(fault))?;
        if replaced.is_none() && self.indexes.agenda.counts.get(&account) >= limits::RESERVATIONS_PER_USER {
            let limit = limits::RESERVATIONS_PER_USER;
            return Err(
                ProblemCode::TooLarge.because(format!("a user may have {limit} reservations in a queue"))
            );
        }
        // Each of them is laid out anew in every check of its nodes.
        let limit = limits::REPEATING_RESERVATIONS_PER_USER;
        if recurrence.is_some()
            && self.displacement(by, account.queue) != Displace::Evictable
            && self.calendar().repeating_besides(&id, Scope::Account(account)) >= limit
        {
            return Err(ProblemCode::TooLarge
                .because(format!("a user may have {limit} repeating reservations in a queue")));
        }
        let mut booking = Booking {
            guests: self.guests_of(&spec)?,
            arrival: spec.window(planned).start,
            accepted: self.bookings_accepted() + 1,
            recurrence: recurrence.map(Into::into),
            standing: Standing::Whole,
            occurrence: 0,
            state: ReservationState::Booked,
            due: planned,
            id,
            account,
            spec,
            slots,
        };
        if !self.is_as_asked(&booking) {
            return Err(ProblemCode::Invalid.because("the slots are not what the reservation asks for"));
        }
        self.check_room(
            &booking,
            by,
            &Outlook { replaced, ..Outlook::of(self, self.calendar(), &booking, planned) },
        )?;
        booking.advance(planned.max(self.time()));
        Ok(booking)
    }

    fn is_as_asked(&self, Booking { spec, slots, recurrence, arrival, account, .. }: &Booking) -> bool {
        let classes: Vec<_> = spec.stages.iter().map(|stage| Class::of_stage(*account, stage)).collect();
        let mut booked = BTreeMap::<usize, u64>::new();
        let is_sound = |Slot { during, stage, node, each, tasks }: &Slot| {
            let (stage, node) = (*stage as usize, self.node((*node)?)?);
            *booked.entry(stage).or_default() += u64::from(*tasks);
            let class = classes.get(stage).filter(|class| node.fit_ever(class).is_ok())?;
            let is_timely = *arrival <= during.start
                && during.end <= spec.deadline
                && during.end - during.start == spec.stages[stage].length();
            (*tasks > 0 && is_timely && node.charge(&class.shape) == each).then_some(())
        };
        let repeats_as_asked = recurrence.as_ref().map(|it| it.period) == spec.period()
            && recurrence.as_ref().is_none_or(|it| {
                it.is_sound()
                    && it.start == *arrival
                    && slots.iter().all(|slot| slot.during.end <= it.start + it.period)
            });
        slots.iter().map(is_sound).all(|verdict| verdict.is_some())
            && repeats_as_asked
            && slots.len() <= limits::RESERVATION_SLOTS
            && booked.len() == if spec.order == StageOrder::Any { 1 } else { classes.len() }
            && booked.iter().all(|(&stage, &tasks)| tasks == u64::from(spec.stages[stage].tasks()))
    }

    fn check_room(&self, booking: &Booking, by: UserId, outlook: &Outlook<'_>) -> Result<(), Problem> {
        let (queue, displace) = (booking.account.queue, self.displacement(by, booking.account.queue));
        for (scope, slots) in booking.charges_by_scope() {
            let (others, most) = match scope {
                Scope::Node(id) => match self.node(id).filter(|node| node.is_bookable()) {
                    Some(node) => (outlook.on_node(id, node, displace), node.capacity().clone()),
                    None => Default::default(),
                },
                Scope::Queue(_) => (outlook.booked(scope), self.bookable(queue)),
                Scope::Account(_) if displace == Displace::Evictable => continue,
                Scope::Account(_) => (outlook.booked(scope), self.bookable_by_one(queue)),
            };
            if let Some(time) = Slot::first_excess(&slots, others, &most) {
                return Err(ProblemCode::Conflict.because(format!("it would overbook {most} at {time}")));
            }
        }
        if displace == Displace::Evictable { Ok(()) } else { self.check_average(booking, outlook) }
    }

    /// Whether a booking that is not in the calendar has room on each node where `slots` give it more.
    /// Where it only stays, a shortage that is far off may be left.
    pub(crate) fn has_room_to_move(&self, booking: &Booking, slots: &[Slot]) -> bool {
        let key = |slot: &Slot| (slot.during.start, slot.stage, slot.node);
        let mut gains = BTreeMap::<_, i64>::new();
        for (slots, sign) in [(slots, 1), (&booking.slots[..], -1)] {
            slots
                .iter()
                .for_each(|slot| *gains.entry(key(slot)).or_default() += sign * i64::from(slot.tasks));
        }
        let mut by_node = BTreeMap::<_, Vec<_>>::new();
        for (node, slot) in slots.iter().filter_map(|slot| Some((slot.node?, slot))) {
            by_node.entry(node).or_default().push(slot);
        }
        let outlook = Outlook::of(self, self.calendar(), booking, self.time());
        by_node.into_iter().all(|(id, slots)| {
            let (gained, kept): (Vec<_>, Vec<_>) = slots.into_iter().partition(|&slot| gains[&key(slot)] > 0);
            gained.is_empty()
                || self.node(id).is_some_and(|node| {
                    let mut others = outlook.booked(Scope::Node(id));
                    kept.iter().for_each(|slot| others.book(slot.during.clone(), &slot.each, slot.tasks));
                    Slot::first_excess(&gained, others, node.capacity()).is_none()
                })
        })
    }

    fn check_average(&self, booking: &Booking, outlook: &Outlook<'_>) -> Result<(), Problem> {
        let queue = self.queue(booking.account.queue);
        let (part, window) = (queue.reservations.user_average, queue.reservations.average_window);
        let (held, all) =
            (self.holdings_around(booking, outlook, window), self.bookable(booking.account.queue));
        let used = booking.timeline(0).peak(Timestamp(0), Span(u64::MAX));
        let allowed = |resource: Resource<'_>| {
            u128::from(all.get(resource)) * u128::from(part.0) * u128::from(window.0) / 1_000
        };
        let is_over =
            |&(resource, _): &(Resource<'_>, u64)| held.heaviest(window, resource) > allowed(resource);
        let Some((resource, _)) = used.iter().find(is_over) else { return Ok(()) };
        let [average, most] = [held.heaviest(window, resource), allowed(resource)]
            .map(|integral| integral as f64 / window.0 as f64);
        Err(ProblemCode::Conflict.because(format!(
            "its owner would hold {} on average over {window}, and the limit for one user of queue {} is {} ({}%)",
            resource.describe(average.ceil() as u64),
            queue.name,
            resource.describe(most as u64),
            Amount(part.0 * 100),
        )))
    }

    /// All that the owner of a booking would hold, over every `window` that touches it.
    fn holdings_around(&self, booking: &Booking, outlook: &Outlook<'_>, window: Span) -> Timeline {
        let (scope, Range { start, end }) = (Scope::Account(booking.account), booking.extent(0));
        let sheet = self.calendar().sheet(scope).filter(|_| booking.recurrence.is_some());
        let last_changes = sheet.into_iter().flat_map(|sheet| {
            sheet
                .once
                .changes()
                .last()
                .into_iter()
                .chain(sheet.repeating.values().map(|it| it.recurrence.start))
        });
        let cycle = if booking.recurrence.is_some() { limits::RESERVATION_PERIOD } else { Span(0) };
        let during =
            Timestamp(start.0.saturating_sub(window.0))..last_changes.fold(end, Ord::max) + cycle + window;

        let (mut held, patterns) = outlook.others(scope, during.clone());
        patterns.iter().for_each(|pattern| pattern.lay(&mut held, &during));
        let elapsed = outlook.replaced.map(|old| old.spent_by(outlook.now, window)).unwrap_or_default();
        for (time, spent) in
            self.state.bookings.spent.get(&booking.account).into_iter().flatten().chain(&elapsed)
        {
            held.book(time.start.max(during.start)..time.end, spent, 1);
        }
        match booking.recurrence.clone() {
            Some(recurrence) => Pattern { recurrence, first: booking.timeline(0) }.lay(&mut held, &during),
            None => {
                booking.slots.iter().for_each(|slot| held.book(slot.during.clone(), &slot.each, slot.tasks))
            }
        }
        held
    }
}

impl Booking {
    /// What it has held in the `window` before `now`.
    pub(crate) fn spent_by(&self, now: Timestamp, window: Span) -> Vec<(Range<Timestamp>, Resources)> {
        let occurrences = if self.is_suspended() { 0 } else { OCCURRENCES };
        self.held_during(Timestamp(now.0.saturating_sub(window.0))..now, occurrences)
    }
}

impl Slot {
    /// The first moment at which `slots`, on top of what `others` hold, need more than the `most` there is.
    fn first_excess(
        slots: &[impl Borrow<Self>],
        mut others: Timeline,
        most: &Resources,
    ) -> Option<Timestamp> {
        let slots = || slots.iter().map(Borrow::<Self>::borrow);
        slots().for_each(|slot| others.book(slot.during.clone(), &slot.each, slot.tasks));
        let excess = |slot: &Self| {
            let is_over = |held: &Resources| slot.each.iter().any(|(it, _)| held.get(it) > most.get(it));
            others.spans(slot.during.clone()).find(|(_, held)| is_over(held)).map(|(time, _)| time.start)
        };
        slots().filter_map(excess).min()
    }
}
