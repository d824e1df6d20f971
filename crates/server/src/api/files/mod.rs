//! The routes that move files. Each works out from the caller which blocks it may touch, so knowing a
//! checksum gives nobody anything.

pub(super) mod download;
pub(super) mod upload;

use axum::body::Body;
use bytes::Bytes;
use muster_ledger::{Ledger, OpenAttempt};
use muster_model::{
    NodeId, Ticket,
    api::{Problem, ProblemCode},
    limits,
};

use super::{
    Answer, Shared,
    caller::{Agent, Server},
    extract::{Path, read_body},
};

/// Room for what an errand says beside its block.
const ERRAND_BYTES: usize = limits::BLOCK_BYTES as usize + 1_024;

/// The attempt of a ticket that is open on the caller's node.
fn attempt_of(
    ledger: &Ledger,
    Agent(token): Agent,
    ticket: Ticket,
) -> Result<(NodeId, OpenAttempt<'_>), Problem> {
    let open =
        ledger.node_with_token(&token).and_then(|node| Some((node, ledger.open_attempt(node, ticket)?)));
    open.ok_or_else(|| ProblemCode::NotFound.because("this node has no such attempt, or it has ended"))
}

pub(super) async fn errand(
    context: Shared,
    server: Server,
    Path(id): Path<u64>,
    body: Body,
) -> Answer<Bytes> {
    let errand = read_body(body, ERRAND_BYTES).await?;
    if id != context.settings.id {
        return Err(ProblemCode::Unavailable.because("another server has taken this address over").into());
    }
    Ok(context.run_errand(errand, server.may_vote).await?)
}
