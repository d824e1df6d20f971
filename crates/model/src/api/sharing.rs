//! Queues, changes to the jobs in them, and what was used.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{JobTotals, ReservationRules, ReservationRulesChange};
use crate::{Amount, Cpus, Resources, Size, Span, Timestamp, Usage};

/// The queue that every cluster has, and that has whatever share the others leave.
pub const DEFAULT_QUEUE: &str = "default";

/// A queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct QueueView {
    /// Its name.
    pub name: String,
    /// The part of the cluster that its jobs are entitled to, from 0 to 1.
    pub share: Amount,
    /// What that comes to on today's nodes.
    pub entitlement: Resources,
    /// What its tasks hold now.
    pub held: Resources,
    /// The part of the cluster that they have held on average, older times counting less.
    pub usage_share: f64,
    /// The longest time limit, which jobs that give none get.
    pub max_time: Option<Span>,
    /// The most that its jobs may hold together. Cpus or memory of 0, and what is not named, are not limited.
    pub limit: Resources,
    /// The same for each user.
    pub user_limit: Resources,
    /// Whether its jobs evict those in it of lower priority.
    pub evict: bool,
    /// What it allows of reservations.
    pub reservations: ReservationRules,
    /// Its unfinished jobs, in sum.
    pub jobs: JobTotals,
}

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
    /// What it allows of reservations.
    #[n(5)]
    #[serde(default)]
    pub reservations: ReservationRulesChange,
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
    /// How many of the tasks may run at once, or 0 for any number. Those that run go on.
    #[n(8)]
    pub max_running: Option<u32>,
}

/// Whose usage to report, and over which period.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub struct UsageQuery {
    /// The period's start: by default, a week before its end.
    pub since: Option<Timestamp>,
    /// Its end: by default, now.
    pub until: Option<Timestamp>,
    /// Only this user's.
    pub user: Option<String>,
    /// Only in this queue.
    pub queue: Option<String>,
}

/// What tasks held over a period.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UsageReport {
    /// The start of the period covered: the one asked for, widened to the hours or days by which usage is kept.
    pub since: Timestamp,
    /// Its end, which is never in the future.
    pub until: Timestamp,
    /// Each user in each queue where they held anything, by name.
    pub usage: Vec<AccountUsage>,
    /// Their sum.
    pub total: Usage,
}

/// What one user's tasks held in one queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AccountUsage {
    /// The user.
    pub user: String,
    /// The queue.
    pub queue: String,
    /// Cpu-seconds, byte-seconds, GPU-seconds and so on.
    pub seconds: Usage,
}
