//! Listing volunteers, with the track records of their hosts.

use std::ops::Bound;

use muster_ledger::{Ledger, Presence};
use muster_model::{
    NodeId, Timestamp,
    api::{HostView, VolunteerView, VolunteersQuery},
};

use super::{
    Answer, Shared,
    caller::Member,
    extract::{Json, Query, page_length},
    search::STRETCH,
};

fn host_view(ledger: &Ledger, id: NodeId, now: Timestamp) -> Option<HostView> {
    let (node, record) = (ledger.node(id)?, ledger.track_record(id));
    Some(HostView {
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
    })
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
    let most_hosts = query.hosts.unwrap_or(usize::MAX);
    let (mut page, mut last) = (Vec::<VolunteerView>::new(), query.after);
    loop {
        {
            let ledger = context.replica.ledger();
            let names = match &query.name {
                Some(name) if last.as_ref() >= Some(name) => return Ok(Json(page)),
                Some(name) => (Bound::Included(name.clone()), Bound::Included(name.clone())),
                None => (last.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded),
            };
            let (mut rest, mut rows) = (ledger.volunteers_named(names), 0);
            while rows < STRETCH {
                let Some((id, volunteer)) = rest.next().filter(|_| page.len() < length) else {
                    return Ok(Json(page));
                };
                let hosts = ledger.hosts_of(id);
                let host_count = hosts.len();
                let hosts =
                    Vec::from_iter(hosts.take(most_hosts).filter_map(|id| host_view(&ledger, id, now)));
                rows += 1 + hosts.len();
                page.push(VolunteerView {
                    name: volunteer.name.clone(),
                    tally: volunteer.tally,
                    host_count,
                    hosts,
                });
            }
            last = page.last().map(|volunteer| volunteer.name.clone());
        }
        tokio::task::yield_now().await;
    }
}
