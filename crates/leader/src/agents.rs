//! What the leader does with agents' messages, and what it sends them.

use muster_ledger::{Command, Node, Presence, Registration, Reply};
use muster_link::leader::Session;
use muster_model::{
    Digest, NodeId, Order,
    api::{Fits, Problem, ProblemCode},
    wire::{Hello, OutputRead, Refusal, Report, ToAgent, ToLeader},
};
use muster_scheduler::why_node;

use crate::{Host, Leader, LinkId, leader::Purpose, links::Link};

/// Kinds of waiting work that an idle host's log has reasons for.
const KINDS_EXPLAINED: usize = 16;

impl<H: Host> Leader<H> {
    /// The agent that holds `token` has connected.
    pub fn on_hello(&mut self, token: Digest, hello: Hello, newcomer: H::Newcomer) {
        let known = self.host.ledger().node_with_token(&token).filter(|node| node.is_host());
        if known.is_some_and(|node| !self.chatter.spend(node, 1 + hello.devices.len(), self.host.uptime())) {
            let reason = "this host has said too much in too short a time".into();
            return self.host.refuse(newcomer, Refusal { reason, permanent: false });
        }
        if let Some(node) = self.returning_node(&token, &hello) {
            // Nothing from its old connection may be logged after this: a ticket returned there
            // would be granted anew, while the welcome told the agent to run it.
            self.unlink(node);
            self.liveness.heard(node, self.host.uptime());
        }
        self.log(&Command::Register(token, hello.into()), Purpose::Welcome(newcomer));
    }

    /// A welcomed agent has said something.
    pub fn on_message(&mut self, id: LinkId, mut message: ToLeader) {
        let Some(link) = self.links.current(id) else { return };
        let allows = |node: &Node| self.chatter.allows((id.node, node), &mut message, self.host.uptime());
        if id.node.is_host() && !self.host.ledger().node(id.node).is_none_or(allows) {
            return self.disconnect(id.node);
        }
        self.liveness.heard(id.node, self.host.uptime());
        match message {
            ToLeader::Report(mut report) => {
                let clock_offset = link.session.receive(&mut report, self.host.now());
                let Report { number, finished, returned, .. } = report;
                let command = Command::Report { node: id.node, clock_offset, finished, returned };
                self.log(&command, Purpose::Acknowledge(id, number));
            }
            ToLeader::Ping(sent) => {
                self.links.send(id, ToAgent::Pong(sent));
                self.explain_idleness(id);
            }
            ToLeader::Output(number, bytes) => {
                self.host.output(&mut link.connection, number, bytes.map(|bytes| bytes.0));
            }
            ToLeader::Keeping(mut jobs) => {
                let ledger = self.host.ledger();
                jobs.retain(|&job| ledger.is_purged(job));
                self.links.send(id, ToAgent::Purged(jobs));
            }
            ToLeader::Gang(..) | ToLeader::Signs(_) if id.node.is_host() => self.disconnect(id.node),
            ToLeader::Devices(devices) => self.log(&Command::Devices(id.node, devices), Purpose::Nothing),
            ToLeader::Gang(gang, deeds) => self.log(&Command::Gang(id.node, gang, deeds), Purpose::Nothing),
            ToLeader::Signs(signs) => self.log(&Command::Signs(id.node, signs), Purpose::Nothing),
            ToLeader::Tenure(tenure) => self.log(&Command::Tenure(id.node, tenure), Purpose::Nothing),
            ToLeader::Leave => self.log(&Command::Leave(id.node), Purpose::Nothing),
            ToLeader::Hello(_) => self.disconnect(id.node),
        }
    }

    /// A welcomed agent's connection has ended.
    pub fn on_hung_up(&mut self, id: LinkId) {
        if self.links.current(id).is_some() {
            self.disconnect(id.node);
        }
    }

    /// Asks a node for output, if it is connected. The answer comes to [`Host::output`].
    pub fn read_output(&mut self, node: NodeId, read: impl FnOnce(&mut H::Connection) -> OutputRead) {
        if let Some(link) = self.links.sending(node) {
            link.queued.push(ToAgent::Read(read(&mut link.connection)));
        }
    }

    /// Sends a node a message that the ledger has no part in, and says whether the node is connected.
    pub fn tell(&mut self, node: NodeId, message: ToAgent) -> bool {
        self.links.sending(node).map(|link| link.queued.push(message)).is_some()
    }

    /// Sends what is queued for agents.
    pub fn flush(&mut self) {
        for node in self.links.flush(|connection, messages| self.host.send(connection, messages)) {
            self.disconnect(node);
        }
    }

    /// The node that says `hello`, if the ledger knows it by that journal.
    fn returning_node(&self, token: &Digest, hello: &Hello) -> Option<NodeId> {
        let ledger = self.host.ledger();
        let id = ledger.node_with_token(token)?;
        (ledger.node(id)?.hello.journal == hello.journal).then_some(id)
    }

    pub(crate) fn on_registered(&mut self, newcomer: H::Newcomer, reply: Result<Reply, Problem>) {
        match reply {
            // Its loss follows in the log, so a pong would renew its lease on tickets that are forfeit.
            Ok(Reply::Registered(Registration { node, .. })) if self.being_lost.contains(&node) => {
                let reason = "this node was declared lost while it was connecting".into();
                self.host.refuse(newcomer, Refusal { reason, permanent: false });
            }
            Ok(Reply::Registered(registration)) => self.welcome(newcomer, registration),
            Ok(_) => {}
            Err(Problem { code, message }) => {
                let permanent = code == ProblemCode::Unauthenticated;
                self.host.refuse(newcomer, Refusal { reason: message, permanent });
            }
        }
    }

    fn welcome(
        &mut self,
        newcomer: H::Newcomer,
        Registration { node, open, stop, gangs, peers }: Registration,
    ) {
        self.liveness.heard(node, self.host.uptime());
        let environments = |digest| self.host.environment(digest);
        let (session, greeting) =
            match Session::welcome(open, stop, gangs, self.rules.node_timeout, self.host.now(), environments)
            {
                Ok(welcomed) => welcomed,
                Err(error) => return self.cut_off(node, &error),
            };
        let id = self.links.new_id(node);
        let Some(connection) = self.host.accept(newcomer, id, greeting) else { return self.disconnect(node) };
        if let Some(replaced) = self.links.insert(id, connection, session) {
            self.host.close(replaced.connection, Vec::new());
        }
        peers.into_iter().for_each(|order| self.pass_on(node, order));
        self.explain_idleness(id);
    }

    /// Tells a volunteer's host that holds nothing why, whenever that changes.
    fn explain_idleness(&mut self, id: LinkId) {
        let Some(link) = self.links.current(id).filter(|_| id.node.is_host()) else { return };
        let ledger = self.host.ledger();
        let idle = ledger.node(id.node).filter(|node| node.lanes.is_empty());
        let why = idle.map(|node| why_node(&ledger, (id.node, node), self.host.now(), KINDS_EXPLAINED));
        let why = why.filter(|why| why.work.first().is_none_or(|best| best.answer.fits != Fits::Now));
        let reason = why.map(|why| why.reason).unwrap_or_default();
        if std::mem::replace(&mut link.idle, reason.clone()) != reason && !reason.is_empty() {
            self.links.send(id, ToAgent::Idle(reason));
        }
    }

    pub(crate) fn acknowledge(&mut self, id: LinkId, report: u64) {
        self.links.send(id, ToAgent::Recorded(report));
    }

    /// A node that is not linked misses nothing: its next welcome tells it all that it holds.
    pub(crate) fn pass_on(&mut self, node: NodeId, order: Order) {
        let dismissed = matches!(order, Order::Dismiss(_));
        let environments = |digest| self.host.environment(digest);
        let passed =
            self.links.sending(node).map(|link| link.session.pass_on(order, environments, &mut link.queued));
        if let Some(Err(error)) = passed {
            self.cut_off(node, &error);
        }
        if dismissed {
            self.unlink(node);
            // One that was removed while it held fenced tasks has yet to be lost.
            if self.host.ledger().node(node).is_none_or(|node| node.presence == Presence::Lost) {
                self.liveness.forget(node);
            }
        }
    }

    /// From here on the node gets no pong, so its fenced tasks are dead before they run elsewhere.
    pub(crate) fn lose(&mut self, node: NodeId) {
        if let Some(lost) = self.host.ledger().node(node) {
            tracing::warn!(
                event = "node_lost",
                node = lost.name(),
                "node {} is lost: it was silent for {}",
                lost.name(),
                self.rules.node_timeout
            );
        }
        self.unlink(node);
        self.being_lost.push_back(node);
        self.log(&Command::Lose(node), Purpose::EndLoss);
    }

    fn cut_off(&mut self, node: NodeId, error: &anyhow::Error) {
        tracing::error!(event = "node_cut_off", "cannot give a node its tasks: {error:#}");
        self.disconnect(node);
    }

    fn disconnect(&mut self, node: NodeId) {
        self.unlink(node);
        self.log(&Command::Disconnect(node), Purpose::Unlink(node));
    }

    /// Closes a node's link, after what is queued on it.
    pub(crate) fn unlink(&mut self, node: NodeId) {
        if let Some(Link { connection, queued, .. }) = self.links.remove(node) {
            self.host.close(connection, queued);
        }
    }
}
