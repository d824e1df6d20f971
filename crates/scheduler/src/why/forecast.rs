//! A job's place in line and its expected start, found by laying all that is ahead of it on the timeline.

use std::collections::BTreeMap;

use muster_ledger::{Deployment, Draft, Job, Ledger, Node, Timeline, Victims};
use muster_model::{GroupId, NodeId, Span, Timestamp, limits};

use crate::{
    backfill::{earliest, timeline},
    claim::{Claim, Part},
    rank::Policy,
    turns::{Outcome, Turns},
};

/// Places that are counted turn by turn. Later ones are estimated.
const PLACES: u64 = 2_000;
/// Steps of timelines that may be looked at, and as many more for each node. The rest of the work ahead is
/// taken to flow like water.
const STEPS: usize = 20_000;
const STEPS_PER_NODE: usize = 10;

/// A start further off than this is not worth naming.
const FURTHEST: Span = Span::seconds(10 * 366 * 86_400);

#[derive(Clone, Copy, Debug)]
pub(super) struct Forecast {
    pub place: u64,
    pub start: Option<Timestamp>,
}

struct Layout<'a> {
    ledger: &'a Ledger,
    nodes: BTreeMap<NodeId, (&'a Node, Timeline)>,
    steps_left: usize,
    /// How long the cluster needs for all the work that it has been given.
    work: f64,
    /// The same for what was not laid out.
    overflow: f64,
}

/// The forecast for a job whose first group in line is `group`.
pub(super) fn of(ledger: &Ledger, job: &Job, group: u32, now: Timestamp) -> Option<Forecast> {
    let group = GroupId { job: job.id, number: group };
    let line = ledger.waiting().line_of(job, group.number)?;
    let (mut layout, mut draft) = (Layout::of(ledger, now), Draft::new(ledger));
    let mut turns = Turns::new(&draft, Policy::Fair, now, false);
    let mut turns_of_line = 0;
    for place in 1..=PLACES {
        let claim = turns.next(&draft)?.claim;
        if claim.job.id == job.id {
            return Some(Forecast { place, start: layout.start_of(&claim, &draft, now) });
        }
        // An array that is ahead takes what it can at once; after that it is one owner's among others.
        let is_senior = claim.class.account.owner == job.owner;
        let tasks = layout.lay(&claim, if is_senior { u32::MAX } else { 1 });
        draft.charge(claim.class.account, &claim.least(), tasks.min(1));
        turns.conclude(Outcome::Placed(claim.tasks));
        turns_of_line += u64::from(std::ptr::eq(claim.line, line));
    }
    // The rest is taken to go as those turns did: its own line gets the same part of them, for like work.
    let (ahead, class) = line.find(group)?;
    let last = ledger.waiting().length() - (line.groups() - ahead - 1);
    let place = (PLACES * ahead).checked_div(turns_of_line).map_or(last, |before| before + 1);
    let place = place.min(last).max(PLACES + 1);
    layout.overflow += layout.work * (place - PLACES - 1) as f64 / PLACES as f64;
    Some(Forecast { place, start: layout.start_of(&Claim::of(ledger, line, group, class)?, &draft, now) })
}

/// The latest that a job starts for which others are being evicted: when their grace runs out.
pub(super) fn once_cleared(ledger: &Ledger, job: &Job, now: Timestamp) -> Option<Timestamp> {
    let nodes =
        ledger.promised().filter(|(it, _)| it.group.job == job.id).filter_map(|(it, _)| ledger.node(it.node));
    let running = nodes.flat_map(|node| node.lanes.values()).flat_map(|lane| lane.running());
    let victims = running.filter(|running| running.evicted_for.is_some()).map(|victim| victim.group());
    let graces =
        victims.filter_map(|group| Some(ledger.job(group.job)?.group_spec(group.number).grace_period()));
    Some(now + graces.max()?.min(limits::EVICTION_GRACE))
}

/// When enough of its queue's running work is planned to have ended for the limits to let a claim in.
fn limit_lifts(draft: &Draft<'_>, claim: &Claim<'_>, now: Timestamp) -> Timestamp {
    let (ledger, account, least) = (draft.ledger, claim.class.account, claim.least());
    if Draft::new(ledger).allowance(account, &least).is_ok() {
        return now;
    }
    let lanes = ledger
        .nodes()
        .flat_map(|(_, node)| node.lanes.values())
        .filter(|lane| lane.class.account.queue == account.queue);
    let (mut all, mut own) = (Vec::new(), Vec::new());
    for (lane, running) in lanes.flat_map(|lane| lane.running().map(move |running| (lane, running))) {
        let Some(job) = ledger.job(running.group().job) else { continue };
        let holding =
            (crate::estimate::end(ledger, job, running.group().number, running.since, now), &lane.each, 1);
        all.push(holding);
        own.extend((lane.class.account == account).then_some(holding));
    }
    let (all, own) = (Timeline::of(now, all), Timeline::of(now, own));
    let is_allowed = |&time: &Timestamp| {
        let [all, own] = [&all, &own].map(|timeline| timeline.peak(time, Span(0)));
        ledger
            .queue(account.queue)
            .allowance(&least, |resource| (all.get(resource), own.get(resource)))
            .is_ok()
    };
    all.changes().find(is_allowed).unwrap_or(now)
}

impl<'a> Layout<'a> {
    fn of(ledger: &'a Ledger, now: Timestamp) -> Self {
        let open = ledger.nodes().filter(|(_, node)| node.is_open());
        let nodes: BTreeMap<_, _> =
            open.map(|(id, node)| (id, (node, timeline(ledger, node, now)))).collect();
        Self { ledger, steps_left: STEPS + STEPS_PER_NODE * nodes.len(), nodes, work: 0.0, overflow: 0.0 }
    }

    /// When a claim starts that comes after all this.
    fn start_of(&mut self, claim: &Claim<'_>, draft: &Draft<'_>, now: Timestamp) -> Option<Timestamp> {
        if crate::never_fits(self.ledger, claim.job, claim.group.number).is_some() {
            return None;
        }
        let (room, _) = self.earliest(claim, &Part::all_of(claim.job, claim.group.number))?;
        let start = room.max(limit_lifts(draft, claim, now)) + Span(self.overflow as u64);
        (start - now < FURTHEST).then_some(start)
    }

    fn earliest(
        &mut self,
        claim: &Claim<'_>,
        parts: &[Part],
    ) -> Option<(Timestamp, Vec<muster_ledger::Placement>)> {
        let nodes: Vec<_> = self.nodes.iter().map(|(&id, (node, timeline))| (id, *node, timeline)).collect();
        let steps: usize = nodes.iter().map(|(.., timeline)| timeline.changes().count()).sum();
        self.steps_left = self.steps_left.saturating_sub(steps + 1);
        if claim.is_service() {
            let (start, layout) = crate::service::earliest(self.ledger, claim.job, claim.length(), &nodes)?;
            return Some((
                start,
                Deployment { job: claim.job.id, plots: layout.plots, victims: Victims::new() }.placements(),
            ));
        }
        earliest(parts, claim.length(), &nodes)
    }

    /// Lays out so many `waves` of a claim's tasks, and returns how many tasks that was.
    fn lay(&mut self, claim: &Claim<'_>, waves: u32) -> u32 {
        let length = claim.length();
        let share = claim.least().share_of(self.ledger.capacity());
        let at_once = if share > 0.0 { (1.0 / share) as u32 } else { 0 };
        let starts = if claim.is_one_piece() { 1 } else { claim.tasks }.min(at_once.saturating_mul(waves));
        self.work += f64::from(starts) * share * length.0 as f64;
        let parts = (self.steps_left > 0).then(|| Part::all_of(claim.job, claim.group.number));
        for laid in 0..starts {
            let Some(parts) = parts.as_ref().filter(|_| self.steps_left > 0) else {
                self.overflow += f64::from(starts - laid) * share * length.0 as f64;
                break;
            };
            let Some((start, placements)) = self.earliest(claim, parts) else { return laid };
            for placement in placements {
                let part = parts.iter().find(|part| part.group == placement.group);
                if let Some((part, (node, timeline))) = part.zip(self.nodes.get_mut(&placement.node)) {
                    timeline.hold(start..start + length, node.charge(&part.class.shape), placement.tasks);
                }
            }
        }
        starts
    }
}
