//! Raft's calls to other servers. openraft asks for separate channels for entries, heartbeats and
//! snapshots, so a heartbeat never waits behind bulk.

use std::{io, time::Duration};

use openraft::{
    RaftNetworkFactory, RaftNetworkV2,
    errors::{RPCError, ReplicationClosed, StreamingError, Unreachable},
    network::RPCOption,
    raft::{
        AppendEntriesRequest, AppendResult, SnapshotResponse, TransferLeaderRequest, TransferLeaderResponse,
        VoteRequest, VoteResponse,
    },
    type_config::alias::SnapshotOf,
};

use super::{Channel, Dialer, Request, Response, channel::within};
use crate::{
    history::{Stored, transfer},
    raft::{Member, Types, Vote},
};

/// These replace openraft's own deadlines, which one slow sync on a follower would pass.
const BRIEF: Duration = Duration::from_secs(1);
const ENTRIES_TIMEOUT: Duration = Duration::from_secs(10);
const INSTALL_TIMEOUT: Duration = Duration::from_secs(600);

pub(crate) struct Network(pub Dialer);

fn unreachable(error: io::Error) -> Unreachable<Types> {
    Unreachable::new(&error)
}

fn out_of_turn() -> io::Error {
    io::Error::other("the answer does not fit the request")
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Channel;

    async fn new_client(&mut self, target: u64, member: &Member) -> Channel {
        self.0.channel(Some(target), member.address.clone())
    }
}

impl Channel {
    async fn ask<T>(
        &mut self,
        request: Request,
        patience: Duration,
        read: fn(Response) -> Option<T>,
    ) -> Result<T, RPCError<Types>> {
        let answer =
            self.call(&request, patience).await.and_then(|response| read(response).ok_or_else(out_of_turn));
        answer.map_err(|error| unreachable(error).into())
    }

    async fn send_snapshot(&mut self, vote: Vote, stored: Stored) -> io::Result<Vote> {
        let mut line = self.open().await?;
        line.writer.queue(&Request::Snapshot(vote.into()));
        let mut pieces = transfer::pieces(stored);
        while let Some(piece) = pieces.recv().await.transpose()?.filter(|piece| !piece.is_empty()) {
            within(ENTRIES_TIMEOUT, line.writer.send(&Request::Piece(piece.into()))).await?;
        }
        match within(INSTALL_TIMEOUT, line.call(&Request::Piece(Vec::new().into()))).await? {
            Response::Vote(vote) => Ok(vote.into()),
            _ => Err(out_of_turn()),
        }
    }
}

impl RaftNetworkV2<Types> for Channel {
    type SnapshotData = Stored;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        let patience = if request.entries.is_empty() { BRIEF } else { ENTRIES_TIMEOUT };
        self.ask(Request::Append(request.into()), patience, Response::into_append_result).await
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask(Request::Vote(request.into()), BRIEF, Response::into_verdict).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask(Request::PreVote(request.into()), BRIEF, Response::into_verdict).await
    }

    /// A heir that is not ready shows only in that nobody takes over, which the leader watches for.
    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        let last = request.last_log_id().copied().map(Into::into);
        self.ask(
            Request::Transfer((*request.from_leader()).into(), *request.to_node_id(), last),
            BRIEF,
            |_| Some(Ok(())),
        )
        .await
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: SnapshotOf<Types, Stored>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            sent = self.send_snapshot(vote, snapshot.snapshot) => sent.map(SnapshotResponse::new).map_err(|error| unreachable(error).into()),
            closed = cancel => Err(closed.into()),
        }
    }
}
