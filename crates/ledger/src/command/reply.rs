//! What the sender of a command hears back.

use muster_model::{
    Assignment, CredentialId, JobId, NodeId, Order, StopReason, Tickets, Timestamp,
    gang::{News, Summons},
};

/// What a command that was not rejected has to say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// Nothing more.
    Done,
    /// The id of the job submitted.
    Job(JobId),
    /// The command left out what has since left the ledger, or brought an outdated job from
    /// history. Nothing changed; it must be made afresh.
    Outdated,
    /// The invite's id, and when it expires.
    Invited(CredentialId, Timestamp),
    /// What a node that has connected holds.
    Registered(Registration),
}

/// What a node holds at the moment that it connects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Registration {
    /// The node.
    pub node: NodeId,
    /// Each lane's open tickets, in order.
    pub open: Vec<Assignment>,
    /// Those that are to be stopped.
    pub stop: Vec<(Tickets, StopReason)>,
    /// The gangs that it has members of, with all that has happened in each.
    pub gangs: Vec<(Summons, Vec<News>)>,
    /// The peers of the services that it has processes of.
    pub peers: Vec<Order>,
}
