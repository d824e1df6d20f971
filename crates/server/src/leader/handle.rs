//! How the rest of the server reaches the leader's task.

use muster_leader::LinkId;
use muster_ledger::{Command, Reply};
use muster_model::{
    Digest, NodeId,
    api::{Problem, ProblemCode},
    wire::{Hello, OutputRead, Refusal, ToAgent, ToLeader},
};
use tokio::sync::{mpsc, oneshot};

pub(super) enum Event {
    Commit(Command, Caller),
    Hello(Digest, Hello, Newcomer),
    Message(LinkId, ToLeader),
    HungUp(LinkId),
    Read(NodeId, OutputRead, OutputReply),
    Tell(NodeId, ToAgent, oneshot::Sender<bool>),
}

/// Takes a command's reply.
pub(super) type Caller = oneshot::Sender<Result<Reply, Problem>>;
/// Takes the bytes, or why the node cannot read them. Dropped if the node is not connected.
pub(super) type OutputReply = oneshot::Sender<Result<Vec<u8>, String>>;
/// Takes an agent's connection, with the messages to send on it, or the refusal.
pub(super) type Newcomer = oneshot::Sender<Result<(LinkId, Outbox), Refusal>>;
type Outbox = mpsc::Receiver<Vec<ToAgent>>;

/// The leader of one term. Once that is over, every call fails.
#[derive(Clone, Debug)]
pub(crate) struct LeaderHandle(mpsc::Sender<Event>);

pub(crate) fn no_leader() -> Problem {
    ProblemCode::Unavailable.because("there is no leader, as no majority of the servers is in touch")
}

impl LeaderHandle {
    pub(super) fn new(events: usize) -> (Self, mpsc::Receiver<Event>) {
        let (sender, inbox) = mpsc::channel(events);
        (Self(sender), inbox)
    }

    /// Logs a command, and returns its reply once it is durable and applied.
    pub async fn commit(&self, command: Command) -> Result<Reply, Problem> {
        self.ask(|reply| Event::Commit(command, reply)).await.unwrap_or_else(|| Err(no_leader()))
    }

    /// Registers the node of the agent that holds `token`.
    pub async fn hello(&self, token: Digest, hello: Hello) -> Option<Result<(LinkId, Outbox), Refusal>> {
        self.ask(|reply| Event::Hello(token, hello, reply)).await
    }

    pub async fn deliver(&self, link: LinkId, message: ToLeader) {
        let _ = self.0.send(Event::Message(link, message)).await;
    }

    pub async fn hung_up(&self, link: LinkId) {
        let _ = self.0.send(Event::HungUp(link)).await;
    }

    /// Reads output from a node, or nothing if it is not connected.
    pub async fn read_output(&self, node: NodeId, read: OutputRead) -> Option<Result<Vec<u8>, String>> {
        self.ask(|reply| Event::Read(node, read, reply)).await
    }

    /// Sends a node a message, and says whether the node is connected.
    pub async fn tell(&self, node: NodeId, message: ToAgent) -> bool {
        self.ask(|reply| Event::Tell(node, message, reply)).await.unwrap_or(false)
    }

    /// Resolves when the term is over.
    pub async fn deposed(&self) {
        self.0.closed().await;
    }

    async fn ask<T>(&self, event: impl FnOnce(oneshot::Sender<T>) -> Event) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.0.send(event(reply)).await.ok()?;
        answer.await.ok()
    }
}
