//! What holds one group back, found by playing the scheduler's own round up to its turn.

use std::collections::BTreeMap;

use muster_ledger::{Class, Job, Ledger, Phase};
use muster_model::{
    NodeId, Resources, Span, Timestamp,
    api::{Fits, WhyGroup},
};

use super::{
    booked, dispatch,
    never::{limit_in_words, never_fits},
    service,
    tally::{Answer, Tally},
};
use crate::{
    allocate, booking,
    claim::{self, Claim, Part},
    gang::{self, Spot},
    pace::Effort,
    rank::Policy,
    round::Round,
    turns::Turn,
    vacancies::Vacancies,
};

/// Of the groups that one waits for, how many are named.
const NAMES: usize = 8;

/// The class and time limit of the turn at which a rehearsal stops. Work that is out of line has none.
type Cue = Option<(Class, Option<Span>)>;

/// A round that is played and never proposed.
struct Rehearsal<'a> {
    round: Round<'a>,
    /// The turn that it stopped at, if that came.
    turn: Option<Turn<'a>>,
    shunned: &'a [NodeId],
}

/// Explains these groups of a job. Those that would have the same turn share a rehearsal.
pub(super) fn explain(ledger: &Ledger, job: &Job, groups: &[u32], now: Timestamp) -> Vec<WhyGroup> {
    let mut rehearsals = BTreeMap::new();
    let explain = |&group: &u32| {
        if job.dispatches(group) {
            return dispatch::explain(ledger, job, group, now);
        }
        let class = job.class(if job.is_one_piece() { 0 } else { group });
        let cue = (job.placeable(group) > 0).then(|| (class, job.limit(group)));
        rehearsals.entry(cue).or_insert_with_key(|cue| Rehearsal::until(ledger, cue, now)).explain(job, group)
    };
    groups.iter().map(explain).collect()
}

impl<'a> Rehearsal<'a> {
    fn until(ledger: &'a Ledger, cue: &Cue, now: Timestamp) -> Self {
        let mut vacancies = Vacancies::of(ledger);
        let mut round = Round::new(ledger, now, Policy::Fair, Effort::thorough(), BTreeMap::new());
        booking::serve(&mut round, &mut vacancies, |_| false);
        let turn = cue.as_ref().and_then(|(class, limit)| {
            let is_cue = |claim: &Claim<'_>| **claim.class == *class && claim.limit == *limit;
            allocate::in_turn(&mut round, &mut vacancies, is_cue)
        });
        round.plan_blocked(&mut vacancies);
        let shunned = turn.map_or(&[][..], |turn| allocate::shunned(&round, &vacancies, &turn.claim));
        Self { round, turn, shunned }
    }

    fn explain(&mut self, job: &Job, group: u32) -> WhyGroup {
        let class = job.class(group);
        let (tally, spots) = self.survey(job, group, &class);
        let (fits, reason) = self.verdict(job, group, &tally, &spots);
        WhyGroup {
            name: job.group_name(group).into(),
            pending: job.groups[group as usize].counts().pending,
            fits,
            reason: if fits == Fits::NotNow {
                booked::preface(&self.round, job, group, reason)
            } else {
                reason
            },
            nodes: tally.into_counts(),
        }
    }

    /// Every node's answer, and the room that the group may use on each.
    fn survey<'c>(&mut self, job: &Job, group: u32, class: &'c Class) -> (Tally<'c>, Vec<Spot<'a>>)
    where
        'a: 'c,
    {
        let (Self { round, turn, shunned }, mut tally, mut spots) = (self, Tally::default(), Vec::new());
        for (id, node) in round.ledger.nodes() {
            let room = turn.map_or_else(|| node.room.clone(), |turn| round.usable(&turn, id, node));
            tally.add(match (node.fit_ever(class), node.fit(class, &node.room)) {
                (Err(misfit), _) => Answer::Never(misfit),
                (_, Err(misfit)) => Answer::NotNow(misfit),
                _ if shunned.contains(&id) => Answer::Shunned,
                _ if let Some(answer) = booked::answer(round, turn.as_ref(), (job, group), (id, node)) => {
                    answer
                }
                _ if node.holds(&class.shape, &room).is_err() => {
                    Answer::Kept(round.plan_on(id).map(|claim| claim.job.id))
                }
                _ => Answer::Fits,
            });
            spots.extend((node.is_open() && !shunned.contains(&id)).then_some(Spot { id, node, room }));
        }
        (tally, spots)
    }

    /// The first thing that stands in the group's way, from the most lasting to the least.
    fn verdict(&self, job: &Job, group: u32, tally: &Tally<'_>, spots: &[Spot<'_>]) -> (Fits, String) {
        let Round { ledger, now, ref draft, ref promises, .. } = self.round;
        let (mut parts, queue) = (Part::all_of(job, group), &ledger.queue(job.queue).name);
        let is_service = job.service.is_some();
        let has_room = is_service || gang::pack(&parts, spots).is_some();
        let allow = |amount: &Resources| draft.allowance(job.account(), amount).ok();
        if let Some(reason) = never_fits(ledger, job, group) {
            (Fits::Never, reason)
        } else if let Some(reason) = booked::wait(ledger, job, now) {
            (Fits::NotNow, reason)
        } else if promises.has_served(job.id) {
            (Fits::Now, "there is room in its reservation, and it is about to start".into())
        } else if let Some(reason) = out_of_line(job, group) {
            (if has_room && !is_service { Fits::Now } else { Fits::NotNow }, reason)
        } else if let Err(misfit) = draft.allowance(job.account(), &claim::least(job, group)) {
            (Fits::NotNow, limit_in_words(queue, misfit, "leaves"))
        } else if is_service && let Some(obstacle) = service::obstacle(draft, job, spots) {
            obstacle
        } else if !has_room {
            (Fits::NotNow, no_room(job, &parts, tally))
        } else if !is_service && gang::pack_within(ledger, allow, &mut parts, spots).is_none() {
            (Fits::NotNow, format!("the limits of queue {queue} leave too little for whole nodes"))
        } else if self.turn.is_none() {
            (
                Fits::NotNow,
                format!("work ahead of it waits for the same room, or for the limits of queue {queue}"),
            )
        } else {
            (Fits::Now, "there is room, and it is about to start".into())
        }
    }
}

fn no_room(job: &Job, parts: &[Part], tally: &Tally<'_>) -> String {
    let nodes = tally.in_words().unwrap_or_default();
    if job.gang.is_none() {
        return format!("no node has room for it now: {nodes}");
    }
    let members: u32 = parts.iter().map(|part| part.fewest).sum();
    format!("there is no room now for its {members} members together: {nodes}")
}

/// Why a group with pending tasks does not stand in line.
pub(super) fn out_of_line(job: &Job, group: u32) -> Option<String> {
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
                spec.after.iter().chain(&spec.after_each).take(NAMES).map(String::as_str).collect();
            format!("it waits for {}", groups.join(", "))
        }
    })
}
