//! What servers say to each other. A variant's or field's number is for ever.

use minicbor::{Decode, Encode, bytes::ByteVec};
use muster_model::{Address, Timestamp, api::Directory};
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, ConflictHint, VoteRequest, VoteResponse,
};

use crate::{
    census::Visitor,
    keys::Keys,
    raft::{
        Types,
        formats::{EntryForm, LogIdForm, VoteForm},
    },
};

/// Holds the largest job, and the entries sent with it.
pub(super) const FRAME_BYTES: usize = 256 << 20;

#[derive(Encode, Decode)]
pub(crate) enum Request {
    /// Opens every connection.
    #[n(0)]
    Greet {
        #[n(0)]
        protocol: u32,
        #[n(1)]
        version: String,
        /// The server meant. One that was wiped has a new id, and must not answer for its old self.
        #[n(2)]
        to: Option<u64>,
    },
    #[n(1)]
    Append(#[n(0)] Append),
    #[n(2)]
    Vote(#[n(0)] Ballot),
    #[n(3)]
    PreVote(#[n(0)] Ballot),
    /// The leader of that vote hands over to that server, once it has the log up to there.
    #[n(4)]
    Transfer(#[n(0)] VoteForm, #[n(1)] u64, #[n(2)] Option<LogIdForm>),
    /// A snapshot follows, as [`Request::Piece`]s. The answer comes after the last, which is empty.
    #[n(5)]
    Snapshot(#[n(0)] VoteForm),
    #[n(6)]
    Piece(#[n(0)] ByteVec),
    /// How far a server must have applied the log to know all that was acknowledged by now.
    #[n(7)]
    ReadIndex,
    /// An exchange of cards, and whether the answer should list the server's clients.
    #[n(8)]
    Visit(#[n(0)] Card, #[n(1)] bool),
    /// A new authority's key, from the leader to a voter.
    #[n(9)]
    Keys(#[n(0)] Keys),
}

#[derive(Encode, Decode)]
pub(crate) enum Response {
    #[n(0)]
    Done,
    #[n(1)]
    Refused(#[n(0)] String),
    /// The last entry that matches, or how far to apply.
    #[n(2)]
    UpTo(#[n(0)] Option<LogIdForm>),
    #[n(3)]
    Conflict(#[n(0)] LogIdForm, #[n(1)] Option<Vec<LogIdForm>>),
    /// The receiver's own vote.
    #[n(4)]
    Vote(#[n(0)] VoteForm),
    /// The receiver's vote, the end of its log, and whether it grants the ballot.
    #[n(5)]
    Verdict(#[n(0)] VoteForm, #[n(1)] Option<LogIdForm>, #[n(2)] bool),
    #[n(6)]
    Card(#[n(0)] Box<Card>, #[n(1)] Vec<Visitor>),
}

/// What a server says of itself.
#[derive(Clone, Debug, Encode, Decode)]
pub(crate) struct Card {
    #[n(0)]
    pub id: u64,
    #[n(1)]
    pub version: String,
    /// Its wall clock.
    #[n(2)]
    pub time: Timestamp,
    #[n(3)]
    pub directory: Directory,
    /// Whether it was started never to vote.
    #[n(4)]
    pub is_relay: bool,
    #[n(5)]
    pub disk_is_full: bool,
    #[n(6)]
    pub address: Address,
}

#[derive(Encode, Decode)]
pub(crate) struct Append {
    #[n(0)]
    pub vote: VoteForm,
    #[n(1)]
    previous: Option<LogIdForm>,
    #[n(2)]
    entries: Vec<EntryForm>,
    #[n(3)]
    committed: Option<LogIdForm>,
}

#[derive(Encode, Decode)]
pub(crate) struct Ballot {
    #[n(0)]
    vote: VoteForm,
    #[n(1)]
    last: Option<LogIdForm>,
    #[n(2)]
    handed_over_by: Option<VoteForm>,
}

impl From<AppendEntriesRequest<Types>> for Append {
    fn from(request: AppendEntriesRequest<Types>) -> Self {
        Self {
            vote: request.vote.into(),
            previous: request.prev_log_id.map(Into::into),
            entries: request.entries.iter().map(Into::into).collect(),
            committed: request.leader_commit.map(Into::into),
        }
    }
}

impl From<Append> for AppendEntriesRequest<Types> {
    fn from(append: Append) -> Self {
        Self {
            vote: append.vote.into(),
            prev_log_id: append.previous.map(Into::into),
            entries: append.entries.into_iter().map(Into::into).collect(),
            leader_commit: append.committed.map(Into::into),
        }
    }
}

impl From<VoteRequest<Types>> for Ballot {
    fn from(request: VoteRequest<Types>) -> Self {
        let handed_over_by = request.leadership_transfer_from.map(Into::into);
        Self { vote: request.vote.into(), last: request.last_log_id.map(Into::into), handed_over_by }
    }
}

impl From<Ballot> for VoteRequest<Types> {
    fn from(ballot: Ballot) -> Self {
        let leadership_transfer_from = ballot.handed_over_by.map(Into::into);
        Self { vote: ballot.vote.into(), last_log_id: ballot.last.map(Into::into), leadership_transfer_from }
    }
}

impl From<AppendResult<Types>> for Response {
    fn from(result: AppendResult<Types>) -> Self {
        match result {
            Ok(matched) => Self::UpTo(matched.map(Into::into)),
            Err(AppendError::HigherVote(vote)) => Self::Vote(vote.into()),
            Err(AppendError::Conflict { log_id, hint }) => Self::Conflict(
                log_id.into(),
                hint.map(|hint| hint.log_ids.into_iter().map(Into::into).collect()),
            ),
        }
    }
}

impl From<VoteResponse<Types>> for Response {
    fn from(response: VoteResponse<Types>) -> Self {
        Self::Verdict(response.vote.into(), response.last_log_id.map(Into::into), response.vote_granted)
    }
}

impl Response {
    pub(super) fn into_append_result(self) -> Option<AppendResult<Types>> {
        match self {
            Self::UpTo(matched) => Some(Ok(matched.map(Into::into))),
            Self::Vote(vote) => Some(Err(AppendError::HigherVote(vote.into()))),
            Self::Conflict(log_id, samples) => {
                let hint =
                    samples.map(|samples| ConflictHint::new(samples.into_iter().map(Into::into).collect()));
                Some(Err(AppendError::Conflict { log_id: log_id.into(), hint }))
            }
            _ => None,
        }
    }

    pub(super) fn into_verdict(self) -> Option<VoteResponse<Types>> {
        let Self::Verdict(vote, last, vote_granted) = self else { return None };
        Some(VoteResponse { vote: vote.into(), last_log_id: last.map(Into::into), vote_granted })
    }
}
