//! Look-ups derived from the state. They are never stored: [`Indexes::of`] defines them, and the
//! commands keep them equal to that.

use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};

use muster_model::{Digest, GroupId, JobId, NodeId, Resources, Timestamp, UserId, VolunteerId};

use crate::{
    Calendar, Job, Lane, Node, Presence, State, Tombstone, Waiting, booking::Agenda, totals::Totals,
};

/// Sums by key, in which a zero has no entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Sums<K>(pub BTreeMap<K, u64>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Indexes {
    pub waiting: Waiting,
    pub stock: crate::stock::Stock,
    pub calendar: Calendar,
    pub agenda: Agenda,
    /// What the nodes that are not lost offer together.
    pub capacity: Resources,
    /// The same for the nodes whose time may be booked.
    pub bookable: Resources,
    /// What the volunteers' hosts that are not lost offer together.
    pub lent: Resources,
    pub volunteer_names: BTreeMap<String, VolunteerId>,
    /// The hosts of each volunteer who has any, in order of name.
    pub hosts: BTreeMap<VolunteerId, BTreeSet<(String, NodeId)>>,
    pub quarantined: BTreeSet<NodeId>,
    /// Nodes with successors that could be recalled.
    pub queueing: BTreeSet<NodeId>,
    /// Open tickets of each job on each node.
    pub tickets_held: Sums<(JobId, NodeId)>,
    pub node_names: BTreeMap<String, NodeId>,
    pub node_tokens: BTreeMap<Digest, NodeId>,
    /// Unfinished jobs of each user.
    pub live_jobs: Sums<UserId>,
    pub totals: Totals,
    /// Unfinished services.
    pub services: BTreeSet<JobId>,
    /// A job, and an unfinished one that awaits it.
    pub followers: BTreeSet<(JobId, JobId)>,
    /// The jobs that wait for a time, soonest first.
    pub deferred: BTreeSet<(Timestamp, JobId)>,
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
            job.other_environments().for_each(|environment| indexes.environments.add(environment, 1));
            indexes.add_live(job);
            (0..job.groups.len() as u32).for_each(|group| indexes.set_waiting(job, group, job.waits(group)));
        }
        for (&id, tombstone) in &state.finished {
            indexes.remember(id, tombstone.key, tombstone.environment);
            indexes.add_finished(id, tombstone);
        }
        for booking in state.bookings.by_id.values() {
            indexes.calendar.add(booking);
            indexes.agenda.add(booking);
        }
        let names = state.trust.volunteers.iter().map(|volunteer| volunteer.name.clone());
        indexes.volunteer_names = names.zip((0..).map(VolunteerId)).collect();
        for (&id, node) in &state.nodes {
            indexes.add_names(id, node);
            indexes.add_standing(id, node);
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
        self.totals.count(job);
        self.services.extend(job.recipe.spec.is_service().then_some(job.id));
        self.agenda.add_job(job);
        self.deferred.extend(job.deferred.map(|due| (due, job.id)));
        self.stock.set_job(job, true);
        self.followers.extend(job.awaited.iter().map(|&awaited| (awaited, job.id)));
    }

    pub fn remove_live(&mut self, job: &Job) {
        self.live_jobs.subtract(job.owner, 1);
        self.totals.forget(job.id);
        self.services.remove(&job.id);
        self.agenda.remove_job(job);
        if let Some(due) = job.deferred {
            self.deferred.remove(&(due, job.id));
        }
        self.stock.set_job(job, false);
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

    pub fn set_waiting(&mut self, job: &Job, number: u32, waits: bool) {
        let (group, limit) = (GroupId { job: job.id, number }, job.limit(number));
        if job.dispatches(number) {
            self.stock.set_fresh(job.class(number), group, waits && job.fresh(number) > 0);
            if job.group_spec(number).rules().compares {
                // It may stand in line under either class.
                self.waiting.set(job.class(number), limit, group, false);
                self.waiting.set(job.comparison_class(number), limit, group, false);
            }
        }
        self.waiting.set(job.class_in_line(number), limit, group, waits);
    }

    /// The nodes that hold tickets of a job.
    pub fn holders(&self, job: JobId) -> impl Iterator<Item = NodeId> {
        self.tickets_held.0.range((job, NodeId(0))..=(job, NodeId(u32::MAX))).map(|(&(_, id), _)| id)
    }

    pub fn add_names(&mut self, id: NodeId, node: &Node) {
        self.node_names.insert(node.name().into(), id);
        self.node_tokens.insert(node.token, id);
        if let Some(owner) = node.volunteer {
            self.hosts.entry(owner).or_default().insert((node.name().into(), id));
        }
    }

    pub fn remove_names(&mut self, node: &Node) {
        self.node_names.remove(node.name());
        if let Some((id, owner)) = self.node_tokens.remove(&node.token).zip(node.volunteer)
            && let Entry::Occupied(mut hosts) = self.hosts.entry(owner)
        {
            hosts.get_mut().remove(&(node.name().into(), id));
            if hosts.get().is_empty() {
                hosts.remove();
            }
        }
    }

    pub fn add_standing(&mut self, id: NodeId, node: &Node) {
        if id.is_host() {
            return self.lent.add(node.capacity(), (node.presence != Presence::Lost).into());
        }
        self.bookable.add(node.capacity(), node.is_bookable().into());
        self.capacity.add(node.capacity(), (node.presence != Presence::Lost).into());
        if node.lanes.values().any(Lane::has_successors_to_recall) {
            self.queueing.insert(id);
        }
        if node.quarantine.is_some() {
            self.quarantined.insert(id);
        }
    }

    pub fn remove_standing(&mut self, id: NodeId, node: &Node) {
        if id.is_host() {
            return self.lent.subtract(node.capacity(), (node.presence != Presence::Lost).into());
        }
        self.bookable.subtract(node.capacity(), node.is_bookable().into());
        self.capacity.subtract(node.capacity(), (node.presence != Presence::Lost).into());
        self.queueing.remove(&id);
        self.quarantined.remove(&id);
    }
}
