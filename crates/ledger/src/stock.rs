//! The dispatched tasks that want a node, shelved so that finding one for a host never walks the backlog.

use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};

use muster_model::{GroupId, JobId, NodeId, Timestamp};

use crate::{Class, Job, Ledger, TaskId, Want, job::Listing};

/// A task, by its group and its position there.
pub type TaskAt = (GroupId, u32);

/// What waits of one class.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shelf {
    /// The tasks in flight that want another replica, or a comparison, by what they ask of its host.
    pub wants: BTreeMap<Want, BTreeSet<TaskAt>>,
    /// The groups with tasks that nobody has yet.
    pub fresh: BTreeSet<GroupId>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stock {
    /// Those for the cluster's own nodes alone, and those for volunteers too. None is empty.
    shelves: [BTreeMap<Class, Shelf>; 2],
    /// When time alone will next change each trial.
    pub alarms: BTreeSet<(Timestamp, TaskAt)>,
    /// The unfinished jobs that have results which a node gave unchecked.
    pub unchecked: BTreeSet<(NodeId, JobId)>,
}

fn side(class: &Class) -> usize {
    class.terms.as_ref().is_some_and(|terms| terms.volunteers).into()
}

fn set_member<T: Ord>(set: &mut BTreeSet<T>, member: T, is_in: bool) {
    let _ = if is_in { set.insert(member) } else { set.remove(&member) };
}

impl Stock {
    /// Enters or removes all of a job's trials.
    pub fn set_job(&mut self, job: &Job, is_in: bool) {
        let Some(trials) = &job.trials else { return };
        for (&task, trial) in &trials.open {
            self.set_trial(job, task, Listing::of(trial, &job.group_spec(task.group).rules()), is_in);
        }
        for &(node, _) in trials.unchecked.keys() {
            set_member(&mut self.unchecked, (node, job.id), is_in);
        }
    }

    pub fn set_trial(&mut self, job: &Job, task: TaskId, listing: Listing, is_in: bool) {
        let at = (GroupId { job: job.id, number: task.group }, task.position);
        if let Some(alarm) = listing.alarm {
            set_member(&mut self.alarms, (alarm, at), is_in);
        }
        let replica = listing.want.map(|want| (job.class(task.group), want));
        let comparison = listing.compares.then(|| (job.comparison_class(task.group), Want::ANY.clone()));
        for (class, want) in replica.into_iter().chain(comparison).filter(|_| job.held.is_none()) {
            self.change(class, |shelf| match shelf.wants.entry(want) {
                Entry::Occupied(mut pile) if !is_in => {
                    pile.get_mut().remove(&at);
                    if pile.get().is_empty() {
                        pile.remove();
                    }
                }
                pile if is_in => drop(pile.or_default().insert(at)),
                _ => {}
            });
        }
    }

    pub fn set_fresh(&mut self, class: Class, group: GroupId, is_in: bool) {
        self.change(class, |shelf| set_member(&mut shelf.fresh, group, is_in));
    }

    fn change(&mut self, class: Class, change: impl FnOnce(&mut Shelf)) {
        let mut shelf = match self.shelves[side(&class)].entry(class) {
            Entry::Occupied(shelf) => shelf,
            vacant => vacant.insert_entry(Shelf::default()),
        };
        change(shelf.get_mut());
        if *shelf.get() == Shelf::default() {
            shelf.remove();
        }
    }
}

impl Ledger {
    /// What waits of a dispatched class, with the ledger's own copy of that.
    pub fn shelf(&self, class: &Class) -> Option<(&Class, &Shelf)> {
        self.indexes.stock.shelves[side(class)].get_key_value(class)
    }

    /// All that waits and that volunteers may take.
    pub fn shelves_for_volunteers(&self) -> impl ExactSizeIterator<Item = (&Class, &Shelf)> {
        self.indexes.stock.shelves[1].iter()
    }

    /// A count that rises whenever a host that was given nothing might now be given something.
    pub fn restocks(&self) -> u64 {
        self.state.trust.restocks
    }

    /// When a [`crate::Command::Expire`] is next due.
    pub fn next_expiry(&self) -> Option<Timestamp> {
        self.indexes.stock.alarms.first().map(|&(time, _)| time)
    }

    /// What the volunteers' hosts that are not lost offer together.
    pub fn lent(&self) -> &muster_model::Resources {
        &self.indexes.lent
    }
}
