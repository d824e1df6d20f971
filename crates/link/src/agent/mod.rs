//! The agent's end of the link.
//!
//! A driver says when a connection opens and closes, hands over each message, and sends whatever
//! [`AgentLink::poll`] gives. It starts tasks in one of two ways:
//!
//! - One at a time, with [`AgentLink::start_next`].
//! - Ahead of time, by queueing the front of each [`Backlog`] for processes that help themselves,
//!   and saying what they took with [`AgentLink::started`]. Before it hands over a message, such a
//!   driver takes back what it queued for the lanes that are [`AgentLink::disturbed_by`] it.

mod contact;
mod gangs;
mod heeding;
mod lanes;
mod outbox;
mod services;
mod sweep;
mod task;
#[cfg(test)]
mod tests;
mod ticket_set;

use std::sync::Arc;

use muster_model::{
    AttemptState, Device, Digest, Ending, Environment, GroupId, JobId, LaneId, Resources, Span, StopReason,
    Tenure, Ticket,
    gang::{Endpoints, GangAttempt},
    limits,
    wire::{Finished, Hello, ToLeader, Uptime},
};

use self::{contact::Contact, lanes::Lanes, outbox::Outbox, sweep::Sweep, ticket_set::TicketSet};
use crate::recent::{ENVIRONMENTS, LAUNCHES, Recent};

pub use self::{
    gangs::{Answer, Caller, Gangs},
    heeding::Duty,
    lanes::Backlog,
    outbox::Bookmark,
    services::{Peers, Process, Services},
    task::{Recipe, Task},
};

/// An attempt that the ledger has given up holds the whole node back, so it gets little time to end.
const DISOWNED_GRACE: Span = Span::seconds(2);

/// Everything that an agent knows of its tickets. It outlives connections.
#[derive(Debug, Default)]
pub struct AgentLink {
    /// The gangs that have members here.
    pub gangs: Gangs,
    /// The processes of services that are here.
    pub services: Services,
    contact: Contact,
    lanes: Lanes,
    outbox: Outbox,
    sweep: Sweep,
    environments: Recent<Digest, Arc<Environment>, ENVIRONMENTS>,
    recipes: Recent<GroupId, Arc<Recipe>, LAUNCHES>,
    /// Open tickets that had already started, ended or been returned at the last welcome. They are
    /// granted again like any other, and must not start.
    spent: TicketSet,
    /// What a task that takes the whole node holds.
    capacity: Resources,
    /// The node's devices, if the leader has yet to hear of a change.
    untold_devices: Option<Vec<Device>>,
    /// The same of its tenure.
    untold_tenure: Option<Tenure>,
    /// The most grace that there is time for, once the node is leaving.
    grace_left: Option<Span>,
}

impl AgentLink {
    /// A connection has opened. Returns its first message.
    pub fn connected(&mut self, hello: Hello, now: Uptime) -> ToLeader {
        self.contact.connected(now);
        self.contact.works_offline = hello.wishes().volunteer;
        self.environments = Recent::default();
        self.recipes = Recent::default();
        self.capacity = hello.capacity.clone();
        (self.untold_devices, self.untold_tenure) = (None, None);
        ToLeader::Hello(hello)
    }

    /// The node's devices are no longer those of the last [`Hello`]. The next must have them too.
    pub fn devices_changed(&mut self, devices: Vec<Device>) {
        self.untold_devices = Some(devices);
    }

    /// The node's tenure is no longer that of the last [`Hello`]. The next must have it too.
    pub fn tenure_changed(&mut self, tenure: Tenure) {
        self.untold_tenure = Some(tenure);
    }

    /// No attempt that is stopped from now on gets more than this `grace`.
    pub fn hurry(&mut self, grace: Span) {
        self.grace_left = Some(grace);
    }

    /// Whether no ticket waits in a lane or runs, and the ledger has every result.
    pub fn is_idle(&self) -> bool {
        self.lanes.is_empty() && self.outbox.is_recorded(self.outbox.bookmark())
    }

    /// Whether a leader has welcomed the node on the present connection.
    pub fn is_welcomed(&self) -> bool {
        self.contact.is_welcomed()
    }

    /// Whether a task may have been given `device`. In doubt, it may.
    pub fn may_hold(&self, device: &Device) -> bool {
        self.lanes.may_hold(device)
    }

    /// The connection has closed. Tickets go on starting while the lease lasts.
    pub fn disconnected(&mut self) {
        self.contact.disconnected();
    }

    /// The next message to send. Whatever finished since the last call travels in one report.
    pub fn poll(&mut self, now: Uptime) -> Option<ToLeader> {
        if let Some(ping) = self.contact.ping(now) {
            return Some(ping);
        }
        if !self.contact.is_welcomed() {
            return None;
        }
        if let Some(devices) = self.untold_devices.take() {
            return Some(ToLeader::Devices(devices));
        }
        if let Some(tenure) = self.untold_tenure.take() {
            return Some(ToLeader::Tenure(tenure));
        }
        let report = self
            .gangs
            .poll(now)
            .or_else(|| self.services.poll())
            .or_else(|| self.outbox.report(now).map(ToLeader::Report));
        report.or_else(|| self.sweep.question(now, self.contact.timeout()).map(ToLeader::Keeping))
    }

    /// When to call [`Self::poll`] and [`Self::is_unanswered`] if nothing happens before.
    pub fn deadline(&self) -> Option<Uptime> {
        let report = self.gangs.next_report().filter(|_| self.contact.is_welcomed());
        self.contact.next_ping().into_iter().chain(report).min()
    }

    /// Has `find` give that many ports to each gang that could start here. No member of a gang starts
    /// on any node until this has been done on all.
    pub fn find_endpoints(
        &mut self,
        now: Uptime,
        find: impl FnMut(GangAttempt, usize) -> Result<Endpoints, String>,
    ) {
        if !self.may_start(now) {
            return;
        }
        for (grant, message) in self.gangs.find_endpoints(find) {
            let ending = Ending::unstarted(AttemptState::Lost, message);
            for ticket in grant.tickets.iter() {
                let result = Finished { ticket, started: now, ending: ending.clone() };
                self.outbox.finished((grant.group.job, Some(grant.attempt)), result);
            }
        }
    }

    /// Lets a process that is [`Services::due`] start, with these variables added.
    pub fn release(&mut self, ticket: Ticket, variables: Vec<(&str, String)>) {
        if let Some((grant, recipe)) = self.services.release(ticket, variables) {
            self.lanes.grant(grant, recipe, &self.spent);
        }
    }

    /// Gives up a process that has not been released, for a fault of the node.
    pub fn fail_process(&mut self, ticket: Ticket, message: String, now: Uptime) {
        let Some(job) = self.services.processes().get(&ticket).map(|process| process.job) else { return };
        let ending = Ending::unstarted(AttemptState::Lost, message);
        self.services.forget(ticket);
        self.outbox.finished((job, None), Finished { ticket, started: now, ending });
    }

    /// Whether the leader has stopped answering, so that it is time to dial again.
    pub fn is_unanswered(&self, now: Uptime) -> bool {
        self.contact.is_unanswered(now)
    }

    /// Until when tasks may start, and fenced tasks may live.
    pub fn lease(&self) -> Uptime {
        self.contact.lease()
    }

    /// Starts the first ticket of a lane that has room.
    pub fn start_next(&mut self, now: Uptime) -> Option<Task> {
        self.may_start(now).then(|| self.lanes.start_next()).flatten()
    }

    /// The lanes whose waiting tickets may start.
    pub fn backlogs(&self, now: Uptime) -> impl Iterator<Item = Backlog<'_>> {
        self.may_start(now).then(|| self.lanes.backlogs()).into_iter().flatten()
    }

    /// A ticket has started, just now or under an earlier agent. Returns whether it was waiting.
    pub fn started(&mut self, lane: LaneId, ticket: Ticket, job: JobId) -> bool {
        self.lanes.start(lane, ticket, job)
    }

    /// No process of a started ticket is left.
    pub fn finished(&mut self, result: Finished) {
        self.services.forget(result.ticket);
        if let Some(round) = self.lanes.finish(result.ticket) {
            self.gangs.ended(round.0);
            self.outbox.finished(round, result);
        }
    }

    /// Keeps the result of `ticket` from being reported until [`Self::let_go`], as its files must go first.
    pub fn withhold(&mut self, ticket: Ticket) {
        self.outbox.withhold(ticket);
    }

    /// The tickets that have ended, and whose results are withheld.
    pub fn withheld(&self) -> impl Iterator<Item = Ticket> {
        self.outbox.withheld()
    }

    /// Lets a result be reported, with that `ending` in place of its own.
    pub fn let_go(&mut self, ticket: Ticket, ending: Option<Ending>) {
        self.outbox.let_go(ticket, ending);
    }

    /// Whether a ticket's task runs, or has ended and its result is withheld.
    pub fn has_started(&self, ticket: Ticket) -> bool {
        self.lanes.is_running(ticket) || self.lanes.is_disowned(ticket) || self.outbox.is_withheld(ticket)
    }

    /// The same, or that it waits in a lane.
    pub fn has(&self, ticket: Ticket) -> bool {
        self.has_started(ticket) || self.lanes.is_waiting(ticket)
    }

    /// How `ticket` ended, until the ledger has that.
    pub fn ending(&self, ticket: Ticket) -> Option<&Ending> {
        self.outbox.ending(ticket)
    }

    /// Stands for all results so far.
    pub fn bookmark(&self) -> Bookmark {
        self.outbox.bookmark()
    }

    /// Whether the results that `bookmark` stands for may be forgotten.
    pub fn is_recorded(&self, bookmark: Bookmark) -> bool {
        self.outbox.is_recorded(bookmark)
    }

    /// The node has output of `job`, to be kept until the cluster forgets the job.
    pub fn keep_output(&mut self, job: JobId) {
        self.sweep.keep(job);
    }

    /// Why an attempt of a [`Duty::Stop`] is stopped. There is no reason if the ledger has given it up.
    pub fn stop_reason(&self, ticket: Ticket) -> Option<StopReason> {
        self.lanes.stop_reason(ticket)
    }

    /// The most grace that an attempt of a [`Duty::Stop`] may have.
    pub fn most_grace(&self, ticket: Ticket) -> Span {
        let most = match self.stop_reason(ticket) {
            None => DISOWNED_GRACE,
            // Or a requeue with an endless grace would keep off the eviction that follows it.
            Some(StopReason::Evicted | StopReason::Requeued) => limits::EVICTION_GRACE,
            Some(StopReason::Overstayed) => limits::OVERSTAY_GRACE,
            Some(_) => Span(u64::MAX),
        };
        self.grace_left.map_or(most, |left| left.min(most))
    }

    /// Gives up every ticket. Returns the attempts to stop.
    pub fn abandon(&mut self) -> Vec<Ticket> {
        self.lanes.keep_only(&TicketSet::default())
    }

    /// Disowned attempts hold resources that the ledger counts as free, so nothing starts beside them.
    fn may_start(&self, now: Uptime) -> bool {
        now < self.lease() && !self.lanes.has_disowned()
    }
}
