//! What holds a job back.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::State;
use crate::{JobId, Timestamp};

/// What holds a job back, and when it should start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Why {
    /// The job.
    pub job: JobId,
    /// Its state.
    pub state: State,
    /// The gist, as one sentence.
    pub reason: String,
    /// Its place in the line of all groups that have tasks to place, from 1. Past 2,000 it is an estimate.
    pub place: Option<u64>,
    /// How many groups stand in that line.
    pub line_length: u64,
    /// When its next task should start, if that can be told. It is an estimate, never a promise.
    pub expected_start: Option<Timestamp>,
    /// Its first groups that have tasks yet to start.
    pub groups: Vec<WhyGroup>,
}

/// What holds one group back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct WhyGroup {
    /// The group.
    pub name: String,
    /// How many of its tasks have yet to start.
    pub pending: u64,
    /// When the cluster as it is has room for its next task, or for a gang all that must start together.
    pub fits: Fits,
    /// The gist, as one sentence.
    pub reason: String,
    /// Every node, counted by what it answers.
    pub nodes: Vec<NodeCount>,
}

/// Why a node is given no work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NodeWhy {
    /// The node.
    pub node: String,
    /// The gist, as one sentence.
    pub reason: String,
    /// The first 1,000 kinds of work that wait and could be offered to it, those that fit first.
    pub work: Vec<WaitingWork>,
}

/// One kind of waiting work, and what a node answers to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct WaitingWork {
    /// The oldest job that has such work.
    pub job: JobId,
    /// Its group.
    pub group: String,
    /// Its app, if it runs one.
    pub app: Option<String>,
    /// The node's answer.
    #[serde(flatten)]
    pub answer: NodeCount,
}

/// When there is room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fits {
    /// There is room now.
    Now,
    /// Once other work has ended, or a node has opened.
    NotNow,
    /// Not on these nodes or under these limits.
    Never,
}

/// The nodes that give one answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NodeCount {
    /// How many.
    pub count: u32,
    /// When they have room.
    pub fits: Fits,
    /// One word for programs: `fits`, `kept`, `booked`, `shunned`, `limit`, `owner`, `label`, `cpus`, `memory`, a resource's name,
    /// `cores`, `busy`, `slots`, `max_memory`, `max_per_node`, `apart`, `lifetime`, `leaving`, `clearing`, `draining`, `quarantined`, `disconnected` or `lost`.
    /// For replicas also `volunteer`, `app`, `version`, `beta`, `one_per_node`, `replica`, `same`, `differ`, `reliable`,
    /// `ahead`, `quota`, `resting`, `buffer` or `deadline`.
    pub reason: String,
    /// The same for people, with the figures.
    pub detail: String,
    /// How much of the resource a task needs. For `lifetime`, in seconds.
    pub needed: Option<f64>,
    /// The most that any of these nodes has: free, or in all if they never fit.
    pub available: Option<f64>,
}
