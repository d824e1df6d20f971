//! The world as a leader sees it.

use std::ops::Deref;

use muster_ledger::{Command, Ledger, Reply};
use muster_model::{
    Digest, Environment, Timestamp,
    api::Problem,
    wire::{Refusal, ToAgent, Uptime},
};

use crate::LinkId;

/// The server that a [`crate::Leader`] runs in. No method may wait.
pub trait Host {
    /// Someone who waits for a command's reply.
    type Caller;
    /// An agent that has said hello and waits for the answer.
    type Newcomer;
    /// The sending side of a welcomed agent's connection.
    type Connection;

    /// The time to log commands at.
    fn now(&self) -> Timestamp;

    /// The monotonic clock.
    fn uptime(&self) -> Uptime;

    /// This server's ledger. It may be ahead of the outcomes that the leader has been given.
    fn ledger(&self) -> impl Deref<Target = Ledger>;

    /// A job's environment, from history.
    fn environment(&self, digest: Digest) -> anyhow::Result<Environment>;

    /// Adds a command to the next entry of the log.
    fn log(&mut self, command: &Command);

    /// Whether the log keeps up, so that events are being taken in.
    fn is_listening(&self) -> bool;

    /// All that earlier leaders logged is applied, so callers and agents may come.
    fn took_office(&mut self);

    /// Tells a caller what came of its command.
    fn answer(&mut self, caller: Self::Caller, reply: Result<Reply, Problem>);

    /// Turns an agent away.
    fn refuse(&mut self, newcomer: Self::Newcomer, refusal: Refusal);

    /// Sends an agent its greeting, unless it has gone. What it says from now on comes under `link`.
    fn accept(
        &mut self,
        newcomer: Self::Newcomer,
        link: LinkId,
        greeting: Vec<ToAgent>,
    ) -> Option<Self::Connection>;

    /// Sends messages, and returns whether the connection took them.
    fn send(&mut self, connection: &Self::Connection, messages: Vec<ToAgent>) -> bool;

    /// Closes a connection after these last messages.
    fn close(&mut self, connection: Self::Connection, last: Vec<ToAgent>);

    /// An agent has answered the [`crate::Leader::read_output`] of that number.
    fn output(&mut self, connection: &mut Self::Connection, number: u64, bytes: Result<Vec<u8>, String>);
}
