//! The tables that only a service has.

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Command, GroupSpec, JobKind, JobSpec};
use crate::{Cpus, Size, Span};

/// The process that a service's tasks are packed into, one for each slot that it uses.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WorkerSpec {
    /// A string is run by `sh`; a list is run as it is.
    #[n(0)]
    pub command: Command,
    /// The most that a worker's tasks and worker-scope regions may ask for. By default unlimited.
    #[n(1)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_memory: Option<Size>,
    /// The least that a worker holds, however little its tasks ask for.
    #[n(2)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_cpus: Option<Cpus>,
    /// Whether each task has a worker to itself.
    #[n(3)]
    #[serde(default)]
    pub one_task: bool,
    /// Whether a worker holds tasks of one group only.
    #[n(4)]
    #[serde(default)]
    pub one_group: bool,
    /// How to tell that a worker is well.
    #[n(5)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health: Option<HealthCheck>,
}

/// Memory that a service's tasks share, and that is charged once in its scope.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Region {
    /// Groups that give the same name share the region.
    #[n(0)]
    pub name: String,
    /// Its size.
    #[n(1)]
    pub memory: Size,
    /// Where it exists once.
    #[n(2)]
    pub scope: Scope,
}

/// Where a shared region exists once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[cbor(index_only)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// In each process.
    #[n(0)]
    Worker,
    /// On each node.
    #[n(1)]
    Node,
}

/// A check that a node makes on a process's port.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct HealthCheck {
    /// A path that must answer a GET with a status from 200 to 399. Without one, the port must accept.
    #[n(0)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http: Option<String>,
    /// The time between checks, and the most that one may take. Default 5 seconds.
    #[n(1)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<Span>,
    /// How many checks in a row must fail before the process is restarted. Default 3.
    #[n(2)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failures: Option<u16>,
    /// How long a process has to pass its first check. Default 60 seconds.
    #[n(3)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_within: Option<Span>,
}

impl HealthCheck {
    /// The time between checks.
    pub fn period(&self) -> Span {
        self.interval.unwrap_or(Span::seconds(5))
    }

    /// How many checks in a row must fail.
    pub fn fatal_failures(&self) -> u16 {
        self.failures.unwrap_or(3)
    }

    /// How long a process has to pass its first check.
    pub fn start_period(&self) -> Span {
        self.start_within.unwrap_or(Span::seconds(60))
    }
}

impl JobSpec {
    /// Whether it is kept running until it is cancelled.
    pub fn is_service(&self) -> bool {
        self.kind == JobKind::Service
    }

    /// The number of the group of that name.
    pub fn group_number(&self, name: &str) -> Option<u32> {
        self.groups.0.iter().position(|(own, _)| own == name).map(|at| at as u32)
    }

    /// The program that runs a group's tasks: its own, or the worker.
    pub fn command_of<'a>(&'a self, group: &'a GroupSpec) -> &'a Command {
        self.worker.as_ref().map_or(&group.command, |worker| &worker.command)
    }

    /// The check on the processes that run a group's tasks.
    pub fn health_of<'a>(&'a self, group: &'a GroupSpec) -> Option<&'a HealthCheck> {
        self.worker.as_ref().map_or(group.health.as_deref(), |worker| worker.health.as_ref())
    }

    /// How long a service's process must be up and well before it counts as steady.
    pub fn steady_period(&self) -> Span {
        self.steady.unwrap_or(Span::seconds(3))
    }
}

impl GroupSpec {
    /// Its shared regions of one scope.
    pub fn regions(&self, scope: Scope) -> impl Iterator<Item = &Region> {
        self.shared.iter().flatten().filter(move |region| region.scope == scope)
    }
}
