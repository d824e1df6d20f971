//! The cluster as a whole, and its nodes.

use std::sync::atomic::Ordering;

use axum::http::StatusCode;
use muster_ledger::{Command, Lane, Ledger, Node, Presence};
use muster_model::{
    Resources,
    api::{
        AuthorityView, Clients, JobTotals, NodeState, NodeTotals, NodeView, RemoveNodeQuery, ServerRole,
        ServerView, State, Status,
    },
};

use super::{
    Answer, Shared,
    caller::{Admin, Member},
    extract::{Json, Path, Query},
};
use crate::{context::Context, raft::Disk, replica::internal};

/// Show the cluster at a glance
#[utoipa::path(get, path = "/v1/status", tag = "cluster", responses((status = OK, description = "The cluster", body = Status)))]
pub(super) async fn status(context: Shared, _: Member) -> Answer<Json<Status>> {
    let connection = context.connection()?;
    let is_full = *context.consensus.disk.borrow() != Disk::Healthy;
    let ledger = &context.replica.read().ledger;
    Ok(Json(Status {
        connection,
        leader: context.address.clone(),
        servers: vec![ServerView { address: context.address.clone(), role: ServerRole::Leader }],
        clients: Clients { count: context.clients.load(Ordering::Relaxed) },
        authority: context.certifier.fingerprint(),
        nodes: node_totals(ledger),
        jobs: job_totals(ledger),
        warnings: is_full
            .then(|| context.disk_full("no job is accepted until space is freed").message)
            .into_iter()
            .collect(),
    }))
}

fn node_totals(ledger: &Ledger) -> NodeTotals {
    let mut totals = NodeTotals::default();
    let (mut offered, mut used) = (Resources::default(), Resources::default());
    for (_, node) in ledger.nodes() {
        *match node.state() {
            NodeState::Ready => &mut totals.ready,
            NodeState::Draining => &mut totals.draining,
            NodeState::Lost => &mut totals.lost,
        } += 1;
        if node.presence == Presence::Connected {
            (offered, used) = (offered.plus(node.hello.capacity), used.plus(node.used()));
        }
    }
    NodeTotals {
        cpus: offered.cpus,
        cpus_used: used.cpus,
        memory: offered.memory,
        memory_used: used.memory,
        ..totals
    }
}

fn job_totals(ledger: &Ledger) -> JobTotals {
    let mut totals = JobTotals::default();
    for job in ledger.jobs(..) {
        *if job.state() == State::Running { &mut totals.running } else { &mut totals.pending } += 1;
        totals.tasks_pending += job.counts().pending;
        totals.tasks_running += job.counts().running;
    }
    totals
}

/// Replace the certificate authority
///
/// The old one vouches for the new, and each client and agent pins the new one when it next connects.
#[utoipa::path(
    post, path = "/v1/cluster/authority", tag = "cluster",
    responses((status = OK, description = "The new authority", body = AuthorityView))
)]
pub(super) async fn rotate_authority(context: Shared, _: Admin) -> Answer<Json<AuthorityView>> {
    Ok(Json(AuthorityView { fingerprint: context.certifier.rotate().map_err(internal)? }))
}

fn node_view(ledger: &Ledger, node: &Node) -> NodeView {
    let name_of = |&user| Some(ledger.access().user(user)?.name.clone());
    NodeView {
        name: node.name().into(),
        state: node.state(),
        connected: node.presence == Presence::Connected,
        cpus: node.hello.capacity.cpus,
        cpus_used: node.used().cpus,
        memory: node.hello.capacity.memory,
        memory_used: node.used().memory,
        running: node.lanes.values().map(Lane::width).sum(),
        users: node.users.as_ref().map(|users| users.iter().filter_map(name_of).collect()),
        memory_cgroups: node.hello.memory_cgroups,
        version: node.hello.version.clone(),
    }
}

/// List nodes
#[utoipa::path(get, path = "/v1/nodes", tag = "nodes", responses((status = OK, description = "By name", body = Vec<NodeView>)))]
pub(super) async fn nodes(context: Shared, _: Member) -> Json<Vec<NodeView>> {
    let ledger = &context.replica.read().ledger;
    let mut nodes: Vec<_> = ledger.nodes().map(|(_, node)| node_view(ledger, node)).collect();
    nodes.sort_by(|one, other| one.name.cmp(&other.name));
    Json(nodes)
}

/// Let a node finish what it runs, and give it no more
#[utoipa::path(
    post, path = "/v1/nodes/{name}/drain", tag = "nodes", params(("name" = String, Path)),
    responses((status = OK, description = "The node", body = NodeView))
)]
pub(super) async fn drain_node(
    context: Shared,
    _: Admin,
    Path(name): Path<String>,
) -> Answer<Json<NodeView>> {
    set_draining(&context, &name, true).await
}

/// Give a drained node work again
#[utoipa::path(
    post, path = "/v1/nodes/{name}/resume", tag = "nodes", params(("name" = String, Path)),
    responses((status = OK, description = "The node", body = NodeView))
)]
pub(super) async fn resume_node(
    context: Shared,
    _: Admin,
    Path(name): Path<String>,
) -> Answer<Json<NodeView>> {
    set_draining(&context, &name, false).await
}

async fn set_draining(context: &Context, name: &str, draining: bool) -> Answer<Json<NodeView>> {
    let id = context.replica.read().ledger.node_named(name)?;
    context.commit(Command::Drain(id, draining)).await?;
    let ledger = &context.replica.read().ledger;
    let node = ledger.node(ledger.node_named(name)?).expect("names are of nodes");
    Ok(Json(node_view(ledger, node)))
}

/// Remove a node and revoke its token
#[utoipa::path(
    delete, path = "/v1/nodes/{name}", tag = "nodes", params(("name" = String, Path), RemoveNodeQuery),
    responses((status = NO_CONTENT, description = "Removed"))
)]
pub(super) async fn remove_node(
    context: Shared,
    _: Admin,
    Path(name): Path<String>,
    Query(query): Query<RemoveNodeQuery>,
) -> Answer<StatusCode> {
    let node = context.replica.read().ledger.node_named(&name)?;
    context.commit(Command::RemoveNode { node, force: query.force }).await?;
    Ok(StatusCode::NO_CONTENT)
}
