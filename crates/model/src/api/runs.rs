//! What waits, runs and has run, across jobs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{AttemptView, State};
use crate::{Amount, Command, Cpus, JobId, Labels, OsText, ReservationId, Size, Span, TaskArray, Timestamp};

/// Which runs to list. They come by job, then group, and there those without an attempt come first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub struct RunsQuery {
    /// Only these jobs, with commas between their ids. One that is not known is left out.
    pub jobs: Option<String>,
    /// Only this user's jobs.
    pub owner: Option<String>,
    /// Only the caller's jobs.
    pub mine: bool,
    /// Only jobs of exactly this name.
    pub name: Option<String>,
    /// Also what finished at this time or later.
    pub since: Option<Timestamp>,
    /// Give each run its `terms`.
    pub terms: bool,
    /// Go on from here: the `next` of the page before.
    pub cursor: Option<String>,
}

/// One page of runs. It may be short, or empty, and still not be the last.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RunsPage {
    /// The runs.
    pub runs: Vec<Run>,
    /// The cursor of the next page, unless this is the last.
    pub next: Option<String>,
}

/// One line of work: a task with its latest attempt, all tasks of a group that wait or that were
/// cancelled before they started, or a whole gang or service.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Run {
    /// Its job.
    pub job: JobId,
    /// The job's name, as given: escape it before showing it.
    pub name: String,
    /// The job's owner.
    pub owner: String,
    /// The job's queue.
    pub queue: String,
    /// The job's priority among its owner's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority: i32,
    /// When the job was accepted.
    pub submitted: Timestamp,
    /// Its state.
    pub state: State,
    /// Its group, in a batch job that has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// Its tasks' indices, in a batch job's group that has an array or several tasks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tasks: Option<TaskArray>,
    /// How many tasks of its group may run at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_running: Option<u32>,
    /// What it waits for, if that is not room.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waits: Option<Wait>,
    /// The attempt that runs or that ended it. A gang's has the figures of all members together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<Box<AttemptView>>,
    /// When its job finished, if it did so with no attempt of this run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished: Option<Timestamp>,
    /// Present if it is a gang or a service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread: Option<Box<Spread>>,
    /// The cpus of each task, or of all in a gang or a service.
    pub cpus: Cpus,
    /// The memory, likewise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Size>,
    /// The named resources, likewise.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub resources: BTreeMap<String, Amount>,
    /// The time limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Span>,
    /// The rest of what it was submitted with, if that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terms: Option<Box<Terms>>,
}

/// What a run waits for, other than room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    /// Its owner has held it.
    Held,
    /// An admin or a restore has.
    HeldByAdmin,
    /// Another job or group.
    Dependency,
    /// Its `not_before`.
    Time,
    /// Its reservation.
    Reservation,
    /// Its group's `max_running`.
    MaxRunning,
    /// It has been told to stop, and waits for its processes to end.
    Stopping,
}

/// Where a gang or a service is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Spread {
    /// The nodes that it has or last had, those of a gang in order of rank.
    pub nodes: Vec<String>,
    /// The fewest nodes that its `per_node` allows.
    pub fewest_nodes: u32,
}

/// What a run was submitted with. Paths and the command are only for the owner and admins.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Terms {
    /// The job's notes, as given: escape them before showing them.
    pub notes: BTreeMap<String, String>,
    /// Jobs that must succeed first.
    pub after: Vec<JobId>,
    /// Jobs that must end first.
    pub after_any: Vec<JobId>,
    /// Jobs that must fail first.
    pub after_failure: Vec<JobId>,
    /// Jobs that must start first.
    pub after_start: Vec<JobId>,
    /// The earliest time at which it may start.
    pub not_before: Option<Timestamp>,
    /// Its reservation.
    pub reservation: Option<ReservationId>,
    /// The labels that a node must have.
    #[schema(value_type = BTreeMap<String, String>)]
    pub requires: Labels,
    /// Whether each task has a node to itself.
    pub whole_node: bool,
    /// Whether it may start again after its node is lost.
    pub rerun: bool,
    /// What it runs.
    pub command: Option<Command>,
    /// The job's folder.
    pub cwd: Option<OsText>,
    /// The pattern of its standard output.
    pub stdout: Option<OsText>,
    /// The pattern of its standard error.
    pub stderr: Option<OsText>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
