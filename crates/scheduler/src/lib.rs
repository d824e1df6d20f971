//! Muster's policy: it reads the ledger and proposes commands, which the ledger checks again.
//!
//! In a *round*, each `booking` first gets what it was promised. Then waiting groups take `turns`
//! in the order of their `rank`, each as a `claim`:
//! 1. `allocate` starts what fits in the `vacancies`, a `gang` or a `service` whole or not at all;
//! 2. what does not fit may `evict`, if it has the right, or else is blocked;
//! 3. `backfill` plans the best blocked claims on the timeline, by each task's `estimate`d length,
//!    and keeps later ones out of their way.
//!
//! Then `successors` are queued behind short tasks or asked back, and nodes enter or leave
//! `quarantine`, and last comes the `dispatch` to volunteers' hosts. [`why`] plays the same round to explain it.
//!
//! All that the scheduler keeps between rounds follows from the ledger or only saves work, so a new
//! leader starts with a new one.

mod allocate;
mod backfill;
mod booking;
mod claim;
mod dispatch;
mod estimate;
mod evict;
mod gang;
mod pace;
mod quarantine;
mod rank;
mod round;
mod service;
mod successors;
mod turns;
mod vacancies;
mod why;

use std::collections::{BTreeMap, BTreeSet};

use muster_ledger::{Command, Ledger};
use muster_model::{GroupId, NodeId, Timestamp};

use crate::{
    booking::Keeper,
    dispatch::{Dice, Dispatcher},
    pace::Pace,
    round::Round,
    vacancies::Vacancies,
};
pub use crate::{
    booking::{Admission, Planner, Request, admit, scale},
    quarantine::QuarantineRules,
    rank::{Policy, usage_share},
    why::{never_fits, overrun, why, why_node},
};

/// The scheduler of one leader.
#[derive(Debug)]
pub struct Scheduler {
    policy: Policy,
    quarantine: QuarantineRules,
    vacancies: Vacancies,
    /// The nodes that the last round's plans were on, so that a node being drained stays chosen.
    planned: BTreeMap<GroupId, Vec<NodeId>>,
    /// Nodes that the last round changed in `vacancies`, ahead of the ledger.
    touched: Vec<NodeId>,
    pace: Pace,
    keeper: Keeper,
    dispatcher: Dispatcher,
    dice: Dice,
    wake_at: Option<Timestamp>,
}

impl Scheduler {
    /// A scheduler that knows the nodes as they are in `ledger`.
    pub fn new(ledger: &Ledger, policy: Policy, quarantine: QuarantineRules) -> Self {
        let (planned, touched, pace, keeper, dice) = Default::default();
        let mut dispatcher = Dispatcher::default();
        dispatcher.notice(ledger.hosts().map(|(id, _)| id));
        Self {
            policy,
            quarantine,
            vacancies: Vacancies::of(ledger),
            planned,
            touched,
            pace,
            keeper,
            dispatcher,
            dice,
            wake_at: None,
        }
    }

    /// Has spot checks drawn from `seed`, which must be secret if any host may lie.
    pub fn draw_from(&mut self, seed: muster_model::Digest) {
        self.dice = Dice { seed, thrown: 0 };
    }

    /// Decides what should happen next. `changed` names the nodes that have changed since the last
    /// round, all of whose proposals must have been applied.
    pub fn schedule(&mut self, ledger: &Ledger, now: Timestamp, changed: &BTreeSet<NodeId>) -> Vec<Command> {
        self.dispatcher.notice(changed.range(NodeId::FIRST_HOST..).copied());
        let has_hosts = changed.last().is_some_and(|id| id.is_host());
        let own = has_hosts.then(|| changed.range(..NodeId::FIRST_HOST).copied().collect());
        let changed = own.as_ref().unwrap_or(changed);
        let unchanged = self.touched.drain(..).filter(|id| !changed.contains(id));
        unchanged.chain(changed.iter().copied()).for_each(|id| self.vacancies.refresh(ledger, id));

        let now = now.max(ledger.time());
        let planned = std::mem::take(&mut self.planned);
        let mut round = Round::new(ledger, now, self.policy, self.pace.effort(now), planned);
        round.dice = self.dice;
        quarantine::admit(&mut round, &mut self.vacancies, &self.quarantine, changed);
        self.keeper.attend(&mut round, &mut self.vacancies);
        // What may be lent is known once bookings have moved, and the next round follows at once.
        if !round.promises.has_rearranged {
            allocate::in_turn(&mut round, &mut self.vacancies, |_| false);
        }
        successors::top_up(&mut round, &mut self.vacancies, changed);
        successors::recall_misplaced(&mut round, &self.vacancies);
        quarantine::release(&mut round, &mut self.vacancies);
        self.dispatcher.attend(&mut round);
        self.dice = round.dice;

        let wake_at = [self.pace.spent(&round.effort, now), round.wake_at];
        self.wake_at = wake_at.into_iter().flatten().min();
        (self.planned, self.touched) = (round.plans.into_nodes(), round.touched);
        round.commands
    }

    /// When a round is due even if the ledger does not change.
    pub fn wake_at(&self) -> Option<Timestamp> {
        self.wake_at
    }
}
