//! Submitting, listing, awaiting, cancelling and retrying jobs.

use axum::{body::Body, http::HeaderMap};
use muster_ledger::{Command, Job, Reply, Submission};
use muster_model::{
    Digest, JobId, JobSpec, OsText, Span, UserId,
    api::{JobDetail, JobQuery, JobSummary, Problem, Submitted, WaitQuery},
    codec, limits,
};

use super::{
    Answer, LONGEST_WAIT, Shared,
    caller::Member,
    extract::{Json, Path, Query, invalid, read_body, request_key},
    views,
    warnings::Samples,
};
use crate::{context::Context, replica::internal, turns::Party};

/// A larger job is parsed off the threads that serve everyone else.
const QUICK_JOB_BYTES: usize = 128 << 10;
/// The least that a large job counts as, since many short groups take far more memory than text.
const LARGE_JOB_BYTES: u64 = 16 << 20;
const DEFAULT_WAIT: Span = Span::seconds(30);

fn parse_job(body: &[u8]) -> Result<(JobSpec, Samples), Problem> {
    let spec: JobSpec = serde_json::from_slice(body).map_err(invalid)?;
    spec.check().map_err(invalid)?;
    let samples = Samples::of(&spec);
    Ok((spec, samples))
}

/// Submit a job
///
/// The answer comes once the job is durable.
#[utoipa::path(
    post, path = "/v1/jobs", tag = "jobs", request_body = JobSpec,
    params(("Idempotency-Key" = Option<String>, Header, description = "Makes a repeat return the same id")),
    responses((status = OK, description = "Accepted", body = Submitted))
)]
pub(super) async fn submit(
    context: Shared,
    caller: Member,
    headers: HeaderMap,
    body: Body,
) -> Answer<Json<Submitted>> {
    accept(&context, caller.id, request_key(&headers, caller.id)?, body, Command::Submit).await
}

/// Reads a job of `owner`, and commits the `command` that is made of it.
pub(super) async fn accept(
    context: &Context,
    owner: UserId,
    key: Option<Digest>,
    body: Body,
    command: impl Fn(Box<Submission>) -> Command,
) -> Answer<Json<Submitted>> {
    let room = context.shares.room_for(Party::User(owner), &body, LARGE_JOB_BYTES).await;
    let body = read_body(body, limits::JOB_BYTES).await?;
    // The room goes along, since parsing does not stop if the caller hangs up.
    let (parsed, _room) = match body.len() {
        ..=QUICK_JOB_BYTES => (parse_job(&body), room),
        _ => tokio::task::spawn_blocking(move || (parse_job(&body), room))
            .await
            .map_err(|error| internal(error.into()))?,
    };
    let (mut spec, samples) = parsed?;
    let variables = codec::encode(&std::mem::take(&mut spec.env));
    let environment = Digest::owned(owner, &variables);
    let mut is_stored = context.replica.read().ledger.has_environment(&environment);
    loop {
        let environment_bytes = (!is_stored).then(|| OsText(variables.clone()));
        let submission = Submission { owner, key, spec: spec.clone(), environment, environment_bytes };
        match context.commit_for(owner, command(submission.into())).await? {
            Reply::Job(id) => {
                return Ok(Json(Submitted { id, warnings: samples.warnings(&context.replica, id).await }));
            }
            _ => is_stored = false,
        }
    }
}

/// Show a job
#[utoipa::path(
    get, path = "/v1/jobs/{id}", tag = "jobs", operation_id = "job", params(("id" = JobId, Path), JobQuery),
    responses((status = OK, description = "The job", body = JobDetail))
)]
pub(super) async fn show(
    context: Shared,
    caller: Member,
    Path(id): Path<JobId>,
    Query(query): Query<JobQuery>,
) -> Answer<Json<JobDetail>> {
    let replica = context.replica.read();
    Ok(Json(views::job_detail(&replica, &*replica.job(id)?, caller, query.groups)?))
}

/// Wait for a job to finish
#[utoipa::path(
    get, path = "/v1/jobs/{id}/wait", tag = "jobs", params(("id" = JobId, Path), WaitQuery),
    responses((status = OK, description = "The job, finished unless the time ran out", body = JobSummary))
)]
pub(super) async fn wait(
    context: Shared,
    _: Member,
    Path(id): Path<JobId>,
    Query(query): Query<WaitQuery>,
) -> Answer<Json<JobSummary>> {
    let timeout = query.timeout.unwrap_or(DEFAULT_WAIT).min(LONGEST_WAIT);
    let finishing = context.replica.read().finishing(id);
    let _ = tokio::time::timeout(timeout.into(), finishing).await;
    Ok(Json(context.replica.read().summary(id)?))
}

/// Cancel a job
///
/// It finishes once its running tasks have stopped. One that has finished stays as it is.
#[utoipa::path(
    post, path = "/v1/jobs/{id}/cancel", tag = "jobs", params(("id" = JobId, Path)),
    responses((status = OK, description = "The job", body = JobSummary))
)]
pub(super) async fn cancel(
    context: Shared,
    caller: Member,
    Path(id): Path<JobId>,
) -> Answer<Json<JobSummary>> {
    caller.must_own(&context.replica.read().ledger, id)?;
    context.commit_for(caller.id, Command::Cancel(id)).await?;
    Ok(Json(context.replica.read().summary(id)?))
}

/// Run a job's failed and cancelled tasks again
#[utoipa::path(
    post, path = "/v1/jobs/{id}/retry", tag = "jobs",
    params(("id" = JobId, Path), ("Idempotency-Key" = Option<String>, Header, description = "Makes a repeat change nothing")),
    responses((status = OK, description = "The job", body = JobSummary))
)]
pub(super) async fn retry(
    context: Shared,
    caller: Member,
    Path(id): Path<JobId>,
    headers: HeaderMap,
) -> Answer<Json<JobSummary>> {
    let key = request_key(&headers, caller.id)?;
    loop {
        let archived = {
            let replica = context.replica.read();
            caller.must_own(&replica.ledger, id)?;
            replica.ledger.job(id).is_none().then(|| replica.job(id)).transpose()?
        };
        let archived = archived.map(|job| Job::clone(&job).into());
        if context.commit_for(caller.id, Command::Retry { job: id, key, archived }).await? != Reply::Outdated
        {
            return Ok(Json(context.replica.read().summary(id)?));
        }
    }
}
