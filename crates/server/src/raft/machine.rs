//! The replica as openraft's state machine. A snapshot is a checkpoint of the history file.

use std::{io, sync::Arc, time::Duration};

use futures_util::{Stream, TryStreamExt};
use openraft::{
    RaftSnapshotBuilder,
    storage::{EntryResponder, RaftStateMachine, Snapshot},
    type_config::alias::{SnapshotOf, StoredMembershipOf},
};
use tokio::{runtime::Handle, sync::Notify};

use super::{LogId, SnapshotMeta, Types, log::weight};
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
    /// Where the replica is worked on, so that Raft's own thread never waits for its lock.
    runtime: Handle,
}

pub(crate) struct CheckpointWriter {
    replica: SharedReplica,
    checkpoint: Arc<Checkpoint>,
}

impl Machine {
    pub(super) fn new(replica: SharedReplica, checkpoint_due: Arc<Notify>) -> Self {
        Self { replica, bytes_since_checkpoint: 0, checkpoint_due, runtime: Handle::current() }
    }

    async fn with_replica<T: Send + 'static>(
        &self,
        work: impl FnOnce(SharedReplica) -> T + Send + 'static,
    ) -> T {
        let replica = self.replica.clone();
        tokio::task::spawn_blocking(|| work(replica)).await.expect("a panic ends the process")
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

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let entries: Vec<_> = entries.try_collect().await?;
        self.bytes_since_checkpoint += entries.iter().map(|(entry, _)| weight(entry)).sum::<usize>();
        let replica = self.replica.clone();
        let ledger_bytes = self.runtime.spawn(async move {
            for (entry, responder) in entries {
                let outcome = replica.write().apply(entry)?;
                if let Some(responder) = responder {
                    responder.send(outcome);
                }
            }
            io::Result::Ok(replica.read().history.stored().ledger_bytes())
        });
        if self.bytes_since_checkpoint > ledger_bytes.await??.max(CHECKPOINT_BYTES) {
            self.checkpoint_due.notify_one();
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> CheckpointWriter {
        self.bytes_since_checkpoint = 0;
        let checkpoint = self.with_replica(|replica| replica.write().begin_checkpoint()).await;
        CheckpointWriter { replica: self.replica.clone(), checkpoint }
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMeta, snapshot: Stored) -> io::Result<()> {
        self.bytes_since_checkpoint = 0;
        let meta = meta.clone();
        self.with_replica(move |replica| replica.install(&meta, &snapshot)).await.map_err(io::Error::other)
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Stored>>> {
        let stored = self.with_replica(|replica| replica.read().history.stored().clone()).await;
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
                Err(error) => tracing::error!(
                    event = "checkpoint_failed",
                    "cannot write a checkpoint, and will try again: {error:#}"
                ),
            }
            tokio::time::sleep(CHECKPOINT_RETRY_PAUSE).await;
        }
    }
}
