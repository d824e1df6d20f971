//! Joining a caller to a step: the leader has the attempt's node dial in, and carries frames between them.

mod bridge;
mod locate;
mod switchboard;

use std::sync::Arc;

use axum::{extract::Request, response::Response};
use muster_model::{
    JobId,
    api::{StepQuery, header},
};

use self::bridge::Bridge;
pub(crate) use self::switchboard::Switchboard;
use super::{
    Answer, Shared,
    agents::upgrade,
    caller::{Agent, Member},
    extract::{Path, Query},
};

/// Attach to a step
///
/// The request must ask to upgrade to `muster`. The connection then carries the frames of one step in
/// a running attempt, as docs/steps.md describes.
#[utoipa::path(
    get, path = "/v1/jobs/{id}/attach", tag = "jobs", params(("id" = JobId, Path), StepQuery),
    responses((status = SWITCHING_PROTOCOLS, description = "The connection is the step's"))
)]
pub(super) async fn attach(
    context: Shared,
    caller: Member,
    Path(job): Path<JobId>,
    Query(query): Query<StepQuery>,
    request: Request,
) -> Answer<Response> {
    caller.must_own(&context.replica.ledger(), job)?;
    locate::attempt(&context.replica.read(), job, &query)?;
    if context.replica.ledger().owner_of(job)? != caller.id {
        let admin = context.replica.ledger().access().user(caller.id).map(|user| user.name.clone());
        tracing::info!(event = "entered", "the admin {} enters job {job}", admin.unwrap_or_default());
    }
    let is_proxied = caller.token.is_none() || request.headers().contains_key(header::RELAYED);
    let bridge =
        Bridge { leader: context.leader()?, context: Arc::clone(&context), caller, is_proxied, job, query };
    upgrade(request, async move |stream, _| bridge.carry(stream).await)
}

/// The node's end of a step's connection.
pub(super) async fn answer(
    context: Shared,
    Agent(token): Agent,
    Path(number): Path<u64>,
    request: Request,
) -> Answer<Response> {
    let node = context.replica.ledger().node_with_token(&token);
    let line = context.switchboard.pick_up(number, node)?;
    upgrade(request, async move |stream, _| line.connect(stream).await)
}
