//! Answering another server's requests.

use std::{io, os::fd::AsFd, sync::Arc};

use anyhow::{Context as _, Result, bail, ensure};
use muster_client::frames::{self, Reader};
use muster_model::{VERSION, wire::PROTOCOL};
use openraft::{ReadPolicy, raft::TransferLeaderRequest, storage::Snapshot};
use tokio::{io::ReadHalf, net::TcpStream};
use tokio_rustls::server::TlsStream;

use super::{Request, Response, failover, messages::FRAME_BYTES};
use crate::{
    context::Context,
    history::{HistoryFile, transfer},
    keys,
    raft::Vote,
};

/// Where a snapshot gathers, so that one cut short spoils nothing.
const INCOMING_FILE: &str = "history.incoming";

type Requests = Reader<ReadHalf<TlsStream<TcpStream>>, Request>;

/// Serves a connection whose other end has proved to be a server of this cluster.
pub(crate) async fn serve(context: Arc<Context>, mut stream: TlsStream<TcpStream>) {
    let on_raft_thread = context.consensus.runtime.clone();
    let conversation = on_raft_thread.spawn(async move {
        // Or else every heartbeat would still wait for the thread that accepted the connection.
        let socket = stream.get_mut().0;
        *socket = TcpStream::from_std(socket.as_fd().try_clone_to_owned()?.into())?;
        let mut leader = None;
        tokio::select! {
            _ = converse(&context, stream, &mut leader) => {}
            () = context.keyring.distrust() => return Ok(()),
        }
        if let Some(vote) = leader {
            failover::suspect(&context, vote).await;
        }
        io::Result::Ok(())
    });
    let _ = conversation.await;
}

/// Notes in `leader` whose entries come over this connection.
async fn converse(
    context: &Context,
    stream: TlsStream<TcpStream>,
    leader: &mut Option<Vote>,
) -> io::Result<()> {
    let from_voter =
        stream.get_ref().1.peer_certificates().and_then(<[_]>::first).is_some_and(keys::is_voters);
    let (from_peer, to_peer) = tokio::io::split(stream);
    let (mut requests, mut responses) =
        (frames::reader(from_peer).with_limit(FRAME_BYTES), frames::writer(to_peer));
    loop {
        let request = requests.next().await?;
        if let Request::Append(append) = &request {
            *leader = Some(append.vote.into());
        }
        match answer(context, request, from_voter, &mut requests).await {
            Ok(response) => responses.send(&response).await?,
            Err(error) => return responses.send(&Response::Refused(format!("{error:#}"))).await,
        }
    }
}

async fn answer(
    context: &Context,
    request: Request,
    from_voter: bool,
    more: &mut Requests,
) -> Result<Response> {
    let raft = &context.consensus.raft;
    Ok(match request {
        Request::Greet { protocol, version, to } => {
            ensure!(
                protocol == PROTOCOL,
                "Muster {version} speaks protocol {protocol}, and Muster {VERSION} protocol {PROTOCOL}"
            );
            ensure!(
                to.is_none_or(|id| id == context.settings.id),
                "another server has taken this address over"
            );
            Response::Done
        }
        Request::Visit(card, wants_clients) => {
            if from_voter {
                context.dialer.redirect(card.id, card.address.clone());
            }
            context.meet(card);
            Response::Card(
                context.card().into(),
                if wants_clients { context.census.visitors() } else { Vec::new() },
            )
        }
        Request::ReadIndex => {
            let (needed, _) = raft.get_read_log_id(ReadPolicy::ReadIndex).await?;
            Response::UpTo(Some((*needed.log_id()).into()))
        }
        _ if !from_voter => bail!("only a voting server may ask that"),
        Request::Append(append) => raft.append_entries(append.into()).await?.into(),
        Request::Vote(ballot) => raft.vote(ballot.into()).await?.into(),
        Request::PreVote(ballot) => raft.pre_vote(ballot.into()).await?.into(),
        Request::Transfer(from, to, last) => {
            raft.handle_transfer_leader(TransferLeaderRequest::new(from.into(), to, last.map(Into::into)))
                .await??;
            Response::Done
        }
        Request::Snapshot(vote) => Response::Vote(receive_snapshot(context, vote.into(), more).await?.into()),
        Request::Piece(_) => bail!("a piece of no snapshot"),
        Request::Keys(keys) => {
            ensure!(!context.settings.no_vote, "this server does not vote, and holds no authority's key");
            let keyring = context.keyring.clone();
            tokio::task::spawn_blocking(move || keyring.replace(keys)).await??;
            Response::Done
        }
    })
}

async fn receive_snapshot(context: &Context, vote: Vote, requests: &mut Requests) -> Result<Vote> {
    let _one_at_a_time = context.receiving_snapshot.try_lock().context("another snapshot is on its way")?;
    let path = context.folder.join(INCOMING_FILE);
    let _ = std::fs::remove_file(&path);
    let (pieces, gathered) = transfer::gather(HistoryFile::at(&path));
    let installed = async {
        loop {
            let Request::Piece(piece) =
                super::channel::within(transfer::PIECE_TIMEOUT, requests.next()).await?
            else {
                bail!("a snapshot was cut short");
            };
            let is_last = piece.is_empty();
            if pieces.send(piece.into()).await.is_err() || is_last {
                break;
            }
        }
        let (_open, stored) = gathered.await??;
        tracing::info!(event = "snapshot_receiving", "catching up from the leader's snapshot");
        Ok(context
            .consensus
            .raft
            .install_full_snapshot(vote, Snapshot { meta: stored.meta().clone(), snapshot: stored })
            .await?
            .vote)
    };
    let installed = installed.await;
    let _ = std::fs::remove_file(&path);
    installed
}
