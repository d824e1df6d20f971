//! The JSON bodies and query strings of the HTTP API. The CLI's `--json` prints the same types.

mod access;
mod apps;
mod cluster;
mod events;
mod gangs;
mod jobs;
mod reservations;
mod runs;
mod servers;
mod services;
mod sharing;
mod steps;
mod task_map;
mod trend;
mod volunteers;
mod why;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::{
    access::*, apps::*, cluster::*, events::*, gangs::*, jobs::*, reservations::*, runs::*, servers::*,
    services::*, sharing::*, steps::*, task_map::*, trend::*, volunteers::*, why::*,
};

/// Names of Muster's own HTTP headers.
pub mod header {
    /// On a request that submits or retries a job: a repeat with the same value changes nothing.
    pub const KEY: &str = "idempotency-key";
    /// The sender's release, on requests from Muster's own programs and on every answer.
    pub const VERSION: &str = "muster-version";
    /// The sender's [`crate::wire::PROTOCOL`], likewise. A request without it is taken to agree.
    pub const PROTOCOL: &str = "muster-protocol";
    /// On the leader's answers: the fingerprint of the newest authority, for the caller to pin from now on.
    pub const AUTHORITY: &str = "muster-authority";
    /// A random name that a client keeps for life, so that its connections count as one.
    pub const CLIENT: &str = "muster-client";
    /// What is amiss with the client, as a [`super::ClientIssue`].
    pub const ISSUE: &str = "muster-issue";
    /// What the ids in the client's cluster file start with, as in [`crate::ConnectionString::lineage`].
    pub const LINEAGE: &str = "muster-lineage";
    /// The [`super::Directory::tag`] of what the client believes.
    pub const SEEN: &str = "muster-seen";
    /// On an answer to a client that believes something else: the server's [`super::Directory`], in JSON.
    pub const DIRECTORY: &str = "muster-directory";
    /// Marks a request that another server has passed on, and that is not to be passed on again.
    pub const RELAYED: &str = "muster-relayed";
    /// The value of `Upgrade` on the routes that leave HTTP.
    pub const UPGRADE_TO: &str = "muster";
}

/// The routes between Muster's own daemons, which are not in the OpenAPI document.
pub mod path {
    /// Becomes an agent's link, which carries [`crate::wire`] frames.
    pub const AGENT_LINK: &str = "/v1/agent/link";
    /// Followed by `/TICKET`. Becomes a new HTTP connection, on which every request has the rights
    /// of that ticket's owner for as long as the ticket is open on the calling agent's node.
    pub const AGENT_TUNNEL: &str = "/v1/agent/tunnel";
    /// Followed by `/NUMBER`. Becomes the node's end of the [`crate::wire::StepCall`] of that number.
    pub const AGENT_ANSWER: &str = "/v1/agent/answer";
    /// Followed by `/TICKET`, lists an attempt's inputs, and then by `/PART/CHECKSUM`, sends a block of them.
    pub const AGENT_INPUTS: &str = "/v1/agent/inputs";
    /// Followed by `/ID`. Has that server read, keep or fetch blocks.
    pub const SERVER_FILES: &str = "/v1/server/files";
    /// Gives a server the keys that it may hold.
    pub const SERVER_KEYS: &str = "/v1/server/keys";
    /// Takes a server one step further into the cluster.
    pub const SERVER_ENLIST: &str = "/v1/server/enlist";
}

/// The body of every answer that is not a success.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    /// The kind, for programs.
    pub code: ProblemCode,
    /// The cause, for people.
    pub message: String,
}

/// The kinds of [`Problem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ProblemCode {
    /// 400: the request is malformed or impossible.
    Invalid,
    /// 401: no credential, or one that is unknown, expired or revoked.
    Unauthenticated,
    /// 403: the caller may not do this.
    Forbidden,
    /// 404: there is no such thing.
    NotFound,
    /// 409: the thing's state does not allow it.
    Conflict,
    /// 413: past a stated limit.
    TooLarge,
    /// 426: the two sides speak different protocols.
    Incompatible,
    /// 500: the server failed.
    Internal,
    /// 503: no leader just now. The request may or may not have been applied, and is safe to repeat.
    Unavailable,
    /// 507: the server's disk is full.
    DiskFull,
}

impl ProblemCode {
    /// The HTTP status that goes with it.
    pub fn status(self) -> u16 {
        match self {
            Self::Invalid => 400,
            Self::Unauthenticated => 401,
            Self::Forbidden => 403,
            Self::NotFound => 404,
            Self::Conflict => 409,
            Self::TooLarge => 413,
            Self::Incompatible => 426,
            Self::Internal => 500,
            Self::Unavailable => 503,
            Self::DiskFull => 507,
        }
    }

    /// A problem of this kind.
    pub fn because(self, message: impl ToString) -> Problem {
        Problem { code: self, message: message.to_string() }
    }
}
