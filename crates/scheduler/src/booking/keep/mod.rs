//! Starts a booking's jobs in what it holds, and takes that back from borrowers in time.
//!
//! Only as much is taken back as the booking's waiting work will use. The rest stays lent.

mod foresight;
mod lending;
mod site;

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
};

use muster_ledger::{
    Booking, Command, Displace, Job, Move, Outlook, Phase, Placement, STOP_MARGIN, Timeline, Victims,
};
use muster_model::{GroupId, JobId, NodeId, Resources, Span, Timestamp, api::ReservationState, limits};

use self::site::{Site, Want};
use super::reseat::{Reseating, are_alike};
use crate::{claim::Part, gang, round::Round, vacancies::Vacancies};

/// How far ahead bookings are looked at: past the longest that an eviction can take.
const LEAD: Span = Span(limits::EVICTION_GRACE.0 + 3 * STOP_MARGIN.0);
/// Waiting groups of one booking that one round may find no room for.
const MISFITS: usize = 64;

/// What one round has set aside for bookings.
#[derive(Debug, Default)]
pub(crate) struct Promises {
    wants: BTreeMap<NodeId, Vec<Want>>,
    /// How many tasks of each group those are for.
    claimed: BTreeMap<GroupId, u32>,
    /// The attempts that are to make way, now or later.
    doomed: Victims,
    /// The most that can be lent on a node across each moment at which waiting work wants it.
    spare: BTreeMap<NodeId, Vec<(Timestamp, Resources)>>,
    /// The jobs that have had tasks started, and so take no turn.
    served: BTreeSet<JobId>,
    /// What waiting work will take back later, once that has been asked.
    recalls: OnceCell<BTreeMap<NodeId, Vec<foresight::Recall>>>,
    pub has_rearranged: bool,
}

/// Serves every booking that has jobs and is active or about to be. A booking looks for idle nodes before
/// it evicts if `may_move` says so.
pub(crate) fn serve(
    round: &mut Round<'_>,
    vacancies: &mut Vacancies,
    mut may_move: impl FnMut(&Booking) -> bool,
) {
    for (time, booking) in moments(round) {
        let mut sites = Site::all_of(round, booking, time);
        let sets = share_out(round, booking, time, &mut sites);
        sites.retain(Site::is_wanted);
        sites.iter_mut().for_each(|site| site.choose_victims(round));
        let is_pressing = sites.iter().any(|site| site.has_victims_due(round.now));
        // On other nodes, work that cannot be evicted might run into a later booking.
        if is_pressing && is_unused(round, booking) && round.ledger.firm_jobs_in(booking).next().is_none() {
            if round.promises.has_rearranged {
                // The next round, which follows at once, will have its turn to move.
                continue;
            }
            if may_move(booking) && move_to_idle_nodes(round, booking) {
                continue;
            }
        }
        if time == round.now && booking.state == ReservationState::Active {
            sets.into_iter().for_each(|(job, set)| start(round, vacancies, job, set));
        }
        sites.into_iter().for_each(|site| site.clear(round));
    }
}

/// Now for each booking that holds anything, and each start of a slot that is near, in order of time.
fn moments<'a>(round: &mut Round<'a>) -> Vec<(Timestamp, &'a Booking)> {
    let (ledger, now) = (round.ledger, round.now);
    if let Some(later) = ledger.bookings_by_due().find(|booking| booking.due > now + LEAD) {
        round.wake_by(Timestamp(later.due.0 - LEAD.0));
    }
    let near = ledger
        .bookings_by_due()
        .take_while(|booking| booking.due <= now + LEAD)
        .chain(ledger.active_bookings());
    let mut moments = BTreeMap::new();
    for booking in near.filter(|it| !it.is_suspended() && ledger.jobs_in(&it.id).next().is_some()) {
        let ahead =
            booking.current_slots().filter(|(during, _)| during.end > now && during.start <= now + LEAD);
        moments.extend(ahead.map(|(during, _)| ((during.start.max(now), booking.accepted), booking)));
    }
    moments.into_iter().map(|((time, _), booking)| (time, booking)).collect()
}

/// Deals the sites out to the booking's waiting groups, oldest first. Returns what would start together.
fn share_out<'a>(
    round: &mut Round<'a>,
    booking: &Booking,
    time: Timestamp,
    sites: &mut [Site<'a>],
) -> Vec<(&'a Job, Vec<Placement>)> {
    let ledger = round.ledger;
    // Once it has begun, a later stage may be for work that waits on an earlier one.
    let counts_blocked = time > round.now && booking.extent(booking.occurrence).start <= round.now;
    let jobs = ledger.jobs_in(&booking.id).filter_map(|id| ledger.job(id).map(|job| &**job));
    let jobs = jobs.filter(|job| job.counts().pending > 0 && job.held.is_none() && !job.promised);
    let groups = jobs.flat_map(|job| {
        (0..if job.gang.is_some() { 1 } else { job.groups.len() as u32 }).map(move |it| (job, it))
    });
    let (mut sets, mut misfits) = (Vec::new(), 0);
    for (job, number) in groups {
        if misfits == MISFITS || sites.iter().all(Site::is_full) {
            break;
        }
        let claimed = round.promises.claimed.get(&GroupId { job: job.id, number }).copied().unwrap_or(0);
        let tasks = waiting(job, number, counts_blocked).saturating_sub(claimed);
        if tasks == 0 {
            continue;
        }
        let parts = Part::all_of(job, number);
        sites.iter_mut().filter(|site| !site.is_full()).for_each(|site| site.open_to(ledger, job, number));
        let set = if job.gang.is_some() {
            seat_gang(job, &parts, sites)
        } else {
            seat_tasks(job, &parts[0], tasks, sites)
        };
        let seated =
            if job.gang.is_some() && !set.is_empty() { tasks } else { set.iter().map(|it| it.tasks).sum() };
        *round.promises.claimed.entry(parts[0].group).or_default() += seated;
        misfits += usize::from(set.is_empty());
        sets.push((job, set));
    }
    sets
}

/// How many of a group's tasks could start if its booking were open.
fn waiting(job: &Job, group: u32, counts_blocked: bool) -> u32 {
    if job.gang.as_ref().is_some_and(|gang| gang.is_under_way()) {
        return 0;
    }
    let progress = &job.groups[group as usize];
    let allowed =
        job.group_spec(group).max_running.unwrap_or(u32::MAX).saturating_sub(progress.count(Phase::Granted));
    allowed
        .min(progress.count(Phase::Ready) + if counts_blocked { progress.count(Phase::Blocked) } else { 0 })
}

/// Seats tasks where nobody need be evicted, and then wherever the booking has room.
fn seat_tasks(job: &Job, part: &Part, mut tasks: u32, sites: &mut [Site<'_>]) -> Vec<Placement> {
    let mut set = Vec::new();
    for evicting in [false, true] {
        for site in sites.iter_mut() {
            let count = site.room_for(&part.class, evicting).min(tasks);
            if count > 0 {
                site.take(job, part, count);
                set.push(part.on(site.id, count));
                tasks -= count;
            }
        }
    }
    set
}

fn seat_gang(job: &Job, parts: &[Part], sites: &mut [Site<'_>]) -> Vec<Placement> {
    let pack = |evicting| {
        let able =
            sites.iter().filter(|site| parts.iter().any(|part| site.room_for(&part.class, evicting) > 0));
        gang::pack(parts, &able.map(|site| site.spot(evicting)).collect::<Vec<_>>())
    };
    let members = |set: &Vec<Placement>| set.iter().map(|it| it.tasks).sum::<u32>();
    // Of two that are as large, the last is taken.
    let set = [pack(true), pack(false)].into_iter().flatten().max_by_key(members).unwrap_or_default();
    for placement in &set {
        let site = sites.iter_mut().find(|site| site.id == placement.node);
        site.into_iter()
            .for_each(|site| site.take(job, &parts[placement.group.number as usize], placement.tasks));
    }
    set
}

/// Starts as much of a set as has room already, and a gang only whole.
fn start<'a>(round: &mut Round<'a>, vacancies: &mut Vacancies, job: &'a Job, mut set: Vec<Placement>) {
    let (ledger, mut trial, wanted) = (round.ledger, BTreeMap::new(), set.clone());
    set.retain_mut(|Placement { node: id, group, tasks }| {
        let Some(node) = ledger.node(*id).filter(|_| vacancies.is_open(*id)) else { return false };
        let (shape, room) = (
            job.group_spec(group.number).shape(),
            trial.entry(*id).or_insert_with(|| round.draft.room(*id, node).clone()),
        );
        *tasks = node.holds(&shape, room).unwrap_or(0).min(*tasks);
        node.take(&shape, *tasks, room);
        *tasks > 0
    });
    if set.is_empty() || job.gang.is_some() && set != wanted {
        return;
    }
    for &placement in &set {
        let Some(node) = ledger.node(placement.node) else { continue };
        round.allocate(job, &job.class(placement.group.number), node, placement);
        vacancies.set_free(placement.node, &round.draft.room(placement.node, node).free);
    }
    match job.gang {
        Some(_) => round.commands.push(Command::PlaceAll(set)),
        None => set.into_iter().for_each(|placement| round.propose(placement)),
    }
    round.promises.served.insert(job.id);
}

fn is_unused(round: &Round<'_>, booking: &Booking) -> bool {
    let runs = |id| round.promises.served.contains(&id) || round.ledger.running(id).next().is_some();
    booking.standing == muster_ledger::Standing::Whole && !round.ledger.jobs_in(&booking.id).any(runs)
}

/// Moves as much of a booking as it can to where nobody need be evicted, and returns whether that was any.
fn move_to_idle_nodes(round: &mut Round<'_>, booking: &Booking) -> bool {
    let ledger = round.ledger;
    let outlook =
        Outlook { replaced: Some(booking), ..Outlook::of(ledger, ledger.calendar(), booking, round.now) };
    let idle =
        Reseating::new(&outlook, booking).stay(Displace::Nothing, Timeline::NEVER).go(Displace::Nothing);
    let slots = idle.stay(Displace::Anything, Timeline::NEVER).into_slots();
    let has_its_node =
        |slot: &muster_ledger::Slot| slot.node.and_then(|id| ledger.node(id)).is_some_and(|it| it.is_open());
    let is_better = slots.iter().all(has_its_node) && !are_alike(&slots, &booking.slots);
    if is_better {
        round.rearrange(vec![Move { id: booking.id.clone(), slots, standing: booking.standing.clone() }]);
    }
    is_better
}

impl Round<'_> {
    /// Proposes moves. A round has one such proposal at most, as each is planned on the ledger alone.
    pub(super) fn rearrange(&mut self, moves: Vec<Move>) {
        if !moves.is_empty() {
            self.commands.push(Command::Rearrange { accepted: self.ledger.bookings_accepted(), moves });
            self.promises.has_rearranged = true;
        }
    }
}

impl Promises {
    /// Whether a job's tasks have been started in its booking, which the lines do not show yet.
    pub fn has_served(&self, job: JobId) -> bool {
        self.served.contains(&job)
    }

    /// Whether room is set aside for any of a job's tasks.
    pub fn has_room_for(&self, job: JobId) -> bool {
        self.claimed.iter().any(|(group, &tasks)| group.job == job && tasks > 0)
    }

    /// Whether a booking's waiting work is about to need a node.
    pub fn wants(&self, node: NodeId) -> bool {
        self.spare.contains_key(&node)
    }

    /// Whether this round has found attempts on a node that must make way.
    pub fn clears(&self, node: NodeId) -> bool {
        self.doomed.contains_key(&node)
    }
}
