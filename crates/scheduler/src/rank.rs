//! The one ranking of waiting work.
//!
//! The weights were tuned by replaying workload logs; `docs/sharing.md` gives the figures.

use muster_ledger::{AccountId, Draft, Job, Ledger};
use muster_model::{Amount, GroupId, Resource, Resources, Span, Timestamp, UserId};

use crate::claim::Claim;

/// Usage below this part of the cluster counts as none.
const NEGLIGIBLE_USAGE: f64 = 1e-6;
/// Holding the whole cluster now counts as much as e⁴ times the past usage.
pub(crate) const HOLDING_WEIGHT: f64 = 4.0;
const AGE_WEIGHT: f64 = 0.5;
/// After this long an owner's oldest job goes before all but guarantees.
const OVERDUE: Span = Span::seconds(36 * 3_600);
/// But not until this long after the last one started, for each that waits. Otherwise a deep
/// backlog would all be overdue, and order of submission would replace fair shares.
const OVERDUE_SPACING: Span = Span::seconds(360);

/// Nor within this long of anyone's overdue start, or a cluster under heavy load would do little else.
const BETWEEN_OVERDUE_STARTS: Span = Span::seconds(3_600);
/// A drained cluster is dear, so work that is wide enough to need it and fits now gains this much,
/// times the square of its part of the cluster.
const WIDTH_WEIGHT: f64 = 20.0;
/// But only if its owner has used less than this part, an allowance that it earns over a day of waiting.
/// Otherwise an array of wide tasks would keep the cluster to itself.
const WIDE_USAGE: f64 = 0.25;
const WIDE_PATIENCE: Span = Span::seconds(86_400);

/// How waiting work is ordered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Policy {
    /// Guarantees, then queues' shares, then a blend of usage, expected length and age.
    #[default]
    Fair,
    /// Order of submission, with backfill by time limits around the first job that must wait.
    Easy,
}

/// A claim's place in the ranking: the least goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    pub tier: Tier,
    /// In millionths.
    score: i64,
    group: GroupId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Tier {
    Guaranteed,
    Overdue,
    /// Its queue holds less than its share.
    Entitled,
    Borrowing,
}

/// What the ranking needs to know of one account.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Standing {
    policy: Policy,
    now: Timestamp,
    /// The owner's decayed usage, as a part of the cluster.
    pub usage: f64,
    served: Timestamp,
    /// The one group that can be overdue.
    pub oldest: Option<GroupId>,
    waiting: u64,
    may_be_overdue: bool,
}

/// What a user has held on average, older times counting less, as a part of the cluster.
pub fn usage_share(ledger: &Ledger, user: UserId, now: Timestamp) -> f64 {
    let shares = ledger.accounts_of(user).map(|(_, it)| it.holding.average(now).share_of(ledger.capacity()));
    shares.fold(0.0, |sum, share| sum + share)
}

/// The part of a score that ranks owners, by the parts of some capacity that they have held and hold.
fn owners_score(usage: f64, held: f64) -> f64 {
    (usage + NEGLIGIBLE_USAGE).ln() + HOLDING_WEIGHT * held
}

/// An owner's place in the same ranking, measured on what volunteers lend.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Donated {
    usage: f64,
    held: f64,
    /// In millionths. The least goes first.
    pub score: i64,
}

impl Donated {
    pub fn to(ledger: &Ledger, owner: UserId, now: Timestamp) -> Self {
        let holdings = || ledger.accounts_of(owner).map(|(_, account)| &account.donated);
        let usage = holdings().map(|it| it.average(now).share_of(ledger.lent())).sum();
        Self::new(usage, holdings().map(|it| it.held.share_of(ledger.lent())).sum())
    }

    pub fn gain(&mut self, ledger: &Ledger, request: &Resources) {
        *self = Self::new(self.usage, self.held + request.share_of(ledger.lent()));
    }

    fn new(usage: f64, held: f64) -> Self {
        Self { usage, held, score: (owners_score(usage, held) * 1e6) as i64 }
    }
}

impl Rank {
    fn new(tier: Tier, score: f64, group: GroupId) -> Self {
        Self { tier, score: (score * 1e6) as i64, group }
    }

    /// How much better its score is than that of `other`, if they are of one tier.
    pub fn lead_over(self, other: Self) -> Option<f64> {
        (self.tier == other.tier).then(|| other.score.saturating_sub(self.score) as f64 / 1e6)
    }
}

impl Standing {
    /// For an account in which so many groups wait.
    pub fn of(ledger: &Ledger, id: AccountId, waiting: u64, policy: Policy, now: Timestamp) -> Self {
        let served = ledger.account(id).map_or(Timestamp(0), |account| account.served);
        let (usage, oldest) = (usage_share(ledger, id.owner, now), ledger.waiting().oldest(id));
        let may_be_overdue = now - ledger.overdue_start() >= BETWEEN_OVERDUE_STARTS;
        Self { policy, now, usage, served, oldest, waiting, may_be_overdue }
    }

    /// Tasks of `group` have started.
    pub fn note_start(&mut self, group: GroupId) {
        if self.oldest == Some(group) {
            self.served = self.now;
        }
    }

    /// Whether a start of `group` would end its owner's wait, and so change their rank at once.
    pub fn would_serve(&self, group: GroupId) -> bool {
        self.oldest == Some(group) && self.served < self.now
    }

    fn is_overdue(&self, job: &Job, group: GroupId) -> bool {
        let spacing = || {
            let siblings = if job.is_one_piece() { 0 } else { job.placeable(group.number).saturating_sub(1) };
            Span(OVERDUE_SPACING.0.saturating_mul(self.waiting + u64::from(siblings)))
        };
        self.may_be_overdue
            && self.oldest == Some(group)
            && self.now - job.submitted > OVERDUE
            && self.now - self.served > OVERDUE.min(spacing())
    }

    /// How long a job has waited while its owner's older work got nothing.
    pub fn age(&self, job: &Job) -> Span {
        self.now - job.submitted.max(self.served)
    }

    /// The part of a rank that orders one account's lines.
    pub fn own_rank(&self, ledger: &Ledger, claim @ &Claim { job, group, expected, .. }: &Claim<'_>) -> Rank {
        match self.policy {
            Policy::Easy => Rank::new(Tier::Entitled, 0.0, group),
            Policy::Fair if self.is_overdue(job, group) => Rank::new(Tier::Overdue, 0.0, group),
            Policy::Fair => {
                let score =
                    (expected.as_seconds() + 1.0).ln() - AGE_WEIGHT * (self.age(job).as_seconds() + 1.0).ln();
                Rank::new(Tier::Entitled, score - self.gain_by_width(ledger, claim), group)
            }
        }
    }

    fn gain_by_width(&self, ledger: &Ledger, claim: &Claim<'_>) -> f64 {
        let earned = ((self.now - claim.job.submitted).as_seconds() / WIDE_PATIENCE.as_seconds()).min(1.0);
        if self.usage >= WIDE_USAGE * earned {
            return 0.0;
        }
        let (least, capacity) = (claim.least(), ledger.capacity());
        let held = |resource| ledger.queues().map(|(_, queue)| queue.holding.held.get(resource)).sum::<u64>();
        let fits = least
            .iter()
            .all(|(resource, needed)| needed <= capacity.get(resource).saturating_sub(held(resource)));
        if fits { WIDTH_WEIGHT * least.share_of(capacity).powi(2) } else { 0.0 }
    }

    /// The whole rank of a claim whose [`Self::own_rank`] is `own`.
    pub fn rank(&self, draft: &Draft<'_>, claim: &Claim<'_>, own: Rank) -> Rank {
        let (ledger, AccountId { owner, .. }) = (draft.ledger, claim.class.account);
        if self.policy == Policy::Easy {
            return own;
        }
        if let Some(cover) = Cover::of(draft, claim).filter(|cover| cover.tasks > 0) {
            return Rank::new(Tier::Guaranteed, cover.score, own.group);
        }
        if own.tier == Tier::Overdue {
            return own;
        }
        let held = ledger.accounts_of(owner).map(|(_, it)| &it.holding.held).chain(draft.gained_by(owner));
        let held = held.collect::<Vec<_>>();
        let share = |(resource, all)| held.iter().map(|it| it.get(resource) as f64).sum::<f64>() / all as f64;
        let held = ledger.capacity().iter().map(share).fold(0.0, f64::max);
        let score = own.score as f64 / 1e6 + owners_score(self.usage, held);
        Rank::new(
            if entitled_tasks(draft, claim) > 0 { Tier::Entitled } else { Tier::Borrowing },
            score,
            own.group,
        )
    }
}

/// How many of a claim's tasks may start before its queue has reached its share.
pub(crate) fn entitled_tasks(draft: &Draft<'_>, claim: &Claim<'_>) -> u32 {
    let queue = claim.class.account.queue;
    if draft.ledger.queue(queue).share == Amount::ONE {
        return u32::MAX;
    }
    let entitlement = draft.ledger.entitlement(queue);
    let left = |(resource, each)| {
        entitlement.get(resource).saturating_sub(draft.held_in(queue, resource)).div_ceil(each)
    };
    claim.class.shape.request.iter().map(left).min().unwrap_or(0).try_into().unwrap_or(u32::MAX)
}

/// How far its owner's guarantee covers a claim, after their work of the same or higher priority.
#[derive(Clone, Debug)]
pub(crate) struct Cover {
    /// How many of its tasks, or for a gang at least 1 if the whole.
    pub tasks: u32,
    /// What counts against the guarantee before it.
    pub counted: Resources,
    /// Storm's: the largest excess over the guarantee, as a part of the cluster. It is at most 0.
    score: f64,
}

impl Cover {
    pub fn of(draft: &Draft<'_>, claim: &Claim<'_>) -> Option<Self> {
        let (ledger, owner) = (draft.ledger, claim.class.account.owner);
        let guarantee = Some(&ledger.access().user(owner)?.guarantee).filter(|it| !it.is_empty())?;
        let held = ledger.accounts_of(owner).flat_map(|(_, it)| it.by_priority.range(claim.class.priority..));
        let counted = held.map(|(_, held)| held).chain(draft.gained_by(owner));
        let (counted, least) = (counted.fold(Resources::default(), |sum, more| sum + more), claim.least());
        let excess = |(resource, amount): (Resource<'_>, u64)| {
            let over =
                counted.get(resource).saturating_add(amount) as f64 - guarantee.bound_on(resource)? as f64;
            Some(over / ledger.capacity().get(resource).max(1) as f64)
        };
        let score = least.iter().filter_map(excess).fold(f64::MIN, f64::max);
        Some(Self { tasks: covered(guarantee, &counted, &least), counted, score })
    }
}

/// How often `guarantee` covers `each` beside what is `counted`. Cpus and memory that it does not
/// name go with those that it does, but nobody is guaranteed a scarce resource in passing.
pub(crate) fn covered(guarantee: &Resources, counted: &Resources, each: &Resources) -> u32 {
    let times = |(resource, amount): (Resource<'_>, u64)| match (guarantee.bound_on(resource), resource) {
        (Some(most), _) => Some(most.saturating_sub(counted.get(resource)) / amount),
        (None, Resource::Named(_)) => Some(0),
        (None, _) => None,
    };
    each.iter().filter_map(times).min().unwrap_or(0).try_into().unwrap_or(u32::MAX)
}
