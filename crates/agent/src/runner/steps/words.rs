//! What a runner and its shepherds say to each other. They are one program, so this may change freely.

use minicbor::{Decode, Encode};
use muster_model::{
    Signal,
    step::{Admission, Share, StepRecord},
    wire::Uptime,
};

#[derive(Debug, Encode, Decode)]
pub enum ToShepherd {
    /// The caller is back. Its new connection comes with this.
    #[n(0)]
    Caller,
    /// The node has heard from a leader.
    #[n(1)]
    Lease(#[n(0)] Uptime),
    #[n(2)]
    Signal(#[n(0)] Signal),
    /// The runner is ending every process of the task, for that reason.
    #[n(3)]
    Stopping(#[n(0)] String),
    /// The step's claim has to wait.
    #[n(4)]
    Queued,
    #[n(5)]
    Admitted(#[n(0)] Admission),
}

/// Each is followed by a SIGCHLD, so that a runner has nothing more to watch for the sake of steps.
#[derive(Debug, Encode, Decode)]
pub enum FromShepherd {
    #[n(0)]
    Claim(#[n(0)] Vec<Vec<Share>>),
    /// No process of the step is left.
    #[n(1)]
    Ended(#[n(0)] StepRecord),
}
