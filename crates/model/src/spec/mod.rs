//! A job as its owner describes it: the job file, which is also the API's request body.

mod check;
mod check_service;
mod command;
mod dependencies;
mod forms;
mod gang;
mod group;
mod image;
mod reservation;
mod script;
mod service;
mod shape;
mod staging;
mod verify;
mod waiting;

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::{
    check::SpecError,
    command::{Command, Environment},
    dependencies::Dependencies,
    group::GroupSpec,
    image::{APPTAINER_LABEL, CONTAINERS_LABEL, Image},
    reservation::{Preference, ReservationId, ReservationSpec, Stage, StageOrder},
    script::check_script,
    service::{HealthCheck, Region, Scope, WorkerSpec},
    shape::Shape,
    staging::{Feed, Staged},
    verify::{Rules, Terms, VerifySpec},
};
use crate::{JobId, OsText, Span, Timestamp};

/// A job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct JobSpec {
    /// What listings call it. By default, its first group's program.
    #[n(0)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// How its tasks are run.
    #[n(1)]
    #[serde(default)]
    pub kind: JobKind,
    /// Higher goes first among the owner's jobs.
    #[n(2)]
    #[serde(default)]
    pub priority: i32,
    /// Jobs that must succeed before this one starts.
    #[n(3)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<JobId>,
    /// The folder that tasks start in, as an absolute path. By default, the account's home.
    #[n(4)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<OsText>,
    /// The variables of every task.
    #[n(5)]
    #[serde(default, skip_serializing_if = "Environment::is_empty")]
    pub env: Environment,
    /// The groups of tasks, by name.
    #[n(6)]
    pub groups: Groups,
    /// The queue that it waits in. By default, `default`.
    #[n(7)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
    /// Whether it is held from the start, until it is released. Default false.
    #[n(8)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<bool>,
    /// How often a gang starts again after a member has failed. Default 0.
    #[n(9)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restarts: Option<u16>,
    /// The group of a gang whose success finishes it: the other members are then stopped.
    #[n(10)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ends_with: Option<String>,
    /// The process that a service's tasks are packed into. Without it, each task is a process.
    #[n(11)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker: Option<Box<WorkerSpec>>,
    /// The nodes that a service tries first, in this order.
    #[n(12)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefer: Option<Vec<String>>,
    /// The nodes that a service uses only when no other will do.
    #[n(13)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub avoid: Option<Vec<String>>,
    /// How many placements of one task a search under a service's constraints may try. By default, 10,000
    /// more than there are tasks to place.
    #[n(14)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub search_budget: Option<u32>,
    /// How long a service's process must be up and well before an update goes on. Default 3 seconds.
    #[n(15)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steady: Option<Span>,
    /// How many of a service's processes an update replaces at a time. Default 1.
    #[n(16)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub update_batch: Option<u32>,
    /// The reservation that it waits for and runs in.
    #[n(17)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reservation: Option<ReservationId>,
    /// Jobs that must end, in any way, before this one starts.
    #[n(51)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after_any: Option<Vec<JobId>>,
    /// Jobs that must fail or be cancelled before this one starts.
    #[n(52)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after_failure: Option<Vec<JobId>>,
    /// Jobs that must have started, or have been cancelled, before this one starts.
    #[n(55)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after_start: Option<Vec<JobId>>,
    /// Whether it also waits for its owner's unfinished jobs of the same name, which are added to `after_any`
    /// as it is accepted. Default false.
    #[n(56)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub singleton: Option<bool>,
    /// The earliest time at which it may start.
    #[n(53)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_before: Option<Timestamp>,
    /// Text by name, such as a `comment`, which every user sees and which has no effect on the job.
    #[n(54)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notes: Option<BTreeMap<String, String>>,
}

/// How a job's tasks are run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[cbor(index_only)]
#[serde(rename_all = "snake_case")]
pub enum JobKind {
    /// Each task runs to its end, independently.
    #[default]
    #[n(0)]
    Batch,
    /// All tasks start together, can find each other, and share one fate.
    #[n(1)]
    Gang,
    /// The tasks are kept running until the job is cancelled.
    #[n(2)]
    Service,
}

/// A job's groups with their names, in the order of the file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct Groups(#[n(0)] pub Vec<(String, GroupSpec)>);

impl JobSpec {
    /// What listings call the job.
    pub fn title(&self) -> String {
        self.name
            .clone()
            .or_else(|| self.groups.0.first()?.1.app.clone())
            .or_else(|| Some(self.command_of(&self.groups.0.first()?.1).program_name()))
            .unwrap_or_default()
    }
}
