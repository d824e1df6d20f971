//! What the agent does as its connection opens and closes, and with each message that comes over it.

use std::time::SystemTime;

use muster_link::agent::Duty;
use muster_model::{
    Span, Timestamp,
    api::ProblemCode,
    printable,
    wire::{Refusal, ToAgent},
};
use tokio::task::spawn_blocking;

use super::{Agent, Fatal};
use crate::{confinement, os::clock, uplink};

/// A clock that is further off is worth a warning, though nothing here depends on it.
const TOLERATED_SKEW: Span = Span::seconds(60);

impl Agent {
    pub(super) fn on_uplink(&mut self, event: uplink::Event) -> Result<(), Fatal> {
        match event {
            uplink::Event::Opened(connection) => {
                self.members.host.set_route(self.client.route_to_leader());
                self.hello.tenure = self.departure.as_mut().map(|it| it.tenure(clock::now()));
                connection.send(self.link.connected(self.hello.clone(), clock::now()));
                self.connection = Some(connection);
            }
            uplink::Event::Message(message) if self.connection.is_some() => return self.on_message(message),
            uplink::Event::Message(_) => {}
            uplink::Event::Closed => self.hang_up(),
            uplink::Event::Rejected(problem) if problem.code == ProblemCode::Incompatible => {
                return Err(Fatal::Incompatible(problem.message));
            }
            uplink::Event::Rejected(problem) => return Err(Fatal::Expelled(problem.message)),
        }
        Ok(())
    }

    fn on_message(&mut self, mut message: ToAgent) -> Result<(), Fatal> {
        if self.hello.wishes().volunteer && !confinement::impose(&mut message) {
            return Ok(());
        }
        if let ToAgent::Welcome(welcome) = &message {
            tracing::info!(event = "connected", node = self.hello.name, cpus = %self.hello.capacity.cpus, memory = self.hello.capacity.memory.0, "node {} is connected, with {}", self.hello.name, self.capacity());
            self.last_refusal = None;
            warn_of_skew(welcome.time);
            self.departure.iter_mut().for_each(|departure| departure.note_work(clock::now()));
            self.keeper.keep_only(|ticket| welcome.open.iter().any(|open| open.contains(ticket)));
        }
        if let ToAgent::Idle(reason) = &message {
            tracing::info!(event = "no_work", "this host has no work: {}", printable(reason));
        }
        if matches!(message, ToAgent::Gang(..)) {
            self.members.forget_the_departed(&mut self.link);
        }
        for lane in self.link.disturbed_by(&message) {
            self.pool.withdraw(lane, &mut self.link);
        }
        match self.link.handle(message, clock::now()) {
            None => {}
            Some(Duty::Stop(tickets)) => {
                self.pool.stop(&self.members.spare(tickets, &self.link, clock::now()), &self.link);
            }
            Some(Duty::Limit(tickets, group, limit)) => self.pool.limit(&tickets, group, limit),
            Some(Duty::Read(read)) => self.reads.begin(read, &mut self.pool, &self.porter, &mut self.link),
            Some(Duty::Delete(jobs)) => {
                let output = self.output.clone();
                spawn_blocking(move || output.delete(&jobs));
            }
            Some(Duty::Signal(tickets, signal, to)) => self.pool.signal(&tickets, signal, to, &mut self.link),
            Some(Duty::Call(call)) => {
                self.pool.catch_up_all(&mut self.link);
                self.calls.answer(call, &self.client, clock::now());
            }
            Some(Duty::HangUp(refusal)) => return self.on_refusal(refusal),
        }
        Ok(())
    }

    fn on_refusal(&mut self, refusal: Refusal) -> Result<(), Fatal> {
        self.hang_up();
        if refusal.permanent {
            return Err(Fatal::Expelled(refusal.reason));
        }
        if self.last_refusal.as_ref() != Some(&refusal) {
            tracing::warn!(event = "refused", "{}; trying again", printable(&refusal.reason));
        }
        self.last_refusal = Some(refusal);
        Ok(())
    }

    pub(super) fn hang_up(&mut self) {
        self.connection = None;
        self.link.disconnected();
        self.reads.forget();
    }
}

fn warn_of_skew(cluster_time: Timestamp) {
    let skew = Span(Timestamp::from(SystemTime::now()).0.abs_diff(cluster_time.0));
    if skew > TOLERATED_SKEW {
        tracing::warn!(
            event = "clock_skew",
            seconds = skew.whole_seconds(),
            "this machine's clock is {skew} off the cluster's; limits and leases are not affected"
        );
    }
}
