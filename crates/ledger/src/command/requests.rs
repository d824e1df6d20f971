//! What users and servers ask of the ledger.

use minicbor::{Decode, Encode};
use muster_model::{
    Address, Digest, JobSpec, NodeId, OsText, Span, UserId,
    files::{Bundle, Findings},
};

/// A job to accept.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Submission {
    /// Whose it is.
    #[n(0)]
    pub owner: UserId,
    /// Makes a repeat return the same id.
    #[n(1)]
    pub key: Option<Digest>,
    /// The job, without its environment. It has passed [`JobSpec::check`].
    #[n(2)]
    pub spec: JobSpec,
    /// The digest of the encoded environment.
    #[n(3)]
    pub environment: Digest,
    /// The encoded environment, unless the ledger was seen to have it already.
    #[n(4)]
    pub environment_bytes: Option<OsText>,
}

/// A bundle that a server has checked.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Upload {
    /// The bundle.
    #[n(0)]
    pub bundle: Bundle,
    /// The servers that have synced all of it.
    #[n(1)]
    pub holders: Vec<u64>,
    /// The node that sent it, if one did.
    #[n(2)]
    pub sender: Option<NodeId>,
    /// What is in it, if it is an attempt's.
    #[n(3)]
    pub findings: Option<Findings>,
}

/// Whom an invite admits.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Guest {
    /// One login of a user, who is created if new.
    #[n(0)]
    User {
        /// The user's name.
        #[n(0)]
        name: String,
        /// Their Unix account, unless it is to stay or to be the name.
        #[n(1)]
        account: Option<String>,
        /// Whether to make them an admin.
        #[n(2)]
        admin: bool,
    },
    /// Any number of agents, which take only these users' jobs if any are named.
    #[n(1)]
    Agent(#[n(0)] Vec<String>),
    /// Any number of servers, which may vote or not.
    #[n(2)]
    Server(#[n(0)] bool),
    /// Any number of hosts of the volunteer of this name, who is entered if new.
    #[n(36)]
    Volunteer(#[n(0)] String),
}

/// A server's place in the cluster.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Seat {
    /// Where it is reached.
    #[n(0)]
    pub address: Address,
    /// Whether it votes.
    #[n(1)]
    pub votes: bool,
}

/// How much history is kept. The oldest finished jobs go once any bound is passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Retention {
    /// How long after it finishes a job is kept.
    #[n(0)]
    pub age: Span,
    /// How many finished jobs.
    #[n(1)]
    pub jobs: u32,
    /// How many attempts they may have in all. The newest job is kept whatever its size.
    #[n(2)]
    pub attempts: u64,
}
