//! Changes to history that are so far only in memory, and in the log.

use std::collections::BTreeMap;

use minicbor::Encode;
use muster_ledger::Record;
use muster_model::{JobId, codec};

use super::key::{self, Key};

#[derive(Debug)]
pub(super) enum Change {
    Put(Vec<u8>),
    Append(Vec<u8>),
    Delete,
}

#[derive(Debug, Default)]
pub(super) struct Layer {
    pub changes: BTreeMap<Key, Change>,
    /// Jobs whose attempts are to be deleted. Nothing asks for them meanwhile, as the ledger has
    /// forgotten the job.
    pub purged: Vec<JobId>,
}

impl Layer {
    pub fn record(&mut self, record: Record) {
        match record {
            Record::Attempt(group, attempt) => self.append(key::attempts(group, attempt.position), &attempt),
            Record::Verdict(group, position, number, judgement) => {
                let bucket = self.changes.entry(key::verdicts(group, position));
                if let Change::Append(bytes) = bucket.or_insert(Change::Append(Vec::new())) {
                    codec::encode_into(&(position, number, judgement), bytes);
                }
            }
            Record::Archive(job, summary) => {
                self.put(key::summary(job.id), codec::encode(&summary));
                self.put(key::job(job.id), codec::encode(&job));
            }
            Record::Purge(job) => {
                self.changes.extend([(key::summary(job), Change::Delete), (key::job(job), Change::Delete)]);
                self.changes.extract_if(key::all_attempts(job), |_, _| true).for_each(drop);
                self.purged.push(job);
            }
            Record::Environment(digest, bytes) => self.put(key::environment(digest), bytes),
            Record::PurgeEnvironment(digest) => {
                drop(self.changes.insert(key::environment(digest), Change::Delete))
            }
            Record::NodeName(node, name) => self.put(key::node_name(node), codec::encode(&name)),
            Record::Event(bucket, event) => self.append(key::events(bucket), &event),
            Record::PurgeEvents(bucket) => drop(self.changes.insert(key::events(bucket), Change::Delete)),
        }
    }

    fn append(&mut self, bucket: Key, item: &impl Encode<()>) {
        if let Change::Append(bytes) = self.changes.entry(bucket).or_insert(Change::Append(Vec::new())) {
            codec::encode_into(item, bytes);
        }
    }

    fn put(&mut self, key: Key, bytes: Vec<u8>) {
        self.changes.insert(key, Change::Put(bytes));
    }

    /// A key's value after this layer, given what it was before.
    pub fn over(
        &self,
        key: Key,
        before: impl FnOnce() -> anyhow::Result<Option<Vec<u8>>>,
    ) -> anyhow::Result<Option<Vec<u8>>> {
        Ok(match self.changes.get(&key) {
            None => before()?,
            Some(Change::Put(bytes)) => Some(bytes.clone()),
            Some(Change::Append(bytes)) => Some([&before()?.unwrap_or_default()[..], bytes].concat()),
            Some(Change::Delete) => None,
        })
    }
}
