//! Signalling, requeueing and cancelling some of a job's tasks.

use std::collections::BTreeMap;

use axum::http::HeaderMap;
use muster_ledger::{Command, Ledger, Presence};
use muster_model::{
    JobId, NodeId, Tickets,
    api::{JobSummary, Problem, ProblemCode, SignalRequest, Signalled, TaskChoice},
    wire::ToAgent,
};

use super::{
    Answer, Shared,
    caller::Member,
    changes::commit_as_owner,
    extract::{Json, Path, request_key},
};

/// Requeue a job's running tasks
///
/// They are stopped, and wait for a node again whatever their status. It spends no retry. A gang
/// starts again as a whole.
#[utoipa::path(
    post, path = "/v1/jobs/{id}/requeue", tag = "jobs", request_body = TaskChoice,
    params(("id" = JobId, Path), ("Idempotency-Key" = Option<String>, Header, description = "Makes a repeat change nothing")),
    responses((status = OK, description = "The job", body = JobSummary))
)]
pub(super) async fn requeue(
    context: Shared,
    caller: Member,
    Path(id): Path<JobId>,
    headers: HeaderMap,
    Json(choice): Json<TaskChoice>,
) -> Answer<Json<JobSummary>> {
    let key = request_key(&headers, caller.id)?;
    commit_as_owner(&context, caller, id, Command::Requeue(id, choice.into(), key)).await
}

/// Cancel some of a job's tasks
///
/// What depends on them is cancelled too. Tasks that have finished stay as they are.
#[utoipa::path(
    post, path = "/v1/jobs/{id}/cancel-tasks", tag = "jobs", params(("id" = JobId, Path)),
    request_body = TaskChoice, responses((status = OK, description = "The job", body = JobSummary))
)]
pub(super) async fn cancel_tasks(
    context: Shared,
    caller: Member,
    Path(id): Path<JobId>,
    Json(choice): Json<TaskChoice>,
) -> Answer<Json<JobSummary>> {
    commit_as_owner(&context, caller, id, Command::CancelTasks(id, choice.into())).await
}

/// Signal a job's running tasks
///
/// Nothing is sent unless all their nodes are connected. A signal is not stored, so a request that
/// is repeated sends it again.
#[utoipa::path(
    post, path = "/v1/jobs/{id}/signal", tag = "jobs", params(("id" = JobId, Path)),
    request_body = SignalRequest, responses((status = OK, description = "Sent", body = Signalled))
)]
pub(super) async fn signal(
    context: Shared,
    caller: Member,
    Path(id): Path<JobId>,
    Json(SignalRequest { signal, to, group, tasks }): Json<SignalRequest>,
) -> Answer<Json<Signalled>> {
    let leader = context.leader()?;
    caller.must_own(&context.replica.ledger(), id)?;
    let choice = TaskChoice { group, tasks };
    let (tickets, tasks) = tickets_by_node(&context.replica.ledger(), id, &choice)?;
    if tasks > 0 {
        // It also shows that this server still leads, and so has the nodes' links.
        context.commit_for(caller.id, Command::about_signal(id, signal, &choice)).await?;
    }
    for (node, tickets) in tickets {
        leader.tell(node, ToAgent::Signal(tickets, signal, to)).await;
    }
    Ok(Json(Signalled { tasks }))
}

/// The chosen tasks' tickets, and how many of those tasks run. Successors are among the tickets,
/// since a node starts them before the ledger hears of it.
fn tickets_by_node(
    ledger: &Ledger,
    id: JobId,
    choice: &TaskChoice,
) -> Result<(BTreeMap<NodeId, Vec<Tickets>>, u64), Problem> {
    let (mut by_node, mut running) = (BTreeMap::<_, Vec<_>>::new(), 0);
    let Some(job) = ledger.job(id) else { return Ok((by_node, running)) };
    let chosen = job.choose(choice)?;
    for granted in ledger.granted(job, &chosen) {
        if let Some(node) = ledger.node(granted.node).filter(|node| node.presence != Presence::Connected) {
            let fault = format!("node {} is not connected, so no signal was sent", node.name());
            return Err(ProblemCode::Unavailable.because(fault));
        }
        by_node.entry(granted.node).or_default().push(granted.tickets);
        running += u64::from(granted.is_running);
    }
    Ok((by_node, running))
}
