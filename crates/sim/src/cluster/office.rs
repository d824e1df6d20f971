//! A simulated server as its leader sees it.

use std::{cell::RefCell, ops::Deref, rc::Rc};

use anyhow::Context;
use muster_leader::{Host, LinkId};
use muster_ledger::{Command, Ledger, Reply};
use muster_model::{
    Digest, Environment, Timestamp,
    api::Problem,
    codec,
    wire::{Refusal, ToAgent, Uptime},
};

use super::replica::Replica;
use crate::{
    network::{ConnectionId, Frame},
    users::RequestId,
};

pub struct Office {
    pub replica: Rc<RefCell<Replica>>,
    /// The true time.
    pub now: Timestamp,
    /// How far this server's calendar is off, in microseconds.
    pub skew: i64,
    /// The commands for the next entry.
    pub batch: Vec<u8>,
    pub deeds: Vec<Deed>,
}

/// What the leader has done, and the world has yet to feel.
pub enum Deed {
    TookOffice,
    Answered(RequestId, Result<Reply, Problem>),
    Linked(ConnectionId, LinkId),
    Sent(ConnectionId, Frame<ToAgent>),
}

impl Host for Office {
    type Caller = RequestId;
    type Newcomer = ConnectionId;
    type Connection = ConnectionId;

    fn now(&self) -> Timestamp {
        Timestamp(self.now.0.saturating_add_signed(self.skew))
    }

    fn uptime(&self) -> Uptime {
        Uptime(self.now.0)
    }

    fn ledger(&self) -> impl Deref<Target = Ledger> {
        std::cell::Ref::map(self.replica.borrow(), |replica| &replica.ledger)
    }

    fn environment(&self, digest: Digest) -> anyhow::Result<Environment> {
        let replica = self.replica.borrow();
        Ok(codec::decode(replica.history.environments.get(&digest).context("no such environment")?)?)
    }

    fn log(&mut self, command: &Command) {
        codec::encode_into(command, &mut self.batch);
    }

    fn is_listening(&self) -> bool {
        true
    }

    fn took_office(&mut self) {
        self.deeds.push(Deed::TookOffice);
    }

    fn answer(&mut self, caller: RequestId, reply: Result<Reply, Problem>) {
        self.deeds.push(Deed::Answered(caller, reply));
    }

    fn refuse(&mut self, newcomer: ConnectionId, refusal: Refusal) {
        self.close(newcomer, vec![ToAgent::Refused(refusal)]);
    }

    fn accept(
        &mut self,
        newcomer: ConnectionId,
        link: LinkId,
        greeting: Vec<ToAgent>,
    ) -> Option<ConnectionId> {
        self.deeds.push(Deed::Linked(newcomer, link));
        self.send(&newcomer, greeting).then_some(newcomer)
    }

    fn send(&mut self, &connection: &ConnectionId, messages: Vec<ToAgent>) -> bool {
        self.deeds
            .extend(messages.into_iter().map(|message| Deed::Sent(connection, Frame::Message(message))));
        true
    }

    fn close(&mut self, connection: ConnectionId, last: Vec<ToAgent>) {
        self.send(&connection, last);
        self.deeds.push(Deed::Sent(connection, Frame::Closed));
    }

    fn output(&mut self, _: &mut ConnectionId, _: u64, _: Result<Vec<u8>, String>) {
        unreachable!("nobody asks for output");
    }
}
