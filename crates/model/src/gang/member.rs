//! What a member and its agent say to each other: one line of JSON each way, as `docs/gangs.md` tells.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Ranks, Roster};
use crate::{OsText, Span};

/// The barrier of a request that names none.
pub const DEFAULT_BARRIER: &str = "default";

/// What a member asks. Every field but `op` is for some operations only.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    /// What to do.
    pub op: Operation,
    /// The barrier's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The role whose barrier it is. By default it is the whole gang's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    /// The barrier's round, from 1. By default, the first that the member has not been seen to pass.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub round: Option<u64>,
    /// The key to put or get.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The value to put.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<OsText>,
    /// How long to wait. By default, for as long as the attempt lasts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    /// The attempt that the sender believes itself in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u32>,
}

/// The kinds of [`Request`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    /// Wait for all members to register, and get the [`Table`].
    #[default]
    Register,
    /// Arrive at a barrier, and wait for the others.
    Barrier,
    /// Learn which round of a barrier comes next, without arriving.
    Round,
    /// Set a key, once.
    Put,
    /// Wait for a key to be set.
    Get,
}

/// What the agent answers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Response {
    /// The request failed.
    Failed {
        /// Why.
        error: Fault,
    },
    /// The round that was passed, or that comes next.
    Round {
        /// Its number, from 1.
        round: u64,
    },
    /// A key's value.
    Value {
        /// The value.
        value: OsText,
    },
    /// All have registered.
    Table(Table),
    /// The key is set.
    Done {},
}

/// Why a request failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    /// The kind, for programs.
    pub code: FaultCode,
    /// The cause, for people.
    pub message: String,
    /// The members that failed, ended or are missing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ranks: Vec<u32>,
}

/// The kinds of [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FaultCode {
    /// The request is malformed or impossible.
    Invalid,
    /// The caller is no member of a gang.
    NotInGang,
    /// It is of an attempt that is over.
    Stale,
    /// The request is past a stated limit.
    TooLarge,
    /// The key has another value.
    Conflict,
    /// The time-out ran out. An arrival still counts.
    TimedOut,
    /// A member ended without arriving, so the barrier can never be passed.
    MemberEnded,
    /// A member failed, and the attempt is being stopped.
    MemberFailed,
}

/// The answer to a registration. But for `rank`, it is the same for all.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Table {
    /// The caller's rank.
    pub rank: u32,
    /// How many members hold each role.
    pub totals: BTreeMap<String, u32>,
    /// All members, in order of rank.
    pub members: Vec<Row>,
}

/// One member in a [`Table`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    /// Its rank.
    pub rank: u32,
    /// Its node's name.
    pub node: String,
    /// How the others reach it.
    pub host: String,
    /// A port that is free there for it to listen on.
    pub port: u16,
    /// Its id in each role that it holds: from 0, in order of rank.
    pub roles: BTreeMap<String, u32>,
}

impl FaultCode {
    /// A fault of this kind.
    pub fn because(self, message: impl ToString) -> Fault {
        Fault { code: self, message: message.to_string(), ranks: Vec::new() }
    }
}

impl Fault {
    /// The same, naming these members.
    pub fn naming(self, ranks: &Ranks) -> Self {
        Self { ranks: ranks.iter().collect(), ..self }
    }
}

impl Table {
    /// The table of `roster`, for the member of `rank`.
    pub fn new(roster: &Roster, rank: u32) -> Self {
        let mut members = Vec::with_capacity(roster.size() as usize);
        for station in &roster.stations {
            members.extend(station.ranks.iter().zip(&station.ports).map(|(rank, &port)| Row {
                rank,
                node: station.node.clone(),
                host: station.host.clone(),
                port,
                roles: BTreeMap::new(),
            }));
        }
        members.sort_by_key(|row| row.rank);
        let mut totals = BTreeMap::<String, u32>::new();
        for row in &mut members {
            for role in roster.cohort_of(row.rank).into_iter().flat_map(|cohort| &cohort.roles) {
                let total = totals.entry(role.clone()).or_default();
                row.roles.insert(role.clone(), *total);
                *total += 1;
            }
        }
        Self { rank, totals, members }
    }
}
