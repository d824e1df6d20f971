//! What a step's caller and its shepherd say to each other, in the frames of [`crate::wire`].

use minicbor::{Decode, Encode};

use super::{Admission, Packet, Share, StepSpec, Window};
use crate::{OsText, Signal, Span, Stream};

/// Each side, and a server that keeps a caller waiting, says something at least this often.
pub const HEARTBEAT: Span = Span::seconds(5);
/// A connection that has been silent for this long is given up.
pub const SILENCE: Span = Span::seconds(20);

/// A frame on its way to the shepherd.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum ToStep {
    /// From the caller.
    #[n(0)]
    Packet(#[n(0)] Packet<Instruction>),
    /// From the leader: the caller closed the connection itself, or died.
    #[n(1)]
    CallerLeft,
}

/// A frame on its way to the caller.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum FromStep {
    /// From the shepherd.
    #[n(0)]
    Packet(#[n(0)] Packet<Event>),
    /// From the leader: the attempt has yet to be placed, or its node to answer.
    #[n(1)]
    Waiting,
    /// From the leader: this is the attempt. The caller says nothing before.
    #[n(2)]
    Placed(#[n(0)] Place),
    /// The last frame: why the step cannot begin or go on.
    #[n(3)]
    Refused(#[n(0)] String),
}

/// The attempt that a step is in.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Place {
    /// Its task's group.
    #[n(0)]
    pub group: String,
    /// Its task's index.
    #[n(1)]
    pub task: u32,
    /// Its number.
    #[n(2)]
    pub attempt: u32,
    /// Its node's name.
    #[n(3)]
    pub node: String,
}

/// What a caller asks of its step.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Instruction {
    /// Wait until one of these choices fits beside the other steps that were admitted here, and hold
    /// it until the end. With no choices, only take a number. Answered by [`Event::Admitted`].
    #[n(0)]
    Claim(#[n(0)] Vec<Vec<Share>>),
    /// Start the processes.
    #[n(1)]
    Start(#[n(0)] Box<StepSpec>),
    /// Standard input. At most [`crate::limits::STEP_WINDOW_BYTES`] may be ahead of [`Event::Consumed`].
    #[n(2)]
    Input(#[n(0)] OsText),
    /// There is no more of it.
    #[n(3)]
    EndInput,
    /// The terminal has this size now.
    #[n(4)]
    Resize(#[n(0)] Window),
    /// Send every process this signal.
    #[n(5)]
    Signal(#[n(0)] Signal),
    /// Send every process the job's signal, and SIGKILL after its grace.
    #[n(6)]
    Stop,
    /// The caller wants nothing more. Whatever still runs is stopped.
    #[n(7)]
    Close,
}

/// What happens in a step.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Event {
    /// Other steps hold what it has claimed.
    #[n(0)]
    Queued,
    /// It has what it claimed.
    #[n(1)]
    Admitted(#[n(0)] Admission),
    /// The process of that id wrote this.
    #[n(2)]
    Output(#[n(0)] u32, #[n(1)] Stream, #[n(2)] OsText),
    /// This many more bytes of input have been passed on, or dropped for want of a reader.
    #[n(3)]
    Consumed(#[n(0)] u32),
    /// A process has ended. More of its output may follow.
    #[n(4)]
    Exited {
        /// Its id.
        #[n(0)]
        id: u32,
        /// Its status, as a shell gives it.
        #[n(1)]
        code: u8,
        /// Why it could not be started, if so.
        #[n(2)]
        failure: Option<String>,
    },
    /// The whole attempt is being stopped, for the reason that its reason file gives.
    #[n(5)]
    Stopping(#[n(0)] String),
    /// No process of the step is left, and all their output has come.
    #[n(6)]
    Ended,
}

impl Event {
    /// What it counts for against [`crate::limits::STEP_WINDOW_BYTES`].
    pub fn weight(&self) -> usize {
        size_of::<Self>() + if let Self::Output(_, _, bytes) = self { bytes.0.len() } else { 0 }
    }
}
