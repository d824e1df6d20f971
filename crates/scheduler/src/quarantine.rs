//! Closes nodes that keep dropping out or failing tasks, and opens them again.

use std::collections::BTreeSet;

use muster_ledger::{Command, Node, Presence, Quarantine};
use muster_model::{NodeId, Span};

use crate::{round::Round, vacancies::Vacancies};

/// When a node that keeps dropping out is quarantined, and for how long any node is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QuarantineRules {
    /// This many broken connections,
    pub absences: usize,
    /// within this time.
    pub window: Span,
    /// How long a quarantine lasts. With 0 there is none.
    pub length: Span,
}

impl Default for QuarantineRules {
    fn default() -> Self {
        Self { absences: 3, window: Span::seconds(300), length: Span::seconds(1_800) }
    }
}

pub(crate) fn admit(
    round: &mut Round<'_>,
    vacancies: &mut Vacancies,
    rules: &QuarantineRules,
    changed: &BTreeSet<NodeId>,
) {
    let (ledger, now) = (round.ledger, round.now);
    let nodes = changed.iter().filter_map(|&id| Some((id, ledger.node(id)?)));
    for (id, node) in nodes.filter(|(_, node)| node.quarantine.is_none() && rules.length > Span(0)) {
        let absences = node.health.absences.iter().filter(|&&time| now - time <= rules.window).count();
        let reason = if node.health.proven_faulty {
            format!(
                "it failed {} tasks in a row, of a job that then succeeded elsewhere",
                node.health.strikes
            )
        } else if absences >= rules.absences {
            format!("it dropped out {absences} times within {}", rules.window)
        } else {
            continue;
        };
        round.commands.push(Command::Quarantine(id, Some(Quarantine { until: now + rules.length, reason })));
        vacancies.close(id);
        round.touched.push(id);
    }
}

/// Opens the nodes whose time is up, and one more if waiting work needs it. The next round sees
/// whether that was enough.
pub(crate) fn release(round: &mut Round<'_>, vacancies: &mut Vacancies) {
    let mut needed: Option<(&str, NodeId)> = None;
    for (id, node) in round.ledger.quarantined() {
        match node.quarantine.as_ref().map(|quarantine| quarantine.until).filter(|&until| until > round.now) {
            Some(until) => round.wake_by(until),
            None => {
                round.commands.push(Command::Quarantine(id, None));
                continue;
            }
        }
        if needed.is_none_or(|(name, _)| node.name() < name) && is_needed(round, vacancies, id, node) {
            needed = Some((node.name(), id));
        }
    }
    round.commands.extend(needed.map(|(_, id)| Command::Quarantine(id, None)));
}

/// A node that only drops out is better than none. One that fails tasks would eat the backlog, so
/// for a user whom it has failed it is let out only if no other node could ever do.
fn is_needed(round: &Round<'_>, vacancies: &mut Vacancies, id: NodeId, node: &Node) -> bool {
    let is_there = node.presence == Presence::Connected && !node.draining;
    is_there
        && round.blocked.iter().map(|turn| &turn.claim).any(|claim| {
            let fits = node.admits(claim.class).is_ok()
                && node.holds(&claim.class.shape, round.draft.room(id, node)).is_ok()
                && round.draft.allowance(claim.class.account, &claim.least()).is_ok();
            let could_start = || crate::never_fits(round.ledger, claim.job, claim.group.number).is_none();
            let has_failed_it = node.health.proven_faulty && node.health.let_down.contains(&claim.job.owner);
            fits && (!has_failed_it || round.is_hopeless(vacancies, claim)) && could_start()
        })
}
