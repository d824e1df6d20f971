//! What holds a job back, and why a node is given no work.

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

use axum::extract::State;
use muster_model::{
    JobId,
    api::{NodeWhy, Problem, Why},
};
use tokio::sync::Mutex;

use super::{
    Answer, Shared,
    caller::Member,
    extract::{Json, Path},
};
use crate::{context::Context, replica::internal};

/// An answer holds up the log while it reads the ledger, and any user may ask. So answers get one part in
/// this many of the time.
const ONE_PART_IN: u32 = 10;
/// How far ahead of that share they may run.
const CREDIT: Duration = Duration::from_secs(2);
/// When the answers so far will have had no more than their share.
static PAID_BY: LazyLock<Mutex<Instant>> = LazyLock::new(|| Mutex::new(Instant::now()));

/// Kinds of waiting work that are put to one node.
const KINDS: usize = 1_000;

/// Say what holds a job back, and when it should start
#[utoipa::path(
    get, path = "/v1/jobs/{id}/why", tag = "jobs", params(("id" = JobId, Path)),
    responses((status = OK, description = "The explanation", body = Why))
)]
pub(super) async fn why(context: Shared, _: Member, Path(id): Path<JobId>) -> Answer<Json<Why>> {
    let explain = move |context: &Context| {
        let replica = context.replica.read();
        Ok(muster_scheduler::why(&replica.ledger, &*replica.job(id)?, context.now()))
    };
    rationed(context, explain).await
}

/// Say why a node is given no work
#[utoipa::path(
    get, path = "/v1/nodes/{name}/why", tag = "nodes", params(("name" = String, Path)),
    responses((status = OK, description = "The explanation", body = NodeWhy))
)]
pub(super) async fn why_node(context: Shared, _: Member, Path(name): Path<String>) -> Answer<Json<NodeWhy>> {
    let explain = move |context: &Context| {
        let (now, ledger) = (context.now(), context.replica.ledger());
        let id = ledger.node_named(&name)?;
        let node = ledger.node(id).expect("names are of nodes");
        Ok(muster_scheduler::why_node(&ledger, (id, node), now, KINDS))
    };
    rationed(context, explain).await
}

/// Works out one answer at a time, and pauses once they have had their share of the time.
async fn rationed<T: Send + 'static>(
    State(context): Shared,
    explain: impl FnOnce(&Context) -> Result<T, Problem> + Send + 'static,
) -> Answer<Json<T>> {
    let mut paid_by = PAID_BY.lock().await;
    if let Some(debt) = paid_by.checked_duration_since(Instant::now() + CREDIT) {
        tokio::time::sleep(debt).await;
    }
    let work = move || {
        let began = Instant::now();
        let answer = explain(&context);
        *paid_by = began.max(*paid_by) + began.elapsed() * ONE_PART_IN;
        answer
    };
    Ok(Json(tokio::task::spawn_blocking(work).await.map_err(|error| internal(error.into()))??))
}
