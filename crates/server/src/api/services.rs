//! Resizing and updating services, and looking up their peers.

use std::collections::BTreeMap;

use axum::body::Body;
use muster_ledger::{Command, Ledger, Node};
use muster_model::{
    JobId, JobSpec,
    api::{JobSummary, PeerView, ProblemCode, ScaleRequest, Submitted, WorkerView},
    service::addresses,
};

use super::{
    Answer, Shared,
    caller::Member,
    extract::{Json, Path, invalid},
    jobs,
};

/// Resize groups of a service
#[utoipa::path(
    post, path = "/v1/jobs/{id}/scale", tag = "services", params(("id" = JobId, Path)), request_body = ScaleRequest,
    responses((status = OK, description = "The service", body = JobSummary))
)]
pub(super) async fn scale(
    context: Shared,
    caller: Member,
    Path(id): Path<JobId>,
    Json(request): Json<ScaleRequest>,
) -> Answer<Json<JobSummary>> {
    caller.must_own(&context.replica.ledger(), id)?;
    context.commit_for(caller.id, Command::Scale(id, request.counts)).await?;
    Ok(Json(context.replica.read().summary(id)?))
}

/// Roll a new version of a service out
///
/// The answer comes once the update has begun. Sending what the service already runs changes nothing.
#[utoipa::path(
    post, path = "/v1/jobs/{id}/update", tag = "services", params(("id" = JobId, Path)), request_body = JobSpec,
    responses((status = OK, description = "Accepted", body = Submitted))
)]
pub(super) async fn update(
    context: Shared,
    caller: Member,
    Path(id): Path<JobId>,
    body: Body,
) -> Answer<Json<Submitted>> {
    let owner = context.replica.ledger().owner_of(id)?;
    if owner != caller.id {
        let why = format!("job {id} is another user's, who would get your environment with the update");
        return Err(ProblemCode::Forbidden.because(why).into());
    }
    jobs::accept(&context, owner, None, body, |submission| Command::Update(id, submission)).await
}

/// List where a service's tasks are reached
#[utoipa::path(
    get, path = "/v1/jobs/{id}/peers", tag = "services", params(("id" = JobId, Path)),
    responses((status = OK, description = "The tasks that have an address, by group and index", body = Vec<PeerView>))
)]
pub(super) async fn peers(context: Shared, _: Member, Path(id): Path<JobId>) -> Answer<Json<Vec<PeerView>>> {
    let replica = context.replica.read();
    let job = replica.job(id)?;
    job.service.as_ref().ok_or_else(|| invalid(format!("job {id} is not a service")))?;
    Ok(Json(addresses(replica.ledger.peers(&job).iter())))
}

/// The slots of a node that are in use, in order.
pub(super) fn workers(ledger: &Ledger, node: &Node) -> Vec<WorkerView> {
    let workers = node.processes().filter_map(|(id, ticket, lane)| {
        let (slot, job) = (lane.slot()?, ledger.job(id)?);
        let (process, mut tasks) = (job.process(ticket)?, BTreeMap::new());
        process
            .members
            .iter()
            .for_each(|it| *tasks.entry(job.group_name(it.task.group).into()).or_default() += 1);
        let (owner, port) =
            (ledger.access().user(job.owner)?.name.clone(), process.endpoint.as_ref().map(|it| it.port));
        Some(WorkerView { slot, job: id, owner, port, cpus: lane.each.cpus, memory: lane.each.memory, tasks })
    });
    let mut workers: Vec<_> = workers.collect();
    workers.sort_by_key(|worker| worker.slot);
    workers
}
