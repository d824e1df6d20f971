//! Explains what holds a job back, by asking the fit test and playing the scheduler's own round.

mod booked;
mod dispatch;
mod forecast;
mod group;
mod never;
mod node;
mod service;
mod tally;

use muster_ledger::{Group, Job, Ledger, Phase};
use muster_model::{
    Timestamp,
    api::{Fits, Why},
};

pub use self::{booked::overrun, never::never_fits, node::why_node};

/// Groups that one answer explains.
const GROUPS: usize = 8;

/// What holds a job back at `now`, and when it should start.
pub fn why(ledger: &Ledger, job: &Job, now: Timestamp) -> Why {
    let now = now.max(ledger.time());
    let summary = ledger.summary(job);
    let groups = group::explain(ledger, job, &groups_to_explain(job), now);

    let first_in_line = (0..job.groups.len() as u32).find(|&group| job.waits(group));
    let forecast = first_in_line.and_then(|group| forecast::of(ledger, job, group, now));
    let start =
        forecast.and_then(|it| it.start).filter(|_| groups.iter().any(|group| group.fits != Fits::Never));
    let worst = groups.iter().find(|group| group.fits == Fits::Never).or(groups.first());
    let for_booking = booked::wait(ledger, job, now).filter(|_| job.held.is_none());
    let reason = match (for_booking.or(summary.reason), worst) {
        (Some(reason), Some(group)) if job.service.is_some() && first_in_line.is_some() => {
            format!("{reason}; {}", group.reason)
        }
        (Some(reason), _) => reason,
        _ if summary.state.is_final() => {
            format!("it has finished: it {}", summary.state.as_str().replace("cancelled", "was cancelled"))
        }
        (_, Some(group)) if job.groups.len() > 1 && job.service.is_none() => {
            format!("group {}: {}", group.name, group.reason)
        }
        (_, Some(group)) => group.reason.clone(),
        _ if job.service.is_some() && job.recipe.spec.groups.0.iter().all(|(_, it)| it.tasks() == 0) => {
            "it is scaled to no tasks".into()
        }
        (_, None) => "nothing holds it back: it is running".into(),
    };
    Why {
        job: job.id,
        state: summary.state,
        reason,
        place: forecast.map(|forecast| forecast.place),
        line_length: ledger.waiting().length(),
        expected_start: forecast::once_cleared(ledger, job, now)
            .or_else(|| booked::expected_start(ledger, job, now, &groups, start)),
        groups,
    }
}

/// Its first groups with tasks yet to start, those that could be placed before the others.
fn groups_to_explain(job: &Job) -> Vec<u32> {
    if job.gang.as_ref().is_some_and(|gang| gang.is_under_way()) {
        return Vec::new();
    }
    let groups = || (0..).zip(&job.groups);
    let is_ready =
        |&(number, group): &(u32, &Group)| group.count(Phase::Ready) > 0 && job.placeable(number) > 0;
    let is_pending =
        |&(number, group): &(u32, &Group)| group.counts().pending > 0 || job.wanting(number) != [0; 2];
    let pending = groups().filter(is_ready).chain(groups().filter(|it| !is_ready(it) && is_pending(it)));
    pending.map(|(number, _)| number).take(if job.service.is_some() { 1 } else { GROUPS }).collect()
}
