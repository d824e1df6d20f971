//! Who may evict whom.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use muster_ledger::{Class, Job, Lane, Ledger, Running};
use muster_model::{JobId, Resources, Ticket, UserId};

use crate::{
    rank::{Cover, Tier, covered},
    round::Round,
    turns::Turn,
};

/// What one claim may do to others.
#[derive(Debug)]
pub(super) struct Rights<'a> {
    class: &'a Class,
    /// Present if it evicts for its owner's guarantee. If not, it does so by priority.
    cover: Option<Cover>,
    /// How many of its tasks it may make room for.
    pub tasks: u32,
    /// What those will hold.
    pub amount: Resources,
}

/// The running work of users who have a guarantee, in the order in which that covers it.
#[derive(Debug, Default)]
pub(super) struct Protected<'a>(Option<BTreeMap<UserId, Vec<Holding<'a>>>>);

/// One attempt, or all of a gang's or a service's.
#[derive(Debug)]
struct Holding<'a> {
    job: &'a Job,
    priority: i32,
    tickets: Vec<Ticket>,
    amount: Resources,
}

impl<'a> Rights<'a> {
    pub fn of(round: &Round<'a>, Turn { claim, rank, .. }: &Turn<'a>) -> Option<Self> {
        let (class, queue) = (claim.class, claim.class.account.queue);
        let cover = (rank.tier == Tier::Guaranteed).then(|| Cover::of(&round.draft, claim)).flatten();
        let runs_lower = || {
            let mut accounts = round.ledger.accounts().filter(|(id, _)| id.queue == queue);
            accounts.any(|(_, account)| account.by_priority.range(..class.priority).next().is_some())
        };
        let tasks = match &cover {
            _ if claim.is_one_piece() => 1,
            Some(cover) => cover.tasks.min(claim.tasks),
            None => claim.tasks,
        };
        (cover.is_some() || round.ledger.queue(queue).evict && runs_lower()).then(|| {
            let mut amount = Resources::default();
            amount.add(&claim.least(), tasks);
            Self { class, cover, tasks, amount }
        })
    }

    /// Whether it may stop an attempt that no guarantee protects.
    pub fn reach(&self, lane: &Lane, job: &Job, running: &Running) -> bool {
        let (own, theirs) = (self.class, &lane.class);
        // A job whose priority was raised must not evict its own tasks.
        let is_lower = theirs.priority.max(job.recipe.spec.priority) < own.priority;
        let is_open_to_it = match self.cover {
            Some(_) => theirs.account.owner != own.account.owner || is_lower,
            None => theirs.account.queue == own.account.queue && is_lower,
        };
        is_open_to_it && running.evicted_for.is_none() && job.may_be_evicted(running.group().number)
    }

    /// Counts against the guarantee its owner's work of lower priority that it may not stop. Otherwise
    /// each higher priority would have the whole guarantee again, at others' cost.
    pub fn count_immovable(&mut self, round: &Round<'_>) {
        let Some(mut cover) = self.cover.clone() else { return };
        let is_lower = |lane: &&Lane| {
            lane.class.account.owner == self.class.account.owner && lane.class.priority < self.class.priority
        };
        for lane in round.ledger.nodes().flat_map(|(_, node)| node.lanes.values()).filter(is_lower) {
            let stays = |running: &&Running| {
                let job = round.ledger.job(running.group().job);
                running.evicted_for.is_none() && job.is_some_and(|job| !self.reach(lane, job, running))
            };
            cover.counted.add(&lane.each, lane.running().filter(stays).count() as u32);
        }
        self.cover = Some(cover);
    }

    /// Whether the guarantee and the limits cover `sum`.
    pub fn cover(&self, round: &Round<'_>, sum: &Resources) -> bool {
        let guarantee = round.ledger.access().user(self.class.account.owner).map(|user| &user.guarantee);
        let is_covered =
            self.cover.as_ref().zip(guarantee).is_none_or(|(cover, it)| covered(it, &cover.counted, sum) > 0);
        is_covered && round.draft.allowance(self.class.account, sum).is_ok()
    }

    /// The attempts that are within their owners' guarantees. The claim itself comes before its owner's
    /// work of lower priority.
    pub fn protected(&self, round: &mut Round<'a>) -> BTreeSet<Ticket> {
        let ledger = round.ledger;
        let mut tickets = BTreeSet::new();
        for (&owner, holdings) in round.evictions.protected.0.get_or_insert_with(|| holdings(ledger)).iter() {
            let Some(user) = ledger.access().user(owner) else { continue };
            let mut counted = round.draft.gained_by(owner).fold(Resources::default(), |sum, more| sum + more);
            let mut own = (self.cover.is_some() && owner == self.class.account.owner).then_some(&self.amount);
            for holding in holdings {
                if let Some(amount) = own.take_if(|_| holding.priority < self.class.priority) {
                    counted.add(amount, 1);
                }
                if covered(&user.guarantee, &counted, &holding.amount) > 0 {
                    counted.add(&holding.amount, 1);
                    tickets.extend(&holding.tickets);
                }
            }
        }
        tickets
    }
}

fn holdings(ledger: &Ledger) -> BTreeMap<UserId, Vec<Holding<'_>>> {
    let has_guarantee = |owner| ledger.access().user(owner).is_some_and(|user| !user.guarantee.is_empty());
    let mut holdings = BTreeMap::<(JobId, Option<Ticket>), Holding<'_>>::new();
    let lanes = ledger.nodes().flat_map(|(_, node)| node.lanes.values());
    for lane in lanes.filter(|lane| has_guarantee(lane.class.account.owner)) {
        for running in lane.running().filter(|running| running.evicted_for.is_none()) {
            let Some(job) = ledger.job(running.group().job) else { continue };
            let holding = holdings
                .entry((job.id, (!job.is_one_piece()).then(|| running.ticket())))
                .or_insert_with(|| Holding {
                    job,
                    priority: lane.class.priority,
                    tickets: Vec::new(),
                    amount: Resources::default(),
                });
            holding.tickets.push(running.ticket());
            holding.amount.add(&lane.each, 1);
        }
    }
    let mut by_owner = BTreeMap::<_, Vec<_>>::new();
    holdings.into_values().for_each(|holding| by_owner.entry(holding.job.owner).or_default().push(holding));
    by_owner.values_mut().for_each(|holdings| holdings.sort_by_key(|holding| Reverse(holding.priority)));
    by_owner
}
