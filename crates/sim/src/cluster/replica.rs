//! One server's ledger and history, and its snapshots.

use std::collections::BTreeMap;

use muster_leader::Outcome;
use muster_ledger::{Attempt, Job, Ledger, Record, State};
use muster_model::{Digest, GroupId, JobId, codec};

use super::log::Entry;

#[derive(Default)]
pub struct Replica {
    pub ledger: Ledger,
    pub history: History,
    /// How many entries.
    pub applied: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct History {
    pub environments: BTreeMap<Digest, Vec<u8>>,
    pub jobs: BTreeMap<JobId, Job>,
    attempts: Vec<(GroupId, Attempt)>,
}

#[derive(Clone)]
pub struct Snapshot {
    state: Vec<u8>,
    history: History,
    pub applied: usize,
}

impl Replica {
    pub fn apply(&mut self, entry: &Entry) -> Outcome {
        self.applied += 1;
        Outcome::of_applying(&mut self.ledger, entry.time, entry.open(), |record| self.history.record(record))
    }

    pub fn snapshot(&self) -> Snapshot {
        let state = codec::encode(self.ledger.state());
        Snapshot { state, history: self.history.clone(), applied: self.applied }
    }
}

impl From<Snapshot> for Replica {
    fn from(Snapshot { state, history, applied }: Snapshot) -> Self {
        let state: State = codec::decode(&state).expect("what was encoded decodes");
        Self { ledger: state.into(), history, applied }
    }
}

impl History {
    fn record(&mut self, record: Record) {
        match record {
            Record::Attempt(group, attempt) => self.attempts.push((group, attempt)),
            Record::Archive(job, _) => drop(self.jobs.insert(job.id, Job::clone(&job))),
            Record::Purge(job) => drop(self.jobs.remove(&job)),
            Record::Environment(digest, bytes) => drop(self.environments.insert(digest, bytes)),
            Record::PurgeEnvironment(digest) => drop(self.environments.remove(&digest)),
            Record::NodeName(..) | Record::Verdict(..) | Record::Event(..) | Record::PurgeEvents(_) => {}
        }
    }
}
