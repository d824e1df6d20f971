//! Consensus, which is openraft's: our log and state machine behind its traits.

pub(crate) mod formats;
mod log;
mod machine;
mod network;
#[cfg(test)]
mod tests;

use std::{fmt, path::Path, sync::Arc};

use anyhow::Result;
use bytes::Bytes;
use muster_ledger::{Command, Reply};
use muster_model::{NodeId, Order, Timestamp, api::Problem, codec};
use openraft::{SnapshotPolicy, type_config::alias};
use tokio::sync::{Notify, watch};

pub(crate) use self::log::Disk;
use self::{log::LogStore, machine::Machine};
use crate::replica::SharedReplica;

/// The log kept from before a checkpoint, so that a follower a little behind needs no snapshot.
const LOG_KEPT_BYTES: usize = 2 << 20;

openraft::declare_raft_types!(
    pub(crate) Types:
        D = Batch,
        R = Outcome,
        LeaderId = openraft::impls::leader_id_std::LeaderId<u64, u64>,
        Responder<T> = openraft::impls::OneshotResponder<Self, T>,
);

pub(crate) type Raft = openraft::Raft<Types, Machine>;
pub(crate) type LogId = alias::LogIdOf<Types>;
pub(crate) type Vote = alias::VoteOf<Types>;
pub(crate) type Entry = alias::EntryOf<Types>;
pub(crate) type Membership = openraft::Membership<u64, openraft::BasicNode>;
pub(crate) type SnapshotMeta = alias::SnapshotMetaOf<Types>;

/// One entry of the log: a time, then any number of commands. It stays encoded until it is applied,
/// so the leader, its followers and a replay all apply exactly what was stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Batch(Bytes);

/// A batch that is being filled.
#[derive(Debug, Default)]
pub(crate) struct BatchBuilder {
    commands: Vec<u8>,
}

/// What applying a batch gave, for the leader that proposed it.
#[derive(Debug, Default)]
pub(crate) struct Outcome {
    /// For each command, its reply and how many of `orders` it gave.
    pub replies: Vec<(Result<Reply, Problem>, usize)>,
    pub orders: Vec<(NodeId, Order)>,
    pub changed_nodes: Vec<NodeId>,
}

impl BatchBuilder {
    pub fn push(&mut self, command: &Command) {
        codec::encode_into(command, &mut self.commands);
    }

    pub fn bytes(&self) -> usize {
        self.commands.len()
    }

    pub fn finish(self, time: Timestamp) -> Batch {
        Batch([codec::encode(&time), self.commands].concat().into())
    }
}

impl Batch {
    fn open(&self) -> Result<(Timestamp, Vec<Command>), codec::Error> {
        let mut decoder = minicbor::Decoder::new(&self.0);
        Ok((decoder.decode()?, codec::decode_all(&self.0[decoder.position()..])?))
    }
}

impl fmt::Display for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes of commands", self.0.len())
    }
}

/// This server's part in the Raft group.
pub(crate) struct Consensus {
    pub raft: Raft,
    pub disk: watch::Receiver<Disk>,
    log: LogStore,
    checkpoint_due: Arc<Notify>,
}

impl Consensus {
    pub async fn start(folder: &Path, id: u64, replica: SharedReplica) -> Result<Self> {
        let (log, disk) = LogStore::open(&folder.join("log"))?;
        let checkpoint_due = Arc::new(Notify::new());
        let machine = Machine::new(replica, checkpoint_due.clone());
        let config = openraft::Config {
            cluster_name: "muster".into(),
            // Both go by bytes, in `compact`.
            snapshot_policy: SnapshotPolicy::Never,
            max_in_snapshot_log_to_keep: u64::MAX,
            ..Default::default()
        };
        let raft = Raft::new(id, config.validate()?.into(), network::Network, log.clone(), machine).await?;
        Ok(Self { raft, disk, log, checkpoint_due })
    }

    /// Takes a checkpoint whenever one is due, and drops the log that it covers. Ends only if Raft does.
    pub async fn compact(&self) -> Result<()> {
        let mut checkpoints = self.raft.watch_snapshot_progress();
        loop {
            tokio::select! {
                () = self.checkpoint_due.notified() => self.raft.trigger().snapshot().await?,
                changed = checkpoints.changed() => {
                    changed?;
                    if let Some(index) = checkpoints.get().and_then(|id| self.log.index_before(id.index, LOG_KEPT_BYTES)) {
                        self.raft.trigger().purge_log(index).await?;
                    }
                }
            }
        }
    }

    pub async fn stop(&self) {
        let _ = self.raft.shutdown().await;
        self.log.close().await;
    }
}
