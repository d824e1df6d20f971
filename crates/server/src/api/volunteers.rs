//! Listing volunteers, with the track records of their hosts.

use std::collections::HashMap;

use muster_ledger::{Ledger, Node, Presence};
use muster_model::{
    NodeId, Timestamp,
    api::{HostView, VolunteerView, VolunteersQuery},
};

use super::{
    Answer, Shared,
    caller::Member,
    extract::{Json, Query, page_length},
};

fn host_view(ledger: &Ledger, id: NodeId, node: &Node, now: Timestamp) -> HostView {
    let record = ledger.track_record(id);
    HostView {
        name: node.name().into(),
        state: node.state(),
        connected: node.presence == Presence::Connected,
        cpus: node.capacity().cpus,
        tasks: node.tickets(),
        quota: record.quota(node.capacity().cpus),
        streak: record.streak,
        reliable: record.is_reliable(),
        checked: 1.0 / f64::from(record.checked_one_in()),
        speed: record.speed(),
        resting_until: Some(record.resting_until).filter(|&until| until > now),
        tally: record.tally,
    }
}

/// List volunteers
#[utoipa::path(
    get, path = "/v1/volunteers", tag = "volunteers", params(VolunteersQuery),
    responses((status = OK, description = "One page", body = Vec<VolunteerView>))
)]
pub(super) async fn volunteers(
    context: Shared,
    _: Member,
    Query(query): Query<VolunteersQuery>,
) -> Answer<Json<Vec<VolunteerView>>> {
    let (length, now) = (page_length(query.limit)?, context.now());
    let ledger = &context.replica.read().ledger;
    let is_wanted = |name: &String| {
        query.name.as_ref().is_none_or(|only| only == name) && query.after.as_ref() < Some(name)
    };
    let mut page: Vec<_> = ledger.volunteers().filter(|(_, it)| is_wanted(&it.name)).collect();
    page.sort_by_key(|(_, volunteer)| &volunteer.name);
    page.truncate(length);

    let mut hosts: HashMap<_, _> = page.iter().map(|&(id, _)| (id, Vec::new())).collect();
    for (id, node) in ledger.hosts() {
        if let Some(hosts) = node.volunteer.and_then(|owner| hosts.get_mut(&owner)) {
            hosts.push(host_view(ledger, id, node, now));
        }
    }
    let views = page.into_iter().map(|(id, volunteer)| {
        let mut hosts = hosts.remove(&id).unwrap_or_default();
        hosts.sort_by(|one, other| one.name.cmp(&other.name));
        VolunteerView { name: volunteer.name.clone(), tally: volunteer.tally, hosts }
    });
    Ok(Json(views.collect()))
}
