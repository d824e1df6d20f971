//! What the ledger has decided that a node must be told. The link turns these into messages.

use crate::{
    Binding, Digest, GroupId, JobSpec, LaneId, Span, StopReason, Tickets,
    codec::Shared,
    gang::{GangAttempt, News, Summons},
    service::{Brief, PeerNews},
    wire::Refusal,
};

/// A committed decision about one node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Order {
    /// Run these tasks.
    Run(Assignment),
    /// Return those of these tickets that have not started.
    Recall(Vec<Tickets>),
    /// Return or stop these tickets.
    Stop(Vec<Tickets>, StopReason),
    /// This is the time limit of the group's tasks from now on, also of those that run.
    Limit(GroupId, Span),
    /// Some members of a gang's attempt are the node's. Their tickets follow.
    Summon(Summons),
    /// Something has happened in a gang that has members on the node.
    Gang(GangAttempt, News),
    /// The peers of a service that has processes on the node have changed.
    Peers(Shared<PeerNews>),
    /// The node is lost or removed, so its connection must end.
    Dismiss(Refusal),
}

/// Consecutive tickets for consecutive tasks of a group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    /// The lane that they join.
    pub lane: LaneId,
    /// How many allocations the lane has.
    pub width: u32,
    /// The devices and cores of the lane, which then has one allocation.
    pub binding: Binding,
    /// The tickets.
    pub tickets: Tickets,
    /// The tasks' group.
    pub group: GroupId,
    /// The position of the first ticket's task.
    pub position: u32,
    /// The attempt's number, from 1.
    pub attempt: u32,
    /// How to start them.
    pub recipe: Shared<Recipe>,
    /// Present if the one ticket is a service's process.
    pub brief: Option<Box<Brief>>,
    /// Present if it is a replica, or compares two.
    pub errand: Option<Box<crate::Errand>>,
}

/// All that is needed to start a job's tasks.
#[derive(Clone, Debug, PartialEq, Eq, minicbor::Encode, minicbor::Decode)]
pub struct Recipe {
    /// The job, without its environment.
    #[n(0)]
    pub spec: JobSpec,
    /// The environment, which is stored apart and once.
    #[n(1)]
    pub environment: Digest,
    /// The owner's Unix account.
    #[n(2)]
    pub account: String,
    /// How often the job has been changed.
    #[n(3)]
    pub edition: u32,
}
