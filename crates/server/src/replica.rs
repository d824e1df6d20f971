//! This server's copy of the cluster's state: the ledger and the history, at one index of the log.

use std::{collections::HashMap, io, path::Path, sync::Arc};

use anyhow::{Result, ensure};
use muster_leader::Outcome;
use muster_ledger::{Command, Job, Ledger, Record};
use muster_model::{
    JobId, Timestamp, VERSION,
    api::{JobSummary, Problem, ProblemCode},
    codec::Shared,
};
use openraft::{EntryPayload, StoredMembership};
use parking_lot::{MappedRwLockReadGuard, Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
use tokio::sync::watch;

use crate::{
    history::{Checkpoint, HISTORY_FILE, History, HistoryFile, Stored},
    raft::{Entry, SnapshotMeta, seats},
};

pub(crate) struct Replica {
    pub ledger: Ledger,
    pub history: History,
    /// The last entry applied, and the membership as of then.
    pub applied: SnapshotMeta,
    /// Marked as changed when a node is given tasks of the job, and closed when that finishes.
    waiters: Mutex<HashMap<JobId, watch::Sender<()>>>,
    /// Told of new events.
    listeners: watch::Sender<()>,
}

/// The replica, for all who read it and the one who applies to it. No lock is held across a wait.
#[derive(Clone)]
pub(crate) struct SharedReplica(Arc<(RwLock<Replica>, Mutex<HistoryFile>)>);

/// Makes a failure of the server's own into an answer.
pub(crate) fn internal(error: anyhow::Error) -> Problem {
    tracing::error!(event = "internal_error", "{error:#}");
    ProblemCode::Internal.because(format!("{error:#}"))
}

impl Replica {
    fn at(stored: Stored) -> Result<Self> {
        Ok(Self {
            ledger: stored.ledger()?.into(),
            applied: stored.meta().clone(),
            history: History::new(stored),
            waiters: Mutex::default(),
            listeners: watch::Sender::default(),
        })
    }

    /// Applies the next entry of the log.
    pub fn apply(&mut self, Entry { log_id, payload }: Entry) -> io::Result<Outcome> {
        let mut outcome = Outcome::default();
        match payload {
            EntryPayload::Blank => {}
            EntryPayload::Membership(membership) => {
                // The ledger, and so the connection string, skips the state in the middle of a change.
                if membership.get_joint_config().len() == 1 {
                    self.apply_commands(self.ledger.time(), vec![Command::SetServers(seats(&membership))]);
                }
                self.applied.last_membership = StoredMembership::new(Some(log_id), membership);
            }
            EntryPayload::Normal(batch) => {
                // Skipping a command that others apply would split the replicas.
                let (time, commands) = batch.open().map_err(|fault| {
                    io::Error::other(format!(
                        "log entry {} needs a newer version than Muster {VERSION}: {fault}",
                        log_id.index
                    ))
                })?;
                outcome = self.apply_commands(time, commands);
            }
        }
        self.applied.last_log_id = Some(log_id);
        Ok(outcome)
    }

    fn apply_commands(&mut self, time: Timestamp, commands: Vec<Command>) -> Outcome {
        let last_event = self.ledger.chronicle().last_id;
        let outcome = Outcome::of_applying(&mut self.ledger, time, commands, |record| {
            if let Record::Archive(job, _) = &record {
                self.waiters.get_mut().remove(&job.id);
            }
            self.history.record(record);
        });
        let waiters = self.waiters.get_mut();
        outcome.jobs_granted().filter_map(|job| waiters.get(&job)).for_each(|waiter| waiter.send_replace(()));
        if self.ledger.chronicle().last_id != last_event {
            let _ = self.listeners.send(());
        }
        outcome
    }

    pub fn begin_checkpoint(&mut self) -> Arc<Checkpoint> {
        self.history.begin_checkpoint(self.applied.clone(), self.ledger.state().clone())
    }

    /// A job, finished or not. Drop it with the lock, or the next change to the job must copy it.
    pub fn job(&self, id: JobId) -> Result<Shared<Job>, Problem> {
        match self.ledger.job(id) {
            Some(job) => Ok(job.clone()),
            None => self.ledger.owner_of(id).and_then(|_| self.history.job(id).map_err(internal)),
        }
    }

    /// A job's summary, finished or not.
    pub fn summary(&self, id: JobId) -> Result<JobSummary, Problem> {
        match self.ledger.job(id) {
            Some(job) => Ok(self.ledger.summary(job)),
            None => self.ledger.owner_of(id).and_then(|_| self.history.summary(id).map_err(internal)),
        }
    }

    /// Resolves once there is an event after the one of that id.
    pub fn happening_after(&self, id: u64) -> impl Future<Output = ()> + use<> {
        told((self.ledger.chronicle().last_id <= id).then(|| self.listeners.subscribe()))
    }

    /// Resolves once the job is no longer the unfinished one that it is now: at once, if it is none.
    pub fn finishing(&self, id: JobId) -> impl Future<Output = ()> + use<> {
        let mut waiter = self.waiter(id);
        async move {
            while let Some(waiter) = &mut waiter
                && waiter.changed().await.is_ok()
            {}
        }
    }

    /// Resolves then too, or as soon as a node is given any of its tasks.
    pub fn granting(&self, id: JobId) -> impl Future<Output = ()> + use<> {
        told(self.waiter(id))
    }

    fn waiter(&self, id: JobId) -> Option<watch::Receiver<()>> {
        self.ledger.job(id).map(|_| self.waiters.lock().entry(id).or_default().subscribe())
    }
}

async fn told(waiter: Option<watch::Receiver<()>>) {
    if let Some(mut waiter) = waiter {
        let _ = waiter.changed().await;
    }
}

impl SharedReplica {
    /// The replica as of the last checkpoint in `folder`.
    pub fn open(folder: &Path) -> Result<Self> {
        let mut file = HistoryFile::at(&folder.join(HISTORY_FILE));
        Ok(Self(Arc::new((Replica::at(file.stored()?)?.into(), file.into()))))
    }

    pub fn read(&self) -> RwLockReadGuard<'_, Replica> {
        self.0.0.read()
    }

    pub fn ledger(&self) -> MappedRwLockReadGuard<'_, Ledger> {
        RwLockReadGuard::map(self.read(), |replica| &replica.ledger)
    }

    pub fn write(&self) -> RwLockWriteGuard<'_, Replica> {
        self.0.0.write()
    }

    /// Writes a checkpoint, unless the file is already past it. Blocks.
    pub fn write_checkpoint(&self, checkpoint: &Checkpoint) -> Result<Stored> {
        let mut file = self.0.1.lock();
        // A write that seemed to fail may have landed, and must not be added twice.
        let is_new = file.stored()?.meta().last_log_id < checkpoint.meta.last_log_id;
        let written = if is_new { file.write(checkpoint) } else { Ok(()) };
        let stored = file.stored()?;
        self.write().history.rebase(stored.clone());
        written.map(|()| stored)
    }

    /// Replaces everything with another server's checkpoint. Blocks.
    pub fn install(&self, meta: &SnapshotMeta, other: &Stored) -> Result<()> {
        ensure!(meta == other.meta(), "the snapshot is not the one announced");
        let mut file = self.0.1.lock();
        file.replace(other.records()?)?;
        let replica = Replica::at(file.stored()?)?;
        let old = std::mem::replace(&mut *self.write(), replica);
        drop(old);
        Ok(())
    }

    /// Lets go of the history file. Blocks while a checkpoint is being written.
    pub fn close(&self) {
        self.0.1.lock().close();
    }
}
