//! The states of any number of tasks, in a bounded answer.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{TaskCounts, TaskName};

/// Which of a job's tasks to map. They are counted from 0 through all groups, in the order of a listing.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub struct TaskMapQuery {
    /// How many tasks to leave out at the start.
    pub offset: u64,
    /// How many to map. By default, all the rest.
    pub count: Option<u64>,
    /// The most buckets: 1,000 by default, and 10,000 at most.
    pub limit: Option<usize>,
}

/// Neighbouring tasks. Every bucket of a map but the last has equally many.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TaskBucket {
    /// The first of them.
    pub first: TaskName,
    /// The last of them.
    pub last: TaskName,
    /// Their states.
    pub tasks: TaskCounts,
}
