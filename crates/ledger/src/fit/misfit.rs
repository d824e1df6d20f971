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
