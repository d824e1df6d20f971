//! Steps: more processes inside the allocation of a running attempt.
//!
//! A caller upgrades a request for `/v1/jobs/ID/attach`, and is joined to a *shepherd* on the
//! attempt's node. The two exchange the frames of [`talk`], which servers and agents only carry.

pub mod talk;

mod tape;

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::tape::{Packet, Tape};
use crate::{Cpus, Environment, OsText, Size, Span};

/// An allocation that runs no command of its own, and is there for steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[cbor(index_only)]
#[serde(rename_all = "snake_case")]
pub enum Bare {
    /// It lasts until it is stopped, or reaches its time limit.
    #[n(0)]
    Standing,
    /// It ends with its first step and has that step's status. If no caller comes, it fails.
    #[n(1)]
    Attended,
}

/// What a step runs on one node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct StepSpec {
    /// The program and its arguments.
    #[n(0)]
    pub argv: Vec<OsText>,
    /// The folder to start in, from the attempt's.
    #[n(1)]
    pub cwd: Option<OsText>,
    /// Variables on top of the attempt's.
    #[n(2)]
    pub env: Environment,
    /// Whether those take the place of the attempt's. The ones that Muster sets stay either way.
    #[n(3)]
    pub replaces_env: bool,
    /// The copies of the program.
    #[n(4)]
    pub processes: Vec<ProcessSpec>,
    /// Gives the first of them a terminal of this size, in place of its three streams.
    #[n(5)]
    pub terminal: Option<Window>,
    /// What its record calls it. By default, its program.
    #[n(6)]
    pub name: Option<String>,
    /// The number that it was given on another node. By default, the next one here.
    #[n(7)]
    pub number: Option<u32>,
}

impl StepSpec {
    /// One process of `argv`, with the caller's three streams.
    pub fn of(argv: Vec<OsText>) -> Self {
        Self { argv, processes: vec![ProcessSpec::default()], ..Self::default() }
    }

    /// What its record calls it.
    pub fn title(&self) -> String {
        let program = || crate::Command::Program(Vec::from_iter(self.argv.first().cloned())).program_name();
        let name = self.name.clone().unwrap_or_else(program);
        name[..name.floor_char_boundary(crate::limits::STEP_NAME_BYTES)].into()
    }
}

/// One copy of a step's program.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct ProcessSpec {
    /// What events call it.
    #[n(0)]
    pub id: u32,
    /// Variables on top of the step's.
    #[n(1)]
    pub env: Environment,
    /// Whether its standard input is empty, and not a copy of the caller's.
    #[n(2)]
    pub without_input: bool,
    /// Where its standard output goes.
    #[n(3)]
    pub stdout: Sink,
    /// Where its standard error goes.
    #[n(4)]
    pub stderr: Sink,
    /// Which of the allocation's GPUs it sees, numbered from 0. By default, all.
    #[n(5)]
    pub gpus: Option<Vec<u32>>,
}

/// Where a stream of a step's process goes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub enum Sink {
    /// To the caller.
    #[default]
    #[n(0)]
    Caller,
    /// To a file on the node, which is made with its folders.
    #[n(1)]
    File {
        /// Its path, from the step's folder.
        #[n(0)]
        path: OsText,
        /// Whether what it holds is kept.
        #[n(1)]
        append: bool,
    },
}

/// The size of a terminal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Window {
    /// Its height.
    #[n(0)]
    pub rows: u16,
    /// Its width.
    #[n(1)]
    pub columns: u16,
}

/// The part of one member's allocation that a step wants to itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Share {
    /// The member's rank, or 0 outside a gang.
    #[n(0)]
    pub rank: u32,
    /// The cpus wanted, and those that the member has.
    #[n(1)]
    pub cpus: (Cpus, Cpus),
    /// The same of GPUs.
    #[n(2)]
    pub gpus: (u32, u32),
    /// The same of memory. It only decides who waits: the limit is the allocation's.
    #[n(3)]
    pub memory: (Size, Size),
}

/// What a step was given when its turn came.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Admission {
    /// Its number, from 0 in each attempt.
    #[n(0)]
    pub number: u32,
    /// Which of its choices it has.
    #[n(1)]
    pub choice: u32,
    /// Its GPUs in each share of that choice.
    #[n(2)]
    pub gpus: Vec<Vec<u32>>,
}

/// A step that has ended, as one of its nodes saw it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
pub struct StepRecord {
    /// Its number, which is the same on each of its nodes.
    #[n(0)]
    pub number: u32,
    /// The start of its name, as given: escape it before showing it.
    #[n(1)]
    pub name: String,
    /// How many copies of its program it had here.
    #[n(2)]
    pub processes: u32,
    /// How long after the attempt it started.
    #[n(3)]
    pub after: Span,
    /// How long it ran.
    #[n(4)]
    pub ran: Span,
    /// User and system time, over all its processes.
    #[n(5)]
    pub cpu_time: Span,
    /// The most that any one of them had resident.
    #[n(6)]
    pub peak_memory: Size,
    /// The highest of their statuses, as a shell gives them.
    #[n(7)]
    pub exit_code: u8,
}

/// The first few steps of an attempt, in the order in which they ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct StepRecords(#[n(0)] pub Vec<StepRecord>);

impl StepRecords {
    /// Cuts off what is past the limits.
    pub fn trim(&mut self) {
        self.0.truncate(crate::limits::STEPS_KEPT);
        for StepRecord { name, .. } in &mut self.0 {
            name.truncate(name.floor_char_boundary(crate::limits::STEP_NAME_BYTES));
        }
    }
}
