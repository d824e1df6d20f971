//! Reaching into a job: steps, signals, and requeueing or cancelling some of its tasks.

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Recipients, Signal, TaskArray, step::talk::Place};

/// Some of a job's tasks. By default, all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TaskChoice {
    /// Only this group's. It is needed beside `tasks` if the job has several.
    #[n(0)]
    pub group: Option<String>,
    /// Only those of these indices.
    #[n(1)]
    pub tasks: Option<TaskArray>,
}

/// A signal for a job's running tasks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SignalRequest {
    /// The signal.
    pub signal: Signal,
    /// Which processes of each task get it. By default, all.
    #[serde(default)]
    pub to: Recipients,
    /// Only this group's tasks.
    pub group: Option<String>,
    /// Only tasks of these indices.
    pub tasks: Option<TaskArray>,
}

/// The answer to a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Signalled {
    /// How many running tasks it was sent to.
    pub tasks: u64,
}

/// Which attempt a step is in. By default, that of the job's first running task.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub struct StepQuery {
    /// A random number that names the step. Whoever comes again with it goes on with the same step.
    pub key: u64,
    /// The task's group.
    pub group: Option<String>,
    /// The task's index.
    pub task: Option<u32>,
    /// Only the attempt of this number.
    pub attempt: Option<u32>,
    /// Wait for the task to start. An attended allocation is cancelled if its caller leaves meanwhile.
    pub wait: bool,
}

impl StepQuery {
    /// From now on it means this attempt and no other.
    pub fn pin(&mut self, place: &Place) {
        (self.group, self.task, self.attempt) =
            (Some(place.group.clone()), Some(place.task), Some(place.attempt));
    }
}
