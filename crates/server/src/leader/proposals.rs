//! Commands on their way through the log, each with what is to be done once it is applied.

use std::collections::VecDeque;

use muster_ledger::{Command, Reply};
use muster_model::{NodeId, Timestamp, api::Problem};
use openraft::{impls::OneshotResponder, raft::ClientWriteResult, type_config::alias::OneshotReceiverOf};
use tokio::sync::oneshot;

use super::{LinkId, handle::Newcomer};
use crate::raft::{BatchBuilder, Outcome, Raft, Types};

/// Entries logged and not yet applied. While there are this many, commands gather into the next.
const ENTRIES_IN_FLIGHT: usize = 64;
/// An entry takes no more events once it is this large.
const ENTRY_BYTES: usize = 1 << 20;

type Applied = OneshotReceiverOf<Types, ClientWriteResult<Types>>;

/// What is to be done once a command is applied.
pub(super) enum Purpose {
    Nothing,
    TakeOffice,
    Answer(oneshot::Sender<Result<Reply, Problem>>),
    EndRound,
    Welcome(Newcomer),
    Acknowledge(LinkId, u64),
    /// The ledger now has the node as disconnected, so any link made meanwhile must go too.
    Unlink(NodeId),
}

/// This server no longer leads. What was in flight may or may not be committed.
pub(super) struct Deposed;

pub(super) struct Proposals {
    raft: Raft,
    batch: BatchBuilder,
    purposes: Vec<Purpose>,
    in_flight: VecDeque<(Applied, Vec<Purpose>)>,
}

impl Proposals {
    pub fn new(raft: Raft) -> Self {
        Self { raft, batch: BatchBuilder::default(), purposes: Vec::new(), in_flight: VecDeque::new() }
    }

    pub fn has_room(&self) -> bool {
        self.batch.bytes() < ENTRY_BYTES
    }

    pub fn push(&mut self, command: &Command, purpose: Purpose) {
        self.batch.push(command);
        self.purposes.push(purpose);
    }

    /// Hands what has gathered to Raft, as one entry.
    pub async fn propose(&mut self, now: Timestamp) -> Result<(), Deposed> {
        if self.purposes.is_empty() || self.in_flight.len() >= ENTRIES_IN_FLIGHT {
            return Ok(());
        }
        let (responder, applied) = OneshotResponder::new_pair();
        self.in_flight.push_back((applied, std::mem::take(&mut self.purposes)));
        let batch = std::mem::take(&mut self.batch).finish(now);
        self.raft.client_write_ff(batch, Some(responder)).await.map_err(|_| Deposed)
    }

    /// The outcome of the oldest entry in flight. Safe to cancel.
    pub async fn next_applied(&mut self) -> Result<(Vec<Purpose>, Outcome), Deposed> {
        let Some((applied, purposes)) = self.in_flight.front_mut() else {
            return std::future::pending().await;
        };
        let Ok(Ok(response)) = applied.await else { return Err(Deposed) };
        let purposes = std::mem::take(purposes);
        self.in_flight.pop_front();
        Ok((purposes, response.data))
    }
}
