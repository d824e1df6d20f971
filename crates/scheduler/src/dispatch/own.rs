//! A dispatched group's turn on the cluster's own nodes.

use muster_ledger::{Class, Intake, Misfit, Node, Placement};
use muster_model::{Cpus, NodeId};

use super::Tray;
use crate::{
    allocate::quota,
    claim::Claim,
    evict,
    round::Round,
    turns::{Outcome, Turn},
    vacancies::Vacancies,
};

/// Starts replicas of the claim's class, each on the fullest node that may have it.
pub(crate) fn take_turn<'a>(round: &mut Round<'a>, vacancies: &mut Vacancies, turn: &Turn<'a>) -> Outcome {
    let (ledger, class) = (round.ledger, &**turn.claim.class);
    let Some(shelf @ (class, _)) = ledger.shelf(class) else { return Outcome::Blocked };
    let mut tray = round.trays.remove(class).unwrap_or_else(|| Tray::of(shelf));
    let mut sought = class.clone();
    let app = class.terms.as_ref().and_then(|terms| terms.app.as_deref());
    if app.is_some_and(|app| ledger.app(app).is_ok_and(|app| app.is_background)) {
        sought.shape.request.cpus = Cpus(0);
    }
    if vacancies.with_room(ledger, &sought).next().is_some() {
        round.plan_blocked(vacancies);
    }

    let (wanted, mut placed, mut refusals, mut used) = (quota(round, turn), 0, 0, Vec::new());
    let mut is_choosy = false;
    for (id, node) in vacancies.with_room(ledger, &sought).filter_map(|id| Some((id, ledger.node(id)?))) {
        let (tasks, misfit) = fill(round, &mut tray, turn, (id, node), wanted - placed);
        is_choosy |= misfit.is_some_and(|misfit| misfit.is_about_replicas());
        placed += tasks;
        if tasks > 0 {
            used.push((id, node));
        } else {
            round.effort.spend(1);
            refusals += 1;
        }
        if placed == wanted || tray.is_empty() || round.is_full() || !round.effort.allows_retry(refusals) {
            break;
        }
    }
    used.into_iter().for_each(|(id, node)| vacancies.set_free(id, &round.draft.room(id, node).free));
    let is_spent = tray.is_empty();
    round.trays.insert(class, tray);
    match placed {
        0 if is_choosy || is_spent => Outcome::Blocked,
        0 => wait(round, vacancies, turn, app.is_none()),
        placed => Outcome::Placed(placed),
    }
}

/// Gives one node up to `most` replicas. Returns how many, and why no more.
fn fill<'a>(
    round: &mut Round<'a>,
    tray: &mut Tray<'a>,
    turn: &Turn<'a>,
    (id, node): (NodeId, &'a Node),
    most: u32,
) -> (u32, Option<Misfit<'a>>) {
    let ledger = round.ledger;
    let mut intake = Intake::of(ledger, id, node, round.now);
    intake.room = round.usable(turn, id, node);
    for placed in 0..most {
        let offer = match tray.offer(ledger, &intake) {
            Ok(offer) => offer,
            Err(misfit) => return (placed, misfit),
        };
        let class = Class { shape: offer.place.shape.clone(), ..tray.class.clone() };
        let allowed = round.draft.allowance(class.account, &class.shape.request).ok();
        let Some(job) = allowed.and(ledger.job(offer.group.job)) else { return (placed, None) };
        intake.take(&offer.place);
        round.allocate(job, &class, node, Placement { node: id, group: offer.group, tasks: 1 });
        round.propose_dispatch(id, offer.group, tray.take(&offer));
    }
    (most, None)
}

/// Room is kept or cleared only for tasks that any node which has it would take: fresh ones, of no app.
fn wait<'a>(round: &mut Round<'a>, vacancies: &mut Vacancies, turn: &Turn<'a>, is_plain: bool) -> Outcome {
    let Claim { job, group, class, .. } = turn.claim;
    let compares = class.terms.as_ref().is_some_and(|terms| terms.compares);
    let fresh = if is_plain && !compares { job.fresh(group.number) } else { 0 };
    let of_fresh = Turn { claim: Claim { tasks: fresh, ..turn.claim }, ..*turn };
    if fresh > 0 && evict::make_room(round, vacancies, &of_fresh).is_some() {
        return Outcome::Placed(turn.claim.tasks);
    }
    round.block(if fresh > 0 { of_fresh } else { *turn }, fresh > 0);
    Outcome::Blocked
}
