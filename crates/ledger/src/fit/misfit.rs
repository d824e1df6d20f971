//! The fit test's reasons for saying no.

use muster_model::{Resource, Span};

/// Why a task does not fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misfit<'a> {
    /// The node's token does not cover the owner.
    Owner,
    /// The node lacks this label, or has another value for it.
    Label(&'a str, &'a str),
    /// The node leaves before the task is sure to have ended.
    Lifetime {
        /// The task's time limit and grace, if it has a limit.
        needed: Option<Span>,
        /// What the node has left.
        left: Span,
    },
    /// The node takes no work just now.
    Closed(Closure),
    /// The node has too little of a resource. For a part of a device, `available` is the most on any one.
    Short(Shortfall<'a>),
    /// No NUMA node has enough cores that are not pinned.
    Cores(Shortfall<'a>),
    /// The task needs the whole node, and something runs on it.
    Busy,
    /// The queue's limit leaves too little.
    QueueLimit(Shortfall<'a>),
    /// The queue's limit for each user leaves too little.
    UserLimit(Shortfall<'a>),
    /// A service's task needs a new worker, and no slot is free.
    Slots,
    /// A worker's `max_memory` leaves too little.
    WorkerFull(Shortfall<'a>),
    /// A worker holds a task that this one may not be with.
    Apart,
    /// The node has this many of the group's tasks, which is the most allowed.
    PerNode(u32),
    /// The node is a volunteer's, and the task is not marked for those.
    Volunteer,
    /// The node's owner has not chosen this app, or has chosen apps and the task has none.
    NotChosen(Option<&'a str>),
    /// The node has no value for this label, by which replicas are told apart.
    Unlabelled(&'a str),
    /// No version of the app is for the node's platform, labels and devices.
    NoVersion,
    /// Only beta versions are, and the node has not opted in.
    Beta,
    /// The app needs no cpu, and the node has its one task of it.
    OnePerNode,
    /// The node or its owner has had a replica of the task.
    Sibling,
    /// The task's replicas have this value for this label, and the node has another.
    Tied(&'a str, &'a str),
    /// They have this value for this label, and the quorum needs another.
    Alike(&'a str, &'a str),
    /// They run a version of the app that the node cannot.
    OtherVersion,
    /// The task is a retry, kept for a reliable host.
    Unreliable,
    /// Too many tasks that the node's owner has had are waiting for others to confirm them.
    Ahead,
    /// The host holds this many tasks, which is its quota.
    Quota(u32),
    /// The host has failed with a quota of one, and gets nothing before this time.
    Resting(muster_model::Timestamp),
    /// The host holds as much work as it asks for.
    BufferFull,
    /// The host would not return the task in time.
    Deadline {
        /// How long it would take, behind what it holds and at its measured speed.
        needed: muster_model::Span,
        /// How long it has.
        bound: muster_model::Span,
    },
}

impl Misfit<'_> {
    /// Whether it turns on what a task's other replicas are, so that no room would help.
    pub fn is_about_replicas(self) -> bool {
        matches!(self, Self::Sibling | Self::Tied(..) | Self::Alike(..) | Self::OtherVersion | Self::Ahead)
    }
}

/// Why a node takes no work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Closure {
    /// It is silent past its time-out.
    Lost,
    /// Its agent is not connected.
    Disconnected,
    /// An admin has closed it.
    Draining,
    /// Its lifetime is over.
    Leaving,
    /// It keeps dropping out or failing tasks.
    Quarantined,
    /// Tasks are being evicted from it, for a job that then has the room.
    Clearing,
}

/// The figures of one resource that there is too little of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shortfall<'a> {
    /// The resource.
    pub resource: Resource<'a>,
    /// What a task asks for.
    pub needed: u64,
    /// What there is.
    pub available: u64,
}

impl Closure {
    /// The word used in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Lost => "lost",
            Self::Disconnected => "disconnected",
            Self::Draining => "draining",
            Self::Leaving => "leaving",
            Self::Quarantined => "quarantined",
            Self::Clearing => "clearing",
        }
    }
}
