//! Listing, draining and removing nodes.

use axum::http::StatusCode;
use muster_ledger::{Command, Lane, Ledger, Node, Presence};
use muster_model::{
    Amount, Device, UserId,
    api::{DeviceView, NodeView, RemoveNodeQuery},
};

use super::{
    Answer, Shared,
    caller::{Admin, Member},
    extract::{Json, Path, Query},
};
use crate::context::Context;

fn device_view(node: &Node, device: &Device) -> DeviceView {
    let held_by = |lane: &Lane| {
        let share =
            lane.binding.devices.iter().find(|it| it.id == device.id && it.resource == device.resource);
        share.map_or(0, |share| share.amount.0 * u64::from(lane.width()))
    };
    DeviceView { device: device.clone(), used: Amount(node.lanes.values().map(held_by).sum()) }
}

fn node_view(ledger: &Ledger, node: &Node, is_for_admin: bool) -> NodeView {
    let used = node.used();
    // It names users' paths and programs.
    let fault = Some(&node.health.fault).filter(|fault| is_for_admin && !fault.is_empty());
    let name_of = |&user| Some(ledger.access().user(user)?.name.clone());
    NodeView {
        name: node.name().into(),
        state: node.state(),
        connected: node.presence == Presence::Connected,
        cpus: node.hello.capacity.cpus,
        cpus_used: used.cpus,
        memory: node.hello.capacity.memory,
        memory_used: used.memory,
        resources: node.capacity().named.clone(),
        resources_used: used.named,
        devices: node.hello.devices.iter().map(|device| device_view(node, device)).collect(),
        labels: node.hello.labels.clone(),
        rack: node.rack().map(Into::into),
        reason: node.quarantine.as_ref().map(|quarantine| quarantine.reason.clone()),
        quarantined_until: node.quarantine.as_ref().map(|quarantine| quarantine.until),
        fault: fault.cloned(),
        running: node.lanes.values().map(Lane::width).sum(),
        users: node.users.as_ref().map(|users| users.iter().filter_map(name_of).collect()),
        memory_cgroups: node.hello.memory_cgroups,
        version: node.hello.version.clone(),
        slots: node.hello.slots,
        workers: super::services::workers(ledger, node),
    }
}

/// List nodes
#[utoipa::path(get, path = "/v1/nodes", tag = "nodes", responses((status = OK, description = "By name", body = Vec<NodeView>)))]
pub(super) async fn nodes(context: Shared, caller: Member) -> Json<Vec<NodeView>> {
    let ledger = &context.replica.read().ledger;
    let mut nodes: Vec<_> =
        ledger.all_nodes().map(|(_, node)| node_view(ledger, node, caller.admin)).collect();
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
    Admin(by): Admin,
    Path(name): Path<String>,
) -> Answer<Json<NodeView>> {
    set_draining(&context, by, &name, true).await
}

/// Give a drained or quarantined node work again
#[utoipa::path(
    post, path = "/v1/nodes/{name}/resume", tag = "nodes", params(("name" = String, Path)),
    responses((status = OK, description = "The node", body = NodeView))
)]
pub(super) async fn resume_node(
    context: Shared,
    Admin(by): Admin,
    Path(name): Path<String>,
) -> Answer<Json<NodeView>> {
    set_draining(&context, by, &name, false).await
}

async fn set_draining(context: &Context, by: UserId, name: &str, draining: bool) -> Answer<Json<NodeView>> {
    let id = context.replica.read().ledger.node_named(name)?;
    context.commit_for(by, Command::Drain(id, draining)).await?;
    let ledger = &context.replica.read().ledger;
    let node = ledger.node(ledger.node_named(name)?).expect("names are of nodes");
    Ok(Json(node_view(ledger, node, true)))
}

/// Remove a node and revoke its token
#[utoipa::path(
    delete, path = "/v1/nodes/{name}", tag = "nodes", params(("name" = String, Path), RemoveNodeQuery),
    responses((status = NO_CONTENT, description = "Removed"))
)]
pub(super) async fn remove_node(
    context: Shared,
    Admin(by): Admin,
    Path(name): Path<String>,
    Query(query): Query<RemoveNodeQuery>,
) -> Answer<StatusCode> {
    let node = context.replica.read().ledger.node_named(&name)?;
    context.commit_for(by, Command::RemoveNode { node, force: query.force }).await?;
    Ok(StatusCode::NO_CONTENT)
}
