//! What a change to a trial brings about, for the ledger to carry out.

use muster_model::{NodeId, Rules, Span, Ticket, Verdict};

use super::{Outcome, Run, Stage, Trial};

/// What a change to a trial has brought about.
pub(crate) struct Consequences {
    /// Its outcome, if that is new.
    pub outcome: Option<Outcome>,
    /// Its outcome and its last attempt's number, if it is over.
    pub end: Option<(Outcome, u32)>,
    pub accepted: Option<u32>,
    /// The results whose verdicts are new.
    pub judged: Vec<Run>,
    /// The tickets to stop, and those to ask back unless they have started.
    pub dismissed: Vec<(NodeId, Ticket)>,
    pub spare: Vec<(NodeId, Ticket)>,
    /// The shortest time that an agreeing result took. No host can raise it by lying.
    pub ran: Span,
    pub last: Option<Run>,
}

/// Makes a change, and works out what follows. Also returns whether disagreement has added a replica.
pub(crate) fn weigh(
    trial: &mut Trial,
    rules: &Rules<'_>,
    change: impl FnOnce(&mut Trial, &Rules<'_>),
) -> (Consequences, bool) {
    let tickets = |trial: &Trial, stage| {
        Vec::from_iter(trial.runs.iter().filter(|run| run.stage == stage).map(|run| (run.node, run.ticket)))
    };
    let (had_outcome, was_dismissed) = (trial.outcome.is_some(), tickets(trial, Stage::Dismissed));
    change(trial, rules);
    trial.is_alone &= matches!(trial.runs[..], [Run { stage: Stage::Out | Stage::Gave(..), .. }]);
    let has_disagreed = trial.weigh(rules);
    let judged = trial.pronounce(rules).into_iter().filter_map(|number| trial.run(number).cloned()).collect();
    let mut dismissed = tickets(trial, Stage::Dismissed);
    dismissed.retain(|ticket| !was_dismissed.contains(ticket));
    let outcome = trial.outcome.filter(|_| !had_outcome);
    let lengths = trial.runs.iter().filter_map(|run| match run.stage {
        Stage::Gave(_, ran, Verdict::Valid | Verdict::Trusted) => Some(ran),
        _ => None,
    });
    let consequences = Consequences {
        end: trial.outcome.filter(|_| trial.is_over(rules)).map(|outcome| (outcome, trial.numbered)),
        accepted: trial.accepted(),
        spare: if outcome.is_some() { tickets(trial, Stage::Out) } else { Vec::new() },
        ran: lengths.min().unwrap_or_default(),
        last: trial.replicas().last().filter(|_| matches!(outcome, Some(Outcome::Failed(_)))).cloned(),
        outcome,
        judged,
        dismissed,
    };
    (consequences, has_disagreed)
}
