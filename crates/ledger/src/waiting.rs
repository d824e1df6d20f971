//! The groups with tasks to place, arranged so that the scheduler never has to walk the backlog.

use std::{
    cmp::Reverse,
    collections::{
        BTreeMap, BTreeSet,
        btree_map::{self, Entry},
    },
    ops::Bound,
};

use minicbor::{Decode, Encode};
use muster_model::{Digest, GroupId, Shape, Span};

use crate::AccountId;

/// Tasks that any node and any limit would take or refuse alike.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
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
    /// If they are a gang's, a digest of all that the gang asks for.
    #[n(4)]
    pub gang: Option<Digest>,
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
    /// No class is empty.
    classes: BTreeMap<Class, BTreeSet<GroupId>>,
    /// The first of each class.
    heads: BTreeMap<GroupId, Class>,
    groups: u64,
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
    pub fn heads(&self) -> btree_map::Iter<'_, GroupId, Class> {
        self.heads.iter()
    }

    /// The groups of a class that come after `group`.
    pub fn behind(&self, class: &Class, group: GroupId) -> impl Iterator<Item = GroupId> + use<'_> {
        let groups = self.classes.get(class).into_iter();
        groups.flat_map(move |groups| groups.range((Bound::Excluded(group), Bound::Unbounded))).copied()
    }

    fn set(&mut self, class: Class, group: GroupId, waits: bool) {
        let mut groups = match self.classes.entry(class) {
            Entry::Occupied(groups) => groups,
            Entry::Vacant(_) if !waits => return,
            Entry::Vacant(groups) => groups.insert_entry(BTreeSet::new()),
        };
        let old_head = groups.get().first().copied();
        match waits {
            true => self.groups += u64::from(groups.get_mut().insert(group)),
            false => self.groups -= u64::from(groups.get_mut().remove(&group)),
        }
        let head = groups.get().first().copied();
        if head != old_head {
            let class = old_head.and_then(|old| self.heads.remove(&old));
            match head {
                Some(head) => drop(self.heads.insert(head, class.unwrap_or_else(|| groups.key().clone()))),
                None => drop(groups.remove()),
            }
        }
    }
}

impl Waiting {
    /// Each account's lines, the highest priority first.
    pub fn accounts(&self) -> impl Iterator<Item = (AccountId, &BTreeMap<LineKey, Line>)> {
        self.0.iter().map(|(&account, lines)| (account, lines))
    }

    /// Every waiting group, in no useful order.
    pub fn groups(&self) -> impl Iterator<Item = GroupId> {
        self.0.values().flat_map(BTreeMap::values).flat_map(|line| line.classes.values()).flatten().copied()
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
            return self.0.entry(account).or_default().entry(key).or_default().set(class, group, true);
        }
        let Entry::Occupied(mut lines) = self.0.entry(account) else { return };
        let Entry::Occupied(mut line) = lines.get_mut().entry(key) else { return };
        line.get_mut().set(class, group, false);
        if line.get().heads.is_empty() {
            line.remove();
        }
        if lines.get().is_empty() {
            lines.remove();
        }
    }
}
