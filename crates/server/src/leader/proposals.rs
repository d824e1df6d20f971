//! Commands on their way through the log, gathered into entries.

use std::{collections::VecDeque, time::Instant};

use muster_leader::Outcome;
use muster_ledger::Command;
use muster_model::Timestamp;
use openraft::{impls::OneshotResponder, raft::ClientWriteResult, type_config::alias::OneshotReceiverOf};

use crate::raft::{BatchBuilder, Raft, Types};

/// Entries logged and not yet applied. While there are this many, commands gather into the next.
const ENTRIES_IN_FLIGHT: usize = 64;
/// An entry takes no more events once it is this large.
const ENTRY_BYTES: usize = 1 << 20;

type Applied = OneshotReceiverOf<Types, ClientWriteResult<Types>>;

/// This server no longer leads. What was in flight may or may not be committed.
pub(super) struct Deposed;

pub(super) struct Proposals {
    raft: Raft,
    batch: BatchBuilder,
    in_flight: VecDeque<(Applied, Instant)>,
}

impl Proposals {
    pub fn new(raft: Raft) -> Self {
        Self { raft, batch: BatchBuilder::default(), in_flight: VecDeque::new() }
    }

    pub fn has_room(&self) -> bool {
        self.batch.bytes() < ENTRY_BYTES
    }

    pub fn push(&mut self, command: &Command) {
        self.batch.push(command);
    }

    /// Hands what has gathered to Raft, as one entry.
    pub async fn propose(&mut self, now: Timestamp) -> Result<(), Deposed> {
        if self.batch.bytes() == 0 || self.in_flight.len() >= ENTRIES_IN_FLIGHT {
            return Ok(());
        }
        let (responder, applied) = OneshotResponder::new_pair();
        self.in_flight.push_back((applied, Instant::now()));
        let batch = std::mem::take(&mut self.batch).finish(now);
        self.raft.client_write_ff(batch, Some(responder)).await.map_err(|_| Deposed)
    }

    /// The outcome of the oldest entry in flight, and when that was proposed. Safe to cancel.
    pub async fn next_applied(&mut self) -> Result<(Outcome, Instant), Deposed> {
        let Some(&mut (ref mut applied, proposed)) = self.in_flight.front_mut() else {
            return std::future::pending().await;
        };
        let Ok(Ok(response)) = applied.await else { return Err(Deposed) };
        self.in_flight.pop_front();
        Ok((response.data, proposed))
    }
}
