//! The tickets that a node holds: waiting in their lanes, or running.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use muster_model::{Binding, Device, GroupId, JobId, LaneId, Span, StopReason, Ticket, Tickets, wire::Grant};

use super::{
    task::{Recipe, Task},
    ticket_set::{TicketSet, between},
};

/// A lane that has tickets waiting.
#[derive(Clone, Copy, Debug)]
pub struct Backlog<'a> {
    /// The lane.
    pub lane: LaneId,
    /// How many of its tickets may run at once.
    pub width: u32,
    /// How many more could run beside those that do.
    pub vacancies: u32,
    waiting: &'a VecDeque<Run>,
}

impl<'a> Backlog<'a> {
    /// The waiting tasks in the order in which they must start, without the first `skipped`.
    pub fn tasks(self, mut skipped: u32) -> impl Iterator<Item = Task> + 'a {
        self.waiting.iter().flat_map(move |run| {
            let skipped_here = skipped.min(run.tickets.count);
            skipped -= skipped_here;
            let tickets = run.tickets.first.0 + u64::from(skipped_here)..run.tickets.end().0;
            tickets.map(|ticket| run.task(Ticket(ticket)))
        })
    }

    /// Those of the waiting tasks that run in scratch folders, each with how many wait before it.
    pub fn staged(self) -> impl Iterator<Item = (u32, Task)> + 'a {
        let placed = self
            .waiting
            .iter()
            .scan(0, |next, run| Some((std::mem::replace(next, *next + run.tickets.count), run)));
        let staged = placed.filter(|(_, run)| run.recipe.launch.staging.is_some());
        staged.flat_map(|(first, run)| (first..).zip(run.tickets.iter().map(|ticket| run.task(ticket))))
    }

    pub(super) fn meets(self, tickets: &TicketSet) -> bool {
        self.waiting.iter().any(|run| tickets.inside(run.tickets).next().is_some())
    }

    /// Whether a waiting task of `group` has another time limit than `limit`.
    pub(super) fn differs_from(self, group: GroupId, limit: Option<Span>) -> bool {
        self.waiting.iter().any(|run| run.differs_from(group, limit))
    }
}

/// Consecutive waiting tickets of one grant. It is never empty.
#[derive(Clone, Debug)]
struct Run {
    tickets: Tickets,
    grant: Arc<Grant>,
    recipe: Arc<Recipe>,
}

impl Run {
    fn task(&self, ticket: Ticket) -> Task {
        Task { ticket, grant: self.grant.clone(), recipe: self.recipe.clone() }
    }

    fn differs_from(&self, group: GroupId, limit: Option<Span>) -> bool {
        self.grant.group == group && self.recipe.launch.time != limit
    }
}

#[derive(Debug, Default)]
struct Lane {
    width: u32,
    /// Unknown from when an earlier agent's attempt is adopted until it is granted again.
    binding: Option<Binding>,
    running: u32,
    waiting: VecDeque<Run>,
}

impl Lane {
    fn push(&mut self, whole: &Run, parts: Vec<Tickets>) {
        self.waiting.extend(parts.into_iter().map(|tickets| Run { tickets, ..whole.clone() }));
    }

    /// Tickets start in order but may be heard of out of order, so `ticket` is only near the front.
    fn remove(&mut self, ticket: Ticket) -> Option<Terms> {
        let at = self.waiting.iter().position(|run| run.tickets.contains(ticket))?;
        let run = &mut self.waiting[at];
        let terms =
            Terms { group: run.grant.group, number: run.grant.attempt, limit: run.recipe.launch.time };
        match (between(run.tickets.first, ticket), between(Ticket(ticket.0 + 1), run.tickets.end())) {
            (None, None) => drop(self.waiting.remove(at)),
            (Some(rest), None) | (None, Some(rest)) => run.tickets = rest,
            (Some(before), Some(after)) => {
                run.tickets = after;
                let before = Run { tickets: before, ..run.clone() };
                self.waiting.insert(at, before);
            }
        }
        Some(terms)
    }
}

/// A job's attempts of one number.
pub(super) type Round = (JobId, Option<u32>);

#[derive(Debug)]
struct Attempt {
    lane: LaneId,
    job: JobId,
    /// Unknown if an earlier agent started it.
    terms: Option<Terms>,
    /// Why it was first told to stop.
    stop: Option<StopReason>,
}

/// What an attempt runs under.
#[derive(Clone, Copy, Debug)]
struct Terms {
    group: GroupId,
    number: u32,
    limit: Option<Span>,
}

#[derive(Debug, Default)]
pub(super) struct Lanes {
    /// Only lanes with a ticket waiting or running.
    lanes: BTreeMap<LaneId, Lane>,
    /// The lanes with a ticket waiting and room to run it.
    ready: BTreeSet<LaneId>,
    running: BTreeMap<Ticket, Attempt>,
    /// Attempts that are still being stopped, and whose results nobody wants.
    disowned: BTreeSet<Ticket>,
}

impl Lanes {
    pub(super) fn grant(&mut self, grant: Grant, recipe: Arc<Recipe>, spent: &TicketSet) {
        let unspent = spent.outside(grant.tickets);
        self.change(grant.lane, |lane| {
            lane.width = grant.width;
            lane.binding.get_or_insert_with(|| grant.binding.clone());
            lane.push(&Run { tickets: grant.tickets, grant: grant.into(), recipe }, unspent);
        });
    }

    pub(super) fn start_next(&mut self) -> Option<Task> {
        let run = self.lanes[self.ready.first()?].waiting.front()?;
        let task = run.task(run.tickets.first);
        self.start(task.lane(), task.ticket, task.job());
        Some(task)
    }

    pub(super) fn start(&mut self, lane: LaneId, ticket: Ticket, job: JobId) -> bool {
        if self.running.contains_key(&ticket) {
            return false;
        }
        let terms = self.change(lane, |lane| {
            lane.running += 1;
            lane.remove(ticket)
        });
        self.running.insert(ticket, Attempt { lane, job, terms, stop: None });
        terms.is_some()
    }

    /// Returns the attempt's job and number if its result is wanted.
    pub(super) fn finish(&mut self, ticket: Ticket) -> Option<Round> {
        self.disowned.remove(&ticket);
        let attempt = self.running.remove(&ticket)?;
        self.change(attempt.lane, |lane| lane.running -= 1);
        Some((attempt.job, attempt.terms.map(|terms| terms.number)))
    }

    /// Notes why those of `tickets` that run are to be stopped, and returns them.
    pub(super) fn stop(&mut self, tickets: &TicketSet, reason: StopReason) -> Vec<Ticket> {
        let mut stopped = Vec::new();
        for (&ticket, attempt) in self.running.iter_mut().filter(|(ticket, _)| tickets.contains(**ticket)) {
            attempt.stop.get_or_insert(reason);
            stopped.push(ticket);
        }
        stopped
    }

    pub(super) fn stop_reason(&self, ticket: Ticket) -> Option<StopReason> {
        self.running.get(&ticket)?.stop
    }

    /// Gives the tasks of `group` that time limit. Returns the attempts that may have had another.
    pub(super) fn limit(&mut self, group: GroupId, limit: Option<Span>) -> Vec<Ticket> {
        let waiting = self.lanes.values_mut().flat_map(|lane| &mut lane.waiting);
        for run in waiting.filter(|run| run.differs_from(group, limit)) {
            run.recipe = run.recipe.with_limit(limit);
        }
        let mut affected = Vec::new();
        for (&ticket, attempt) in self.running.iter_mut().filter(|(_, attempt)| attempt.job == group.job) {
            match &mut attempt.terms {
                Some(terms) if terms.group != group || terms.limit == limit => continue,
                Some(terms) => terms.limit = limit,
                None => {}
            }
            affected.push(ticket);
        }
        affected
    }

    pub(super) fn may_hold(&self, device: &Device) -> bool {
        let names_it = |binding: &Binding| {
            binding.devices.iter().any(|share| share.resource == device.resource && share.id == device.id)
        };
        self.has_disowned() || self.lanes.values().any(|lane| lane.binding.as_ref().is_none_or(names_it))
    }

    /// Removes and returns those of `tickets` that are waiting.
    pub(super) fn take_waiting(&mut self, tickets: &TicketSet) -> Vec<Tickets> {
        let affected: Vec<_> = self.backlogs().filter(|it| it.meets(tickets)).map(|it| it.lane).collect();
        let mut taken = Vec::new();
        for id in affected {
            self.change(id, |lane| {
                for run in std::mem::take(&mut lane.waiting) {
                    taken.extend(tickets.inside(run.tickets));
                    lane.push(&run, tickets.outside(run.tickets));
                }
            });
        }
        taken
    }

    /// Drops every waiting ticket, and disowns the attempts that are not `open`. Returns all that
    /// are disowned.
    pub(super) fn keep_only(&mut self, open: &TicketSet) -> Vec<Ticket> {
        for id in self.backlogs().map(|backlog| backlog.lane).collect::<Vec<_>>() {
            self.change(id, |lane| lane.waiting.clear());
        }
        for ticket in self.running().filter(|&ticket| !open.contains(ticket)).collect::<Vec<_>>() {
            self.finish(ticket);
            self.disowned.insert(ticket);
        }
        self.disowned.iter().copied().collect()
    }

    pub(super) fn backlogs(&self) -> impl Iterator<Item = Backlog<'_>> {
        let backed_up = self.lanes.iter().filter(|(_, lane)| !lane.waiting.is_empty());
        backed_up.map(|(&id, lane)| Backlog {
            lane: id,
            width: lane.width,
            vacancies: lane.width.saturating_sub(lane.running),
            waiting: &lane.waiting,
        })
    }

    pub(super) fn running(&self) -> impl Iterator<Item = Ticket> {
        self.running.keys().copied()
    }

    pub(super) fn is_running(&self, ticket: Ticket) -> bool {
        self.running.contains_key(&ticket)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.lanes.is_empty() && !self.has_disowned()
    }

    pub(super) fn is_waiting(&self, ticket: Ticket) -> bool {
        self.lanes.values().flat_map(|lane| &lane.waiting).any(|run| run.tickets.contains(ticket))
    }

    pub(super) fn is_disowned(&self, ticket: Ticket) -> bool {
        self.disowned.contains(&ticket)
    }

    pub(super) fn has_disowned(&self) -> bool {
        !self.disowned.is_empty()
    }

    pub(super) fn is_wider_than(&self, lane: LaneId, width: u32) -> bool {
        self.lanes.get(&lane).is_some_and(|lane| lane.width > width)
    }

    /// Every change to a lane comes through here, which keeps `lanes` and `ready` true.
    fn change<T>(&mut self, id: LaneId, change: impl FnOnce(&mut Lane) -> T) -> T {
        let lane = self.lanes.entry(id).or_default();
        let answer = change(lane);
        if !lane.waiting.is_empty() && lane.running < lane.width {
            self.ready.insert(id);
        } else {
            self.ready.remove(&id);
        }
        if lane.waiting.is_empty() && lane.running == 0 {
            self.lanes.remove(&id);
        }
        answer
    }
}
