//! A host's track record. All of it is what the ledger saw, and none of it what the host said.

use minicbor::{Decode, Encode};
use muster_model::{Cpus, Span, Timestamp, api::WorkTally, limits};

/// The tasks for each cpu that a new host may hold.
const FULL_QUOTA: u32 = 8;
/// The most that valid results raise that to.
const HIGHEST_QUOTA: u32 = 1_000;
/// Cpus that count for the quota, or a host could claim enough to hold a whole job.
const COUNTED_CPUS: u64 = 256;
/// The streak from which a host is reliable, and trusted if it has never been caught.
const GOOD_STREAK: u32 = 10;
/// However long its streak, one in this many of a host's adaptive tasks is checked.
const RAREST_CHECK: u32 = 20;
/// A host that fails with a quota of one rests for a second, and twice as long each time up to this.
const LONGEST_REST: Span = Span::seconds(600);
/// A typical core may be this many times faster or slower than a host is taken to be.
const SPEED_RANGE: f64 = 100.0;

/// How a host has done with replicas, and so what it is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct TrackRecord {
    /// What it has done.
    #[n(0)]
    pub tally: WorkTally,
    /// How many of its results in a row were valid.
    #[n(1)]
    pub streak: u32,
    #[n(2)]
    quota_per_cpu: u32,
    /// Failures in a row with a quota of one.
    #[n(3)]
    relapses: u32,
    /// It gets no work before this.
    #[n(4)]
    pub resting_until: Timestamp,
    /// How long its recent tasks took, from their turn to their report,
    #[n(5)]
    took: Span,
    /// and how long they were estimated to.
    #[n(6)]
    estimated: Span,
}

impl TrackRecord {
    pub(crate) const NEW: Self = Self {
        tally: WorkTally { valid: 0, trusted: 0, invalid: 0, errors: 0, timeouts: 0, credit: Span(0) },
        streak: 0,
        quota_per_cpu: FULL_QUOTA,
        relapses: 0,
        resting_until: Timestamp(0),
        took: Span(0),
        estimated: Span(0),
    };

    /// How many tasks a volunteer's host with so many `cpus` may hold.
    pub fn quota(&self, cpus: Cpus) -> u32 {
        let cpus = cpus.0.div_ceil(Cpus::ONE.0).clamp(1, COUNTED_CPUS) as u32;
        if self.quota_per_cpu == 1 { 1 } else { (self.quota_per_cpu * cpus).min(limits::TASKS_PER_HOST) }
    }

    /// Whether retries should go to it.
    pub fn is_reliable(&self) -> bool {
        self.streak >= GOOD_STREAK && self.quota_per_cpu >= FULL_QUOTA
    }

    /// One in this many of its adaptive tasks is checked. Each wrong result makes trust dearer for good.
    pub fn checked_one_in(&self) -> u32 {
        let price = self.tally.invalid.saturating_add(1).saturating_pow(2).saturating_mul(GOOD_STREAK.into());
        if u64::from(self.streak) < price { 1 } else { self.streak.min(RAREST_CHECK) }
    }

    /// How fast it returns work, where a typical core that is always on has 1.
    pub fn speed(&self) -> f64 {
        match self.estimated {
            Span(0) => 1.0,
            Span(estimated) => (estimated as f64 / self.took.0 as f64).clamp(1.0 / SPEED_RANGE, SPEED_RANGE),
        }
    }

    /// Sums, since a host that was offline reports a whole buffer at once.
    pub(crate) fn note_length(&mut self, took: Span, estimated: Span) {
        let blend = |Span(old), Span(new): Span| Span((old - old / 32_u64).saturating_add(new));
        (self.took, self.estimated) = (blend(self.took, took), blend(self.estimated, estimated));
    }

    pub(crate) fn note(&mut self, deed: Deed, now: Timestamp) {
        deed.count_in(&mut self.tally);
        let (quota, capped) = (self.quota_per_cpu, self.quota_per_cpu.min(FULL_QUOTA));
        self.quota_per_cpu = match deed {
            Deed::Valid(_) | Deed::Trusted(_) if quota < FULL_QUOTA => FULL_QUOTA.min(2 * quota),
            Deed::Valid(_) | Deed::Trusted(_) => HIGHEST_QUOTA.min(quota + 1),
            Deed::Invalid => (capped / 2).max(1),
            Deed::Error | Deed::Timeout => (capped - 1).max(1),
        };
        match deed {
            Deed::Valid(_) => (self.streak, self.relapses) = (self.streak.saturating_add(1), 0),
            // Trust is earned only by comparison.
            Deed::Trusted(_) => self.relapses = 0,
            Deed::Invalid | Deed::Error | Deed::Timeout => self.streak = 0,
        }
        // One that is overdue is held up by its task already, and may have lost a whole buffer at once.
        if quota == 1 && matches!(deed, Deed::Invalid | Deed::Error) && now >= self.resting_until {
            self.resting_until = now + Span::seconds(1 << self.relapses.min(16)).min(LONGEST_REST);
            self.relapses = self.relapses.saturating_add(1);
        }
    }
}

/// What goes on a host's record. A good result comes with its credit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Deed {
    Valid(Span),
    Trusted(Span),
    Invalid,
    Error,
    Timeout,
}

impl Deed {
    pub fn count_in(self, tally: &mut WorkTally) {
        let (count, credit) = match self {
            Self::Valid(credit) => (&mut tally.valid, credit),
            Self::Trusted(credit) => (&mut tally.trusted, credit),
            Self::Invalid => (&mut tally.invalid, Span(0)),
            Self::Error => (&mut tally.errors, Span(0)),
            Self::Timeout => (&mut tally.timeouts, Span(0)),
        };
        *count += 1;
        tally.credit.0 = tally.credit.0.saturating_add(credit.0);
    }
}
