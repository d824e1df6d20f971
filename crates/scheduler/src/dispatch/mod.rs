//! Gives out replicas: the tasks of apps, those for volunteers, and verified ones.
//!
//! The cluster's `own` nodes get them at their claim's turn, like any other work. Volunteers' hosts are
//! no part of that round. Each that wants work is served from the `menu`, in the owners' ranking and then
//! in the order of dispatch. Both take from the same `tray`s, so nothing is proposed twice.

mod menu;
mod own;
mod tray;

use std::collections::{BTreeMap, BTreeSet};

use muster_ledger::{Class, Command, Dispatch, Intake, Ledger, Misfit, Pick};
use muster_model::{Digest, GroupId, NodeId, Timestamp};

use self::menu::Menu;
pub(crate) use self::{own::take_turn, tray::Tray};
use crate::{pace::Pace, round::Round};

/// As for other commands. What is left waits for the next round, which follows at once.
const DISPATCHES_PER_ROUND: usize = 1_024;

/// What the scheduler keeps of volunteers' hosts between rounds.
#[derive(Debug, Default)]
pub(crate) struct Dispatcher {
    /// Hosts that have changed, and have yet to be served.
    eager: BTreeSet<NodeId>,
    /// The one that was served last, so that each is served in turn.
    cursor: NodeId,
    /// Hosts that would have taken more, with the ledger's count of restocks when they were last served.
    hungry: BTreeMap<NodeId, u64>,
    /// The same, those that have seen least first.
    stalest: BTreeSet<(u64, NodeId)>,
    /// Hosts that get nothing before these times.
    resting: BTreeSet<(Timestamp, NodeId)>,
    /// Classes that some host could not take.
    overlooked: BTreeSet<Class>,
    pace: Pace,
}

/// Draws that no host can foresee, for deciding which results are checked.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Dice {
    pub seed: Digest,
    pub thrown: u64,
}

impl Dice {
    fn throw(&mut self) -> u64 {
        self.thrown += 1;
        let Digest(hash) = Digest::of(&[&self.seed.0[..], &self.thrown.to_be_bytes()].concat());
        u128::from_be_bytes(hash) as u64
    }
}

impl Dispatcher {
    /// Has these hosts served at the next round.
    pub fn notice(&mut self, hosts: impl Iterator<Item = NodeId>) {
        self.eager.extend(hosts);
    }

    /// Proposes what is due to expire, and work for the hosts that want some.
    pub fn attend(&mut self, round: &mut Round<'_>) {
        let (ledger, now) = (round.ledger, round.now);
        match ledger.next_expiry() {
            Some(due) if due <= now => round.commands.push(Command::Expire),
            due => due.into_iter().for_each(|due| round.wake_by(due)),
        }
        self.eager.extend(self.resting.extract_if(..=(now, NodeId(u32::MAX)), |_| true).map(|(_, id)| id));
        if !self.eager.is_empty() || self.next_hungry(ledger).is_some() {
            self.serve(round);
        }
        self.resting.first().into_iter().for_each(|&(until, _)| round.wake_by(until));
    }

    fn serve(&mut self, round: &mut Round<'_>) {
        let (mut menu, mut effort) = (Menu::of(round, &self.overlooked), self.pace.effort(round.now));
        let most = round.commands.len() + DISPATCHES_PER_ROUND;
        while round.commands.len() < most
            && let Some(id) = self.take_eager()
        {
            self.serve_host(round, &mut menu, id);
        }
        // Nothing tells which hungry hosts new work would suit, so looking in vain is paced.
        while round.commands.len() < most
            && !(effort.is_exhausted() || menu.is_empty())
            && let Some(id) = self.next_hungry(round.ledger)
        {
            if !self.serve_host(round, &mut menu, id) {
                effort.spend(menu.len());
            }
        }
        let resumes = self.pace.spent(&effort, round.now);
        if effort.is_exhausted() {
            round.wake_by(resumes.unwrap_or(round.now));
        }
        menu.remember_overlooked(&mut self.overlooked);
    }

    fn take_eager(&mut self) -> Option<NodeId> {
        self.cursor = *self.eager.range(self.cursor..).next().or(self.eager.first())?;
        self.eager.take(&self.cursor)
    }

    /// A hungry host that has not seen all that there is.
    fn next_hungry(&self, ledger: &Ledger) -> Option<NodeId> {
        self.stalest.first().filter(|&&(seen, _)| seen < ledger.restocks()).map(|&(_, id)| id)
    }

    /// Returns whether the host is given anything.
    fn serve_host<'a>(&mut self, round: &mut Round<'a>, menu: &mut Menu<'a>, id: NodeId) -> bool {
        let ledger = round.ledger;
        if let Some(seen) = self.hungry.remove(&id) {
            self.stalest.remove(&(seen, id));
        }
        let Some(node) = ledger.node(id).filter(|node| node.is_open()) else { return false };
        let (mut intake, mut is_fed) = (Intake::of(ledger, id, node, round.now), false);
        while intake.check_open().is_ok()
            && let Some((group, pick)) = menu.take_best(ledger, &mut intake)
        {
            round.propose_dispatch(id, group, pick);
            is_fed = true;
        }
        match intake.check_open() {
            Err(Misfit::Resting(until)) => drop(self.resting.insert((until, id))),
            // One that is full may still take a task that needs no cpu.
            Ok(()) if !intake.is_sated() || ledger.apps().any(|(_, app)| app.is_background) => {
                self.hungry.insert(id, ledger.restocks());
                self.stalest.insert((ledger.restocks(), id));
            }
            _ => {}
        }
        is_fed
    }
}

impl Round<'_> {
    /// Proposes one replica, as part of the last proposal if it can be.
    fn propose_dispatch(&mut self, node: NodeId, group: GroupId, pick: Pick) {
        if let Some(Command::Dispatch(last)) = self.commands.last_mut()
            && (last.node, last.group) == (node, group)
        {
            match (&mut last.pick, &pick) {
                (Pick::Fresh(tasks), Pick::Fresh(more)) => return *tasks += more,
                (Pick::Replicas(tasks), Pick::Replicas(more)) => return tasks.extend(more),
                _ => {}
            }
        }
        let job = self.ledger.job(group.job).filter(|_| matches!(pick, Pick::Fresh(_)));
        let draw =
            job.filter(|job| job.group_spec(group.number).rules().is_adaptive).map(|_| self.dice.throw());
        self.commands.push(Command::Dispatch(Dispatch { node, group, pick, draw }));
    }
}
