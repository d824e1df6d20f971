//! What holds a job back, and why a node is given no work.

use muster_ledger::Ledger;
use muster_model::{
    JobId,
    api::{NodeWhy, Problem, Why},
};
use tokio::sync::Semaphore;

use super::{
    Answer, Shared,
    caller::Member,
    extract::{Json, Path},
};
use crate::replica::internal;

/// Each answer takes a core and a copy of the ledger, and any user may ask.
static TURNS: Semaphore = Semaphore::const_new(2);

/// Kinds of waiting work that are put to one node.
const KINDS: usize = 1_000;

/// Say what holds a job back, and when it should start
#[utoipa::path(
    get, path = "/v1/jobs/{id}/why", tag = "jobs", params(("id" = JobId, Path)),
    responses((status = OK, description = "The explanation", body = Why))
)]
pub(super) async fn why(context: Shared, _: Member, Path(id): Path<JobId>) -> Answer<Json<Why>> {
    let turn = TURNS.acquire().await.expect("it is never closed");
    let explain = move || {
        let _turn = turn;
        // Playing a round under the lock would hold up the log.
        let (job, state) = {
            let replica = context.replica.read();
            (replica.job(id)?, replica.ledger.state().clone())
        };
        Ok::<_, Problem>(muster_scheduler::why(&Ledger::from(state), &job, context.now()))
    };
    Ok(Json(tokio::task::spawn_blocking(explain).await.map_err(|error| internal(error.into()))??))
}

/// Say why a node is given no work
#[utoipa::path(
    get, path = "/v1/nodes/{name}/why", tag = "nodes", params(("name" = String, Path)),
    responses((status = OK, description = "The explanation", body = NodeWhy))
)]
pub(super) async fn why_node(context: Shared, _: Member, Path(name): Path<String>) -> Answer<Json<NodeWhy>> {
    let (now, ledger) = (context.now(), context.replica.ledger());
    let id = ledger.node_named(&name)?;
    let node = ledger.node(id).expect("names are of nodes");
    Ok(Json(muster_scheduler::why_node(&ledger, (id, node), now, KINDS)))
}
