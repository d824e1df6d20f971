//! Services, their peers, and the workers on a node.

use std::{collections::BTreeMap, fmt};

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::JobSummary;
use crate::{Cpus, JobId, Size};

/// What a service's `reason` starts with while a process keeps ending soon after it starts.
pub const CRASH_LOOP: &str = "crash loop";

impl JobSummary {
    /// Whether it is a service in a [`CRASH_LOOP`].
    pub fn is_crash_looping(&self) -> bool {
        self.reason.as_ref().is_some_and(|reason| reason.starts_with(CRASH_LOOP))
    }
}

/// A task as users name it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode, Serialize, Deserialize, ToSchema)]
pub struct TaskName {
    /// Its group.
    #[n(0)]
    pub group: String,
    /// Its index.
    #[n(1)]
    pub index: u32,
}

impl fmt::Display for TaskName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.group, self.index)
    }
}

/// Where one task of a service is reached.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PeerView {
    /// The task.
    #[serde(flatten)]
    pub task: TaskName,
    /// Its node's name.
    pub node: String,
    /// Its worker's slot, if it is packed.
    pub slot: Option<u32>,
    /// Its node's address or name.
    pub host: String,
    /// Its process's port.
    pub port: u16,
}

/// How a service is doing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ServiceView {
    /// The version that it runs or is being brought to. The file that was submitted is 1.
    pub version: u32,
    /// Whether an update is on trial.
    pub updating: bool,
    /// Why the last update was stopped, if it was.
    pub update_stopped: Option<String>,
    /// How many processes it has.
    pub processes: u32,
    /// How many of them are up and well.
    pub steady: u32,
    /// How many are of another version.
    pub outdated: u32,
    /// How many keep ending soon after they start.
    pub crash_looping: u32,
    /// How often a process has ended by itself or failed its health check.
    pub restarts: u64,
}

/// The sizes that some of a service's groups are to have.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ScaleRequest {
    /// A number of tasks for each group that is to change.
    pub counts: BTreeMap<String, u32>,
}

/// A slot that is in use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct WorkerView {
    /// The slot's number, from 0.
    pub slot: u32,
    /// The service.
    pub job: JobId,
    /// Its owner.
    pub owner: String,
    /// The worker's port, once it has one.
    pub port: Option<u16>,
    /// The cpus that it holds.
    pub cpus: Cpus,
    /// The memory that it holds, with the node-scope regions that it is charged for.
    pub memory: Size,
    /// How many tasks of each group it runs.
    pub tasks: BTreeMap<String, u32>,
}
