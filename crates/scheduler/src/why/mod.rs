//! Explains what holds a job back, by asking the fit test and playing the scheduler's own round.

mod booked;
mod dispatch;
mod forecast;
mod node;
mod service;
mod tally;

use std::collections::BTreeMap;

use muster_ledger::{Job, Ledger, Line, Misfit, Phase};
use muster_model::{
    NodeId, Resources, Timestamp,
    api::{Fits, Why, WhyGroup},
};

use self::tally::{Answer, Tally};
pub use self::{booked::overrun, node::why_node};
use crate::{
    allocate, booking,
    claim::Part,
    gang::{self, Spot},
    pace::Effort,
    rank::Policy,
    round::Round,
    vacancies::Vacancies,
};

/// Groups that one answer explains.
const GROUPS: usize = 8;

/// What holds a job back at `now`, and when it should start.
pub fn why(ledger: &Ledger, job: &Job, now: Timestamp) -> Why {
    let now = now.max(ledger.time());
    let summary = ledger.summary(job);
    let has_pending =
        |&group: &u32| job.groups[group as usize].counts().pending > 0 || job.wanting(group) != [0; 2];
    let is_under_way = job.gang.as_ref().is_some_and(|gang| gang.is_under_way());
    let mut pending: Vec<_> =
        (0..job.groups.len() as u32).filter(has_pending).filter(|_| !is_under_way).collect();
    pending.sort_by_key(|&group| {
        job.placeable(group) == 0 || job.groups[group as usize].count(Phase::Ready) == 0
    });
    let groups: Vec<_> = pending
        .into_iter()
        .take(if job.service.is_some() { 1 } else { GROUPS })
        .map(|group| explain(ledger, job, group, now))
        .collect();

    let is_in_line = (0..job.groups.len() as u32).any(|group| job.waits(group));
    let forecast = is_in_line.then(|| forecast::of(ledger, job.id, now)).flatten();
    let worst = groups.iter().find(|group| group.fits == Fits::Never).or(groups.first());
    let for_booking = booked::wait(ledger, job, now).filter(|_| job.held.is_none());
    let reason = match (for_booking.or(summary.reason), worst) {
        (Some(reason), Some(group)) if job.service.is_some() && is_in_line => {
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
        line_length: ledger
            .waiting()
            .accounts()
            .flat_map(|(_, lines)| lines.values())
            .map(Line::groups)
            .sum(),
        expected_start: forecast::once_cleared(ledger, job, now)
            .or_else(|| booked::expected_start(ledger, job, now, &groups, forecast.and_then(|it| it.start))),
        groups,
    }
}

/// Why a group's next task, or its whole gang, could not start even if nothing else ran and every
/// node were open.
pub fn never_fits(ledger: &Ledger, job: &Job, group: u32) -> Option<String> {
    if job.service.is_some() {
        return service::never_fits(ledger, job);
    }
    if job.dispatches(group) {
        return dispatch::never_fits(ledger, job, group);
    }
    let mut parts = Part::all_of(job, group);
    let queue = ledger.queue(job.queue);
    let least = Part::least(&parts);
    if let Err(misfit) = queue.allowance(&least, |_| (0, 0)) {
        return Some(limit_in_words(&queue.name, misfit, "is"));
    }
    for part in &parts {
        let mut tally = Tally::default();
        let fits_one = ledger.nodes().any(|(_, node)| {
            let is_allowed = |_: &u32| queue.allowance(node.charge(&part.class.shape), |_| (0, 0)).map(drop);
            let fit = node.fit_ever(&part.class).and_then(|count| is_allowed(&count));
            fit.map_err(|misfit| tally.add(Answer::Never(misfit))).is_ok()
        });
        if !fits_one {
            return Some(match tally.in_words() {
                Some(reasons) => format!("no node could ever run it: {reasons}"),
                None if ledger.hosts().next().is_some() => {
                    "only volunteers' hosts have joined the cluster".into()
                }
                None => "no node has joined the cluster".into(),
            });
        }
    }
    let spots = || {
        ledger
            .nodes()
            .map(|(id, node)| Spot { id, node, room: node.room_when_empty().clone() })
            .collect::<Vec<_>>()
    };
    let allow = |amount: &Resources| queue.allowance(amount, |_| (0, 0)).ok();
    (job.gang.is_some() && gang::pack_within(ledger, allow, &mut parts, &spots()).is_none()).then(|| {
        if gang::pack(&parts, &spots()).is_some() {
            return format!("the whole nodes that it needs are past the limits of queue {}", queue.name);
        }
        let members: u32 = parts.iter().map(|part| part.fewest).sum();
        let layout = if parts.iter().any(|part| part.per_node.is_some()) { ", as `per_node` spreads them" } else { "" };
        format!("its {members} members need {least} together{layout}, and the nodes could not hold them all even if they were empty")
    })
}

fn limit_in_words(queue: &str, misfit: Misfit<'_>, verb: &str) -> String {
    let (whose, short) = match misfit {
        Misfit::UserLimit(short) => (" for each user", short),
        Misfit::QueueLimit(short) => ("", short),
        _ => return format!("the limits of queue {queue} keep it waiting"),
    };
    let [needed, available] = [short.needed, short.available].map(|amount| short.resource.describe(amount));
    format!("it needs {needed}, and the limit of queue {queue}{whose} {verb} {available}")
}

fn explain(ledger: &Ledger, job: &Job, group: u32, now: Timestamp) -> WhyGroup {
    if job.dispatches(group) {
        return dispatch::explain(ledger, job, group, now);
    }
    let (class, limit) = (job.class(group), job.limit(group));
    let (first, mut vacancies) =
        (job.class(if job.is_one_piece() { 0 } else { group }), Vacancies::of(ledger));
    let mut round = Round::new(ledger, now, Policy::Fair, Effort::thorough(), BTreeMap::new());
    booking::serve(&mut round, &mut vacancies, |_| false);
    let is_its_turn = |claim: &crate::claim::Claim<'_>| **claim.class == first && claim.limit == limit;
    let turn = (job.placeable(group) > 0)
        .then(|| allocate::in_turn(&mut round, &mut vacancies, is_its_turn))
        .flatten();
    round.plan_blocked(&mut vacancies);
    let shunned = turn.map_or(&[][..], |turn| allocate::shunned(&round, &vacancies, &turn.claim));

    let (mut tally, mut spots) = (Tally::default(), Vec::new());
    for (id, node) in ledger.nodes() {
        let usable = turn.map_or_else(|| node.room.clone(), |turn| round.usable(&turn, id, node));
        tally.add(match (node.fit_ever(&class), node.fit(&class, &node.room)) {
            (Err(misfit), _) => Answer::Never(misfit),
            (_, Err(misfit)) => Answer::NotNow(misfit),
            _ if shunned.contains(&id) => Answer::Shunned,
            _ if let Some(answer) = booked::answer(&mut round, turn.as_ref(), (job, group), (id, node)) => {
                answer
            }
            _ if node.holds(&class.shape, &usable).is_err() => Answer::Kept(kept_for(&round, id)),
            _ => Answer::Fits,
        });
        spots.extend((node.is_open() && !shunned.contains(&id)).then_some(Spot { id, node, room: usable }));
    }

    let mut parts = Part::all_of(job, group);
    let least = Part::least(&parts);
    let (queue, has_room) =
        (&ledger.queue(job.queue).name, job.service.is_some() || gang::pack(&parts, &spots).is_some());
    let allow = |amount: &Resources| round.draft.allowance(class.account, amount).ok();
    let is_allowed = job.service.is_some() || gang::pack_within(ledger, allow, &mut parts, &spots).is_some();
    let (fits, reason) = if let Some(reason) = never_fits(ledger, job, group) {
        (Fits::Never, reason)
    } else if let Some(reason) = booked::wait(ledger, job, now) {
        (Fits::NotNow, reason)
    } else if round.promises.has_served(job.id) {
        (Fits::Now, "there is room in its reservation, and it is about to start".into())
    } else if let Some(reason) = out_of_line(job, group) {
        (if has_room && job.service.is_none() { Fits::Now } else { Fits::NotNow }, reason)
    } else if let Err(misfit) = round.draft.allowance(class.account, &least) {
        (Fits::NotNow, limit_in_words(queue, misfit, "leaves"))
    } else if let Some(obstacle) =
        job.service.as_ref().and_then(|_| service::obstacle(&round.draft, job, &spots))
    {
        obstacle
    } else if has_room && !is_allowed {
        (Fits::NotNow, format!("the limits of queue {queue} leave too little for whole nodes"))
    } else if turn.is_none() && has_room {
        (
            Fits::NotNow,
            format!("work ahead of it waits for the same room, or for the limits of queue {queue}"),
        )
    } else if has_room {
        (Fits::Now, "there is room, and it is about to start".into())
    } else if job.gang.is_some() {
        let members: u32 = parts.iter().map(|part| part.fewest).sum();
        let nodes = tally.in_words().unwrap_or_default();
        (Fits::NotNow, format!("there is no room now for its {members} members together: {nodes}"))
    } else {
        (Fits::NotNow, format!("no node has room for it now: {}", tally.in_words().unwrap_or_default()))
    };
    let reason = if fits == Fits::NotNow { booked::preface(&round, job, group, reason) } else { reason };
    let pending = job.groups[group as usize].counts().pending;
    WhyGroup { name: job.group_name(group).into(), pending, fits, reason, nodes: tally.into_counts() }
}

fn kept_for(round: &Round<'_>, id: NodeId) -> Option<muster_model::JobId> {
    round.plan_on(id).map(|claim| claim.job.id)
}

/// Why a group with pending tasks does not stand in line.
fn out_of_line(job: &Job, group: u32) -> Option<String> {
    let (progress, spec) = (&job.groups[group as usize], job.group_spec(group));
    Some(match () {
        () if job.placeable(group) > 0 => return None,
        () if job.held.is_some() => "the job is held".into(),
        () if job.deferred.is_some() => "its time has not come".into(),
        () if job.promised => "other work is being evicted to make room for it".into(),
        () if job.service.is_some() && progress.count(Phase::Ready) > 0 => "it is being evicted".into(),
        () if job.service.is_some() && progress.count(Phase::Blocked) == 0 => {
            "a process has ended, and is restarted after a pause".into()
        }
        () if progress.count(Phase::Ready) > 0 => {
            format!("only {} of its tasks may run at once", spec.max_running.unwrap_or_default())
        }
        () if progress.count(Phase::Blocked) == 0 && job.dispatches(group) => {
            "its tasks are with volunteers, who have until `report_within` to return them".into()
        }
        () if progress.count(Phase::Blocked) == 0 => {
            "its tasks are queued on nodes, behind ones that are about to end".into()
        }
        () if spec.after.is_empty() && spec.after_each.is_empty() => "it waits for other jobs".into(),
        () => {
            let groups: Vec<_> =
                spec.after.iter().chain(&spec.after_each).take(GROUPS).map(String::as_str).collect();
            format!("it waits for {}", groups.join(", "))
        }
    })
}
