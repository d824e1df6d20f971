//! The tickets that a node holds: waiting in their lanes, or running.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use muster_model::{
    Environment, JobId, LaneId, OsText, Ticket, Tickets,
    wire::{Grant, Launch},
};

use super::ticket_set::{TicketSet, between};

/// How to start the tasks of one group.
#[derive(Debug)]
pub struct Recipe {
    /// What the tasks have in common.
    pub launch: Launch,
    /// The job's environment, which the launch names by its digest.
    pub environment: Arc<Environment>,
}

/// One ticket, with all that it takes to start it.
#[derive(Clone, Debug)]
pub struct Task {
    /// The ticket.
    pub ticket: Ticket,
    granted: Arc<Granted>,
}

impl Task {
    /// The lane that it runs in.
    pub fn lane(&self) -> LaneId {
        self.granted.grant.lane
    }

    /// How to start it.
    pub fn recipe(&self) -> &Recipe {
        &self.granted.recipe
    }

    /// Its job.
    pub fn job(&self) -> JobId {
        self.granted.grant.group.job
    }

    /// Its index in its group.
    pub fn index(&self) -> u32 {
        let grant = &self.granted.grant;
        grant.first_index.wrapping_add(grant.index_step.wrapping_mul(self.place()))
    }

    /// The attempt's number, from 1.
    pub fn attempt(&self) -> u32 {
        self.granted.grant.attempt
    }

    /// Its `MUSTER_ENTRY`.
    pub fn entry(&self) -> Option<&OsText> {
        self.granted.grant.entries.get(self.place() as usize)
    }

    fn place(&self) -> u32 {
        (self.ticket.0 - self.granted.grant.tickets.first.0) as u32
    }
}

/// A lane that has tickets waiting.
#[derive(Clone, Copy, Debug)]
pub struct Backlog<'a> {
    /// The lane.
    pub lane: LaneId,
    /// How many of its tickets may run at once.
    pub width: u32,
    waiting: &'a VecDeque<Run>,
}

impl<'a> Backlog<'a> {
    /// The waiting tasks in the order in which they must start, without the first `skipped`.
    pub fn tasks(self, mut skipped: u32) -> impl Iterator<Item = Task> + 'a {
        self.waiting.iter().flat_map(move |run| {
            let skipped_here = skipped.min(run.tickets.count);
            skipped -= skipped_here;
            let tickets = run.tickets.first.0 + u64::from(skipped_here)..run.tickets.end().0;
            tickets.map(|ticket| Task { ticket: Ticket(ticket), granted: run.granted.clone() })
        })
    }

    pub(super) fn meets(self, tickets: &TicketSet) -> bool {
        self.waiting.iter().any(|run| tickets.inside(run.tickets).next().is_some())
    }
}

#[derive(Debug)]
struct Granted {
    grant: Grant,
    recipe: Arc<Recipe>,
}

/// Consecutive waiting tickets of one grant. It is never empty.
#[derive(Debug)]
struct Run {
    tickets: Tickets,
    granted: Arc<Granted>,
}

#[derive(Debug, Default)]
struct Lane {
    width: u32,
    running: u32,
    waiting: VecDeque<Run>,
}

impl Lane {
    fn push(&mut self, granted: &Arc<Granted>, parts: Vec<Tickets>) {
        self.waiting.extend(parts.into_iter().map(|tickets| Run { tickets, granted: granted.clone() }));
    }

    /// Tickets start in order but may be heard of out of order, so `ticket` is only near the front.
    /// Returns its attempt's number.
    fn remove(&mut self, ticket: Ticket) -> Option<u32> {
        let at = self.waiting.iter().position(|run| run.tickets.contains(ticket))?;
        let run = &mut self.waiting[at];
        let number = run.granted.grant.attempt;
        match (between(run.tickets.first, ticket), between(Ticket(ticket.0 + 1), run.tickets.end())) {
            (None, None) => drop(self.waiting.remove(at)),
            (Some(rest), None) | (None, Some(rest)) => run.tickets = rest,
            (Some(before), Some(after)) => {
                run.tickets = after;
                let granted = run.granted.clone();
                self.waiting.insert(at, Run { tickets: before, granted });
            }
        }
        Some(number)
    }
}

/// A job's attempts of one number.
pub(super) type Round = (JobId, Option<u32>);

#[derive(Debug)]
struct Attempt {
    lane: LaneId,
    job: JobId,
    /// Unknown if an earlier agent started it.
    number: Option<u32>,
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
            lane.push(&Arc::new(Granted { grant, recipe }), unspent);
        });
    }

    pub(super) fn start_next(&mut self) -> Option<Task> {
        let run = self.lanes[self.ready.first()?].waiting.front()?;
        let task = Task { ticket: run.tickets.first, granted: run.granted.clone() };
        self.start(task.lane(), task.ticket, task.job());
        Some(task)
    }

    pub(super) fn start(&mut self, lane: LaneId, ticket: Ticket, job: JobId) -> bool {
        if self.running.contains_key(&ticket) {
            return false;
        }
        let number = self.change(lane, |lane| {
            lane.running += 1;
            lane.remove(ticket)
        });
        self.running.insert(ticket, Attempt { lane, job, number });
        number.is_some()
    }

    /// Returns the attempt's job and number if its result is wanted.
    pub(super) fn finish(&mut self, ticket: Ticket) -> Option<Round> {
        self.disowned.remove(&ticket);
        let attempt = self.running.remove(&ticket)?;
        self.change(attempt.lane, |lane| lane.running -= 1);
        Some((attempt.job, attempt.number))
    }

    /// Removes and returns those of `tickets` that are waiting.
    pub(super) fn take_waiting(&mut self, tickets: &TicketSet) -> Vec<Tickets> {
        let affected: Vec<_> = self.backlogs().filter(|it| it.meets(tickets)).map(|it| it.lane).collect();
        let mut taken = Vec::new();
        for id in affected {
            self.change(id, |lane| {
                for run in std::mem::take(&mut lane.waiting) {
                    taken.extend(tickets.inside(run.tickets));
                    lane.push(&run.granted, tickets.outside(run.tickets));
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
        backed_up.map(|(&id, lane)| Backlog { lane: id, width: lane.width, waiting: &lane.waiting })
    }

    pub(super) fn running(&self) -> impl Iterator<Item = Ticket> {
        self.running.keys().copied()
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
