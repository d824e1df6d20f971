//! Promises about jobs: a key gives one job, and none that was acknowledged is lost.

use std::collections::{BTreeMap, BTreeSet};

use muster_ledger::Ledger;
use muster_model::{Digest, JobId};

#[derive(Default)]
pub struct Jobs {
    keys: BTreeMap<JobId, Digest>,
    /// The keys that each job has been retried under.
    retries: BTreeMap<JobId, BTreeSet<Option<Digest>>>,
    acknowledged: BTreeSet<JobId>,
    finished: BTreeSet<JobId>,
}

impl Jobs {
    /// Returns whether the job is new.
    pub fn submitted(&mut self, key: Digest, job: JobId, ledger: &Ledger) -> bool {
        for (&other, _) in self.keys.iter().filter(|&(&other, &its_key)| other != job && its_key == key) {
            assert!(ledger.is_purged(other), "one key gave both job {other} and job {job}");
        }
        let earlier = self.keys.insert(job, key);
        assert!(earlier.is_none_or(|earlier| earlier == key), "two keys gave job {job}");
        earlier.is_none()
    }

    pub fn acknowledged(&mut self, key: Digest, job: JobId) {
        assert_eq!(self.keys.get(&job), Some(&key), "job {job} is acknowledged only once committed");
        self.acknowledged.insert(job);
    }

    pub fn retried(&mut self, job: JobId, key: Option<Digest>) {
        self.retries.entry(job).or_default().insert(key);
    }

    pub fn times_retried(&self, job: JobId) -> usize {
        self.retries.get(&job).map_or(0, BTreeSet::len)
    }

    pub fn finished(&mut self, job: JobId) {
        self.finished.insert(job);
    }

    pub fn conclude(&self) {
        let lost = Vec::from_iter(self.acknowledged.difference(&self.finished));
        assert!(lost.is_empty(), "acknowledged jobs were lost: {lost:?}");
    }
}
