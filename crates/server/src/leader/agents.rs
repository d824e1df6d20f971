//! The leader's links with agents: what it does with their messages, and what it sends them.

use std::collections::HashMap;

use muster_ledger::{Command, Registration, Reply};
use muster_link::leader::Session;
use muster_model::{
    Digest, NodeId, Order,
    api::{Problem, ProblemCode},
    wire::{Hello, OutputRead, Refusal, ToAgent, ToLeader},
};
use tokio::sync::mpsc;

use super::{
    Leader, LinkId,
    handle::{self, Newcomer, OutputReply},
    proposals::Purpose,
};

#[derive(Default)]
pub(super) struct Links {
    by_node: HashMap<NodeId, Link>,
    /// Nodes with messages to flush.
    unflushed: Vec<NodeId>,
    /// Numbers links and reads.
    serial: u64,
}

struct Link {
    id: LinkId,
    session: Session,
    queued: Vec<ToAgent>,
    /// Dropping it closes the connection.
    outbox: mpsc::Sender<Vec<ToAgent>>,
    reads: HashMap<u64, OutputReply>,
}

impl Links {
    fn current(&mut self, id: LinkId) -> Option<&mut Link> {
        self.by_node.get_mut(&id.node).filter(|link| link.id == id)
    }

    /// A node's link, for queueing messages on.
    fn sending(&mut self, node: NodeId) -> Option<&mut Link> {
        let link = self.by_node.get_mut(&node)?;
        if link.queued.is_empty() {
            self.unflushed.push(node);
        }
        Some(link)
    }

    fn send(&mut self, id: LinkId, message: ToAgent) {
        if let Some(link) = self.sending(id.node).filter(|link| link.id == id) {
            link.queued.push(message);
        }
    }

    pub fn acknowledge(&mut self, id: LinkId, report: u64) {
        self.send(id, ToAgent::Recorded(report));
    }

    pub fn ask_for_output(&mut self, node: NodeId, read: OutputRead, reply: OutputReply) {
        self.serial += 1;
        let number = self.serial;
        if let Some(link) = self.sending(node) {
            link.reads.retain(|_, reply| !reply.is_closed());
            link.reads.insert(number, reply);
            link.queued.push(ToAgent::Read(OutputRead { number, ..read }));
        }
    }

    /// Closes a node's link, after what is queued on it.
    pub fn remove(&mut self, node: NodeId) {
        if let Some(link) = self.by_node.remove(&node) {
            let _ = link.outbox.try_send(link.queued);
        }
    }
}

impl Leader {
    pub(super) fn on_hello(&mut self, token: Digest, hello: Hello, newcomer: Newcomer) {
        let replica = self.context.replica.read();
        let same_agent =
            |&id: &NodeId| replica.ledger.node(id).is_some_and(|node| node.hello.journal == hello.journal);
        if let Some(node) = replica.ledger.node_with_token(&token).filter(same_agent) {
            // Nothing from its old connection may be logged after this: a ticket returned there
            // would be granted anew, while the welcome told the agent to run it.
            self.links.remove(node);
            self.liveness.heard(node, self.uptime());
        }
        self.proposals.push(&Command::Register(token, hello.into()), Purpose::Welcome(newcomer));
    }

    pub(super) fn welcome(&mut self, newcomer: Newcomer, reply: Result<Reply, Problem>) {
        let Registration { node, open, stop } = match reply {
            Ok(Reply::Registered(registration)) => registration,
            Ok(_) => return,
            Err(Problem { code, message }) => {
                let _ = newcomer
                    .send(Err(Refusal { reason: message, permanent: code == ProblemCode::Unauthenticated }));
                return;
            }
        };
        self.liveness.heard(node, self.uptime());
        let environments = |digest| self.context.replica.read().history.environment(digest);
        match Session::welcome(
            open,
            stop,
            self.context.settings.node_timeout,
            self.context.now(),
            environments,
        ) {
            Ok((session, greeting)) => {
                self.links.serial += 1;
                let id = LinkId { node, serial: self.links.serial };
                let (outbox, receiver) = handle::outbox();
                let _ = outbox.try_send(greeting);
                self.links
                    .by_node
                    .insert(node, Link { id, session, queued: Vec::new(), outbox, reads: HashMap::new() });
                if newcomer.send(Ok((id, receiver))).is_err() {
                    self.disconnect(node);
                }
            }
            Err(error) => self.cut_off(node, &error),
        }
    }

    pub(super) fn on_message(&mut self, id: LinkId, message: ToLeader) {
        let (now, uptime) = (self.context.now(), self.uptime());
        let Some(link) = self.links.current(id) else { return };
        self.liveness.heard(id.node, uptime);
        match message {
            ToLeader::Report(mut report) => {
                let clock_offset = link.session.receive(&mut report, now);
                let command = Command::Report {
                    node: id.node,
                    clock_offset,
                    finished: report.finished,
                    returned: report.returned,
                };
                self.proposals.push(&command, Purpose::Acknowledge(id, report.number));
            }
            ToLeader::Ping(sent) => self.links.send(id, ToAgent::Pong(sent)),
            ToLeader::Output(number, bytes) => {
                if let Some(reply) = link.reads.remove(&number) {
                    let _ = reply.send(bytes.map(|bytes| bytes.0));
                }
            }
            ToLeader::Keeping(mut jobs) => {
                let replica = self.context.replica.read();
                jobs.retain(|&job| replica.ledger.is_purged(job));
                self.links.send(id, ToAgent::Purged(jobs));
            }
            ToLeader::Hello(_) => self.disconnect(id.node),
        }
    }

    pub(super) fn on_hung_up(&mut self, id: LinkId) {
        if self.links.current(id).is_some() {
            self.disconnect(id.node);
        }
    }

    /// A node that is not linked misses nothing: its next welcome tells it all that it holds.
    pub(super) fn pass_on(&mut self, node: NodeId, order: Order) {
        let dismissed = matches!(order, Order::Dismiss(_));
        let environments = |digest| self.context.replica.read().history.environment(digest);
        let passed =
            self.links.sending(node).map(|link| link.session.pass_on(order, environments, &mut link.queued));
        if let Some(Err(error)) = passed {
            self.cut_off(node, &error);
        }
        if dismissed {
            self.links.remove(node);
            self.liveness.forget(node);
        }
    }

    pub(super) fn flush_links(&mut self) {
        while let Some(node) = self.links.unflushed.pop() {
            let Some(link) = self.links.by_node.get_mut(&node).filter(|link| !link.queued.is_empty()) else {
                continue;
            };
            if link.outbox.try_send(std::mem::take(&mut link.queued)).is_err() {
                self.disconnect(node);
            }
        }
    }

    /// From here on the node gets no pong, so its fenced tasks are dead before they run elsewhere.
    pub(super) fn lose(&mut self, node: NodeId) {
        if let Some(lost) = self.context.replica.read().ledger.node(node) {
            tracing::warn!(
                "node {} is lost: it was silent for {}",
                lost.name(),
                self.context.settings.node_timeout
            );
        }
        self.links.remove(node);
        self.proposals.push(&Command::Lose(node), Purpose::Nothing);
    }

    fn cut_off(&mut self, node: NodeId, error: &anyhow::Error) {
        tracing::error!("cannot give a node its tasks: {error:#}");
        self.disconnect(node);
    }

    fn disconnect(&mut self, node: NodeId) {
        self.links.remove(node);
        self.proposals.push(&Command::Disconnect(node), Purpose::Unlink(node));
    }
}
