//! Servers, how clients find the one that leads, and who is connected to them.

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Address, ConnectionString, Digest, Span, codec};

/// One server's word on where the cluster is. It is only a hint: nothing is safe because of it.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
pub struct Directory {
    /// The newest connection string that the server knows of.
    #[n(0)]
    pub connection: ConnectionString,
    /// The term of `leader`.
    #[n(1)]
    pub term: u64,
    /// The server that a majority elected, if this server is in touch with it.
    #[n(2)]
    pub leader: Option<Address>,
    /// Servers that do not vote, and that clients should call in the leader's place.
    #[n(3)]
    pub relays: Vec<Address>,
}

impl Directory {
    /// How long a server holds a request for a directory that has not changed.
    pub const HOLD: Span = Span::seconds(25);

    /// Knows nothing but the connection string.
    pub fn of(connection: ConnectionString) -> Self {
        Self { connection, term: 0, leader: None, relays: Vec::new() }
    }

    /// A short name for exactly this content.
    pub fn tag(&self) -> String {
        hex::encode(&Digest::of(&codec::encode(self)).0[..8])
    }
}

/// When to answer with the directory.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub struct DirectoryQuery {
    /// The `ETag` of an earlier answer, without its quotes. The request is then held until the
    /// directory changes, for 25 seconds at most.
    pub seen: Option<String>,
}

/// A server.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ServerView {
    /// Where it is reached.
    pub address: Address,
    /// Its part in the cluster.
    pub role: ServerRole,
    /// Whether it answered the leader just now.
    pub reachable: bool,
    /// How many committed entries of the log it is not known to have.
    pub lag: u64,
    /// Its release, if it answered.
    pub version: Option<String>,
}

/// A server's part in the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ServerRole {
    /// It orders the log and runs the scheduler.
    Leader,
    /// It keeps a copy of the log and votes.
    Follower,
    /// It keeps a copy of the log and has no vote: by choice, or until it has caught up.
    NonVoter,
}

impl ServerRole {
    /// The word used in JSON and in tables.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Leader => "leader",
            Self::Follower => "follower",
            Self::NonVoter => "non_voter",
        }
    }
}

/// The clients and agents that are connected.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Clients {
    /// How many there are.
    pub count: usize,
    /// By release. Programs that do not say, such as curl, are `unknown`.
    pub by_version: Vec<ClientGroup>,
    /// By the highest protocol that they speak.
    pub by_protocol: Vec<ClientGroup>,
    /// Those with something amiss, by what it is.
    pub by_issue: Vec<ClientGroup>,
}

/// Clients that have something in common.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ClientGroup {
    /// What it is.
    pub name: String,
    /// How many they are.
    pub count: usize,
    /// The addresses of twenty of them at most.
    pub examples: Vec<Address>,
}

/// Something amiss with a client, which an admin may want to mend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientIssue {
    /// Its cluster file is missing, or differs from the connection string that it uses.
    StaleClusterFile,
    /// It speaks another protocol, and is refused.
    IncompatibleProtocol,
}

impl ClientIssue {
    /// The word used in JSON and in headers.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::StaleClusterFile => "stale_cluster_file",
            Self::IncompatibleProtocol => "incompatible_protocol",
        }
    }
}
