//! How one run of a task ended.

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Size, Span, step::StepRecords};

/// The state of an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[cbor(index_only)]
#[serde(rename_all = "snake_case")]
pub enum AttemptState {
    /// Not ended yet.
    #[n(0)]
    Running,
    /// Exited with status 0.
    #[n(1)]
    Succeeded,
    /// Exited with another status, died of a signal, or could not be started.
    #[n(2)]
    Failed,
    /// Stopped on request.
    #[n(3)]
    Cancelled,
    /// Stopped at its time limit.
    #[n(4)]
    TimedOut,
    /// Killed, in whole or in part, for its use of memory.
    #[n(5)]
    OutOfMemory,
    /// Ended by the node's fault, not the task's. It spends no retry.
    #[n(6)]
    Lost,
    /// Stopped to make room for other work. It spends no retry.
    #[n(7)]
    Evicted,
    /// Stopped on request, to run again. It spends no retry.
    #[n(47)]
    Requeued,
}

/// Why the ledger wants a running attempt stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(index_only)]
pub enum StopReason {
    /// Its job was cancelled.
    #[n(0)]
    Cancelled,
    /// Its allocation is needed for other work. The task will run again.
    #[n(1)]
    Evicted,
    /// Another member of its gang failed.
    #[n(2)]
    GangFailed,
    /// The group that its gang ends with has finished.
    #[n(3)]
    GangFinished,
    /// Its service has changed, and another process takes its place.
    #[n(4)]
    Replaced,
    /// It has failed its health check.
    #[n(5)]
    Unhealthy,
    /// Its service has shrunk, or must leave the node.
    #[n(6)]
    Removed,
    /// Its reservation is over, and the next has begun.
    #[n(7)]
    Overstayed,
    /// Its owner wants it to run again.
    #[n(47)]
    Requeued,
}

impl StopReason {
    /// The word that the task can read.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Cancelled => "cancelled",
            Self::Evicted | Self::Overstayed => "evicted",
            Self::GangFailed => "gang_failed",
            Self::GangFinished => "gang_finished",
            Self::Replaced => "replaced",
            Self::Unhealthy => "unhealthy",
            Self::Removed => "removed",
            Self::Requeued => "requeued",
        }
    }
}

impl AttemptState {
    /// The word used in JSON and in tables.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::TimedOut => "timed_out",
            Self::OutOfMemory => "out_of_memory",
            Self::Lost => "lost",
            Self::Evicted => "evicted",
            Self::Requeued => "requeued",
        }
    }
}

/// One of a task's two output streams.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[cbor(index_only)]
#[serde(rename_all = "snake_case")]
pub enum Stream {
    /// Standard output.
    #[default]
    #[n(0)]
    Stdout,
    /// Standard error.
    #[n(1)]
    Stderr,
}

/// Where an attempt's captured output lies among its job's segment files on the node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Extent {
    /// Which of the job's segments. Only the node gives the number meaning.
    #[n(0)]
    pub segment: u64,
    /// The first byte.
    #[n(1)]
    pub offset: u64,
    /// How many bytes.
    #[n(2)]
    pub length: u64,
}

/// What is known of a finished attempt. Fields that are usually absent come last, where they cost nothing.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Ending {
    /// How it ended.
    #[n(0)]
    pub state: AttemptState,
    /// From the start until no process of it was left.
    #[n(1)]
    pub ran: Span,
    /// User and system time, over all its processes.
    #[n(2)]
    pub cpu_time: Span,
    /// The most memory that it was seen to hold.
    #[n(3)]
    pub peak_memory: Size,
    /// As a shell gives it: 128 + N after signal N, 127 for a missing program, 126 for one that cannot run.
    #[n(4)]
    pub exit_code: Option<u8>,
    /// Captured standard output, if it wrote any.
    #[n(5)]
    pub stdout: Option<Extent>,
    /// Captured standard error, if it wrote any.
    #[n(6)]
    pub stderr: Option<Extent>,
    /// More about a failure.
    #[n(7)]
    pub detail: Option<Box<Detail>>,
    /// Its first few steps, if it had any.
    #[n(9)]
    pub steps: Option<Box<StepRecords>>,
}

/// Why an attempt failed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Detail {
    /// The cause in words, where the exit code does not tell it. May be empty.
    #[n(0)]
    pub message: String,
    /// The end of its standard error. Sent only for a job's first few failures on a node.
    #[cbor(n(1), with = "minicbor::bytes")]
    pub stderr_tail: Vec<u8>,
    /// Whether no process was started, as when the program or the folder is missing.
    #[n(2)]
    pub unstarted: bool,
}

impl Ending {
    /// An ending of which only the state is known.
    pub fn bare(state: AttemptState) -> Self {
        Self {
            state,
            ran: Span(0),
            cpu_time: Span(0),
            peak_memory: Size(0),
            exit_code: None,
            stdout: None,
            stderr: None,
            detail: None,
            steps: None,
        }
    }

    /// The ending of an attempt for which no process could be started, with the cause in words.
    pub fn unstarted(state: AttemptState, message: String) -> Self {
        let detail = Detail { message, unstarted: true, ..Detail::default() };
        Self { detail: Some(detail.into()), ..Self::bare(state) }
    }

    /// The same ending, with its cause in words.
    pub fn because(mut self, message: impl Into<String>) -> Self {
        self.detail.get_or_insert_default().message = message.into();
        self
    }

    /// Whether no process was started.
    pub fn is_unstarted(&self) -> bool {
        self.detail.as_ref().is_some_and(|detail| detail.unstarted)
    }

    /// Its cause in words, where the exit code does not tell it.
    pub fn message(&self) -> Option<&str> {
        self.detail.as_ref().map(|detail| detail.message.as_str()).filter(|message| !message.is_empty())
    }

    /// How it ended, in words that follow their subject and that anyone may read: `exited with status 3`.
    pub fn in_words(&self) -> String {
        match (self.state, self.exit_code) {
            (AttemptState::TimedOut, _) => "reached its time limit".into(),
            (AttemptState::OutOfMemory, _) => "ran out of memory".into(),
            (AttemptState::Lost, _) => "was lost".into(),
            (AttemptState::Cancelled, _) => "was stopped".into(),
            (AttemptState::Evicted, _) => "was evicted".into(),
            (AttemptState::Requeued, _) => "was requeued".into(),
            (_, Some(code)) => format!("exited with status {code}"),
            (_, None) => "failed".into(),
        }
    }

    /// Where the output of `stream` lies.
    pub fn output(&self, stream: Stream) -> Option<Extent> {
        match stream {
            Stream::Stdout => self.stdout,
            Stream::Stderr => self.stderr,
        }
    }
}
