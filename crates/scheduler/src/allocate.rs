//! Gives each claim its turn: it starts, makes room by eviction, or is blocked.

use std::collections::BTreeSet;

use muster_ledger::{AccountId, Command, Misfit, Placement};
use muster_model::{NodeId, QueueId, Resource, Resources, UserId};

use crate::{
    claim::{Claim, Part},
    evict,
    gang::{self, Spot},
    rank::{Cover, HOLDING_WEIGHT, Policy, Tier, entitled_tasks},
    round::Round,
    turns::{Outcome, Turn, Turns},
    vacancies::Vacancies,
};

/// A turn may take this part of the cluster, however close its rival, so that a round has few turns.
const LEAST_TURN: f64 = 1.0 / 256.0;

/// The resources of which a better claim waits for more than a limit leaves: in a whole queue, or
/// for one user in it. Later claims keep off them, or narrow ones would hold a wide one back for ever.
#[derive(Debug, Default)]
struct Awaited(Vec<(QueueId, Option<UserId>, String)>);

/// Takes turns until all are done, the round has had enough, or it is the turn that `stops` it.
pub(crate) fn in_turn<'a>(
    round: &mut Round<'a>,
    vacancies: &mut Vacancies,
    stops: impl Fn(&Claim<'_>) -> bool,
) -> Option<Turn<'a>> {
    let is_hasty = !round.effort.is_thorough() && round.policy == Policy::Fair;
    let mut turns = Turns::new(&round.draft, round.policy, round.now, is_hasty);
    let mut awaited = Awaited::default();
    while !round.is_full() && !round.effort.is_exhausted() {
        let Some(turn) = turns.next(&round.draft) else { break };
        if round.promises.has_served(turn.claim.job.id) {
            turns.conclude(Outcome::Placed(turn.claim.tasks));
            continue;
        }
        let is_allowed = awaited.allows(round, &turn.claim);
        if stops(&turn.claim) {
            return is_allowed.then_some(turn);
        }
        if is_allowed && turn.claim.class.terms.is_some() {
            let outcome = crate::dispatch::take_turn(round, vacancies, &turn);
            let has_jumped = matches!(outcome, Outcome::Placed(_)) && turn.rank.tier == Tier::Overdue;
            round.commands.extend(has_jumped.then_some(Command::NoteOverdueStart));
            round.effort.spend(matches!(outcome, Outcome::Blocked).into());
            turns.conclude(outcome);
            continue;
        }
        let placed = match is_allowed {
            false => None,
            true if turn.claim.is_service() => crate::service::start(round, vacancies, &turn),
            true if turn.claim.is_one_piece() => start_gang(round, vacancies, &turn),
            true => start_tasks(round, vacancies, &turn),
        };
        match placed.or_else(|| is_allowed.then(|| evict::make_room(round, vacancies, &turn)).flatten()) {
            Some(tasks) => {
                round.commands.extend((turn.rank.tier == Tier::Overdue).then_some(Command::NoteOverdueStart));
                turns.conclude(Outcome::Placed(tasks));
            }
            None => {
                round.effort.spend(1);
                round.block(turn, is_allowed);
                let is_choosy = is_allowed && !turn.claim.job.shunned.is_empty();
                turns.conclude(if is_choosy { Outcome::PassedOver } else { Outcome::Blocked });
            }
        }
    }
    if turns.is_cut_short {
        round.effort.note_skimping();
    }
    None
}

impl Awaited {
    fn allows(&mut self, round: &Round<'_>, claim: &Claim<'_>) -> bool {
        let account @ AccountId { owner, queue } = claim.class.account;
        let rules = round.ledger.queue(queue);
        if [&rules.limit, &rules.user_limit] == [&Resources::default(); 2] {
            return true;
        }
        let least = claim.least();
        let uses = |name: &str| least.iter().any(|(resource, _)| resource.name() == name);
        if self
            .0
            .iter()
            .any(|(its, user, name)| *its == queue && user.is_none_or(|user| user == owner) && uses(name))
        {
            return false;
        }
        // One that could never start would keep the others waiting for nothing.
        let could_start = || crate::never_fits(round.ledger, claim.job, claim.group.number).is_none();
        let (user, resource): (_, Resource<'_>) = match round.draft.allowance(account, &least) {
            Ok(_) => return !claim.class.shape.whole_node || could_start(),
            Err(_) if !round.ledger.allows_beside_services(account, &least) => return false,
            Err(Misfit::QueueLimit(short)) => (None, short.resource),
            Err(Misfit::UserLimit(short)) => (Some(owner), short.resource),
            Err(_) => return false,
        };
        if could_start() {
            self.0.push((queue, user, resource.name().into()));
        }
        false
    }
}

/// How many tasks may start before the claim would lose its place to the next account.
pub(crate) fn quota(round: &Round<'_>, Turn { claim, rank, rival, standing }: &Turn<'_>) -> u32 {
    let in_tier = match rank.tier {
        Tier::Guaranteed => Cover::of(&round.draft, claim).map_or(1, |cover| cover.tasks),
        Tier::Overdue => 1,
        Tier::Entitled => entitled_tasks(&round.draft, claim),
        Tier::Borrowing => u32::MAX,
    };
    let by_score = rival.and_then(|rival| rank.lead_over(rival)).map_or(u32::MAX, |lead| {
        let weight = if rank.tier == Tier::Guaranteed { 1.0 } else { HOLDING_WEIGHT };
        let each = claim.class.shape.request.share_of(round.ledger.capacity());
        let lead = if standing.would_serve(claim.group) { 0.0 } else { lead };
        ((lead / weight).max(LEAST_TURN) / each).ceil() as u32
    });
    claim.tasks.min(in_tier).min(by_score).max(1)
}

/// Starts tasks of a group, each on the fullest node that it may use. Returns how many, if any.
fn start_tasks<'a>(round: &mut Round<'a>, vacancies: &mut Vacancies, turn: &Turn<'a>) -> Option<u32> {
    let (Claim { job, group, class, .. }, ledger) = (turn.claim, round.ledger);
    vacancies.with_room(ledger, class).next()?;
    round.plan_blocked(vacancies);
    let shunned = shunned(round, vacancies, &turn.claim);
    let (wanted, mut placed, mut refusals, mut used) = (quota(round, turn), 0, 0, Vec::new());
    for id in vacancies.with_room(ledger, class).filter(|id| !shunned.contains(id)) {
        let Some(node) = ledger.node(id) else { continue };
        let fits = round.draft.fit(class, id, node).ok();
        let fits = fits
            .and_then(|fits| Some(fits.min(node.holds(&class.shape, &round.usable(turn, id, node)).ok()?)));
        if let Some(fits) = fits {
            let placement = Placement { node: id, group, tasks: fits.min(wanted - placed) };
            round.allocate(job, class, node, placement);
            round.propose(placement);
            placed += placement.tasks;
            used.push((id, node));
        } else {
            round.effort.spend(1);
            refusals += 1;
        }
        if placed == wanted || round.is_full() || !round.effort.allows_retry(refusals) {
            break;
        }
    }
    used.into_iter().for_each(|(id, node)| vacancies.set_free(id, &round.draft.room(id, node).free));
    (placed > 0).then_some(placed)
}

/// The nodes that have failed a job, unless no other could run it. A gang that cannot keep off them
/// all keeps off the latest.
pub(crate) fn shunned<'a>(round: &Round<'_>, vacancies: &Vacancies, claim: &Claim<'a>) -> &'a [NodeId] {
    let shunned = &claim.job.shunned;
    let has_others = |shunned: &&[NodeId]| {
        let parts = Part::all_of(claim.job, claim.group.number);
        gang::could_ever_start(round.ledger, vacancies, &parts, |id| !shunned.contains(&id))
    };
    let choices = if claim.is_one_piece() { shunned.len() } else { shunned.len().min(1) };
    (0..choices).map(|forgiven| &shunned[forgiven..]).find(has_others).unwrap_or_default()
}

fn start_gang<'a>(round: &mut Round<'a>, vacancies: &mut Vacancies, turn: &Turn<'a>) -> Option<u32> {
    let (job, ledger) = (turn.claim.job, round.ledger);
    if vacancies.free_cpus() < turn.claim.least().cpus {
        return None;
    }
    vacancies.with_room(ledger, turn.claim.class).next()?;
    let mut parts = Part::all_of(job, 0);
    let shunned = shunned(round, vacancies, &turn.claim);
    let mut offered: BTreeSet<_> =
        parts.iter().flat_map(|part| vacancies.with_room(ledger, &part.class)).collect();
    // The ledger can be ahead of the vacancies, which then lack the node that the last member has just
    // left. An elastic gang would restart without it, and stay that small.
    if job.started.is_some() && parts.iter().any(|part| part.most > part.fewest) {
        offered.extend(parts.iter().flat_map(|part| vacancies.emptiest(ledger, &part.class)).flatten());
    }
    offered.retain(|id| !shunned.contains(id));
    let nodes = offered.iter().filter_map(|&id| Some((id, ledger.node(id)?)));
    let mut spots: Vec<_> =
        nodes.map(|(id, node)| Spot { id, node, room: round.draft.room(id, node).clone() }).collect();
    // Plans only take room away, so they are not made for a gang that would not fit anyway.
    let placements = gang::has_room_in_sum(&turn.claim.least(), &spots).then(|| {
        round.plan_blocked(vacancies);
        spots.iter_mut().for_each(|spot| spot.room = round.usable(turn, spot.id, spot.node));
        let allow = |amount: &Resources| round.draft.allowance(job.account(), amount).ok();
        gang::pack_within(ledger, allow, &mut parts, &spots)
    });
    let Some(placements) = placements.flatten() else {
        round.effort.spend(spots.len());
        return None;
    };
    for &placement in &placements {
        let node = ledger.node(placement.node)?;
        round.allocate(job, &parts[placement.group.number as usize].class, node, placement);
        vacancies.set_free(placement.node, &round.draft.room(placement.node, node).free);
    }
    round.commands.push(Command::PlaceAll(placements));
    Some(turn.claim.tasks)
}
