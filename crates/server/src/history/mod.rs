//! What has left the ledger: finished jobs and attempts, environments, events and the names of nodes.
//!
//! Changes gather in memory and reach the file with the next checkpoint, in the same transaction as
//! the ledger. Until then the log has them, so nothing here is synced on the way to an answer.

mod file;
mod key;
mod layer;
mod memo;
mod thinning;
pub(crate) mod transfer;

use std::sync::Arc;

use anyhow::{Context, Result};
use minicbor::Decode;
use muster_ledger::{Attempt, Job, Record, State};
use muster_model::{
    Digest, Environment, GroupId, JobId, NodeId,
    api::{Event, JobSummary},
    codec::{self, Shared},
};

pub(crate) use self::{
    file::{HistoryFile, Stored},
    key::TASKS_PER_BUCKET,
};
use self::{key::Key, layer::Layer, memo::Memo};
use crate::raft::SnapshotMeta;

/// The file's name in a data folder.
pub(crate) const HISTORY_FILE: &str = "history.redb";

/// History as of the last entry applied.
pub(crate) struct History {
    recent: Layer,
    /// The checkpoint being written, if one is.
    writing: Option<Arc<Checkpoint>>,
    stored: Stored,
    large_job: Memo<Shared<Job>>,
}

/// What the file lacks to stand at a later index.
pub(crate) struct Checkpoint {
    pub meta: SnapshotMeta,
    state: State,
    layer: Layer,
}

impl History {
    pub fn new(stored: Stored) -> Self {
        Self { recent: Layer::default(), writing: None, stored, large_job: Memo::new() }
    }

    pub fn record(&mut self, record: Record) {
        match &record {
            Record::Archive(job, _) => self.large_job.forget(job.id),
            Record::Purge(id) => self.large_job.forget(*id),
            _ => {}
        }
        self.recent.record(record);
    }

    pub fn stored(&self) -> &Stored {
        &self.stored
    }

    /// Sets the recent changes aside to be written. Raft takes one checkpoint at a time.
    pub fn begin_checkpoint(&mut self, meta: SnapshotMeta, state: State) -> Arc<Checkpoint> {
        self.writing
            .insert(Arc::new(Checkpoint { meta, state, layer: std::mem::take(&mut self.recent) }))
            .clone()
    }

    /// Reads from `stored` from now on, and from the checkpoint being written only if it lacks that.
    pub fn rebase(&mut self, stored: Stored) {
        self.writing.take_if(|checkpoint| checkpoint.meta.last_log_id <= stored.meta().last_log_id);
        self.stored = stored;
    }

    /// A finished job.
    pub fn job(&self, id: JobId) -> Result<Shared<Job>> {
        let job = self.large_job.get(id, || self.required(key::job(id)), |bytes| Ok(codec::decode(bytes)?));
        job.with_context(|| format!("cannot read job {id} from history"))
    }

    /// A finished job's summary.
    pub fn summary(&self, id: JobId) -> Result<JobSummary> {
        self.get(key::summary(id)).with_context(|| format!("cannot read job {id} from history"))
    }

    /// The finished attempts of the tasks in the same bucket as `position`, by position and then number.
    pub fn attempts(&self, group: GroupId, position: u32) -> Result<Vec<Attempt>> {
        let mut attempts: Vec<Attempt> =
            codec::decode_all(&self.bytes(key::attempts(group, position))?.unwrap_or_default())?;
        let place = |attempt: &Attempt| (attempt.position, attempt.number);
        attempts.sort_by_key(place);
        if attempts.first().is_some_and(|attempt| attempt.judgement.is_some()) {
            let verdicts = self.bytes(key::verdicts(group, position))?.unwrap_or_default();
            for (position, number, judgement) in codec::decode_all(&verdicts)? {
                if let Ok(at) = attempts.binary_search_by_key(&(position, number), place) {
                    attempts[at].judgement = Some(judgement);
                }
            }
        }
        Ok(attempts)
    }

    /// A bucket of events, oldest first.
    pub fn events(&self, bucket: u64) -> Result<Vec<Event>> {
        Ok(codec::decode_all(&self.bytes(key::events(bucket))?.unwrap_or_default())?)
    }

    pub fn environment(&self, digest: Digest) -> Result<Environment> {
        self.get(key::environment(digest)).context("cannot read a job's environment from history")
    }

    pub fn node_name(&self, id: NodeId) -> Result<String> {
        self.get(key::node_name(id)).context("cannot read a node's name from history")
    }

    fn get<T: for<'b> Decode<'b, ()>>(&self, key: Key) -> Result<T> {
        Ok(codec::decode(&self.required(key)?)?)
    }

    fn required(&self, key: Key) -> Result<Vec<u8>> {
        self.bytes(key)?.context("it is missing")
    }

    fn bytes(&self, key: Key) -> Result<Option<Vec<u8>>> {
        self.recent.over(key, || match &self.writing {
            Some(checkpoint) => checkpoint.layer.over(key, || self.stored.get(key)),
            None => self.stored.get(key),
        })
    }
}
