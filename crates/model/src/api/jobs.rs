//! Jobs, tasks and their output.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{
    Amount, AttemptState, Command, Cpus, JobId, JobKind, Labels, OsText, Signal, Size, Span, Stream,
    Timestamp,
};

/// The state of a job or a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[cbor(index_only)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Not started.
    #[n(0)]
    Pending,
    /// Started and not finished.
    #[n(1)]
    Running,
    /// Finished well.
    #[n(2)]
    Succeeded,
    /// Finished with a failure.
    #[n(3)]
    Failed,
    /// Cancelled on request, or because something that it depends on did not succeed.
    #[n(4)]
    Cancelled,
}

impl State {
    /// Whether nothing more will happen, short of a `retry`.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Pending | Self::Running)
    }

    /// The word used in JSON and in tables.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }
}

/// How many tasks are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
pub struct TaskCounts {
    /// Not started.
    #[n(0)]
    pub pending: u64,
    /// Running.
    #[n(1)]
    pub running: u64,
    /// Succeeded.
    #[n(2)]
    pub succeeded: u64,
    /// Failed, with no retry left.
    #[n(3)]
    pub failed: u64,
    /// Cancelled.
    #[n(4)]
    pub cancelled: u64,
}

impl TaskCounts {
    /// How many are in a final state.
    pub fn finished(&self) -> u64 {
        self.succeeded + self.failed + self.cancelled
    }

    /// How many there are.
    pub fn total(&self) -> u64 {
        self.pending + self.running + self.finished()
    }
}

/// The answer to a submission.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Submitted {
    /// The job's id.
    pub id: JobId,
    /// Why it could never run on the cluster as it is, for its first few such groups. It waits all the same.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// Which held jobs to release.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReleaseRequest {
    /// These jobs, or if absent all that a restore held.
    pub jobs: Option<Vec<JobId>>,
}

/// What every user may know of a job.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
pub struct JobSummary {
    /// Its id.
    #[n(0)]
    pub id: JobId,
    /// Its name, as given: escape it before showing it.
    #[n(1)]
    pub name: String,
    /// Its kind.
    #[n(2)]
    pub kind: JobKind,
    /// Its state.
    #[n(3)]
    pub state: State,
    /// Its owner.
    #[n(4)]
    pub owner: String,
    /// Its priority among the owner's jobs.
    #[n(5)]
    pub priority: i32,
    /// Its tasks by state.
    #[n(6)]
    pub tasks: TaskCounts,
    /// When it was accepted.
    #[n(7)]
    pub submitted: Timestamp,
    /// When its first task started.
    #[n(8)]
    pub started: Option<Timestamp>,
    /// When it reached a final state.
    #[n(9)]
    pub finished: Option<Timestamp>,
    /// Why it was cancelled, or what it waits for.
    #[n(10)]
    pub reason: Option<String>,
    /// Its queue.
    #[n(11)]
    pub queue: String,
    /// Whether it is held.
    #[n(12)]
    pub held: bool,
}

/// A job in full.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct JobDetail {
    /// What listings show.
    #[serde(flatten)]
    pub summary: JobSummary,
    /// The jobs that it follows.
    pub after: Vec<JobId>,
    /// The first of the jobs that still wait for it.
    pub followers: Vec<JobId>,
    /// Its notes, as given: escape them before showing them.
    pub notes: BTreeMap<String, String>,
    /// The processor time of its finished attempts.
    pub cpu_time: Span,
    /// The highest peak of any of its finished attempts.
    pub peak_memory: Size,
    /// Its groups, in the order of the job file.
    pub groups: Vec<GroupView>,
    /// Its first few failed tasks. Only for the owner and admins.
    pub failures: Vec<FailureView>,
    /// Present if it is a gang.
    pub gang: Option<super::GangView>,
    /// How it is doing, if it is a service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<super::ServiceView>,
}

/// A group of a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct GroupView {
    /// Its name.
    pub name: String,
    /// What it runs. Only for the owner and admins.
    pub command: Option<Command>,
    /// The app that it runs in place of a command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app: Option<String>,
    /// Whether volunteers may take its tasks.
    #[serde(default)]
    pub volunteers: bool,
    /// How many results must agree, if it is verified.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quorum: Option<u16>,
    /// Cpus for each task.
    pub cpus: Cpus,
    /// Memory for each task.
    pub memory: Option<Size>,
    /// Scratch space for each task.
    pub disk: Option<Size>,
    /// What each task is given, if it runs in a scratch folder. Only for the owner and admins.
    pub inputs: Vec<OsText>,
    /// What comes back from each task, likewise.
    pub outputs: Vec<OsText>,
    /// Named resources for each task.
    pub resources: BTreeMap<String, Amount>,
    /// The labels that a node must have.
    #[schema(value_type = BTreeMap<String, String>)]
    pub requires: Labels,
    /// Whether each task has a node to itself.
    pub whole_node: bool,
    /// Whether each task is pinned to cores of its own.
    pub pin: bool,
    /// The time limit of each attempt.
    pub time: Option<Span>,
    /// The signal that asks a task to stop.
    pub signal: Signal,
    /// How long before its time limit a task gets the signal as a warning.
    pub warn: Option<Span>,
    /// The warning's own signal, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warn_signal: Option<Signal>,
    /// Present if its tasks have no command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bare: Option<crate::Bare>,
    /// The time between the signal and SIGKILL.
    pub grace: Span,
    /// Whether a task may start again after its node is lost, and so may be evicted.
    pub rerun: bool,
    /// The fewest of these members with which a gang may start, if not all.
    pub min_count: Option<u32>,
    /// How many of these members of a gang go on each node that they use.
    pub per_node: Option<u32>,
    /// The groups that it follows as a whole.
    pub after: Vec<String>,
    /// The groups that it follows task by task.
    pub after_each: Vec<String>,
    /// In a service, the groups whose traffic it reads.
    pub reads: Vec<String>,
    /// Its tasks by state.
    pub tasks: TaskCounts,
    /// Why its waiting tasks could never run on today's nodes or under its queue's limits, if so.
    pub unfit: Option<String>,
}

/// The last attempt of a failed task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct FailureView {
    /// The task's group.
    pub group: String,
    /// The task's index.
    pub index: u32,
    /// The attempt.
    #[serde(flatten)]
    pub attempt: AttemptView,
    /// The end of its standard error, as text: escape it before showing it.
    pub stderr_tail: String,
}

/// A task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TaskView {
    /// Its group.
    pub group: String,
    /// Its index.
    pub index: u32,
    /// Its state.
    pub state: State,
    /// Why it was cancelled, or in a service when it is restarted.
    pub reason: Option<String>,
    /// Its attempts, oldest first.
    pub attempts: Vec<AttemptView>,
    /// The runs of its group's `compare` program, which are numbered along with its attempts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub comparisons: Vec<AttemptView>,
}

/// One run of a task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct AttemptView {
    /// Its number, from 1.
    pub number: u32,
    /// The node's name.
    pub node: String,
    /// Its state.
    pub state: AttemptState,
    /// As a shell gives it: 128 + N after signal N, 127 for a missing program.
    pub exit_code: Option<u8>,
    /// When it started.
    pub started: Timestamp,
    /// When it ended.
    pub finished: Option<Timestamp>,
    /// User and system time, once it has ended.
    pub cpu_time: Option<Span>,
    /// The most memory that it held, once it has ended.
    pub peak_memory: Option<Size>,
    /// Why it failed, where the exit code does not tell. Only for the owner and admins.
    pub message: Option<String>,
    /// Its worker's slot, if it is packed into one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slot: Option<u32>,
    /// Its first few steps, once it has ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<crate::step::StepRecord>,
    /// What verification has made of it, if its task is verified.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<crate::Verdict>,
    /// Whether its result is the one that is fetched and passed on, if its task may have several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<bool>,
}

/// Which jobs to list. They come in order of id; a page shorter than `limit` is the last.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub struct JobsQuery {
    /// Include finished jobs.
    pub all: bool,
    /// Only jobs in this state, finished or not.
    pub state: Option<State>,
    /// Only this user's jobs.
    pub owner: Option<String>,
    /// Only this queue's jobs.
    pub queue: Option<String>,
    /// Only jobs of exactly this name.
    pub name: Option<String>,
    /// Only jobs with each of these words as their id, or in their name, owner or queue, in any letter case.
    pub search: Option<String>,
    /// Only jobs that run on this node now.
    pub node: Option<String>,
    /// Only jobs that had not finished before this.
    pub since: Option<Timestamp>,
    /// Only jobs that had been submitted by this.
    pub until: Option<Timestamp>,
    /// Begin with the highest id, and go down.
    pub newest_first: bool,
    /// Only jobs past this one: the last of the page before.
    pub after: Option<JobId>,
    /// The page's length: 10,000 by default and at most.
    pub limit: Option<usize>,
}

/// How much of a job to show.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub struct JobQuery {
    /// Only this many of its groups, from the first.
    pub groups: Option<usize>,
}

/// Which tasks to list. They come by group, then index; a page shorter than `limit` is the last.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub struct TasksQuery {
    /// Only this group's tasks.
    pub group: Option<String>,
    /// Only tasks of this index.
    pub task: Option<u32>,
    /// Only tasks in this state.
    pub state: Option<State>,
    /// Only tasks past this one, written `GROUP/INDEX`: the last of the page before.
    pub after: Option<String>,
    /// The page's length: 10,000 by default and at most.
    pub limit: Option<usize>,
}

/// How long to wait for a job to finish.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub struct WaitQuery {
    /// After this long the job is returned as it is: 30 seconds by default, 5 minutes at most.
    pub timeout: Option<Span>,
}

/// Which output to read. Tasks come in order, each with its last attempt.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub struct LogsQuery {
    /// Only this group's tasks.
    pub group: Option<String>,
    /// Only tasks of this index.
    pub task: Option<u32>,
    /// This attempt of each task, in place of the last.
    pub attempt: Option<u32>,
    /// Every attempt of each task, in place of the last.
    pub all_attempts: bool,
    /// Standard output or standard error.
    pub stream: Stream,
    /// Wait for each task to finish, passing its output on as it comes, and that of its retries.
    pub follow: bool,
    /// Go on from here: the `next` of the last answer.
    pub cursor: Option<String>,
}

/// Headers on an answer with output, whose body is the bytes alone.
pub mod logs_header {
    /// The `cursor` for the next request. Absent once everything has been read.
    pub const NEXT: &str = "muster-next";
    /// Says, percent-encoded, which output at this point could not be read and why.
    pub const GAP: &str = "muster-gap";
}
