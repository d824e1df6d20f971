//! Holding, releasing and changing jobs that have not finished.

use axum::http::StatusCode;
use muster_ledger::{Command, Hold};
use muster_model::{
    JobId,
    api::{JobChange, JobSummary, ReleaseRequest},
};

use super::{
    Answer, Shared,
    caller::{Admin, Member},
    extract::{Json, Path},
};
use crate::context::Context;

pub(super) async fn commit_as_owner(
    context: &Context,
    caller: Member,
    id: JobId,
    command: Command,
) -> Answer<Json<JobSummary>> {
    caller.must_own(&context.replica.ledger(), id)?;
    context.commit_for(caller.id, command).await?;
    Ok(Json(context.replica.read().summary(id)?))
}

/// Hold a job
///
/// Its running tasks go on, and no more start until it is released.
#[utoipa::path(
    post, path = "/v1/jobs/{id}/hold", tag = "jobs", params(("id" = JobId, Path)),
    responses((status = OK, description = "The job", body = JobSummary))
)]
pub(super) async fn hold(context: Shared, caller: Member, Path(id): Path<JobId>) -> Answer<Json<JobSummary>> {
    let by = if context.replica.ledger().owner_of(id)? == caller.id { Hold::Owner } else { Hold::Admin };
    commit_as_owner(&context, caller, id, Command::Hold(id, by)).await
}

/// Release a held job
///
/// Only an admin may release one that an admin or a restore held.
#[utoipa::path(
    post, path = "/v1/jobs/{id}/release", tag = "jobs", params(("id" = JobId, Path)),
    responses((status = OK, description = "The job", body = JobSummary))
)]
pub(super) async fn release(
    context: Shared,
    caller: Member,
    Path(id): Path<JobId>,
) -> Answer<Json<JobSummary>> {
    let by = if caller.admin { Hold::Admin } else { Hold::Owner };
    commit_as_owner(&context, caller, id, Command::Release(Some(vec![id]), by)).await
}

/// Release many jobs, or all that a restore held
#[utoipa::path(
    post, path = "/v1/jobs/release", tag = "jobs", request_body = ReleaseRequest,
    responses((status = NO_CONTENT, description = "Released"))
)]
pub(super) async fn release_many(
    context: Shared,
    Admin(admin): Admin,
    Json(request): Json<ReleaseRequest>,
) -> Answer<StatusCode> {
    context.commit_for(admin, Command::Release(request.jobs, Hold::Admin)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Change an unfinished job
#[utoipa::path(
    patch, path = "/v1/jobs/{id}", tag = "jobs", params(("id" = JobId, Path)), request_body = JobChange,
    responses((status = OK, description = "The job", body = JobSummary))
)]
pub(super) async fn change(
    context: Shared,
    caller: Member,
    Path(id): Path<JobId>,
    Json(change): Json<JobChange>,
) -> Answer<Json<JobSummary>> {
    commit_as_owner(&context, caller, id, Command::ChangeJob(id, change.into())).await
}
