//! This server as its leader sees it: clocks, the replica, the log and channels.

use std::{collections::HashMap, ops::Deref, sync::Arc, time::Instant};

use muster_leader::{Host, LinkId};
use muster_ledger::{Command, Ledger, Reply};
use muster_model::{
    Digest, Environment, Span, Timestamp,
    api::Problem,
    wire::{OutputRead, Refusal, ToAgent, Uptime},
};
use tokio::sync::mpsc;

use super::{
    handle::{Caller, LeaderHandle, Newcomer, OutputReply},
    proposals::Proposals,
};
use crate::context::Context;

/// Batches of messages that may wait for one agent. One that reads so slowly is cut off.
const OUTBOX_BATCHES: usize = 1_024;

pub(super) struct Office {
    pub proposals: Proposals,
    context: Arc<Context>,
    handle: LeaderHandle,
    elected: Instant,
}

pub(super) struct Connection {
    /// Dropping it closes the connection.
    outbox: mpsc::Sender<Vec<ToAgent>>,
    reads: HashMap<u64, OutputReply>,
    reads_made: u64,
}

impl Office {
    pub fn new(context: Arc<Context>, handle: LeaderHandle) -> Self {
        let proposals = Proposals::new(context.consensus.raft.clone());
        Self { proposals, context, handle, elected: Instant::now() }
    }
}

impl Connection {
    /// Numbers a read, and notes who waits for it.
    pub fn note(&mut self, read: OutputRead, reply: OutputReply) -> OutputRead {
        self.reads_made += 1;
        self.reads.retain(|_, reply| !reply.is_closed());
        self.reads.insert(self.reads_made, reply);
        OutputRead { number: self.reads_made, ..read }
    }
}

impl Host for Office {
    type Caller = Caller;
    type Newcomer = Newcomer;
    type Connection = Connection;

    fn now(&self) -> Timestamp {
        self.context.now()
    }

    fn uptime(&self) -> Uptime {
        Uptime(Span::from(self.elected.elapsed()).0)
    }

    fn ledger(&self) -> impl Deref<Target = Ledger> {
        self.context.replica.ledger()
    }

    fn environment(&self, digest: Digest) -> anyhow::Result<Environment> {
        self.context.replica.read().history.environment(digest)
    }

    fn log(&mut self, command: &Command) {
        self.proposals.push(command);
    }

    fn is_listening(&self) -> bool {
        self.proposals.has_room()
    }

    fn took_office(&mut self) {
        self.context.leader.send_replace(Some(self.handle.clone()));
        self.context.refresh_directory();
    }

    fn answer(&mut self, caller: Caller, reply: Result<Reply, Problem>) {
        let _ = caller.send(reply);
    }

    fn refuse(&mut self, newcomer: Newcomer, refusal: Refusal) {
        let _ = newcomer.send(Err(refusal));
    }

    fn accept(&mut self, newcomer: Newcomer, link: LinkId, greeting: Vec<ToAgent>) -> Option<Connection> {
        let (outbox, receiver) = mpsc::channel(OUTBOX_BATCHES);
        outbox.try_send(greeting).ok()?;
        newcomer.send(Ok((link, receiver))).ok()?;
        Some(Connection { outbox, reads: HashMap::new(), reads_made: 0 })
    }

    fn send(&mut self, connection: &Connection, messages: Vec<ToAgent>) -> bool {
        connection.outbox.try_send(messages).is_ok()
    }

    fn close(&mut self, connection: Connection, last: Vec<ToAgent>) {
        self.send(&connection, last);
    }

    fn output(&mut self, connection: &mut Connection, number: u64, bytes: Result<Vec<u8>, String>) {
        if let Some(reply) = connection.reads.remove(&number) {
            let _ = reply.send(bytes);
        }
    }
}
