//! The bundles that are stored: whose they are, what keeps them, and which servers hold them.

mod attachments;

use std::collections::{BTreeMap, BTreeSet};

use minicbor::{Decode, Encode};
use muster_model::{
    GroupId, JobId, NodeId, Span, Ticket, Timestamp, UserId,
    api::{Problem, ProblemCode},
    codec::Shared,
    files::{Bundle, Checksum, Findings, Space},
};

pub use self::attachments::{OpenAttempt, SourceId};

/// Stands among a bundle's holders for the bucket that the servers share. No server has this id.
pub const BUCKET: u64 = u64::MAX;

/// The records of stored files. The bytes are elsewhere.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Files {
    /// In parts, so that a change during a snapshot copies only one.
    #[n(0)]
    bundles: BTreeMap<Keeper, Shared<BTreeMap<Bundle, Stored>>>,
    /// The users' bundles that each job keeps until it is purged.
    #[n(1)]
    inputs: BTreeMap<JobId, BTreeSet<Bundle>>,
    /// How many bundles each set of holders has.
    #[n(2)]
    spread: BTreeMap<Vec<u64>, u64>,
}

/// What a bundle goes with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
enum Keeper {
    #[n(0)]
    User(#[n(0)] UserId),
    #[n(1)]
    Job(#[n(0)] JobId),
}

/// The record of one bundle.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Stored {
    /// The servers that have synced all of it, or the [`BUCKET`], in order.
    #[n(0)]
    pub holders: Vec<u64>,
    /// When it was last uploaded.
    #[n(1)]
    uploaded: Timestamp,
    /// How many jobs and others keep it, if it is a user's.
    #[n(2)]
    users: u32,
    /// What is in it, if it is an attempt's.
    #[n(3)]
    pub findings: Option<Findings>,
    /// That attempt's number, once it has been reported.
    #[n(4)]
    pub attempt: Option<u32>,
    /// Whether it is its task's result, which alone is fetched or passed on.
    #[n(5)]
    pub is_accepted: bool,
}

impl From<Space> for Keeper {
    fn from(space: Space) -> Self {
        match space {
            Space::User(user) => Self::User(user),
            Space::Attempt(GroupId { job, .. }, ..) | Space::Node(job, _) => Self::Job(job),
        }
    }
}

/// Every bundle in the spaces from `first` to `last`.
fn spanning(first: Space, last: Space) -> std::ops::RangeInclusive<Bundle> {
    Bundle { space: first, root: Checksum([0; 32]) }..=Bundle { space: last, root: Checksum([0xFF; 32]) }
}

impl Files {
    /// Every bundle.
    pub fn all(&self) -> impl Iterator<Item = (Bundle, &Stored)> {
        self.bundles.values().flat_map(|part| part.iter()).map(|(&bundle, stored)| (bundle, stored))
    }

    /// How many bundles there are.
    pub fn count(&self) -> u64 {
        self.spread.values().sum()
    }

    /// Each set of holders that some bundle has, so that a shortage of copies is seen without a walk.
    pub fn holder_sets(&self) -> impl Iterator<Item = &[u64]> {
        self.spread.keys().map(Vec::as_slice)
    }

    /// The record of a bundle.
    pub fn get(&self, bundle: Bundle) -> Option<&Stored> {
        self.bundles.get(&bundle.space.into())?.get(&bundle)
    }

    /// The bundles in a space. Only a user's has more than one.
    pub fn in_space(&self, space: Space) -> impl Iterator<Item = (Bundle, &Stored)> {
        self.between(space, space)
    }

    /// The bundles that a job's attempts and nodes have sent.
    pub fn of_job(&self, job: JobId) -> impl Iterator<Item = Bundle> {
        self.bundles.get(&Keeper::Job(job)).into_iter().flat_map(|part| part.keys().copied())
    }

    /// What the attempt of that number sent back.
    pub fn of_attempt(&self, group: GroupId, position: u32, attempt: u32) -> Option<(Bundle, &Stored)> {
        self.of_tasks(group, position, position).find(|(_, stored)| stored.attempt == Some(attempt))
    }

    /// The captured output of `job` that `node` has handed over.
    pub fn handed_over(&self, job: JobId, node: NodeId) -> Option<Bundle> {
        self.in_space(Space::Node(job, node)).next().map(|(bundle, _)| bundle)
    }

    /// The accepted results of the tasks at the positions from `first` to `last`.
    pub fn accepted(&self, group: GroupId, first: u32, last: u32) -> impl Iterator<Item = (u32, Bundle)> {
        self.of_tasks(group, first, last).filter_map(|(bundle, stored)| match bundle.space {
            Space::Attempt(_, position, _) if stored.is_accepted => Some((position, bundle)),
            _ => None,
        })
    }

    /// The users' bundles that nothing keeps, and that were last uploaded more than `age` ago.
    pub fn unused(&self, now: Timestamp, age: Span) -> impl Iterator<Item = Bundle> {
        let owned = self.bundles.range(..Keeper::Job(JobId(0))).flat_map(|(_, part)| part.iter());
        owned.filter(move |(_, it)| it.users == 0 && now - it.uploaded > age).map(|(&bundle, _)| bundle)
    }

    fn of_tasks(&self, group: GroupId, first: u32, last: u32) -> impl Iterator<Item = (Bundle, &Stored)> {
        self.between(Space::Attempt(group, first, Ticket(0)), Space::Attempt(group, last, Ticket(u64::MAX)))
    }

    fn between(&self, first: Space, last: Space) -> impl Iterator<Item = (Bundle, &Stored)> {
        let part = self.bundles.get(&first.into()).filter(|_| first <= last);
        part.into_iter().flat_map(move |part| part.range(spanning(first, last))).map(|(&key, it)| (key, it))
    }

    /// How many bundles are kept with the same user or job as those in `space`.
    pub(crate) fn count_beside(&self, space: Space) -> usize {
        self.bundles.get(&space.into()).map_or(0, |part| part.len())
    }

    /// Enters an upload. Outside a user's space it takes the place of the one before.
    pub(crate) fn enter(&mut self, bundle: Bundle, findings: Option<Findings>, now: Timestamp) {
        if self.get(bundle).is_none() {
            if !matches!(bundle.space, Space::User(_)) {
                let earlier = self.in_space(bundle.space).next().map(|(earlier, _)| earlier);
                earlier.into_iter().for_each(|earlier| self.remove(earlier));
            }
            self.bundles.entry(bundle.space.into()).or_default().insert(bundle, Stored::default());
            *self.spread.entry(Vec::new()).or_default() += 1;
        }
        self.change(bundle, |stored| (stored.uploaded, stored.findings) = (now, findings));
    }

    /// Notes that `servers` hold a bundle too.
    pub(crate) fn add_holders(&mut self, bundle: Bundle, servers: &[u64]) {
        let Some(old) = self.get(bundle).map(|stored| stored.holders.clone()) else { return };
        let new = Vec::from_iter(BTreeSet::from_iter(old.iter().chain(servers).copied()));
        self.uncount(&old);
        *self.spread.entry(new.clone()).or_default() += 1;
        self.change(bundle, |stored| stored.holders = new);
    }

    /// Forgets every holder that does not stay.
    pub(crate) fn keep_holders(&mut self, stays: impl Fn(u64) -> bool) {
        if self.spread.keys().flatten().all(|&holder| stays(holder)) {
            return;
        }
        self.spread.clear();
        for stored in self.bundles.values_mut().flat_map(|part| part.values_mut()) {
            stored.holders.retain(|&holder| stays(holder));
            *self.spread.entry(stored.holders.clone()).or_default() += 1;
        }
    }

    /// Refuses a bundle that is not stored.
    pub(crate) fn require(&self, bundle: Bundle) -> Result<(), Problem> {
        let missing = || format!("the files {} were never uploaded, or have been collected", bundle.root);
        self.get(bundle).map(drop).ok_or_else(|| ProblemCode::Invalid.because(missing()))
    }

    /// Keeps a user's bundle from being collected, until it is released as often.
    pub(crate) fn retain(&mut self, bundle: Bundle) {
        self.change(bundle, |stored| stored.users += 1);
    }

    pub(crate) fn release(&mut self, bundle: Bundle) {
        self.change(bundle, |stored| stored.users = stored.users.saturating_sub(1));
    }

    /// Keeps a user's bundle until `job` is purged.
    pub(crate) fn retain_for(&mut self, job: JobId, bundle: Bundle) {
        if self.inputs.entry(job).or_default().insert(bundle) {
            self.retain(bundle);
        }
    }

    /// The attempt that holds `space` has been reported. Returns what it sent back, if anything.
    pub(crate) fn conclude(&mut self, space: Space, attempt: u32) -> Option<Findings> {
        let (bundle, findings) = self.in_space(space).next().map(|(bundle, it)| (bundle, it.findings))?;
        self.change(bundle, |stored| stored.attempt = Some(attempt));
        findings
    }

    /// Makes the attempt of that number its task's one result, or leaves the task with none.
    pub(crate) fn accept(&mut self, group: GroupId, position: u32, attempt: Option<u32>) {
        for bundle in Vec::from_iter(self.of_tasks(group, position, position).map(|(bundle, _)| bundle)) {
            self.change(bundle, |it| it.is_accepted = attempt.is_some() && it.attempt == attempt);
        }
    }

    pub(crate) fn purge(&mut self, job: JobId) {
        self.inputs.remove(&job).into_iter().flatten().for_each(|bundle| self.release(bundle));
        if let Some(part) = self.bundles.remove(&Keeper::Job(job)) {
            part.values().for_each(|stored| self.uncount(&stored.holders));
        }
    }

    pub(crate) fn remove(&mut self, bundle: Bundle) {
        let keeper = bundle.space.into();
        let Some(stored) = self.bundles.get_mut(&keeper).and_then(|part| part.remove(&bundle)) else {
            return;
        };
        self.uncount(&stored.holders);
        if self.count_beside(bundle.space) == 0 {
            self.bundles.remove(&keeper);
        }
    }

    /// Whether `job` has any bundles of its own.
    pub(crate) fn has_any_of(&self, job: JobId) -> bool {
        self.bundles.contains_key(&Keeper::Job(job))
    }

    pub(crate) fn audit(&self) {
        let mut spread = BTreeMap::new();
        self.all().for_each(|(_, stored)| *spread.entry(stored.holders.clone()).or_default() += 1);
        assert_eq!(spread, self.spread, "the sets of holders are counted");
        for bundle in self.inputs.values().flatten() {
            assert!(self.get(*bundle).is_some_and(|stored| stored.users > 0), "a job's inputs are kept");
        }
    }

    fn change(&mut self, bundle: Bundle, change: impl FnOnce(&mut Stored)) {
        self.bundles.get_mut(&bundle.space.into()).and_then(|part| part.get_mut(&bundle)).map(change);
    }

    fn uncount(&mut self, holders: &[u64]) {
        match self.spread.get_mut(holders) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(self.spread.remove(holders)),
        }
    }
}
