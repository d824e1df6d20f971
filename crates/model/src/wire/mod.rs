//! The messages between the leader and an agent.
//!
//! An agent upgrades an HTTP request to [`crate::api::path::AGENT_LINK`] and then exchanges
//! frames: a four-byte big-endian length and one CBOR message. It says [`Hello`] and, apart from
//! pings, nothing more until it is welcomed.

mod hello;
mod launch;

use minicbor::{Decode, Encode};

pub use self::{
    hello::Hello,
    launch::{Grant, Launch},
};
use crate::{
    Device, Digest, Ending, Environment, Extent, GroupId, JobId, OsText, Recipients, Signal, Span,
    StopReason, Stream, Tenure, Ticket, Tickets, Timestamp,
    codec::Shared,
    gang::{Deed, GangAttempt, News, Summons},
    service::{Brief, PeerNews, Sign},
};

/// The version of this protocol and of the API. Peers that differ refuse each other by name.
pub const PROTOCOL: u32 = 1;

/// A reading of a machine's monotonic clock, in microseconds. It means nothing on another machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(transparent)]
pub struct Uptime(#[n(0)] pub u64);

/// What an agent says.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum ToLeader {
    /// The first message on a connection.
    #[n(0)]
    Hello(#[n(0)] Hello),
    /// What became of tickets. Answered by [`ToAgent::Recorded`].
    #[n(1)]
    Report(#[n(0)] Report),
    /// A sign of life, with the time of sending. Answered by [`ToAgent::Pong`].
    #[n(2)]
    Ping(#[n(0)] Uptime),
    /// The answer to the [`OutputRead`] of that number: the bytes, or why they cannot be read.
    #[n(3)]
    Output(#[n(0)] u64, #[n(1)] Result<OsText, String>),
    /// Jobs whose output the node keeps. Answered by [`ToAgent::Purged`].
    #[n(4)]
    Keeping(#[n(0)] Vec<JobId>),
    /// The node's devices are now these, in place of those in its [`Hello`].
    #[n(5)]
    Devices(#[n(0)] Vec<Device>),
    /// What the node's members of a gang have done. It has no answer but what [`ToAgent::Gang`] brings.
    #[n(6)]
    Gang(#[n(0)] GangAttempt, #[n(1)] Vec<Deed>),
    /// How the node's processes of services are doing.
    #[n(30)]
    Signs(#[n(0)] Vec<Sign>),
    /// The node's tenure is now this, in place of that in its [`Hello`].
    #[n(44)]
    Tenure(#[n(0)] Tenure),
    /// Remove the node, if it holds nothing. That is answered by a permanent [`ToAgent::Refused`].
    #[n(45)]
    Leave,
}

/// What the leader says.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum ToAgent {
    /// The answer to [`Hello`]. A [`Grant`] for every open ticket follows.
    #[n(0)]
    Welcome(#[n(0)] Welcome),
    /// The last message on a connection.
    #[n(1)]
    Refused(#[n(0)] Refusal),
    /// An environment that a later [`Launch`] names.
    #[n(2)]
    Environment(#[n(0)] Digest, #[n(1)] Environment),
    /// How to start the tasks of a group that a later [`Grant`] names.
    #[n(3)]
    Launch(#[n(0)] Box<Launch>),
    /// Tickets to run.
    #[n(4)]
    Grant(#[n(0)] Grant),
    /// Return those of these tickets that have not started.
    #[n(5)]
    Recall(#[n(0)] Vec<Tickets>),
    /// Return those of these tickets that have not started, and stop the others.
    #[n(6)]
    Stop(#[n(0)] Vec<Tickets>, #[n(1)] StopReason),
    /// This connection's reports up to that number are in the ledger and may be forgotten.
    #[n(7)]
    Recorded(#[n(0)] u64),
    /// The node will not be declared lost until a time-out after it sent the ping of that time.
    #[n(8)]
    Pong(#[n(0)] Uptime),
    /// A request for captured output.
    #[n(9)]
    Read(#[n(0)] OutputRead),
    /// Those of the jobs asked about that the cluster has forgotten, whose output is to be deleted.
    #[n(10)]
    Purged(#[n(0)] Vec<JobId>),
    /// This is the time limit of the group's tasks from now on, also of those that run. A [`Launch`]
    /// says the same of tasks that started before it came.
    #[n(11)]
    Limit(#[n(0)] GroupId, #[n(1)] Span),
    /// Members of a gang, whose grants follow and are to be held until its roster comes.
    #[n(12)]
    Summon(#[n(0)] Summons),
    /// Something has happened in a gang that has members on the node.
    #[n(13)]
    Gang(#[n(0)] GangAttempt, #[n(1)] News),
    /// Why a volunteer's host has no work, in words.
    #[n(36)]
    Idle(#[n(0)] String),
    /// One process of a service. It shares its [`Launch`] with no other.
    #[n(30)]
    Process(#[n(0)] Grant, #[n(1)] Box<Launch>, #[n(2)] Box<Brief>),
    /// The peers of a service that has processes on the node, or is about to.
    #[n(31)]
    Peers(#[n(0)] Shared<PeerNews>),
    /// Send this signal to those of these tickets' tasks that run.
    #[n(47)]
    Signal(#[n(0)] Vec<Tickets>, #[n(1)] Signal, #[n(2)] Recipients),
    /// A caller waits for a step.
    #[n(48)]
    Call(#[n(0)] StepCall),
}

/// The ledger's view of a node at the moment that it connected.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Welcome {
    /// The tickets that the node holds. It must stop and forget any other.
    #[n(0)]
    pub open: Vec<Tickets>,
    /// Those of them that are to be stopped, as by [`ToAgent::Stop`].
    #[n(1)]
    pub stop: Vec<(Tickets, StopReason)>,
    /// How long the node may be silent before it is lost. It also answers the [`Hello`] as a
    /// [`ToAgent::Pong`] would.
    #[n(2)]
    pub timeout: Span,
    /// The cluster's time, so that the agent can warn of a wrong clock.
    #[n(3)]
    pub time: Timestamp,
    /// The gangs that it has members of. All that is known of each follows, before the grants.
    #[n(4)]
    pub gangs: Vec<Summons>,
}

/// Why the leader will not go on with an agent.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Refusal {
    /// The cause, for the agent's log.
    #[n(0)]
    pub reason: String,
    /// Whether the node is out for good, so that the agent should stop its tasks and exit.
    #[n(1)]
    pub permanent: bool,
}

/// What became of some tickets. Repeating any of it is harmless.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Report {
    /// Counts this connection's reports from 1.
    #[n(0)]
    pub number: u64,
    /// When it was sent, by which the leader translates the node's times into its own.
    #[n(1)]
    pub sent: Uptime,
    /// Attempts that ended.
    #[n(2)]
    pub finished: Vec<Finished>,
    /// Tickets that did not start and never will.
    #[n(3)]
    pub returned: Vec<Tickets>,
}

/// The result of one ticket.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Finished {
    /// The ticket.
    #[n(0)]
    pub ticket: Ticket,
    /// When its process was started.
    #[n(1)]
    pub started: Uptime,
    /// How it ended.
    #[n(2)]
    pub ending: Ending,
}

/// A request to dial [`crate::api::path::AGENT_ANSWER`], and to join that connection to a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct StepCall {
    /// Names the answer.
    #[n(0)]
    pub number: u64,
    /// The attempt that the step is in.
    #[n(1)]
    pub ticket: Ticket,
    /// Names the step, which begins if it is new.
    #[n(2)]
    pub key: u64,
}

/// A request for at most [`crate::limits::OUTPUT_READ_BYTES`] of one job's captured output.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct OutputRead {
    /// Names the answer.
    #[n(0)]
    pub number: u64,
    /// The job.
    #[n(1)]
    pub job: JobId,
    /// Its owner's Unix account.
    #[n(2)]
    pub account: String,
    /// The stream.
    #[n(3)]
    pub stream: Stream,
    /// Which bytes.
    #[n(4)]
    pub source: OutputSource,
}

/// Which of a job's captured bytes to read.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum OutputSource {
    /// Exactly these, joined in order.
    #[n(0)]
    Stored(#[n(0)] Vec<Extent>),
    /// What the ticket's attempt has written so far, from that offset into its own output: a part
    /// of what its extent will be. Nothing, if the agent knows of no such attempt.
    #[n(1)]
    Live(#[n(0)] Ticket, #[n(1)] u64),
    /// None: the node is to upload all that it has captured of any job, and answers once that is durable.
    #[n(32)]
    HandOver,
}
