//! The groups with tasks to place, arranged so that the scheduler never has to walk the backlog.

use std::{
    cmp::Reverse,
    collections::{
        BTreeMap, BTreeSet,
        btree_map::{self, Entry},
    },
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    ops::Bound,
    sync::Arc,
};

use minicbor::{Decode, Encode};
use muster_model::{Digest, GroupId, Shape, Span};

use crate::{AccountId, Job};

/// Tasks that any node and any limit would take or refuse alike.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct Class {
    /// Whose they are, and in which queue.
    #[n(0)]
    pub account: AccountId,
    /// Their job's priority.
    #[n(1)]
    pub priority: i32,
    /// What each asks for.
    #[n(2)]
    pub shape: Shape,
    /// Whether they may be successors. Those of a lost node may or may not have started, so a
    /// task that must start at most once is never one.
    #[n(3)]
    pub queueable: bool,
    /// If they are a gang's, a digest of all that the gang asks for. A service's tell it from any other.
    #[n(4)]
    pub gang: Option<Digest>,
    /// How long a node must be sure to stay for one of them.
    #[n(5)]
    pub stay: Span,
    /// Present if they are given out as replicas.
    #[n(6)]
    pub terms: Option<Box<muster_model::Terms>>,
}

/// What the groups of one line have in common, apart from their account.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LineKey {
    /// Their priority, the highest first.
    pub priority: Reverse<i32>,
    /// Their time limit.
    pub limit: Option<Span>,
}

/// One account's waiting groups of equal priority and time limit, among which order of submission holds.
/// A gang stands in it as its first group.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Line {
    /// Each class by its hash, so that finding one looks at few of the others. None is empty.
    classes: BTreeMap<(u64, Arc<Class>), Members>,
    /// The first of each class.
    heads: BTreeMap<GroupId, Arc<Class>>,
    groups: u64,
}

/// The groups of one class in one line. There is often just the one.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Members {
    head: GroupId,
    rest: BTreeSet<GroupId>,
}

/// Every line that is not empty, by account.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Waiting(BTreeMap<AccountId, BTreeMap<LineKey, Line>>);

impl Line {
    /// How many groups stand in it.
    pub fn groups(&self) -> u64 {
        self.groups
    }

    /// The first group of each class, in order of submission.
    pub fn heads(&self) -> btree_map::Iter<'_, GroupId, Arc<Class>> {
        self.heads.iter()
    }

    /// The group of a class that comes next after `group`, which is one of it.
    pub fn behind(&self, class: &Arc<Class>, group: GroupId) -> Option<GroupId> {
        let members = self.classes.get(&(hash(class), class.clone()))?;
        members.rest.range((Bound::Excluded(group), Bound::Unbounded)).next().copied()
    }

    /// How many stand ahead of a group, and its class.
    pub fn find(&self, group: GroupId) -> Option<(u64, &Arc<Class>)> {
        let ahead = self.classes.values().filter(|members| members.head < group);
        let ahead: usize = ahead.map(|members| 1 + members.rest.range(..group).count()).sum();
        let ((_, class), _) =
            self.classes.iter().find(|(_, it)| it.head == group || it.rest.contains(&group))?;
        Some((ahead as u64, class))
    }

    fn add(&mut self, class: Class, group: GroupId) {
        let is_new = match self.classes.entry((hash(&class), class.into())) {
            Entry::Vacant(class) => {
                self.heads.insert(group, class.key().1.clone());
                class.insert(Members { head: group, rest: BTreeSet::new() });
                true
            }
            Entry::Occupied(mut class) if group < class.get().head => {
                let old = std::mem::replace(&mut class.get_mut().head, group);
                self.heads.remove(&old);
                self.heads.insert(group, class.key().1.clone());
                class.get_mut().rest.insert(old)
            }
            Entry::Occupied(mut class) => group > class.get().head && class.get_mut().rest.insert(group),
        };
        self.groups += u64::from(is_new);
    }

    fn remove(&mut self, class: Class, group: GroupId) {
        let was_head = self.heads.remove(&group);
        let class = was_head.clone().unwrap_or_else(|| class.into());
        let key = (hash(&class), class);
        let Entry::Occupied(mut members) = self.classes.entry(key) else { return };
        let Some(class) = was_head else {
            self.groups -= u64::from(members.get_mut().rest.remove(&group));
            return;
        };
        self.groups -= 1;
        match members.get_mut().rest.pop_first() {
            Some(next) => {
                members.get_mut().head = next;
                self.heads.insert(next, class);
            }
            None => drop(members.remove()),
        }
    }
}

/// The order that this gives shows nowhere, so it may differ between releases.
fn hash(class: &Class) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(class)
}

impl Waiting {
    /// Each account's lines, the highest priority first.
    pub fn accounts(&self) -> impl Iterator<Item = (AccountId, &BTreeMap<LineKey, Line>)> {
        self.0.iter().map(|(&account, lines)| (account, lines))
    }

    /// How many groups wait.
    pub fn length(&self) -> u64 {
        self.0.values().flat_map(BTreeMap::values).map(Line::groups).sum()
    }

    /// The line in which a group of `job` stands when it waits.
    pub fn line_of(&self, job: &Job, group: u32) -> Option<&Line> {
        let key = LineKey { priority: Reverse(job.recipe.spec.priority), limit: job.limit(group) };
        self.0.get(&job.account())?.get(&key)
    }

    /// Every waiting group, in order of submission.
    pub fn groups(&self) -> impl Iterator<Item = GroupId> {
        let classes = self.0.values().flat_map(BTreeMap::values).flat_map(|line| line.classes.values());
        BTreeSet::from_iter(classes.flat_map(|members| members.rest.iter().chain([&members.head]).copied()))
            .into_iter()
    }

    /// An account's oldest waiting group among those of its highest priority.
    pub fn oldest(&self, account: AccountId) -> Option<GroupId> {
        let lines = self.0.get(&account)?;
        let highest = lines.keys().next()?.priority;
        let lines = lines.iter().take_while(|(key, _)| key.priority == highest);
        lines.filter_map(|(_, line)| line.heads.keys().next().copied()).min()
    }

    pub(crate) fn set(&mut self, class: Class, limit: Option<Span>, group: GroupId, waits: bool) {
        let (account, key) = (class.account, LineKey { priority: Reverse(class.priority), limit });
        if waits {
            return self.0.entry(account).or_default().entry(key).or_default().add(class, group);
        }
        let Entry::Occupied(mut lines) = self.0.entry(account) else { return };
        let Entry::Occupied(mut line) = lines.get_mut().entry(key) else { return };
        line.get_mut().remove(class, group);
        if line.get().heads.is_empty() {
            line.remove();
        }
        if lines.get().is_empty() {
            lines.remove();
        }
    }
}
