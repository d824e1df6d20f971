//! One process of a service.

use minicbor::{Decode, Encode};
use muster_model::{
    NodeId, Region, Span, StopReason, Timestamp,
    service::{Endpoint, Stage},
};

use super::TaskId;

/// The wait after a first crash. It doubles with each that follows.
const FIRST_DELAY: Span = Span::millis(250);
const LONGEST_DELAY: Span = Span::seconds(60);
/// A process that has run this long starts a new count of crashes.
const RECOVERED: Span = Span::seconds(60);
const CRASHES_IN_A_LOOP: u32 = 3;

/// One process of a service.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Process {
    /// Its node.
    #[n(0)]
    pub node: NodeId,
    /// Its slot, if it is a worker.
    #[n(1)]
    pub slot: Option<u32>,
    /// Its tasks. Its output is filed under the first.
    #[n(2)]
    pub members: Vec<Member>,
    /// The version of the service that it runs.
    #[n(3)]
    pub version: u32,
    /// When it started, or is to start.
    #[n(4)]
    pub start: Timestamp,
    /// How many processes in its place have crashed in a row.
    #[n(5)]
    pub crashes: u32,
    /// Where it is reached, once its node has said.
    #[n(6)]
    pub endpoint: Option<Endpoint>,
    /// How far its node says that it has come.
    #[n(7)]
    pub stage: Stage,
    /// Whether its crash would stop the update that brought it.
    #[n(8)]
    pub(crate) is_on_trial: bool,
    /// Why it is being stopped, if it is.
    #[n(9)]
    pub(crate) fate: Option<Fate>,
    /// The node-scope regions that it is charged for, on behalf of all that use them.
    #[n(10)]
    pub(crate) pays_for: Vec<Region>,
    /// When the time limit ends it.
    #[n(11)]
    pub(crate) deadline: Option<Timestamp>,
}

/// One attempt in a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Member {
    /// The task.
    #[n(0)]
    pub task: TaskId,
    /// The attempt's number.
    #[n(1)]
    pub attempt: u32,
    /// Whether the process that replaces this one goes without it.
    #[n(2)]
    pub(crate) is_leaving: bool,
}

/// Why a process is being stopped. A later one overrides an earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(index_only)]
pub(crate) enum Fate {
    /// It failed its health check, which counts as a crash.
    #[n(0)]
    Unhealthy,
    /// It starts again in its place, with the current version and without the tasks that are leaving.
    #[n(1)]
    Replaced,
    /// It gives its place up.
    #[n(2)]
    Removed,
    /// The whole service gives way to other work.
    #[n(3)]
    Evicted,
}

/// What a node knows of a lane that is a service's process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Tenancy {
    /// Its slot, if it is a worker.
    #[n(0)]
    pub slot: Option<u32>,
    /// Whether it has no time limit.
    #[n(1)]
    pub is_endless: bool,
}

/// Where in a worker an attempt runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Packed {
    /// The worker's slot.
    #[n(0)]
    pub slot: u32,
    /// Whether it is the worker's first task, which stands for all where output is listed.
    #[n(1)]
    pub is_first: bool,
}

impl Fate {
    pub fn reason(self) -> StopReason {
        match self {
            Self::Unhealthy => StopReason::Unhealthy,
            Self::Replaced => StopReason::Replaced,
            Self::Removed => StopReason::Removed,
            Self::Evicted => StopReason::Evicted,
        }
    }
}

impl Process {
    /// Whether it waits out the pause after a crash. It keeps its place, and its tasks show as pending.
    pub fn is_resting(&self) -> bool {
        self.crashes > 0 && self.stage == Stage::Waiting
    }

    /// Whether it keeps ending soon after it starts.
    pub fn is_crash_looping(&self) -> bool {
        self.crashes >= CRASHES_IN_A_LOOP && self.stage != Stage::Steady
    }

    /// Where the member at that place in [`Self::members`] runs, if this is a worker.
    pub fn packed(&self, at: usize) -> Option<Packed> {
        self.slot.map(|slot| Packed { slot, is_first: at == 0 })
    }

    pub(crate) fn note_crash(&mut self, ran: Span) {
        let had_recovered = ran >= RECOVERED && self.stage != Stage::Started && self.fate.is_none();
        self.crashes = if had_recovered { 1 } else { self.crashes.saturating_add(1) };
    }

    /// How long the next process in its place is to wait.
    pub(crate) fn back_off(&self) -> Span {
        let doubled = |times: u32| Span(FIRST_DELAY.0 << times.min(16)).min(LONGEST_DELAY);
        self.crashes.checked_sub(1).map_or(Span(0), doubled)
    }
}
