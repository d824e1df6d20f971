//! The cluster at a glance.

use futures_util::future::join_all;
use muster_ledger::{Ledger, Presence, Seat};
use muster_model::{
    Address, Resources, Span, Timestamp,
    api::{NodeState, NodeTotals, ServerRole, ServerView, Status, StatusQuery},
};

use super::{
    Answer, Shared,
    caller::Member,
    extract::{Json, Query},
};
use crate::{census, cluster::neighbours::CLOCK_TOLERANCE, context::Context, peer::Card};

/// Show the cluster at a glance
#[utoipa::path(
    get, path = "/v1/status", tag = "cluster", params(StatusQuery),
    responses((status = OK, description = "The cluster", body = Status))
)]
pub(super) async fn status(
    context: Shared,
    _: Member,
    Query(query): Query<StatusQuery>,
) -> Answer<Json<Status>> {
    // Both from the ledger: Raft's own list runs ahead of the string during a change.
    let (members, connection) = {
        let ledger = &context.replica.read().ledger;
        (ledger.servers().clone(), ledger.connection())
    };
    let connection = connection.unwrap_or_else(|| context.connection());
    let answers = join_all(members.iter().map(async |(&id, seat)| {
        if id == context.settings.id {
            let visitors = if query.brief { Vec::new() } else { context.census.visitors() };
            return Some((context.card(), visitors, context.now()));
        }
        let (card, visitors) = context.call_on(id, seat, !query.brief).await.ok()?;
        Some((card, visitors, context.now()))
    }));
    let (mut servers, mut visitors, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
    for ((&id, seat), answer) in members.iter().zip(answers.await) {
        servers.push(server_view(&context, id, seat, answer.as_ref().map(|(card, ..)| card)));
        if let Some((card, theirs, now)) = answer {
            warnings.extend(troubles(&seat.address, &card, now));
            visitors.extend(theirs);
        }
    }
    servers.sort_by(|one, other| one.address.cmp(&other.address));
    let voters = || servers.iter().filter(|server| server.role != ServerRole::NonVoter);
    let may_fail =
        voters().filter(|server| server.reachable).count().saturating_sub(voters().count() / 2 + 1) as u32;

    // The directory is never looked at under the replica's lock, nor the reverse.
    let term = context.directory.borrow().term;
    let ledger = &context.replica.read().ledger;
    Ok(Json(Status {
        connection,
        leader: context.address.clone(),
        servers,
        may_fail,
        term,
        clients: census::sum_up(visitors.into_iter()),
        authority: context.keyring.trusted(),
        nodes: node_totals(ledger),
        jobs: ledger.job_totals(),
        warnings,
    }))
}

fn server_view(context: &Context, id: u64, seat: &Seat, card: Option<&Card>) -> ServerView {
    let role = match seat.votes {
        _ if id == context.settings.id => ServerRole::Leader,
        true => ServerRole::Follower,
        false => ServerRole::NonVoter,
    };
    ServerView {
        address: seat.address.clone(),
        role,
        reachable: card.is_some(),
        lag: context.consensus.lag_of(id).unwrap_or_else(|| context.consensus.committed()),
        version: card.map(|card| card.version.clone()),
    }
}

/// What a server's card, which came at `now`, gives cause to warn of.
fn troubles(address: &Address, card: &Card, now: Timestamp) -> impl Iterator<Item = String> {
    let skew = Span(card.time.0.abs_diff(now.0));
    let disk = card.disk_is_full.then(|| format!("the disk of the server at {address} is full"));
    let clock = (skew > CLOCK_TOLERANCE)
        .then(|| format!("the clock of the server at {address} is {skew} off the majority's"));
    disk.into_iter().chain(clock)
}

fn node_totals(ledger: &Ledger) -> NodeTotals {
    let mut totals = NodeTotals::default();
    let (mut offered, mut used) = (Resources::default(), Resources::default());
    for (_, node) in ledger.nodes() {
        *match node.state() {
            NodeState::Ready => &mut totals.ready,
            NodeState::Draining => &mut totals.draining,
            NodeState::Quarantined => &mut totals.quarantined,
            NodeState::Lost => &mut totals.lost,
        } += 1;
        if node.presence == Presence::Connected {
            offered.add(node.capacity(), 1);
            node.lanes.values().for_each(|lane| used.add(&lane.each, lane.width()));
        }
    }
    NodeTotals {
        cpus: offered.cpus,
        cpus_used: used.cpus,
        memory: offered.memory,
        memory_used: used.memory,
        resources: offered.named,
        resources_used: used.named,
        ..totals
    }
}
