//! What a node is told to run: how a group's tasks start, and which of them it may start.

use minicbor::{Decode, Encode};

use crate::{
    Bare, Binding, Digest, Environment, GroupId, LaneId, OsText, Recipients, Resources, Signal, Span,
    Tickets, files::Staging,
};

/// Everything that the tasks of one group have in common.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Launch {
    /// The group.
    #[n(0)]
    pub group: GroupId,
    /// Its name.
    #[n(1)]
    pub group_name: String,
    /// The owner's Unix account.
    #[n(2)]
    pub account: String,
    /// The program and its arguments.
    #[n(3)]
    pub argv: Vec<OsText>,
    /// The job's environment.
    #[n(4)]
    pub environment: Digest,
    /// The group's variables, which override the job's.
    #[n(5)]
    pub variables: Environment,
    /// The folder to start in. Absent or relative, it is taken from the account's home.
    #[n(6)]
    pub cwd: Option<OsText>,
    /// What each task holds. Memory, unless zero, is also its limit.
    #[n(7)]
    pub request: Resources,
    /// The time limit.
    #[n(8)]
    pub time: Option<Span>,
    /// The time between the signal and SIGKILL.
    #[n(9)]
    pub grace: Span,
    /// Whether a task must be dead before the leader can declare the node lost.
    #[n(10)]
    pub fence: bool,
    /// The pattern of [`crate::GroupSpec::stdout`].
    #[n(11)]
    pub stdout: Option<OsText>,
    /// The pattern of [`crate::GroupSpec::stderr`].
    #[n(12)]
    pub stderr: Option<OsText>,
    /// The signal that asks a task to stop.
    #[n(13)]
    pub signal: Signal,
    /// How long before its time limit a task gets the signal as a warning.
    #[n(14)]
    pub warn: Option<Span>,
    /// Whether each task holds all that the node has, in place of its request.
    #[n(15)]
    pub whole_node: bool,
    /// The container image to run in.
    #[n(44)]
    pub image: Option<String>,
    /// Present if the tasks have no command.
    #[n(47)]
    pub bare: Option<Bare>,
    /// The warning's own signal and who gets it, if it has one.
    #[n(48)]
    pub warning: Option<(Signal, Recipients)>,
    /// Present if each task runs in a scratch folder, in place of `cwd`.
    #[n(32)]
    pub staging: Option<Box<Staging>>,
    /// As [`crate::GroupSpec::script`].
    #[n(51)]
    pub script: Option<OsText>,
    /// As [`crate::GroupSpec::append`].
    #[n(52)]
    pub append: Option<bool>,
    /// As [`crate::GroupSpec::task_env`].
    #[n(53)]
    pub task_env: Option<Environment>,
    /// As [`crate::GroupSpec::first_only`].
    #[n(54)]
    pub first_only: Option<bool>,
}

/// Consecutive tickets for evenly spaced tasks of one group, to join the back of a lane.
///
/// A lane's tickets start strictly in order, at most `width` at a time. The ledger relies on that
/// to know which are running without being told. All tickets of a lane have one owner and one request.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Grant {
    /// The lane.
    #[n(0)]
    pub lane: LaneId,
    /// How many allocations the lane has from now on.
    #[n(1)]
    pub width: u32,
    /// The tickets.
    #[n(2)]
    pub tickets: Tickets,
    /// The tasks' group.
    #[n(3)]
    pub group: GroupId,
    /// The index of the first ticket's task.
    #[n(4)]
    pub first_index: u32,
    /// How much the index rises with each ticket.
    #[n(5)]
    pub index_step: u32,
    /// The attempt's number, from 1, for each of them.
    #[n(6)]
    pub attempt: u32,
    /// Each ticket's `MUSTER_ENTRY`, or nothing.
    #[n(7)]
    pub entries: Vec<OsText>,
    /// The devices and cores of the lane, which then has one allocation. They never change.
    #[n(8)]
    pub binding: Binding,
}
