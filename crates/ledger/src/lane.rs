//! Equal allocations on one node, and the tickets that they serve in order.

use std::{
    collections::{BTreeSet, VecDeque},
    ops::Range,
};

use minicbor::{Decode, Encode};
use muster_model::{AttemptState, Binding, Ending, GroupId, JobId, Resources, Ticket, Tickets, Timestamp};

use crate::{Class, Tenancy};

/// The allocations that a node has set aside for one class of task.
///
/// The agent starts a lane's tickets in order, one to an allocation. So the ledger knows without
/// being told that the oldest open tickets run and the rest are *successors*, which hold nothing.
/// When an attempt ends, the next successor takes its allocation over; if there is none, the
/// allocation is freed.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Lane {
    /// What each of its tasks asks for.
    #[n(0)]
    pub class: Class,
    /// One for each allocation, in order of ticket.
    #[n(1)]
    running: VecDeque<Running>,
    /// The successors, in order of ticket.
    #[n(2)]
    queue: VecDeque<Held>,
    /// Successors below this ticket have been asked for back.
    #[n(3)]
    recalled_below: Ticket,
    /// What each allocation holds.
    #[n(4)]
    pub each: Resources,
    /// Its devices and cores. A lane that has any has one allocation.
    #[n(5)]
    pub binding: Binding,
    /// Present if it is a service's process, which is then its one allocation.
    #[n(6)]
    pub tenancy: Option<Tenancy>,
}

/// A ticket that holds an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Running {
    #[n(0)]
    pub(crate) held: Held,
    /// When the ledger learnt that it had the allocation.
    #[n(1)]
    pub since: Timestamp,
    /// The job that it is being stopped for.
    #[n(2)]
    pub evicted_for: Option<JobId>,
    /// When that was ordered.
    #[n(3)]
    pub evicted_at: Option<Timestamp>,
}

/// Consecutive tickets for consecutive tasks of a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Held {
    #[n(0)]
    pub tickets: Tickets,
    #[n(1)]
    pub group: GroupId,
    #[n(2)]
    pub position: u32,
    #[n(3)]
    pub attempt: u32,
}

/// Tickets taken out of a lane.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Taken {
    Running(Running),
    Queued(Held),
}

impl Held {
    pub fn positions(self) -> Range<u32> {
        self.position..self.position + self.tickets.count
    }

    /// Those of the tickets from `first` up to `end`, if there are any.
    fn within(self, first: Ticket, end: Ticket) -> Option<Self> {
        let (first, end) = (first.max(self.tickets.first), end.min(self.tickets.end()));
        (first < end).then(|| Self {
            tickets: Tickets { first, count: (end.0 - first.0) as u32 },
            position: self.position + (first.0 - self.tickets.first.0) as u32,
            ..self
        })
    }
}

impl Running {
    /// Its ticket.
    pub fn ticket(&self) -> Ticket {
        self.held.tickets.first
    }

    /// Its task's group.
    pub fn group(&self) -> GroupId {
        self.held.group
    }

    /// Its task's position.
    pub fn position(&self) -> u32 {
        self.held.position
    }

    /// Its attempt's number.
    pub fn attempt(&self) -> u32 {
        self.held.attempt
    }
}

impl Taken {
    /// A node knows only that it stopped an attempt, and the ledger knows why. A gang's member may
    /// fail for want of a peer that was stopped sooner, which is the eviction's doing too.
    pub fn explain(self, ending: Ending, is_member: bool) -> Ending {
        let is_stopped =
            ending.state == AttemptState::Cancelled || (is_member && ending.state == AttemptState::Failed);
        match self {
            Self::Running(Running { evicted_for: Some(job), .. }) if is_stopped => {
                Ending { state: AttemptState::Evicted, ..ending }
                    .because(format!("evicted to make room for job {job}"))
            }
            _ => ending,
        }
    }

    pub fn held(self) -> Held {
        match self {
            Self::Running(Running { held, .. }) | Self::Queued(held) => held,
        }
    }
}

impl Lane {
    pub(crate) fn new(class: Class, each: Resources, binding: Binding) -> Self {
        Self {
            class,
            each,
            binding,
            running: VecDeque::with_capacity(1),
            queue: VecDeque::new(),
            recalled_below: Ticket(0),
            tenancy: None,
        }
    }

    /// How many allocations it has.
    pub fn width(&self) -> u32 {
        self.running.len() as u32
    }

    /// Its slot, if it is a worker.
    pub fn slot(&self) -> Option<u32> {
        self.tenancy?.slot
    }

    /// Whether it is a process of a service that has no time limit.
    pub fn is_endless(&self) -> bool {
        self.tenancy.is_some_and(|tenancy| tenancy.is_endless)
    }

    /// The tickets that hold its allocations.
    pub fn running(&self) -> impl Iterator<Item = &Running> {
        self.running.iter()
    }

    /// The same in batches of one group that got their allocations together: the first of each, and
    /// how many there are. A gang's lane is one batch, however wide.
    pub fn batches(&self) -> impl Iterator<Item = (&Running, u32)> {
        let mut next = 0;
        std::iter::from_fn(move || {
            let (start, first) = (next, self.running.get(next)?);
            let is_alike = |other: &&Running| (other.group(), other.since) == (first.group(), first.since);
            next = match self.class.gang {
                Some(_) => self.running.len(),
                None => start + self.running.range(start..).take_while(is_alike).count(),
            };
            Some((first, (next - start) as u32))
        })
    }

    /// Its successors: their groups, and how many of each.
    pub fn successors(&self) -> impl Iterator<Item = (GroupId, u32)> {
        self.queue.iter().map(|held| (held.group, held.tickets.count))
    }

    /// Whether any of its attempts is being evicted, so that a successor would take the room that is wanted.
    pub fn is_being_cleared(&self) -> bool {
        self.running.iter().any(|running| running.evicted_for.is_some())
    }

    /// Whether it has successors that have not been asked for back.
    pub fn has_successors_to_recall(&self) -> bool {
        self.queue.back().is_some_and(|last| last.tickets.end() > self.recalled_below)
    }

    /// Whether `ticket`, which is one of its own, has been asked for back.
    pub(crate) fn has_recalled(&self, ticket: Ticket) -> bool {
        ticket < self.recalled_below
    }

    /// What [`Self::take`] would take.
    pub(crate) fn find(&self, tickets: Tickets) -> Option<Held> {
        let queued = self.queue.get(self.queue.partition_point(|held| held.tickets.end() <= tickets.first));
        let running = self.running.get(self.running.partition_point(|it| it.ticket() < tickets.first));
        let mut nearest = queued.into_iter().chain(running.map(|running| &running.held));
        nearest.find_map(|held| held.within(tickets.first, tickets.end()))
    }

    /// Every open ticket, in order.
    pub(crate) fn open(&self) -> impl Iterator<Item = Held> {
        self.running.iter().map(|running| running.held).chain(self.queue.iter().copied())
    }

    pub(crate) fn enqueue(&mut self, held: Held) {
        self.queue.push_back(held);
    }

    /// How many runs of successors it has, for each allocation.
    pub(crate) fn queued(&self) -> usize {
        self.queue.len() / self.running.len().max(1)
    }

    /// Gives the next successor an allocation, and returns it.
    pub(crate) fn promote(&mut self, now: Timestamp) -> Option<Held> {
        let held = self.take_queued(Tickets::one(self.queue.front()?.tickets.first))?;
        if self.queue.is_empty() {
            // Most lanes never have a successor, and a large cluster has very many.
            self.queue = VecDeque::new();
        }
        self.running.push_back(Running { held, since: now, evicted_for: None, evicted_at: None });
        Some(held)
    }

    /// Notes that those of `tickets` that run here are being stopped for `job`.
    pub(crate) fn evict(&mut self, tickets: &BTreeSet<Ticket>, job: JobId, now: Timestamp) {
        for running in self.running.iter_mut().filter(|running| tickets.contains(&running.ticket())) {
            running.evicted_for = Some(job);
            running.evicted_at.get_or_insert(now);
        }
    }

    /// Notes that the successors are asked for back, and returns their tickets.
    pub(crate) fn recall(&mut self) -> Vec<Tickets> {
        self.recalled_below = self.queue.back().map_or(self.recalled_below, |last| last.tickets.end());
        self.queue.iter().map(|held| held.tickets).collect()
    }

    /// Forgets that successors were asked for back, as a node that connects anew has.
    pub(crate) fn forget_recalls(&mut self) {
        self.recalled_below = Ticket(0);
    }

    /// Takes out some open tickets among `tickets`, successors first, so that none of them is
    /// promoted on the way out.
    pub(crate) fn take(&mut self, tickets: Tickets) -> Option<Taken> {
        if let Some(held) = self.take_queued(tickets) {
            return Some(Taken::Queued(held));
        }
        let at = self.running.partition_point(|running| running.ticket() < tickets.first);
        self.running.get(at).filter(|running| tickets.contains(running.ticket()))?;
        self.running.remove(at).map(Taken::Running)
    }

    fn take_queued(&mut self, tickets: Tickets) -> Option<Held> {
        let at = self.queue.partition_point(|held| held.tickets.end() <= tickets.first);
        let whole = *self.queue.get(at)?;
        let taken = whole.within(tickets.first, tickets.end())?;
        let before = whole.within(Ticket(0), tickets.first);
        match whole.within(tickets.end(), Ticket(u64::MAX)) {
            Some(after) => self.queue[at] = after,
            None => drop(self.queue.remove(at)),
        }
        if let Some(before) = before {
            self.queue.insert(at, before);
        }
        Some(taken)
    }
}
