//! The agent's part in gangs. The rules are [`muster_link::agent::Gangs`]; this gives them sockets and ports.

mod conversation;
mod host;
mod ports;
pub mod variables;

use std::collections::BTreeMap;

use muster_link::agent::{AgentLink, Answer, Caller};
use muster_model::{
    StopReason, Ticket,
    gang::{
        Endpoints,
        member::{Fault, Request},
    },
    wire::Uptime,
};
use tokio::sync::oneshot;

use self::ports::Ports;
pub use self::{conversation::converse, host::Host};

type Reply = oneshot::Sender<Result<Answer, Fault>>;

/// A member's request, on its way to the agent's loop.
#[derive(Debug)]
pub struct Question {
    ticket: Ticket,
    request: Request,
    reply: Reply,
}

/// The node's members: who waits for an answer, which ports they have, and whose stop is put off.
#[derive(Debug)]
pub struct Members {
    pub host: Host,
    pub ports: Ports,
    replies: BTreeMap<Caller, Reply>,
    callers_seen: Caller,
    /// Members that are to be stopped once they have had time to act on their last answer.
    spared: BTreeMap<Ticket, Uptime>,
}

impl Members {
    pub fn new(host: Host) -> Self {
        Self { host, ports: Ports::new(), replies: BTreeMap::new(), callers_seen: 0, spared: BTreeMap::new() }
    }

    pub fn ask(&mut self, Question { ticket, request, reply }: Question, link: &mut AgentLink, now: Uptime) {
        self.callers_seen += 1;
        self.replies.insert(self.callers_seen, reply);
        link.gangs.ask(self.callers_seen, ticket, request, now);
    }

    /// Forgets the callers that have hung up, so that an answer is not taken to have been heard.
    pub fn forget_the_departed(&mut self, link: &mut AgentLink) {
        for (caller, _) in self.replies.extract_if(.., |_, reply| reply.is_closed()) {
            link.gangs.forget(caller);
        }
    }

    /// Passes answers on, and finds ports for the gangs that are about to start.
    pub fn serve(&mut self, link: &mut AgentLink, now: Uptime) {
        for (caller, answer) in link.gangs.answers(now) {
            self.replies.remove(&caller).map(|reply| reply.send(answer));
        }
        self.ports.follow(&link.gangs);
        link.find_endpoints(now, |gang, count| {
            let (host, host_from_afar) = self.host.names();
            Ok(Endpoints { host, host_from_afar, ports: self.ports.reserve(gang, count)? })
        });
    }

    /// Returns those of `tickets` that are to be stopped at once. The rest come from [`Self::due_stops`].
    pub fn spare(&mut self, mut tickets: Vec<Ticket>, link: &AgentLink, now: Uptime) -> Vec<Ticket> {
        tickets.retain(|&ticket| {
            let reason = link.stop_reason(ticket);
            let is_for_gang = matches!(reason, Some(StopReason::GangFailed | StopReason::GangFinished));
            let until = is_for_gang.then(|| link.gangs.spared_until(ticket)).filter(|&until| until > now);
            until.map(|until| self.spared.entry(ticket).or_insert(until)).is_none()
        });
        tickets
    }

    pub fn due_stops(&mut self, now: Uptime) -> Vec<Ticket> {
        self.spared.extract_if(.., |_, until| *until <= now).map(|(ticket, _)| ticket).collect()
    }

    /// When to [`Self::serve`] and to look for [`Self::due_stops`] if nothing happens before.
    pub fn deadline(&self, link: &AgentLink) -> Option<Uptime> {
        self.spared.values().copied().chain(link.gangs.deadline()).min()
    }
}
