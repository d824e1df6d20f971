//! The record of what has happened in a cluster, and who did it.

use std::fmt;

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize, de::IntoDeserializer};
use utoipa::{IntoParams, ToSchema};

use crate::{CredentialId, JobId, ParseError, Span, Timestamp};

/// One thing that happened.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
pub struct Event {
    /// Rises with each event, and is the same on every server.
    #[n(0)]
    pub id: u64,
    /// When it happened, which is never before the event before.
    #[n(1)]
    pub time: Timestamp,
    /// What happened.
    #[n(2)]
    pub kind: EventKind,
    /// To what.
    #[n(3)]
    #[serde(flatten)]
    pub subject: Subject,
    /// The user who did it. Absent if the cluster did it by itself.
    #[n(4)]
    pub by: Option<String>,
    /// More about it, for people: escape it before showing it.
    #[n(5)]
    pub detail: Option<String>,
}

/// What an event is about.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// A job.
    #[n(0)]
    Job(#[n(0)] JobId),
    /// A node, by name.
    #[n(1)]
    Node(#[n(0)] String),
    /// A server, by address.
    #[n(2)]
    Server(#[n(0)] String),
    /// A queue, by name.
    #[n(3)]
    Queue(#[n(0)] String),
    /// A reservation.
    #[n(4)]
    Reservation(#[n(0)] String),
    /// A user, by name. Only admins see these events.
    #[n(5)]
    User(#[n(0)] String),
    /// A token or an invite. Only admins see these events.
    #[n(6)]
    Token(#[n(0)] CredentialId),
    /// An app, by name.
    #[n(7)]
    App(#[n(0)] String),
}

/// What can happen to a [`Subject`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[cbor(index_only)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    /// A job was accepted.
    #[n(0)]
    Submitted,
    /// A job's first task started.
    #[n(1)]
    Started,
    /// A job reached the final state that the detail names.
    #[n(2)]
    Finished,
    /// A job was asked to stop.
    #[n(3)]
    Cancelled,
    /// A job's failed and cancelled tasks are to run again.
    #[n(4)]
    Retried,
    /// A job was held.
    #[n(5)]
    Held,
    /// A held job was released.
    #[n(6)]
    Released,
    /// A job, queue, reservation or user was changed.
    #[n(7)]
    Changed,
    /// Tasks of a job are being stopped to make room.
    #[n(8)]
    Evicted,
    /// A node or a server joined, or a lost node returned.
    #[n(9)]
    Joined,
    /// A node was silent past its time-out.
    #[n(10)]
    Lost,
    /// A node is to get no more work.
    #[n(11)]
    Drained,
    /// A drained or quarantined node gets work again.
    #[n(12)]
    Resumed,
    /// A node was quarantined.
    #[n(13)]
    Quarantined,
    /// A node, server, queue, reservation, user or app was removed.
    #[n(14)]
    Removed,
    /// A queue, reservation or invite was made, or an app published.
    #[n(15)]
    Created,
    /// An invite was exchanged for a token.
    #[n(16)]
    Redeemed,
    /// A token or an invite was revoked.
    #[n(17)]
    Revoked,
    /// A server became the leader.
    #[n(18)]
    Elected,
    /// A server gave out a backup.
    #[n(19)]
    BackedUp,
    /// A server replaced the certificate authority.
    #[n(20)]
    Rekeyed,
    /// A job's tasks were sent a signal.
    #[n(21)]
    Signalled,
    /// A job's running tasks are to start again.
    #[n(22)]
    Requeued,
}

/// Which events to read. With neither `after` nor `since`, they start at the oldest that is kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub struct EventsQuery {
    /// Only those after the event of this id.
    pub after: Option<u64>,
    /// Only those from this time on.
    pub since: Option<Timestamp>,
    /// Only those within this long before now, by the cluster's clock. 0 asks for what is yet to happen.
    pub within: Option<Span>,
    /// Only this job's.
    pub job: Option<JobId>,
    /// Only this node's.
    pub node: Option<String>,
    /// Only what this user did.
    pub by: Option<String>,
    /// Only of this kind.
    pub kind: Option<EventKind>,
    /// How long to wait for an event, if there is none to read. At most 5 minutes.
    pub wait: Option<Span>,
}

/// Some events, oldest first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct EventsPage {
    /// Those that match, which may be none even if more follow.
    pub events: Vec<Event>,
    /// The `after` with which to go on.
    pub next: u64,
    /// Whether more have happened already.
    pub more: bool,
    /// Whether events after `after` had been forgotten, and so are missing.
    pub missed: bool,
}

impl EventKind {
    /// Whether it follows from what was asked for, and so is not the asker's doing.
    pub fn is_consequence(self) -> bool {
        matches!(self, Self::Started | Self::Finished | Self::Evicted)
    }
}

impl Subject {
    /// Whether its events are only for admins.
    pub fn is_private(&self) -> bool {
        matches!(self, Self::User(_) | Self::Token(_))
    }
}

impl EventsQuery {
    /// Whether an event passes the filters, wherever it stands.
    pub fn matches(&self, event: &Event) -> bool {
        let is_about_node = |name| matches!(&event.subject, Subject::Node(node) if node == name);
        self.job.is_none_or(|job| event.subject == Subject::Job(job))
            && self.node.as_ref().is_none_or(is_about_node)
            && (self.by.is_none() || self.by == event.by)
            && self.kind.is_none_or(|kind| kind == event.kind)
    }
}

impl fmt::Display for EventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl std::str::FromStr for EventKind {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::deserialize(text.into_deserializer())
            .map_err(|fault: serde::de::value::Error| ParseError(fault.to_string()))
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Job(id) => write!(f, "job {id}"),
            Self::Node(name) => write!(f, "node {name}"),
            Self::Server(address) => write!(f, "server {address}"),
            Self::Queue(name) => write!(f, "queue {name}"),
            Self::Reservation(id) => write!(f, "reservation {id}"),
            Self::User(name) => write!(f, "user {name}"),
            Self::Token(id) => write!(f, "token {id}"),
            Self::App(name) => write!(f, "app {name}"),
        }
    }
}
