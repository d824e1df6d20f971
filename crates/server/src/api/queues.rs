//! Listing, setting and removing queues.

use axum::http::StatusCode;
use muster_ledger::{Command, Ledger};
use muster_model::{
    Timestamp,
    api::{ProblemCode, QueueChange, QueueView},
};

use super::{
    Answer, Shared,
    caller::{Admin, Member},
    extract::{Json, Path},
};

fn queue_views(ledger: &Ledger, now: Timestamp) -> impl Iterator<Item = QueueView> {
    ledger.queues().map(move |(id, queue)| QueueView {
        name: queue.name.clone(),
        share: queue.share,
        entitlement: ledger.entitlement(id),
        held: queue.holding.held.clone(),
        usage_share: queue.holding.average(now).share_of(ledger.capacity()),
        max_time: queue.max_time,
        limit: queue.limit.clone(),
        user_limit: queue.user_limit.clone(),
        evict: queue.evict,
        reservations: queue.reservations,
        jobs: ledger.job_totals_of(id),
    })
}

/// List queues
#[utoipa::path(get, path = "/v1/queues", tag = "sharing", responses((status = OK, description = "Oldest first", body = Vec<QueueView>)))]
pub(super) async fn queues(context: Shared, _: Member) -> Json<Vec<QueueView>> {
    let now = context.now();
    Json(queue_views(&context.replica.ledger(), now).collect())
}

/// Make or change a queue
#[utoipa::path(
    patch, path = "/v1/queues/{name}", tag = "sharing", params(("name" = String, Path)), request_body = QueueChange,
    responses((status = OK, description = "The queue", body = QueueView))
)]
pub(super) async fn set_queue(
    context: Shared,
    Admin(by): Admin,
    Path(name): Path<String>,
    Json(change): Json<QueueChange>,
) -> Answer<Json<QueueView>> {
    context.commit_for(by, Command::SetQueue(name.clone(), change.into())).await?;
    let now = context.now();
    let changed = queue_views(&context.replica.ledger(), now).find(|queue| queue.name == name);
    Ok(Json(changed.ok_or_else(|| ProblemCode::NotFound.because("the queue was removed"))?))
}

/// Remove a queue that has no unfinished job
///
/// Its share goes back to the default queue.
#[utoipa::path(
    delete, path = "/v1/queues/{name}", tag = "sharing", params(("name" = String, Path)),
    responses((status = NO_CONTENT, description = "Removed"))
)]
pub(super) async fn remove_queue(
    context: Shared,
    Admin(by): Admin,
    Path(name): Path<String>,
) -> Answer<StatusCode> {
    context.commit_for(by, Command::RemoveQueue(name)).await?;
    Ok(StatusCode::NO_CONTENT)
}
