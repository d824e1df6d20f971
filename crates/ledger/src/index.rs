//! Look-ups derived from the state. They are never stored: [`Indexes::of`] defines them, and the
//! commands keep them equal to that.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
};

use minicbor::{Decode, Encode};
use muster_model::{Cpus, Digest, GroupId, JobId, NodeId, Resources, Timestamp, UserId};

use crate::{Job, Lane, Node, State, Tombstone};

/// Tasks that any node would take or refuse alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct Class {
    /// Whose they are.
    #[n(0)]
    pub owner: UserId,
    /// What each asks for.
    #[n(1)]
    pub request: Resources,
    /// Whether they may be successors. Those of a lost node may or may not have started, so a
    /// task that must start at most once is never one.
    #[n(2)]
    pub queueable: bool,
}

/// A group's place among its owner's: the least goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    /// Its job's priority.
    pub priority: Reverse<i32>,
    /// The group, which orders by submission and then by the job file.
    pub group: GroupId,
}

/// Sums by key, in which a zero has no entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Sums<K>(pub BTreeMap<K, u64>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Indexes {
    /// Groups with tasks to place. No class is empty.
    pub waiting: BTreeMap<Class, BTreeSet<Rank>>,
    /// Open nodes by their free cpus.
    pub free: BTreeSet<(Cpus, NodeId)>,
    /// Nodes with successors that could be recalled.
    pub queueing: BTreeSet<NodeId>,
    /// Thousandths of cpus in each user's allocations.
    pub cpus_held: Sums<UserId>,
    /// Open tickets of each job on each node.
    pub tickets_held: Sums<(JobId, NodeId)>,
    pub node_names: BTreeMap<String, NodeId>,
    pub node_tokens: BTreeMap<Digest, NodeId>,
    /// Unfinished jobs of each user.
    pub live_jobs: Sums<UserId>,
    /// A job, and an unfinished one that awaits it.
    pub followers: BTreeSet<(JobId, JobId)>,
    /// The jobs, finished or not, that requests with these keys made.
    pub keys: BTreeMap<Digest, JobId>,
    /// How many jobs, finished or not, use each environment.
    pub environments: Sums<Digest>,
    /// Finished jobs, oldest first.
    pub finish_order: BTreeSet<(Timestamp, JobId)>,
    /// How many attempts they have in all.
    pub finished_attempts: u64,
}

impl<K> Default for Sums<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord> Sums<K> {
    pub fn get(&self, key: &K) -> u64 {
        self.0.get(key).copied().unwrap_or(0)
    }

    pub fn add(&mut self, key: K, amount: u64) {
        if amount > 0 {
            *self.0.entry(key).or_default() += amount;
        }
    }

    pub fn subtract(&mut self, key: K, amount: u64) {
        if let Entry::Occupied(mut sum) = self.0.entry(key) {
            *sum.get_mut() -= amount;
            if *sum.get() == 0 {
                sum.remove();
            }
        }
    }
}

impl Indexes {
    pub fn of(state: &State) -> Self {
        let mut indexes = Self::default();
        for job in state.jobs.values() {
            indexes.remember(job.id, job.key, job.recipe.environment);
            indexes.add_live(job);
            (0..job.groups.len() as u32).for_each(|group| indexes.update_waiting(job, group));
        }
        for (&id, tombstone) in &state.finished {
            indexes.remember(id, tombstone.key, tombstone.environment);
            indexes.add_finished(id, tombstone);
        }
        for (&id, node) in &state.nodes {
            indexes.add_names(id, node);
            indexes.add_load(id, node);
            node.open()
                .for_each(|held| indexes.tickets_held.add((held.group.job, id), held.tickets.count.into()));
        }
        indexes
    }

    /// What is known of a job from its submission to its purge.
    pub fn remember(&mut self, id: JobId, key: Option<Digest>, environment: Digest) {
        self.keys.extend(key.map(|key| (key, id)));
        self.environments.add(environment, 1);
    }

    pub fn add_live(&mut self, job: &Job) {
        self.live_jobs.add(job.owner, 1);
        self.followers.extend(job.awaited.iter().map(|&awaited| (awaited, job.id)));
    }

    pub fn remove_live(&mut self, job: &Job) {
        self.live_jobs.subtract(job.owner, 1);
        for &awaited in &job.awaited {
            self.followers.remove(&(awaited, job.id));
        }
    }

    pub fn add_finished(&mut self, id: JobId, tombstone: &Tombstone) {
        self.finish_order.insert((tombstone.finished, id));
        self.finished_attempts += tombstone.attempts;
    }

    pub fn remove_finished(&mut self, id: JobId, tombstone: &Tombstone) {
        self.finish_order.remove(&(tombstone.finished, id));
        self.finished_attempts -= tombstone.attempts;
    }

    pub fn update_waiting(&mut self, job: &Job, group: u32) {
        if job.placeable(group) > 0 {
            self.waiting.entry(job.class(group)).or_default().insert(job.rank(group));
        } else if let Entry::Occupied(mut ranks) = self.waiting.entry(job.class(group)) {
            ranks.get_mut().remove(&job.rank(group));
            if ranks.get().is_empty() {
                ranks.remove();
            }
        }
    }

    pub fn add_names(&mut self, id: NodeId, node: &Node) {
        self.node_names.insert(node.name().into(), id);
        self.node_tokens.insert(node.token, id);
    }

    pub fn remove_names(&mut self, node: &Node) {
        self.node_names.remove(node.name());
        self.node_tokens.remove(&node.token);
    }

    pub fn add_load(&mut self, id: NodeId, node: &Node) {
        if node.is_open() {
            self.free.insert((node.free().cpus, id));
        }
        if node.lanes.values().any(Lane::has_successors_to_recall) {
            self.queueing.insert(id);
        }
        node.lanes.values().for_each(|lane| self.cpus_held.add(lane.class.owner, lane.holds().cpus.0));
    }

    pub fn remove_load(&mut self, id: NodeId, node: &Node) {
        self.free.remove(&(node.free().cpus, id));
        self.queueing.remove(&id);
        node.lanes.values().for_each(|lane| self.cpus_held.subtract(lane.class.owner, lane.holds().cpus.0));
    }
}
