//! Identifiers. The ledger hands each kind out in rising order and never reuses one.

use std::fmt;

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident($number:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Encode, Decode, Serialize, Deserialize, ToSchema)]
        #[cbor(transparent)]
        pub struct $name(#[n(0)] pub $number);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl std::str::FromStr for $name {
            type Err = std::num::ParseIntError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }
    };
}

id! {
    /// A job.
    JobId(u64)
}
id! {
    /// A node. A machine that is removed and joins again gets a new one.
    NodeId(u32)
}
id! {
    /// A user.
    UserId(u32)
}
id! {
    /// Someone who lends machines.
    VolunteerId(u32)
}
id! {
    /// A queue.
    QueueId(u32)
}
id! {
    /// A token or an invite.
    CredentialId(u64)
}
id! {
    /// One node's permission to start one task once. Results, recalls and stops name tickets, so
    /// a repeated or late message can never be taken for one about a later attempt.
    Ticket(u64)
}
id! {
    /// A set of equal allocations on one node, and the queue of tickets that they serve in order.
    LaneId(u64)
}

impl NodeId {
    /// Volunteers' hosts are numbered from here, so that a walk of the cluster's own nodes never meets one.
    pub const FIRST_HOST: Self = Self(1 << 31);

    /// Whether it is a volunteer's.
    pub fn is_host(self) -> bool {
        self >= Self::FIRST_HOST
    }
}

/// A group, by its job and its place in the job file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct GroupId {
    /// The job.
    #[n(0)]
    pub job: JobId,
    /// The group's place in the job file, from 0.
    #[n(1)]
    pub number: u32,
}

/// Consecutive tickets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct Tickets {
    /// The lowest.
    #[n(0)]
    pub first: Ticket,
    /// How many.
    #[n(1)]
    pub count: u32,
}

impl Tickets {
    /// Just `ticket`.
    pub fn one(ticket: Ticket) -> Self {
        Self { first: ticket, count: 1 }
    }

    /// The first ticket after these.
    pub fn end(self) -> Ticket {
        Ticket(self.first.0.saturating_add(self.count.into()))
    }

    /// Whether `ticket` is among these.
    pub fn contains(self, ticket: Ticket) -> bool {
        self.first <= ticket && ticket < self.end()
    }

    /// Each ticket, in order.
    pub fn iter(self) -> impl Iterator<Item = Ticket> {
        (self.first.0..self.end().0).map(Ticket)
    }
}

/// Half of a SHA-256 hash, which stands for an environment, a request key or a secret.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct Digest(#[cbor(n(0), with = "minicbor::bytes")] pub [u8; 16]);

impl Digest {
    /// The digest of `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        Self::of_parts(&[bytes])
    }

    /// The digest of something of `owner`'s. No user can name another's, or learn that it exists.
    pub fn owned(owner: UserId, bytes: &[u8]) -> Self {
        Self::of_parts(&[&owner.0.to_be_bytes(), bytes])
    }

    fn of_parts(parts: &[&[u8]]) -> Self {
        let mut hash = ring::digest::Context::new(&ring::digest::SHA256);
        parts.iter().for_each(|part| hash.update(part));
        Self(*hash.finish().as_ref().first_chunk().expect("SHA-256 has 32 bytes"))
    }
}
