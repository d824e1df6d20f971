//! How a gang's members find each other: what the ledger and the agents say of a gang, and, in
//! [`member`], what a member says to its agent.
//!
//! An attempt starts in two steps. Each node is sent a [`Summons`] with its tickets, holds them, and
//! reports its [`Endpoints`]. Once all have, each gets the same [`Roster`] and starts its members.

pub mod member;

mod ranks;
mod roster;

use std::{collections::BTreeMap, fmt};

use minicbor::{Decode, Encode};

pub use self::{
    ranks::Ranks,
    roster::{Cohort, Roster, Station, ranks_of},
};
use crate::{JobId, OsText, ParseError, Ticket, codec::Shared, limits, textual::refuse};

/// Lists the variables that a member was given for its gang, so that a job which it submits can
/// leave them behind.
pub const VARIABLES_VARIABLE: &str = "MUSTER_GANG_VARIABLES";

/// One attempt of a gang. Nothing that is said of one counts for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct GangAttempt {
    /// The job.
    #[n(0)]
    pub job: JobId,
    /// The attempt's number, from 1.
    #[n(1)]
    pub number: u32,
}

/// Tells a node which members of an attempt are its own.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Summons {
    /// The attempt.
    #[n(0)]
    pub gang: GangAttempt,
    /// The ticket of rank 0. The other ranks' follow it.
    #[n(1)]
    pub first_ticket: Ticket,
    /// The node's members.
    #[n(2)]
    pub ranks: Ranks,
}

/// Where a node's members can be reached.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Endpoints {
    /// The node's address or name.
    #[n(0)]
    pub host: String,
    /// If `host` is good on its own machine only, what to use should members be elsewhere too.
    #[n(1)]
    pub host_from_afar: Option<String>,
    /// As many free ports as [`Ranks::ports_needed`].
    #[n(2)]
    pub ports: Vec<u16>,
}

/// A barrier, which is passed in rounds that are numbered from 1.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct Barrier {
    /// Its name.
    #[n(0)]
    pub name: String,
    /// The role whose members meet at it. Without one, all do.
    #[n(1)]
    pub role: Option<String>,
}

/// What an agent says of its members. Repeating any of it is harmless.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Deed {
    /// They can start, and will be reached here.
    #[n(0)]
    Ready(#[n(0)] Endpoints),
    /// These have arrived at that round of a barrier.
    #[n(1)]
    Arrive(#[n(0)] Barrier, #[n(1)] u64, #[n(2)] Ranks),
    /// One has waited too long at a barrier. Answered by [`News::Missing`].
    #[n(2)]
    AskWhoIsMissing(#[n(0)] Barrier),
    /// One sets a key, unless it is set or the [`Values`] have no room.
    #[n(3)]
    Put(#[n(0)] String, #[n(1)] OsText),
}

/// What the ledger tells the nodes of an attempt.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum News {
    /// Every node is ready, so the members may start. After a welcome it comes last.
    #[n(0)]
    Roster(#[n(0)] Shared<Roster>),
    /// These barriers have been passed so many times.
    #[n(1)]
    Passed(#[n(0)] Vec<(Barrier, u64)>),
    /// The next round of the barrier cannot be passed: these members ended without arriving.
    #[n(2)]
    Deserted(#[n(0)] Barrier, #[n(1)] Ranks),
    /// These members have yet to arrive at the next round of the barrier.
    #[n(3)]
    Missing(#[n(0)] Barrier, #[n(1)] Ranks),
    /// The barrier would be one more than [`limits::BARRIERS`].
    #[n(4)]
    NoRoom(#[n(0)] Barrier),
    /// These keys are set.
    #[n(5)]
    Values(#[n(0)] Shared<Vec<(String, OsText)>>),
    /// The member of this rank has brought the attempt down, in the way that the words tell.
    #[n(6)]
    Fallen(#[n(0)] u32, #[n(1)] String),
    /// No member is left on any node.
    #[n(7)]
    Over,
}

/// The keys that an attempt's members have set. A key is set once and stays, so an agent that has a
/// copy can tell what the ledger will refuse.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Values {
    #[n(0)]
    by_key: BTreeMap<String, OsText>,
    #[n(1)]
    bytes: u64,
}

impl Summons {
    /// The rank of `ticket`, if that is one of the node's.
    pub fn rank_of(&self, ticket: Ticket) -> Option<u32> {
        let rank = ticket.0.checked_sub(self.first_ticket.0)?.try_into().ok()?;
        self.ranks.contains(rank).then_some(rank)
    }
}

impl Barrier {
    /// Registration is the first round of a barrier whose name no member can give.
    pub const REGISTRATION: Self = Self { name: String::new(), role: None };
}

impl fmt::Display for Barrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.role {
            _ if *self == Self::REGISTRATION => f.write_str("registration"),
            Some(role) => write!(f, "barrier {:?} of role {role}", self.name),
            None => write!(f, "barrier {:?}", self.name),
        }
    }
}

impl Deed {
    /// Whether an agent that keeps to the limits could have sent it.
    pub fn is_within_limits(&self) -> bool {
        let is_short = |name: &String| name.len() <= limits::LABEL_BYTES;
        match self {
            Self::Ready(Endpoints { host, host_from_afar, .. }) => {
                host_from_afar.iter().chain([host]).all(|host| check_host(host).is_ok())
            }
            Self::Arrive(barrier, ..) | Self::AskWhoIsMissing(barrier) => {
                is_short(&barrier.name) && barrier.role.iter().all(is_short)
            }
            Self::Put(key, value) => is_short(key) && value.0.len() <= limits::GANG_VALUE_BYTES,
        }
    }
}

impl Values {
    /// The value of `key`.
    pub fn get(&self, key: &str) -> Option<&OsText> {
        self.by_key.get(key)
    }

    /// Every key with its value.
    pub fn to_vec(&self) -> Vec<(String, OsText)> {
        self.by_key.clone().into_iter().collect()
    }

    /// Whether one more key with this value is within the limits.
    pub fn has_room_for(&self, key: &str, value: &OsText) -> bool {
        self.by_key.len() < limits::GANG_KEYS
            && self.bytes as usize + key.len() + value.0.len() <= limits::GANG_VALUES_BYTES
    }

    /// Sets a key that is not set and has room, and says whether it did.
    pub fn put(&mut self, key: &str, value: &OsText) -> bool {
        let is_taken = self.get(key).is_none() && self.has_room_for(key, value);
        if is_taken {
            self.bytes += (key.len() + value.0.len()) as u64;
            self.by_key.insert(key.into(), value.clone());
        }
        is_taken
    }
}

/// Checks an address or name by which a node is to be reached.
pub fn check_host(host: &str) -> Result<(), ParseError> {
    let is_name = (1..=limits::LABEL_BYTES).contains(&host.len())
        && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    if !is_name && host.parse::<std::net::Ipv6Addr>().is_err() {
        refuse!("{host:?} is not a host: give a name or an IP address, without a port");
    }
    Ok(())
}
