//! Listing, draining and removing nodes.

use std::time::Duration;

use axum::http::StatusCode;
use muster_ledger::{Command, Lane, Ledger, Node, Presence};
use muster_model::{
    Amount, Device, NodeId, UserId,
    api::{DeviceView, NodeView, NodesQuery, Problem, ProblemCode, RemoveNodeQuery},
    limits, printable,
    wire::{OutputRead, OutputSource},
};
use tokio::time::timeout;

use super::{
    Answer, Shared,
    caller::{Admin, Member},
    extract::{Json, Path, Query, page_length},
    search::{self, STRETCH},
};
use crate::context::Context;

/// How long a request to remove a node waits for its output, before the caller is told to ask again.
const HAND_OVER_HOLD: Duration = Duration::from_secs(20);
/// How long a forced removal waits for it.
const FORCED_HAND_OVER: Duration = Duration::from_secs(3);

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
        disk: node.hello.capacity.disk,
        disk_used: used.disk,
        resources: node.capacity().named.clone(),
        resources_used: used.named,
        devices: node.hello.devices.iter().map(|device| device_view(node, device)).collect(),
        labels: node.hello.labels.clone(),
        rack: node.rack().map(Into::into),
        reason: node.quarantine.as_ref().map(|quarantine| quarantine.reason.clone()),
        quarantined_until: node.quarantine.as_ref().map(|quarantine| quarantine.until),
        fault: fault.cloned(),
        time_left: node.time_left(),
        running: node.lanes.values().map(Lane::width).sum(),
        volunteer: node.volunteer.and_then(|id| Some(ledger.volunteer(id)?.name.clone())),
        users: node.users.as_ref().map(|users| users.iter().filter_map(name_of).collect()),
        memory_cgroups: node.hello.memory_cgroups,
        version: node.hello.version.clone(),
        slots: node.hello.slots,
        workers: super::services::workers(ledger, node),
    }
}

fn is_found(node: &Node, word: &str) -> bool {
    let labels = node.hello.labels.iter().map(|(key, value)| format!("{key}={value}"));
    search::is_in(word, [node.name()])
        || search::is_in(word, node.capacity().named.keys())
        || search::is_in(word, labels)
}

/// List nodes
#[utoipa::path(
    get, path = "/v1/nodes", tag = "nodes", params(NodesQuery),
    responses((status = OK, description = "By name", body = Vec<NodeView>))
)]
pub(super) async fn nodes(
    context: Shared,
    caller: Member,
    Query(query): Query<NodesQuery>,
) -> Answer<Json<Vec<NodeView>>> {
    let length = if query.limit.is_some() { page_length(query.limit)? } else { usize::MAX };
    let words = search::words(query.search.as_deref())?;
    let is_wanted = |node: &&Node| {
        !(query.own && node.volunteer.is_some())
            && query.state.is_none_or(|only| only == node.state())
            && words.iter().all(|word| is_found(node, word))
    };
    let (mut page, mut last) = (Vec::new(), query.after.clone());
    loop {
        {
            let ledger = context.replica.ledger();
            let stretch = Vec::from_iter(ledger.nodes_by_name(last.as_deref()).take(STRETCH));
            let found = stretch.iter().copied().filter(is_wanted).take(length - page.len());
            page.extend(found.map(|node| node_view(&ledger, node, caller.admin)));
            if page.len() == length || stretch.len() < STRETCH {
                return Ok(Json(page));
            }
            last = stretch.last().map(|node| node.name().into());
        }
        tokio::task::yield_now().await;
    }
}

/// Show a node
#[utoipa::path(
    get, path = "/v1/nodes/{name}", tag = "nodes", params(("name" = String, Path)),
    responses((status = OK, description = "The node", body = NodeView))
)]
pub(super) async fn node(
    context: Shared,
    caller: Member,
    Path(name): Path<String>,
) -> Answer<Json<NodeView>> {
    view_of(&context.replica.ledger(), &name, caller.admin)
}

fn view_of(ledger: &Ledger, name: &str, is_for_admin: bool) -> Answer<Json<NodeView>> {
    let node = ledger.node(ledger.node_named(name)?).expect("names are of nodes");
    Ok(Json(node_view(ledger, node, is_for_admin)))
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
    view_of(&context.replica.ledger(), name, true)
}

/// Remove a node and revoke its token
///
/// One that is connected uploads its tasks' output first. While that lasts the answer is 503.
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
    match query.force {
        true => drop(timeout(FORCED_HAND_OVER, hand_over(&context, by, node, true)).await),
        false => hand_over(&context, by, node, false).await?,
    }
    context.commit_for(by, Command::RemoveNode { node, force: query.force }).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Has a node that is about to be removed upload its captured output, if it is there to be asked.
async fn hand_over(context: &Context, by: UserId, id: NodeId, even_if_busy: bool) -> Result<(), Problem> {
    let is_to_ask =
        |node: &&Node| node.presence == Presence::Connected && (even_if_busy || node.lanes.is_empty());
    let name = context.replica.ledger().node(id).filter(is_to_ask).map(|node| node.name().to_owned());
    let Some(name) = name.filter(|_| !id.is_host()) else { return Ok(()) };
    // Or a task could come and go meanwhile, and leave output behind.
    context.commit_for(by, Command::Drain(id, true)).await?;
    let (job, account, stream) = Default::default();
    let read = OutputRead { number: 0, job, account, stream, source: OutputSource::HandOver };
    match timeout(HAND_OVER_HOLD, context.leader()?.read_output(id, read)).await {
        Ok(Some(Ok(_))) => Ok(()),
        Ok(Some(Err(fault))) => Err(ProblemCode::Conflict.because(format!(
            "node {name} cannot upload its tasks' output: {}; it is drained, and --force removes it without that",
            printable(&fault[..fault.floor_char_boundary(limits::MESSAGE_BYTES)])
        ))),
        _ => Err(ProblemCode::Unavailable.because(format!("node {name} is still uploading its tasks' output"))),
    }
}
