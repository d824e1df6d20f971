//! Listing, draining and removing nodes.

use axum::http::StatusCode;
use muster_ledger::{Command, Lane, Ledger, Node, Presence};
use muster_model::api::{NodeView, RemoveNodeQuery};

use super::{
    Answer, Shared,
    caller::{Admin, Member},
    extract::{Json, Path, Query},
};
use crate::context::Context;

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
