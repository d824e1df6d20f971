//! A node's members at their barriers. They are reported together, so that the leader hears from
//! each node and not from each member.

use std::collections::BTreeMap;

use muster_model::{
    Span,
    gang::{Barrier, Deed, Ranks},
    wire::Uptime,
};

/// How long arrivals wait for the node's other members before they are reported anyway.
const GATHERING: Span = Span::millis(40);

#[derive(Debug, Default)]
pub(super) struct Barriers {
    /// How often each has been passed.
    passed: BTreeMap<Barrier, u64>,
    /// The node's arrivals at the next round of each.
    open: BTreeMap<Barrier, Arrivals>,
    /// The round at which each member last arrived, until it has been told of passing it.
    unheard: BTreeMap<(u32, Barrier), u64>,
}

#[derive(Debug, Default)]
struct Arrivals {
    ranks: Ranks,
    /// When to report them, if the leader has not heard of all.
    due: Option<Uptime>,
    asks_who_is_missing: bool,
}

impl Barriers {
    pub fn passed(&self, barrier: &Barrier) -> u64 {
        self.passed.get(barrier).copied().unwrap_or(0)
    }

    /// A member that gave up waiting and asks again means the same round, even if that is over by now.
    pub fn next_round(&self, rank: u32, barrier: &Barrier) -> u64 {
        self.unheard.get(&(rank, barrier.clone())).copied().unwrap_or_else(|| self.passed(barrier) + 1)
    }

    /// A member arrives at the next round, at which `expected` of the node's are due in all.
    pub fn arrive(&mut self, rank: u32, barrier: &Barrier, expected: impl FnOnce() -> u32, now: Uptime) {
        if self.open.get(barrier).is_some_and(|arrivals| arrivals.ranks.contains(rank)) {
            return;
        }
        self.unheard.insert((rank, barrier.clone()), self.passed(barrier) + 1);
        let arrivals = self.open.entry(barrier.clone()).or_default();
        arrivals.ranks.insert(rank..rank + 1);
        let is_complete = arrivals.ranks.len() == expected();
        arrivals.due =
            if is_complete { Some(now) } else { arrivals.due.or(Some(Uptime(now.0 + GATHERING.0))) };
    }

    /// A member has been told that it passed `round`.
    pub fn heard(&mut self, rank: u32, barrier: &Barrier, round: u64) {
        let key = (rank, barrier.clone());
        if self.unheard.get(&key) == Some(&round) {
            self.unheard.remove(&key);
        }
    }

    pub fn pass(&mut self, barrier: Barrier, rounds: u64) {
        if rounds > self.passed(&barrier) {
            self.open.remove(&barrier);
            self.passed.insert(barrier, rounds);
        }
    }

    /// The ledger has dropped the arrivals at a barrier that cannot be passed.
    pub fn abandon(&mut self, barrier: &Barrier) {
        for rank in self.open.remove(barrier).unwrap_or_default().ranks.iter() {
            self.unheard.remove(&(rank, barrier.clone()));
        }
    }

    pub fn ask_who_is_missing(&mut self, barrier: &Barrier) {
        if let Some(arrivals) = self.open.get_mut(barrier) {
            (arrivals.due, arrivals.asks_who_is_missing) = (Some(Uptime(0)), true);
        }
    }

    /// Has what the leader has not heard reported at once.
    pub fn hurry(&mut self) {
        self.open.values_mut().for_each(|arrivals| arrivals.due = arrivals.due.and(Some(Uptime(0))));
    }

    /// Has everything reported again.
    pub fn start_over(&mut self) {
        self.open.values_mut().for_each(|arrivals| arrivals.due = Some(Uptime(0)));
    }

    pub fn deadline(&self) -> Option<Uptime> {
        self.open.values().filter_map(|arrivals| arrivals.due).min()
    }

    /// Adds the reports that are due to `deeds`.
    pub fn report(&mut self, now: Uptime, deeds: &mut Vec<Deed>) {
        for (barrier, arrivals) in &mut self.open {
            if arrivals.due.take_if(|due| *due <= now).is_some() {
                let round = self.passed.get(barrier).unwrap_or(&0) + 1;
                deeds.push(Deed::Arrive(barrier.clone(), round, arrivals.ranks.clone()));
                if std::mem::take(&mut arrivals.asks_who_is_missing) {
                    deeds.push(Deed::AskWhoIsMissing(barrier.clone()));
                }
            }
        }
    }
}
