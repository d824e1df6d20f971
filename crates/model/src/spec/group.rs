//! A group of tasks: its keys, and how its tasks are numbered.

use std::{
    collections::BTreeMap,
    ops::{Range, RangeInclusive},
};

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Command, Environment, HealthCheck, Region, Staged, VerifySpec};
use crate::{Amount, Bare, Cpus, Labels, OsText, Recipients, Signal, Size, Span, TaskArray};

/// Tasks that differ only in their index.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GroupSpec {
    /// A string is run by `sh`; a list is run as it is. Tasks that are packed into workers have none.
    #[n(0)]
    #[serde(default)]
    pub command: Command,
    /// One task for each of these indices.
    #[n(1)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub array: Option<TaskArray>,
    /// This many tasks, numbered from 0.
    #[n(2)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u32>,
    /// One task for each of these, numbered from 0, which gets it as `MUSTER_ENTRY`.
    #[n(3)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entries: Option<Vec<OsText>>,
    /// Groups whose tasks must all succeed first.
    #[n(4)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<String>,
    /// Groups whose task of the same index must succeed first.
    #[n(5)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after_each: Vec<String>,
    /// Variables added to the job's.
    #[n(6)]
    #[serde(default, skip_serializing_if = "Environment::is_empty")]
    pub env: Environment,
    /// Cpus for each task. Default 1.
    #[n(7)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpus: Option<Cpus>,
    /// Memory for each task. By default neither counted nor limited.
    #[n(8)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Size>,
    /// The time limit of each attempt.
    #[n(9)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Span>,
    /// How often a failed task is tried again. Default 0.
    #[n(10)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retries: Option<u16>,
    /// The time between the signal and SIGKILL. Default 10 seconds.
    #[n(11)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace: Option<Span>,
    /// Whether a task may start again after its node is lost, and so may be evicted. Default true.
    #[n(12)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rerun: Option<bool>,
    /// Whether a task is killed when its node loses touch, so that it never runs twice at once. Default false.
    #[n(13)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fence: Option<bool>,
    /// How many of the tasks may run at once.
    #[n(14)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_running: Option<u32>,
    /// The folder that these tasks start in, from the job's.
    #[n(15)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<OsText>,
    /// A file for standard output, with `{job}`, `{group}`, `{task}`, `{attempt}` and `{node}` filled in, or
    /// `none` to discard it. By default it is captured.
    #[n(16)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdout: Option<OsText>,
    /// The same for standard error.
    #[n(17)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stderr: Option<OsText>,
    /// Named resources for each task, such as `gpu`.
    #[n(18)]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub resources: BTreeMap<String, Amount>,
    /// The labels that a node must have. `node` is its name, and `rack` its rack. A value may be any of
    /// `a|b`, or none of `!a|b`.
    #[n(19)]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<String, String>)]
    pub requires: Labels,
    /// Whether each task has a node to itself, with all that the node has. Default false.
    #[n(20)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub whole_node: Option<bool>,
    /// Whether each task is pinned to cores of its own, all in one NUMA node. Default false.
    #[n(21)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pin: Option<bool>,
    /// The signal that asks a task to stop. Default TERM.
    #[n(22)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<Signal>,
    /// How long before its time limit a task gets the signal as a warning.
    #[n(23)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warn: Option<Span>,
    /// The roles of these members of a gang. By default, the group's name.
    #[n(24)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub roles: Option<Vec<String>>,
    /// The fewest of these members with which a gang may start. By default, all.
    #[n(25)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_count: Option<u32>,
    /// Exactly this many of these members of a gang go on each node that they use.
    #[n(26)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_node: Option<u32>,
    /// The groups of a service that these tasks receive traffic from, and so are placed close to.
    #[n(27)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reads: Option<Vec<String>>,
    /// The most of these tasks of a service that may be on one node.
    #[n(28)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_per_node: Option<u32>,
    /// The groups of a service that these tasks never share a worker with, which may include their own.
    #[n(29)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub apart_from: Option<Vec<String>>,
    /// Memory that these tasks of a service share.
    #[n(30)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared: Option<Vec<Region>>,
    /// How to tell that one of these tasks of a service is well.
    #[n(31)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health: Option<Box<HealthCheck>>,
    /// Makes each task an allocation with no command of its own, for steps to run in.
    #[n(47)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bare: Option<Bare>,
    /// The signal of the warning, in place of the one that asks a task to stop. It also comes ahead of
    /// that one when the task is evicted.
    #[n(48)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warn_signal: Option<Signal>,
    /// Which of a task's processes get `warn_signal`. By default, all.
    #[n(49)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warn_to: Option<Recipients>,
    /// Files and folders that each task finds in a scratch folder of its own, with `{task}` filled in.
    #[n(32)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Vec<OsText>>,
    /// Files and folders that come back from each task's scratch folder, likewise.
    #[n(33)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outputs: Option<Vec<OsText>>,
    /// The scratch space that each task needs, and the most that its outputs may hold.
    #[n(34)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk: Option<Size>,
    /// Present if the tasks run in scratch folders, with what was uploaded for them.
    #[n(35)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub staged: Option<Box<Staged>>,
    /// The container image that these tasks run in: a name in a registry, or for Apptainer a path on the node.
    #[n(44)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// A script that travels with the job. The first word of `command` then only names it, and the
    /// others are its arguments.
    #[n(51)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script: Option<OsText>,
    /// Whether the files of `stdout` and `stderr` keep what they hold. Default false.
    #[n(52)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub append: Option<bool>,
    /// Variables whose values are patterns like that of `stdout`. One that comes out empty is not set.
    #[n(53)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_env: Option<Environment>,
    /// Whether only the first of these members of a gang runs the command, while the others stand
    /// bare for its steps. The gang ends with it. Default false.
    #[n(54)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_only: Option<bool>,
    /// A published app to run, in place of `command`.
    #[n(36)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app: Option<String>,
    /// The arguments of the app.
    #[n(37)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<Vec<OsText>>,
    /// Whether volunteers' hosts may take these tasks. Results then need a quorum, which is 2 unless `verify` sets it. Default false.
    #[n(38)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volunteers: Option<bool>,
    /// How long a task takes on a typical core.
    #[n(39)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimate: Option<Span>,
    /// How long a node has to return a task before another is given it. Default 1 day for volunteers.
    #[n(40)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report_within: Option<Span>,
    /// How results are checked against each other.
    #[n(41)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify: Option<Box<VerifySpec>>,
    /// A file whose lines the `muster` command turns into `entries`. It never reaches a server.
    #[cbor(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(ignore)]
    pub each_line: Option<OsText>,
}

impl GroupSpec {
    /// The name of the only group of a job made from flags.
    pub const DEFAULT_NAME: &str = "main";

    /// How many tasks the group has.
    pub fn tasks(&self) -> u32 {
        let listed = || self.entries.as_ref().map(|entries| entries.len().try_into().unwrap_or(u32::MAX));
        self.array.as_ref().map(TaskArray::count).or(self.count).or_else(listed).unwrap_or(1)
    }

    /// The index that users know the task at `position` by.
    pub fn index_at(&self, position: u32) -> u32 {
        self.array.as_ref().map_or(position, |array| array.index_at(position))
    }

    /// The position of the task with `index`, if there is one.
    pub fn position_of(&self, index: u32) -> Option<u32> {
        match &self.array {
            Some(array) => array.position_of(index),
            None => (index < self.tasks()).then_some(index),
        }
    }

    /// The group's indices, if they have no gaps.
    pub(crate) fn gapless(&self) -> Option<RangeInclusive<u32>> {
        let last_position = self.tasks().checked_sub(1)?;
        let (first, last) = (self.index_at(0), self.index_at(last_position));
        (last - first == last_position).then_some(first..=last)
    }

    /// The runs of positions in `other` whose indices are those at `positions` here.
    pub fn paired(&self, positions: Range<u32>, other: &Self) -> Vec<Range<u32>> {
        if let Some((own, theirs)) = self.gapless().zip(other.gapless()) {
            let place = |position| {
                (u64::from(*own.start()) + u64::from(position)).saturating_sub((*theirs.start()).into())
            };
            let [start, end] = [positions.start, positions.end]
                .map(|position| place(position).min(other.tasks().into()) as u32);
            return Vec::from_iter((start < end).then_some(start..end));
        }
        if positions.len() > 1 && self.array == other.array {
            return vec![positions];
        }
        let mut runs: Vec<Range<u32>> = Vec::new();
        for position in positions.filter_map(|position| other.position_of(self.index_at(position))) {
            match runs.last_mut() {
                Some(run) if run.end == position => run.end += 1,
                _ => runs.push(position..position + 1),
            }
        }
        runs
    }

    /// The time between the signal and SIGKILL.
    pub fn grace_period(&self) -> Span {
        self.grace.unwrap_or(Span::seconds(10))
    }

    /// Whether a task may start again after its node is lost.
    pub fn may_rerun(&self) -> bool {
        self.rerun.unwrap_or(true)
    }

    /// Whether a task is killed when its node loses touch.
    pub fn is_fenced(&self) -> bool {
        self.fence.unwrap_or(false)
    }
}
