//! Bounds the work of a round, so that a decision costs the same under any backlog.
//!
//! A *quick* round gives up once it has looked in vain for a while. If it had to, a *thorough* one
//! follows, as soon as the last thorough one has been paid for by a pause.

use muster_model::{Span, Timestamp};

/// What a round may look at in vain: claims, nodes, and lanes on timelines.
const QUICK: u64 = 256;
const THOROUGH: u64 = 100_000;
/// The nodes that may refuse one claim in a quick round.
const QUICK_REFUSALS: u32 = 2;
/// A round may look at this many more for each placement.
const EARNED: u64 = 8;
/// The pause for each that a thorough round looked at: some twenty times what it cost.
const PAUSE_FOR_EACH: Span = Span(10);
/// The least pause after proposing an eviction, in case the ledger refuses it.
const PAUSE_AFTER_EVICTING: u64 = 2_000;

#[derive(Debug, Default)]
pub(crate) struct Pace {
    next_thorough: Timestamp,
}

/// The work of one round.
#[derive(Debug)]
pub(crate) struct Effort {
    is_thorough: bool,
    allowed: u64,
    spent: u64,
    /// Whether anything was left for a thorough round.
    has_skimped: bool,
}

impl Pace {
    pub fn effort(&self, now: Timestamp) -> Effort {
        let quick = Effort { is_thorough: false, allowed: QUICK, ..Effort::thorough() };
        if now >= self.next_thorough { Effort::thorough() } else { quick }
    }

    /// Notes a round's work, and returns when to make up for what it left.
    pub fn spent(&mut self, effort: &Effort, now: Timestamp) -> Option<Timestamp> {
        if effort.is_thorough {
            self.next_thorough = now + Span(effort.spent.saturating_sub(QUICK) * PAUSE_FOR_EACH.0);
        }
        (!effort.is_thorough && (effort.has_skimped || effort.is_exhausted())).then_some(self.next_thorough)
    }
}

impl Effort {
    pub fn thorough() -> Self {
        Self { is_thorough: true, allowed: THOROUGH, spent: 0, has_skimped: false }
    }

    pub fn spend(&mut self, amount: usize) {
        self.spent += amount as u64;
    }

    pub fn note_placement(&mut self) {
        self.allowed += EARNED;
    }

    pub fn note_eviction(&mut self) {
        self.spent = self.spent.max(PAUSE_AFTER_EVICTING);
    }

    pub fn note_skimping(&mut self) {
        self.has_skimped = true;
    }

    pub fn is_thorough(&self) -> bool {
        self.is_thorough
    }

    pub fn is_exhausted(&self) -> bool {
        self.spent > self.allowed
    }

    /// Whether a claim that so many nodes have refused should try another.
    pub fn allows_retry(&mut self, refusals: u32) -> bool {
        !self.is_exhausted() && (refusals < QUICK_REFUSALS || self.allows_survey())
    }

    /// Whether there is time to look at every node. If not, a later round will.
    pub fn allows_survey(&mut self) -> bool {
        self.has_skimped |= !self.is_thorough;
        self.is_thorough
    }
}
