//! What applying commands asks of the world outside.

use muster_model::{
    Digest, GroupId, JobId, NodeId, Order,
    api::{Event, JobSummary},
    codec::Shared,
};

use crate::{Attempt, Job, Note};

/// The consequences of some commands, each list in the order that they arose.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Effects {
    /// For every replica's history.
    pub records: Vec<Record>,
    /// For the leader to pass on to nodes.
    pub orders: Vec<(NodeId, Order)>,
    /// Nodes whose lanes changed, for the scheduler to look at.
    pub changed_nodes: Vec<NodeId>,
    /// What the command being applied has done so far, which ends up among the records.
    pub(crate) notes: Vec<Note>,
}

impl Effects {
    /// Hands an attempt to history, without the tail of its standard error: its job has kept that if it wants it.
    pub(crate) fn record_attempt(&mut self, group: GroupId, mut attempt: Attempt) {
        if let Some(detail) = &mut attempt.ending.detail {
            detail.stderr_tail = Vec::new();
        }
        self.records.push(Record::Attempt(group, attempt));
    }
}

/// A change to the history, which holds what the ledger no longer needs.
#[derive(Debug, PartialEq, Eq)]
pub enum Record {
    /// An attempt ended.
    Attempt(GroupId, Attempt),
    /// The attempt of the task at this position, and of this number, has a new verdict.
    Verdict(GroupId, u32, u32, crate::Judgement),
    /// A job finished and left the ledger.
    Archive(Shared<Job>, Box<JobSummary>),
    /// A job and its attempts are forgotten.
    Purge(JobId),
    /// An encoded environment is in use.
    Environment(Digest, Vec<u8>),
    /// No job uses the environment any more.
    PurgeEnvironment(Digest),
    /// A node joined. Its attempts will be shown under this name, also after it is removed.
    NodeName(NodeId, String),
    /// Something happened. It joins the bucket of that number.
    Event(u64, Box<Event>),
    /// The events in that bucket are forgotten.
    PurgeEvents(u64),
}
