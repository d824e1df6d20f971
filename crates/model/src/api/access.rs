//! Users, invites and tokens.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{ConnectionString, CredentialId, Invite, Resources, Span, Timestamp, Token};

/// What a credential lets its holder be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// A user who may also manage the cluster and everyone's jobs.
    Admin,
    /// Someone who runs jobs.
    User,
    /// A node, which may speak only of its own attempts.
    Agent,
    /// A server, which may join the cluster and renew its keys.
    Server,
    /// A node that is not trusted, and gets only work that is marked for volunteers.
    Volunteer,
    /// A program that reads `/metrics`, and can do nothing else.
    Scraper,
}

impl Role {
    /// The word used in JSON and in tables.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::User => "user",
            Self::Agent => "agent",
            Self::Server => "server",
            Self::Volunteer => "volunteer",
            Self::Scraper => "scraper",
        }
    }
}

/// A request for an invite.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct InviteRequest {
    /// Whom it admits.
    pub guest: Guest,
    /// How long it is good for: a day by default.
    pub expires_in: Option<Span>,
}

/// Whom an invite admits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "role", rename_all = "snake_case", deny_unknown_fields)]
pub enum Guest {
    /// One login of a user, who is created if new.
    User {
        /// The user's name.
        name: String,
        /// The Unix account that the user's tasks run as. By default it stays as it is, or for a
        /// new user is the name.
        account: Option<String>,
        /// Make the user an admin.
        #[serde(default)]
        admin: bool,
    },
    /// Any number of agents.
    Agent {
        /// The only users whose jobs they may take. If none are named, an agent that is root takes
        /// everyone's, and any other only the inviter's.
        #[serde(default)]
        users: Vec<String>,
    },
    /// Any number of one volunteer's hosts.
    Volunteer {
        /// The volunteer, who is entered if new. A quorum needs results from different ones.
        name: String,
    },
    /// Any number of servers.
    Server {
        /// Admit only servers that do not vote, and so never hold the authority's key.
        #[serde(default)]
        no_vote: bool,
    },
}

/// A new invite.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Invited {
    /// The id by which it can be revoked.
    pub id: CredentialId,
    /// The line to hand over.
    pub invite: Invite,
    /// When it stops working.
    pub expires: Timestamp,
}

/// A request for a scraper's token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ScraperRequest {
    /// What the list of tokens calls its holder.
    pub name: String,
}

/// A new token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct IssuedToken {
    /// The id by which it can be revoked.
    pub id: CredentialId,
    /// The token.
    pub token: Token,
}

/// The exchange of an invite, whose pass is the request's bearer token, for a lasting token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LoginRequest {
    /// The token wanted, with a random secret. The caller makes it, so that repeating the request is safe.
    pub token: Token,
    /// What the caller is: a user, an agent (a volunteer's too) or a server. An invite of another kind is refused, and not used up.
    pub role: Role,
}

/// Who a token's holder is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Identity {
    /// The role.
    pub role: Role,
    /// The name, if it is a user or a volunteer.
    pub user: Option<String>,
    /// The current connection string.
    pub connection: ConnectionString,
}

/// A user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UserView {
    /// The name.
    pub name: String,
    /// Admin or user.
    pub role: Role,
    /// The Unix account that the user's tasks run as on agents that are root. Only for the user and admins.
    pub account: Option<String>,
    /// How many tokens the user holds. Likewise.
    pub tokens: Option<u32>,
    /// How many unfinished jobs.
    pub jobs: u32,
    /// What the user's jobs may evict others' to hold.
    pub guarantee: Resources,
    /// What the user's tasks hold now.
    pub held: Resources,
    /// The part of the cluster that they have held on average, older times counting less.
    pub usage_share: f64,
}

/// Changes to a user. What is absent stays.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UserChange {
    /// Whether the user is an admin.
    pub admin: Option<bool>,
    /// The Unix account, which can change only while the user has no unfinished job.
    pub account: Option<String>,
    /// The guarantee, which replaces the old one whole. An empty one takes it away.
    pub guarantee: Option<Resources>,
}

/// A token or an open invite, without its secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct CredentialView {
    /// The id by which it can be revoked.
    pub id: CredentialId,
    /// What it lets its holder be.
    pub role: Role,
    /// The user, node or server that holds it, if any does yet.
    pub holder: Option<String>,
    /// When it was made.
    pub created: Timestamp,
    /// When an invite stops working. Tokens have no such time.
    pub expires: Option<Timestamp>,
    /// Whether it is the caller's own.
    pub current: bool,
}
