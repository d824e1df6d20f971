//! The replica as openraft's state machine. A snapshot is a checkpoint of the history file.

use std::{io, sync::Arc, time::Duration};

use futures_util::{Stream, TryStreamExt};
use openraft::{
    EntryPayload, RaftSnapshotBuilder, StoredMembership,
    storage::{EntryResponder, RaftStateMachine, Snapshot},
    type_config::alias::{SnapshotOf, StoredMembershipOf},
};
use tokio::sync::Notify;

use super::{LogId, Outcome, SnapshotMeta, Types, log::weight};
use crate::{
    history::{Checkpoint, Stored},
    replica::SharedReplica,
};

/// A checkpoint is taken after this much log, or as much as the last one wrote of the ledger if
/// that is more. So checkpoints at most double what is written, and a restart replays little.
const CHECKPOINT_BYTES: usize = 4 << 20;
const CHECKPOINT_RETRY_PAUSE: Duration = Duration::from_secs(1);

pub(crate) struct Machine {
    replica: SharedReplica,
    bytes_since_checkpoint: usize,
    checkpoint_due: Arc<Notify>,
}

pub(crate) struct CheckpointWriter {
    replica: SharedReplica,
    checkpoint: Arc<Checkpoint>,
}

impl Machine {
    pub(super) fn new(replica: SharedReplica, checkpoint_due: Arc<Notify>) -> Self {
        Self { replica, bytes_since_checkpoint: 0, checkpoint_due }
    }
}

fn snapshot_of(stored: Stored) -> SnapshotOf<Types, Stored> {
    Snapshot { meta: stored.meta().clone(), snapshot: stored }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Stored;
    type SnapshotBuilder = CheckpointWriter;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembershipOf<Types>)> {
        let SnapshotMeta { last_log_id, last_membership } = self.replica.read().applied.clone();
        Ok((last_log_id, last_membership))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            self.bytes_since_checkpoint += weight(&entry);
            let mut outcome = Outcome::default();
            let mut replica = self.replica.write();
            match entry.payload {
                EntryPayload::Blank => {}
                EntryPayload::Membership(membership) => {
                    replica.applied.last_membership = StoredMembership::new(Some(entry.log_id), membership);
                }
                EntryPayload::Normal(batch) => {
                    // Skipping a command that others apply would split the replicas.
                    let (time, commands) = batch.open().map_err(|fault| {
                        let (index, version) = (entry.log_id.index, muster_model::VERSION);
                        io::Error::other(format!(
                            "log entry {index} needs a newer version than Muster {version}: {fault}"
                        ))
                    })?;
                    outcome = replica.apply(time, commands);
                }
            }
            replica.applied.last_log_id = Some(entry.log_id);
            if self.bytes_since_checkpoint > replica.history.stored().ledger_bytes().max(CHECKPOINT_BYTES) {
                self.checkpoint_due.notify_one();
            }
            drop(replica);
            if let Some(responder) = responder {
                responder.send(outcome);
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> CheckpointWriter {
        self.bytes_since_checkpoint = 0;
        CheckpointWriter {
            replica: self.replica.clone(),
            checkpoint: self.replica.write().begin_checkpoint(),
        }
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMeta, snapshot: Stored) -> io::Result<()> {
        self.bytes_since_checkpoint = 0;
        let (replica, meta) = (self.replica.clone(), meta.clone());
        tokio::task::spawn_blocking(move || replica.install(&meta, &snapshot))
            .await?
            .map_err(io::Error::other)
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Stored>>> {
        let stored = self.replica.read().history.stored().clone();
        Ok(stored.meta().last_log_id.is_some().then(|| snapshot_of(stored)))
    }
}

impl RaftSnapshotBuilder<Types> for CheckpointWriter {
    type SnapshotData = Stored;

    /// Never fails, since that would stop Raft: until it succeeds, the log has it all.
    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Stored>> {
        loop {
            let (replica, checkpoint) = (self.replica.clone(), self.checkpoint.clone());
            match tokio::task::spawn_blocking(move || replica.write_checkpoint(&checkpoint)).await? {
                Ok(stored) => return Ok(snapshot_of(stored)),
                Err(error) => tracing::error!("cannot write a checkpoint, and will try again: {error:#}"),
            }
            tokio::time::sleep(CHECKPOINT_RETRY_PAUSE).await;
        }
    }
}
