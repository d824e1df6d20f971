//! A gang as the API shows it.

use muster_ledger::{Gang, Job};
use muster_model::{
    api::{CauseView, GangView, MemberView, Problem},
    gang::member::Table,
};

use super::views::AttemptViewer;

pub(super) fn view(
    job: &Job,
    gang: &Gang,
    viewer: &mut AttemptViewer<'_>,
    is_owner: bool,
) -> Result<GangView, Problem> {
    let rows =
        gang.roster().filter(|_| is_owner).map(|roster| Table::new(roster, 0).members).unwrap_or_default();
    let mut members: Vec<MemberView> = Vec::new();
    let mut placed = vec![0; job.groups.len()];
    for berth in &gang.berths {
        let (node, placed) = (viewer.node_name(berth.node)?, &mut placed[berth.group as usize]);
        for position in *placed..*placed + berth.members {
            let row = rows.get(members.len());
            members.push(MemberView {
                rank: members.len() as u32,
                group: job.group_name(berth.group).into(),
                index: job.group_spec(berth.group).index_at(position),
                node: node.clone(),
                host: row.map(|row| row.host.clone()),
                port: row.map(|row| row.port),
            });
        }
        *placed += berth.members;
    }
    let cause = gang.cause.as_ref().map(|cause| {
        let failure = viewer.failure(job, cause.group, &cause.attempt);
        failure.map(|failure| CauseView { rank: cause.rank, failure })
    });
    Ok(GangView {
        attempt: gang.attempt,
        restarts: gang.restarts,
        max_restarts: job.recipe.spec.restarts.unwrap_or(0),
        ends_with: job.recipe.spec.ends_with.clone(),
        members,
        cause: cause.transpose()?,
    })
}
