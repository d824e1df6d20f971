//! What one booking holds on one node at one moment, and who must go for its work to use that.

use std::{borrow::Cow, cmp::Reverse, collections::BTreeSet, ops::Range};

use muster_ledger::{Booking, Class, Command, Job, Ledger, Node, Occupant, Room, Running, STOP_MARGIN, Slot};
use muster_model::{JobId, NodeId, ReservationId, Resources, Shape, Span, Ticket, Timestamp};

use crate::{claim::Part, gang::Spot, round::Round};

/// For this long after a slot begins, what has overstayed another booking gets no time to linger.
const HANDOVER: Span = Span::seconds(2);
/// A task is warned within its own booking only if that takes no more than one part in so many of it.
const WARNING_PART: u64 = 10;

/// Room that a booking's tasks are to have on a node.
#[derive(Clone, Debug)]
pub(super) struct Want {
    booking: ReservationId,
    job: JobId,
    shape: Shape,
    tasks: u32,
    until: Timestamp,
    /// Whether they cannot be evicted.
    is_firm: bool,
}

#[derive(Debug)]
pub(super) struct Site<'a> {
    pub id: NodeId,
    node: &'a Node,
    booking: &'a Booking,
    time: Timestamp,
    /// What the booking holds here and does not use yet.
    seat: Resources,
    /// What is left of that if nobody is evicted, and if all are that may be.
    rooms: [Room; 2],
    /// What the group whose turn it is must leave to later bookings.
    barred: Resources,
    /// The attempts that will be gone anyway.
    leaving: BTreeSet<Ticket>,
    /// Those that may be evicted, and once the victims are chosen, those.
    candidates: Vec<Occupant<'a>>,
    /// What earlier moments want here that lasts until this one.
    earlier: Vec<Want>,
    wants: Vec<Want>,
}

impl<'a> Site<'a> {
    pub fn all_of(round: &Round<'a>, booking: &'a Booking, time: Timestamp) -> Vec<Self> {
        let seats = booking.seats(time).into_iter();
        seats.filter_map(|(id, seat)| Self::new(round, booking, time, id, seat)).collect()
    }

    fn new(
        round: &Round<'a>,
        booking: &'a Booking,
        time: Timestamp,
        id: NodeId,
        seat: Resources,
    ) -> Option<Self> {
        let node = round.ledger.node(id).filter(|node| node.is_bookable())?;
        let earlier = round.promises.wants.get(&id).into_iter().flatten().filter(|want| want.until > time);
        let leaving = round.promises.doomed.get(&id).cloned().unwrap_or_default();
        let (rooms, barred, candidates, wants) = Default::default();
        let mut site = Self {
            id,
            node,
            booking,
            time,
            seat,
            rooms,
            barred,
            leaving,
            candidates,
            earlier: earlier.cloned().collect(),
            wants,
        };
        round.ledger.occupants(id, node, round.now).into_iter().for_each(|it| site.sort(it, round));
        for want in site.earlier.iter().filter(|want| want.booking == booking.id) {
            site.seat.subtract(node.charge(&want.shape), want.tasks);
        }
        site.rooms = [&[][..], &site.candidates].map(|gone| {
            let mut room = site.room_without(gone.iter());
            room.narrow(&site.seat, &Resources::default());
            room
        });
        Some(site)
    }

    fn sort(&mut self, it: Occupant<'a>, round: &Round<'_>) {
        let (now, group) = (round.now, it.running.group().number);
        let is_own = it.job.booking.as_ref() == Some(&self.booking.id);
        let loses_cover = !is_own && it.booked_until.is_some_and(|until| until <= self.time);
        // What cannot be warned in time is stopped only when its own booking is over.
        let is_stopped_later = loses_cover && it.job.may_be_evicted(group) && !self.may_warn(&it, round);
        // One that is being evicted for a later moment may still be here at this one.
        let is_evicted =
            it.running.evicted_at.is_some() && (is_own || self.time > now && !self.is_too_late_for(&it, now));
        if is_evicted || it.gone_by(now) <= self.time || is_stopped_later {
            self.leaving.insert(it.running.ticket());
        } else if is_own {
            self.seat.subtract(&it.lane.each, 1);
        } else if (it.booked_until.is_none() || loses_cover)
            && it.job.may_be_evicted(group)
            && !self.leaving.contains(&it.running.ticket())
        {
            self.candidates.push(it);
        }
    }

    /// Whether an attempt is to have its grace at the end of its own booking. One whose time limit comes
    /// by then is left to finish.
    fn may_warn(&self, it: &Occupant<'_>, round: &Round<'_>) -> bool {
        let group = it.running.group().number;
        let own = it.job.booking.as_ref().and_then(|id| round.ledger.booking(id).ok());
        let limit = it.job.group_spec(group).time;
        own.is_some_and(|own| has_time_to_warn(own, it.job, group))
            && limit.is_none_or(|limit| it.running.since + limit > self.time + STOP_MARGIN)
            && !self.is_too_late_for(it, round.now)
    }

    /// Keeps a group out of room that it could neither leave nor be evicted from before another booking.
    pub fn open_to(&mut self, ledger: &Ledger, job: &Job, group: u32) {
        let mut end = job.all_gone_by(group, self.time);
        if job.may_be_evicted(group) {
            let warned = self.time + job.time_to_evict(group);
            end = if has_time_to_warn(self.booking, job, group) { end.min(warned) } else { self.time };
        }
        let own_end = |(during, slot): (Range<Timestamp>, &Slot)| {
            (slot.node == Some(self.id) && during.contains(&self.time)).then_some(during.end)
        };
        self.barred = match self.booking.current_slots().filter_map(own_end).min() {
            Some(own_end) if own_end < end => {
                ledger.barred(self.booking, (self.id, self.node), self.time..end)
            }
            _ => Resources::default(),
        };
        if !self.barred.is_empty() {
            let is_own_and_firm = |want: &&Want| want.is_firm && want.booking == self.booking.id;
            for want in self.earlier.iter().chain(&self.wants).filter(is_own_and_firm) {
                self.barred.add(self.node.charge(&want.shape), want.tasks);
            }
        }
    }

    fn room(&self, evicting: bool) -> Cow<'_, Room> {
        let mut room = Cow::Borrowed(&self.rooms[usize::from(evicting)]);
        if !self.barred.is_empty() {
            room.to_mut().narrow(self.node.capacity(), &self.barred);
        }
        room
    }

    pub fn is_full(&self) -> bool {
        self.rooms[1].free.cpus.0 == 0
    }

    pub fn is_wanted(&self) -> bool {
        !self.wants.is_empty()
    }

    pub fn room_for(&self, class: &Class, evicting: bool) -> u32 {
        let is_able = self.node.admits(class).is_ok() && self.seat.covers(self.node.charge(&class.shape));
        let holds = |room: &Room| self.node.holds(&class.shape, room).unwrap_or(0);
        if is_able { holds(&self.room(evicting)).min(holds(&self.rooms[1])) } else { 0 }
    }

    pub fn spot(&self, evicting: bool) -> Spot<'a> {
        Spot { id: self.id, node: self.node, room: self.room(evicting).into_owned() }
    }

    pub fn take(&mut self, job: &Job, part: &Part, tasks: u32) {
        let here = self
            .booking
            .current_slots()
            .filter(|(during, slot)| during.contains(&self.time) && slot.node == Some(self.id));
        let is_firm = !job.may_be_evicted(part.group.number);
        // What cannot be evicted may outlast its slot, and the next booking must clear room beside it.
        let stays = if is_firm { job.gone_by(part.group.number, self.time) } else { self.time };
        let until = here.map(|(during, _)| during.end).fold(stays, Ord::max);
        let want = Want {
            booking: self.booking.id.clone(),
            job: part.group.job,
            shape: part.class.shape.clone(),
            tasks,
            until,
            is_firm,
        };
        if !self.barred.is_empty() {
            self.barred.add(self.node.charge(&want.shape), tasks);
        }
        self.rooms.iter_mut().for_each(|room| _ = want.take_from(self.node, room));
        self.wants.push(want);
    }

    /// Keeps, of the candidates, the fewest whose going makes room for all that is wanted.
    pub fn choose_victims(&mut self, round: &Round<'_>) {
        let mut candidates = std::mem::take(&mut self.candidates);
        if self.has_room_without([].iter()) {
            return;
        }
        let harm = |it: &Occupant<'_>| {
            let is_going = it.running.evicted_at.is_some() && self.time == round.now;
            let delays = !is_going && self.is_too_late_for(it, round.now) && !self.overstays(it, round.now);
            (delays, it.running.evicted_at.is_none(), it.booked_until.is_some(), it.job.is_one_piece())
        };
        let size = |it: &Occupant<'_>| (it.lane.each.share_of(self.node.capacity()) * 1e6) as u64;
        candidates.sort_by_key(|it| {
            (harm(it), Reverse(size(it)), Reverse((it.running.since, it.running.ticket())))
        });
        let counts: Vec<_> = (0..candidates.len()).collect();
        let needed = counts.partition_point(|&count| !self.has_room_without(candidates[..count].iter()));
        let Some(worst) = candidates[..needed].last().map(harm) else { return };
        // If one alone will do, it is the smallest, and then the one that has run for the shortest time.
        let alone =
            candidates.iter().filter(|&it| harm(it) <= worst && self.has_room_without([it].into_iter()));
        if let Some(&alone) = alone.min_by_key(|it| (harm(it), size(it))) {
            return self.candidates = vec![alone];
        }
        candidates.truncate(needed);
        for at in (0..needed).rev() {
            if self.has_room_without(candidates[..at].iter().chain(&candidates[at + 1..])) {
                candidates.remove(at);
            }
        }
        self.candidates = candidates;
    }

    pub fn has_victims_due(&self, now: Timestamp) -> bool {
        self.candidates.iter().any(|it| it.running.evicted_at.is_none() && self.eviction_time(it, now) <= now)
    }

    /// Evicts the victims whose time has come, and keeps the room that is wanted from being lent again.
    pub fn clear(self, round: &mut Round<'a>) {
        let (mut due, now) = ([BTreeSet::new(), BTreeSet::new()], round.now);
        for victim in &self.candidates {
            let overstayed = self.overstays(victim, now);
            match self.eviction_time(victim, now) {
                _ if victim.running.evicted_at.is_some() => {}
                time if time > now => round.wake_by(time),
                _ => _ = due[usize::from(overstayed)].insert(victim.running.ticket()),
            }
            round.doom(self.id, victim);
        }
        for (tickets, overstayed) in due.into_iter().zip([false, true]).filter(|(it, _)| !it.is_empty()) {
            let victims = [(self.id, tickets)].into();
            round.commands.push(Command::Reclaim { job: self.wants[0].job, victims, overstayed });
        }
        let mut spare = self.room_without(self.candidates.iter());
        self.wants.iter().for_each(|want| _ = want.take_from(self.node, &mut spare));
        round.promises.spare.entry(self.id).or_default().push((self.time, spare.free));
        round.promises.wants.entry(self.id).or_default().extend(self.wants);
    }

    /// Whether an attempt's grace would reach past this moment even if it were evicted `now`.
    fn is_too_late_for(&self, it: &Occupant<'_>, now: Timestamp) -> bool {
        it.running.evicted_at.unwrap_or(now) + it.job.time_to_evict(it.running.group().number)
            > self.time + STOP_MARGIN
    }

    /// Whether an attempt has come from a booking of its own, too late to have its grace before this one
    /// begins. It runs until then.
    fn overstays(&self, it: &Occupant<'_>, now: Timestamp) -> bool {
        let has_just_begun = |(during, _): (Range<Timestamp>, _)| {
            during.start <= self.time && self.time - during.start < HANDOVER
        };
        it.job.recipe.spec.reservation.is_some()
            && self.is_too_late_for(it, now)
            && self.booking.current_slots().any(has_just_begun)
    }

    fn eviction_time(&self, victim: &Occupant<'_>, now: Timestamp) -> Timestamp {
        let lead = victim.job.time_to_evict(victim.running.group().number);
        if self.overstays(victim, now) { self.time } else { Timestamp(self.time.0.saturating_sub(lead.0)) }
    }

    /// The room at this moment, before what is wanted for it, if those attempts were gone too.
    fn room_without<'o>(&self, gone: impl Iterator<Item = &'o Occupant<'a>>) -> Room
    where
        'a: 'o,
    {
        let gone: BTreeSet<_> = gone.map(|it| it.running.ticket()).collect();
        let stays = |it: &&Running| !self.leaving.contains(&it.ticket()) && !gone.contains(&it.ticket());
        let mut room = self.node.room_with(|lane| lane.running().filter(stays).count() as u32);
        self.earlier.iter().for_each(|want| _ = want.take_from(self.node, &mut room));
        room
    }

    fn has_room_without<'o>(&self, gone: impl Iterator<Item = &'o Occupant<'a>>) -> bool
    where
        'a: 'o,
    {
        let mut room = self.room_without(gone);
        self.wants.iter().all(|want| want.take_from(self.node, &mut room))
    }
}

fn has_time_to_warn(booking: &Booking, job: &Job, group: u32) -> bool {
    booking.spec.stages.iter().all(|stage| job.time_to_evict(group).0 <= stage.duration.0 / WARNING_PART)
}

impl Want {
    /// Takes as much of it out of `room` as fits, and returns whether that was all.
    fn take_from(&self, node: &Node, room: &mut Room) -> bool {
        let tasks = node.holds(&self.shape, room).unwrap_or(0).min(self.tasks);
        node.take(&self.shape, tasks, room);
        tasks == self.tasks
    }
}

impl Round<'_> {
    /// Notes that an attempt is to make way, and with it the rest of its gang or service.
    fn doom(&mut self, node: NodeId, victim: &Occupant<'_>) {
        let members = self.ledger.running(victim.job.id).take_while(|_| victim.job.is_one_piece());
        for (node, running) in members.chain([(node, victim.running)]) {
            self.promises.doomed.entry(node).or_default().insert(running.ticket());
        }
    }
}
