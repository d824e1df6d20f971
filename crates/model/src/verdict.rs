//! What verification has made of an attempt.

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What verification has made of an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[cbor(index_only)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It runs, or its result waits for others.
    #[n(0)]
    Pending,
    /// Its result has been compared, and no quorum agrees yet.
    #[n(1)]
    Inconclusive,
    /// Its result is the accepted one, or agrees with that.
    #[n(2)]
    Valid,
    /// Its result differs from the accepted one.
    #[n(3)]
    Invalid,
    /// Its result was accepted with no second opinion.
    #[n(4)]
    Trusted,
    /// It was trusted, until its host was caught. The task has run again.
    #[n(5)]
    Distrusted,
    /// Its task failed or was cancelled before its result could be judged.
    #[n(6)]
    Unchecked,
    /// It gave no result.
    #[n(7)]
    NoResult,
    /// It is no replica, but a run of the `compare` program.
    #[n(8)]
    Comparison,
}

impl Verdict {
    /// The word used in JSON and in tables.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Inconclusive => "inconclusive",
            Self::Valid => "valid",
            Self::Invalid => "invalid",
            Self::Trusted => "trusted",
            Self::Distrusted => "distrusted",
            Self::Unchecked => "unchecked",
            Self::NoResult => "no_result",
            Self::Comparison => "comparison",
        }
    }
}
