//! The ledger's contents, and the ways to read them.

use std::{
    collections::BTreeMap,
    ops::{Bound, RangeBounds},
};

use minicbor::{Decode, Encode};
use muster_model::{
    ConnectionString, Digest, Fingerprint, JobId, NodeId, Resources, Timestamp, UserId,
    api::{JobSummary, Problem, ProblemCode},
    codec::Shared,
    limits,
};

use crate::{
    Access, Account, AccountId, Chronicle, Class, Files, Job, Node, Placement, Queue, Retention, Running,
    Seat, Tombstone, Waiting, booking::Bookings, index::Indexes,
};

/// Every fact that matters to the cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ledger {
    pub(crate) state: State,
    pub(crate) indexes: Indexes,
}

/// What a snapshot holds. A clone shares its jobs and nodes, so it is quick to take.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct State {
    #[n(0)]
    pub(crate) time: Timestamp,
    #[n(1)]
    pub(crate) cluster: Cluster,
    #[n(2)]
    pub(crate) access: Shared<Access>,
    #[n(3)]
    pub(crate) jobs: BTreeMap<JobId, Shared<Job>>,
    #[n(4)]
    pub(crate) finished: BTreeMap<JobId, Tombstone>,
    #[n(5)]
    pub(crate) nodes: BTreeMap<NodeId, Shared<Node>>,
    #[n(6)]
    pub(crate) jobs_made: u64,
    #[n(7)]
    pub(crate) nodes_made: u32,
    #[n(8)]
    pub(crate) tickets_made: u64,
    /// By id, from the default queue.
    #[n(9)]
    pub(crate) queues: Vec<Queue>,
    #[n(10)]
    pub(crate) accounts: BTreeMap<AccountId, Shared<Account>>,
    /// Placements that are made once the evictions on their nodes have ended.
    #[n(11)]
    pub(crate) promises: BTreeMap<JobId, Vec<Placement>>,
    #[n(12)]
    pub(crate) overdue_start: Timestamp,
    #[n(13)]
    pub(crate) bookings: Bookings,
    #[n(36)]
    pub(crate) trust: crate::trust::Trust,
    #[n(37)]
    pub(crate) apps: Shared<BTreeMap<String, crate::App>>,
    #[n(20)]
    pub(crate) chronicle: Chronicle,
    #[n(32)]
    pub(crate) files: Files,
}

/// The cluster's identity and its servers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Cluster {
    #[n(0)]
    pub lineage: Option<String>,
    /// Rises with each change to the voting servers.
    #[n(1)]
    pub generation: u64,
    #[n(2)]
    pub servers: BTreeMap<u64, Seat>,
    /// The certificate authority, if it is no longer the first.
    #[n(3)]
    pub authority: Option<Fingerprint>,
}

impl State {
    /// Whether `job` is a service that has not finished.
    pub fn runs_service(&self, job: JobId) -> bool {
        self.jobs.get(&job).is_some_and(|job| job.service.is_some())
    }
}

impl From<State> for Ledger {
    fn from(state: State) -> Self {
        Self { indexes: Indexes::of(&state), state }
    }
}

impl Ledger {
    /// What a snapshot holds.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// The time of the latest command. It never runs backwards.
    pub fn time(&self) -> Timestamp {
        self.state.time
    }

    /// The current connection string, once the cluster is founded.
    pub fn connection(&self) -> Option<ConnectionString> {
        let Cluster { lineage, generation, servers, .. } = &self.state.cluster;
        let voters = servers.values().filter(|seat| seat.votes).map(|seat| seat.address.clone());
        ConnectionString::of_generation(lineage.as_ref()?, *generation, voters.collect()).ok()
    }

    /// The servers, by their ids in Raft.
    pub fn servers(&self) -> &BTreeMap<u64, Seat> {
        &self.state.cluster.servers
    }

    /// The certificate authority to trust, if it is no longer the first.
    pub fn authority(&self) -> Option<Fingerprint> {
        self.state.cluster.authority
    }

    /// Users and credentials.
    pub fn access(&self) -> &Access {
        &self.state.access
    }

    /// The records of stored files.
    pub fn files(&self) -> &Files {
        &self.state.files
    }

    /// An unfinished job.
    pub fn job(&self, id: JobId) -> Option<&Shared<Job>> {
        self.state.jobs.get(&id)
    }

    /// The unfinished jobs among `ids`, in order.
    pub fn jobs(&self, ids: impl RangeBounds<JobId>) -> impl DoubleEndedIterator<Item = &Job> {
        self.state.jobs.range(ids).map(|(_, job)| &**job)
    }

    /// The finished jobs among `ids`, in order.
    pub fn finished_jobs(
        &self,
        ids: impl RangeBounds<JobId>,
    ) -> impl DoubleEndedIterator<Item = (JobId, &Tombstone)> {
        self.state.finished.range(ids).map(|(&id, tombstone)| (id, tombstone))
    }

    /// The unfinished jobs that wait for a job, in order.
    pub fn followers(&self, job: JobId) -> impl Iterator<Item = JobId> {
        self.indexes.followers.range((job, JobId(0))..=(job, JobId(u64::MAX))).map(|&(_, follower)| follower)
    }

    /// The owner of a job, finished or not.
    pub fn owner_of(&self, id: JobId) -> Result<UserId, Problem> {
        let finished = || self.state.finished.get(&id).map(|tombstone| tombstone.owner);
        self.job(id).map(|job| job.owner).or_else(finished).ok_or_else(|| self.no_such_job(id))
    }

    /// Whether there was such a job, and it has been forgotten.
    pub fn is_purged(&self, id: JobId) -> bool {
        (1..=self.state.jobs_made).contains(&id.0)
            && !self.state.jobs.contains_key(&id)
            && !self.state.finished.contains_key(&id)
    }

    pub(crate) fn no_such_job(&self, id: JobId) -> Problem {
        ProblemCode::NotFound.because(match self.is_purged(id) {
            true => format!("job {id} finished, and has since been purged from history"),
            false => format!("there is no job {id}"),
        })
    }

    /// What every user may know of a job.
    pub fn summary(&self, job: &Job) -> JobSummary {
        job.summary(self.access().user(job.owner).map_or("", |user| &user.name), &self.queue(job.queue).name)
    }

    /// How many unfinished jobs a user has.
    pub fn live_jobs_of(&self, user: UserId) -> u32 {
        self.indexes.live_jobs.get(&user) as u32
    }

    /// Whether history holds the environment.
    pub fn has_environment(&self, digest: &Digest) -> bool {
        self.indexes.environments.get(digest) > 0
    }

    /// A node.
    pub fn node(&self, id: NodeId) -> Option<&Node> {
        self.state.nodes.get(&id).map(|node| &**node)
    }

    /// The cluster's own nodes, in order of joining.
    pub fn nodes(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.state.nodes.range(..NodeId::FIRST_HOST).map(|(&id, node)| (id, &**node))
    }

    /// The volunteers' nodes, likewise.
    pub fn hosts(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.state.nodes.range(NodeId::FIRST_HOST..).map(|(&id, node)| (id, &**node))
    }

    /// Both.
    pub fn all_nodes(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.state.nodes.iter().map(|(&id, node)| (id, &**node))
    }

    /// The nodes whose names come `after` one, in order of name.
    pub fn nodes_by_name(&self, after: Option<&str>) -> impl Iterator<Item = &Node> {
        let names = (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        self.indexes.node_names.range::<str, _>(names).filter_map(|(_, &id)| self.node(id))
    }

    /// The id of the node of that name.
    pub fn node_named(&self, name: &str) -> Result<NodeId, Problem> {
        let found = self.indexes.node_names.get(name).copied();
        found.ok_or_else(|| ProblemCode::NotFound.because(format!("there is no node {name:?}")))
    }

    /// The node whose agent holds that token.
    pub fn node_with_token(&self, token: &Digest) -> Option<NodeId> {
        self.indexes.node_tokens.get(token).copied()
    }

    /// The nodes that hold tickets of a job.
    pub(crate) fn holders(&self, job: JobId) -> impl Iterator<Item = (NodeId, &Node)> {
        self.indexes.holders(job).filter_map(|id| Some((id, self.node(id)?)))
    }

    /// A job's running attempts.
    pub fn running(&self, job: JobId) -> impl Iterator<Item = (NodeId, &Running)> {
        self.holders(job).flat_map(move |(id, node)| {
            let running = node.lanes.values().flat_map(|lane| lane.running());
            running.filter(move |running| running.group().job == job).map(move |running| (id, running))
        })
    }

    /// The groups with tasks to place.
    pub fn waiting(&self) -> &Waiting {
        &self.indexes.waiting
    }

    /// The placements that wait for evictions to end, with their classes.
    pub fn promised(&self) -> impl Iterator<Item = (Placement, Class)> {
        let placements = self.state.promises.values().flatten();
        placements.filter_map(|&it| Some((it, self.job(it.group.job)?.class(it.group.number))))
    }

    /// When a job last started out of turn, for having waited too long.
    pub fn overdue_start(&self) -> Timestamp {
        self.state.overdue_start
    }

    /// The nodes with successors that could be recalled.
    pub fn nodes_with_successors(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.indexes.queueing.iter().filter_map(|&id| Some((id, self.node(id)?)))
    }

    /// The nodes in quarantine.
    pub fn quarantined(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.indexes.quarantined.iter().filter_map(|&id| Some((id, self.node(id)?)))
    }

    /// What the cluster's own nodes that are not lost offer together.
    pub fn capacity(&self) -> &Resources {
        &self.indexes.capacity
    }

    /// The record of a user in a queue, once they have run anything there.
    pub fn account(&self, id: AccountId) -> Option<&Account> {
        self.state.accounts.get(&id).map(|account| &**account)
    }

    /// Every such record, by user and then queue.
    pub fn accounts(&self) -> impl Iterator<Item = (AccountId, &Account)> {
        self.state.accounts.iter().map(|(&id, account)| (id, &**account))
    }

    /// One user's.
    pub fn accounts_of(&self, owner: UserId) -> impl Iterator<Item = (AccountId, &Account)> {
        self.state.accounts.range(AccountId::all_of(owner)).map(|(&id, account)| (id, &**account))
    }

    /// The finished job that `retention` would forget next at `now`, if any.
    pub(crate) fn next_to_purge(&self, retention: &Retention, now: Timestamp) -> Option<JobId> {
        let &(finished, id) = self.indexes.finish_order.first()?;
        let kept = self.state.finished.len();
        let too_many = kept > retention.jobs as usize
            || (kept > 1 && self.indexes.finished_attempts > retention.attempts)
            || (kept > 1 && self.files().has_any_of(id) && self.files().count() > limits::BUNDLES_KEPT);
        (too_many || now - finished > retention.age).then_some(id)
    }

    /// Whether a [`crate::Command::Purge`] at `now` would forget a job, or events.
    pub fn purge_is_due(&self, retention: &Retention, now: Timestamp) -> bool {
        self.next_to_purge(retention, now).is_some() || self.state.chronicle.has_too_many(retention)
    }
}
