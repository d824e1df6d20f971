//! Queues, and changes to jobs that wait in them.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Amount, Cpus, Resources, Size, Span};

/// The queue that every cluster has, and that has whatever share the others leave.
pub const DEFAULT_QUEUE: &str = "default";

/// Changes to a queue, which is made if new. What is absent stays.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct QueueChange {
    /// The part of the cluster that its jobs are entitled to, from 0 to 1.
    #[n(0)]
    pub share: Option<Amount>,
    /// The longest time limit, which jobs that give none get. 0 for no such bound.
    #[n(1)]
    pub max_time: Option<Span>,
    /// The most that its jobs may hold together. What is not named is not limited.
    #[n(2)]
    pub limit: Option<Resources>,
    /// The same for each user.
    #[n(3)]
    pub user_limit: Option<Resources>,
    /// Whether its jobs evict those in it of lower priority.
    #[n(4)]
    pub evict: Option<bool>,
}

/// Changes to an unfinished job. What is absent stays.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct JobChange {
    /// Its name.
    #[n(0)]
    pub name: Option<String>,
    /// The priority of its tasks that have yet to start.
    #[n(1)]
    pub priority: Option<i32>,
    /// Its queue, while none of its tasks runs.
    #[n(2)]
    pub queue: Option<String>,
    /// The group that the keys below change. By default, every group.
    #[n(3)]
    pub group: Option<String>,
    /// The time limit, also of attempts that run.
    #[n(4)]
    pub time: Option<Span>,
    /// Cpus for each task, while none of the group's runs.
    #[n(5)]
    pub cpus: Option<Cpus>,
    /// Memory for each task, likewise.
    #[n(6)]
    pub memory: Option<Size>,
    /// Named resources for each task, likewise. 0 takes one away.
    #[n(7)]
    #[serde(default)]
    pub resources: BTreeMap<String, Amount>,
}
