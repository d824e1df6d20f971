//! Keeps this server's word on the cluster, and its own cluster file, up to date.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use anyhow::{Result, ensure};
use muster_client::{CLUSTER_FILE, ClusterFile};
use muster_model::{ConnectionString, api::Directory};
use openraft::rt::WatchReceiver;

use crate::context::Context;

/// How soon what rings no bell is noticed, such as that the leader has fallen silent.
const REFRESH_INTERVAL: Duration = Duration::from_millis(100);

impl Context {
    pub fn connection(&self) -> ConnectionString {
        self.directory.borrow().connection.clone()
    }

    /// Whether this server should be among the voters of `connection`, and is not.
    pub fn is_left_out_of(&self, connection: &ConnectionString) -> bool {
        !self.settings.no_vote && !connection.addresses().contains(&self.address)
    }

    /// Moves on to `connection` if it is newer. That is how a removed server comes to forward old ids.
    pub fn adopt(&self, connection: &ConnectionString) {
        self.directory.send_if_modified(|directory| {
            let is_newer = connection.supersedes(&directory.connection);
            if is_newer {
                directory.connection = connection.clone();
                directory.leader.take_if(|leader| *leader != self.address && self.is_left_out_of(connection));
            }
            is_newer
        });
    }

    /// Brings the directory into line with Raft and the ledger.
    pub fn refresh_directory(&self) {
        let applied = self.replica.read().ledger.connection();
        applied.iter().for_each(|connection| self.adopt(connection));
        // Old servers that come back after a restore may well be a majority, and must not act on it.
        let is_replaced = applied.is_some_and(|applied| applied.epoch() < self.connection().epoch());
        self.is_replaced.store(is_replaced, Ordering::Relaxed);
        let members = self.consensus.members();
        self.neighbours
            .set_voters(members.iter().filter(|(_, seat)| seat.votes).map(|(&id, _)| id).collect());
        let relays =
            self.neighbours.serving_relays(&members, self.settings.no_vote.then_some(self.settings.id));

        let (term, leader) = self.consensus.leader_in_touch();
        // A removed server may never get the entry that removes it, but it does get the new string.
        let is_member = members.contains_key(&self.settings.id) && !self.is_left_out_of(&self.connection());
        // A leader names itself once it can serve. A server that is no member names nobody.
        let can_name =
            |id: &u64| if *id == self.settings.id { self.leader.borrow().is_some() } else { is_member };
        let leader = leader
            .filter(|id| !is_replaced && can_name(id))
            .and_then(|id| Some(members.get(&id)?.address.clone()));
        self.directory.send_if_modified(|directory| {
            let new = Directory { connection: directory.connection.clone(), term, leader, relays };
            std::mem::replace(directory, new) != *directory
        });
    }

    pub fn write_cluster_file(&self) -> Result<(), muster_client::Error> {
        ClusterFile::write(&self.folder.join(CLUSTER_FILE), &self.connection())
    }
}

/// Ends only if Raft does.
pub(crate) async fn keep_current(context: Arc<Context>) -> Result<()> {
    let mut metrics = context.consensus.raft.server_metrics();
    let mut before = context.directory.borrow().clone();
    loop {
        // Under load, a follower's metrics change with every entry; only a new vote is urgent.
        let vote = metrics.borrow_watched().vote;
        let is_settled = before.leader.is_some();
        let mut votes = context.consensus.raft.watch_vote_progress();
        tokio::select! {
            () = tokio::time::sleep(REFRESH_INTERVAL) => {}
            changed = metrics.changed(), if !is_settled => ensure!(changed.is_ok(), "Raft has stopped"),
            changed = votes.wait_until(|newest| *newest > Some(vote)) => drop(changed?),
        }
        context.refresh_directory();
        let now = context.directory.borrow().clone();
        if now.connection != before.connection {
            tracing::info!(event = "servers_changed", cluster = %now.connection, "the cluster is now {}", now.connection);
            if context.is_left_out_of(&now.connection) {
                tracing::warn!(
                    event = "server_removed",
                    "this server is not one of those, and only forwards to them"
                );
            }
            context
                .write_cluster_file()
                .unwrap_or_else(|error| tracing::warn!(event = "cluster_file_not_saved", "{error}"));
        }
        if let Some(leader) =
            now.leader.as_ref().filter(|_| (now.term, &now.leader) != (before.term, &before.leader))
        {
            tracing::info!(event = "leader_elected", %leader, term = now.term, "{leader} leads in term {}", now.term);
        }
        before = now;
    }
}
