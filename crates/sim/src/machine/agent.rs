//! Drives the shipped [`AgentLink`] for the life of one agent process, as the agent's loop does.

use std::collections::VecDeque;

use muster_link::agent::{AgentLink, Duty};
use muster_model::{
    Span,
    gang::Endpoints,
    wire::{Hello, ToAgent, ToLeader, Uptime},
};

use super::runners::Runners;
use crate::{
    Probe,
    dice::Dice,
    network::{ConnectionId, Frame},
    world::World,
};

const LONGEST_BACKOFF: Span = Span::seconds(2);

pub struct Agent {
    machine: usize,
    hello: Hello,
    link: AgentLink,
    pub connection: Option<ConnectionId>,
    next_dial: Uptime,
    pub frozen_until: Uptime,
    /// What has arrived on the connection.
    pub unread: VecDeque<Frame<ToAgent>>,
}

impl Agent {
    pub fn start(machine: usize, hello: Hello, runners: &mut Runners, world: &mut World) -> Self {
        let mut link = AgentLink::default();
        runners.introduce(&mut link, world);
        Self {
            machine,
            hello,
            link,
            connection: None,
            next_dial: Uptime(0),
            frozen_until: Uptime(0),
            unread: VecDeque::new(),
        }
    }

    /// Reads what has come, starts what may start, and sends what is to be said.
    pub fn act(&mut self, runners: &mut Runners, now: Uptime, world: &mut World) {
        if now < self.frozen_until {
            return;
        }
        while let Some(frame) = self.unread.pop_front() {
            self.receive(frame, runners, now, world);
        }
        self.stay_connected(now, world);
        // Until its first welcome, the lease of the agent before it stands.
        runners.lease = runners.lease.max(self.link.lease());
        runners.report(&mut self.link);
        self.link
            .find_endpoints(now, |_, count| Ok(Endpoints { ports: vec![0; count], ..Endpoints::default() }));
        while let Some(task) = self.link.start_next(now) {
            runners.start(task, now, world);
        }
        while let Some(message) = self.link.poll(now) {
            if let ToLeader::Report(report) = &message {
                report.finished.iter().for_each(|result| world.oracle.result_sent(result.ticket));
            }
            self.send(Frame::Message(message), world);
        }
    }

    pub fn deadline(&self) -> Uptime {
        self.link.deadline().unwrap_or(self.next_dial).max(self.frozen_until)
    }

    pub fn has_lease(&self, now: Uptime) -> bool {
        now < self.link.lease()
    }

    pub fn hang_up(&mut self, now: Uptime, world: &mut World) {
        self.send(Frame::Closed, world);
        self.connection = None;
        self.unread.clear();
        self.link.disconnected();
        self.back_off(now, world);
    }

    fn receive(&mut self, frame: Frame<ToAgent>, runners: &mut Runners, now: Uptime, world: &mut World) {
        let Frame::Message(message) = frame else { return self.hang_up(now, world) };
        match self.link.handle(message, now) {
            None | Some(Duty::Delete(_)) => {}
            Some(Duty::Stop(tickets)) => {
                tickets.into_iter().for_each(|ticket| runners.stop(ticket, now, world))
            }
            Some(Duty::Limit(tickets, group, limit)) => {
                tickets.into_iter().for_each(|ticket| runners.limit(ticket, group, limit))
            }
            Some(Duty::Read(_) | Duty::Signal(..) | Duty::Call(_)) => {
                unreachable!("nobody reaches into a task")
            }
            Some(Duty::HangUp(refusal)) => {
                assert!(!refusal.permanent, "no agent is shut out for good: {refusal:?}");
                world.oracle.reach(Probe::AgentRefused);
                self.hang_up(now, world);
            }
        }
    }

    fn stay_connected(&mut self, now: Uptime, world: &mut World) {
        if self.link.is_unanswered(now) {
            self.hang_up(now, world);
        }
        if self.connection.is_none() && now >= self.next_dial {
            self.back_off(now, world);
            self.connection = world.network.dial(self.machine, world.now());
            if self.connection.is_some() {
                let hello = self.link.connected(self.hello.clone(), now);
                self.send(Frame::Message(hello), world);
            }
        }
    }

    fn back_off(&mut self, now: Uptime, world: &mut World) {
        self.next_dial = Uptime(now.0 + world.dice.delay(LONGEST_BACKOFF).0);
    }

    fn send(&self, frame: Frame<ToLeader>, world: &mut World) {
        if let Some(connection) = self.connection {
            world.network.send_up(connection, frame, &mut world.agenda);
        }
    }
}
