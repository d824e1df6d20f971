//! What a server tells Prometheus.
//!
//! Only what passes is measured as it happens, once for each entry of the log, sync or round. The rest is
//! read off Raft and the ledger's own totals when a scraper asks.

mod cluster;
mod page;

use std::time::Instant;

use muster_leader::Outcome;
use muster_model::{AttemptState, VERSION};
use openraft::rt::WatchReceiver;
use prometheus_client::metrics::{
    counter::Counter,
    family::Family,
    histogram::{Histogram, exponential_buckets},
};

use self::page::Page;
use crate::{context::Context, raft::Disk};

/// How long something has taken, each time.
#[derive(Clone, Debug)]
pub(crate) struct Latency(Histogram);

impl Default for Latency {
    /// From 16 microseconds to 17 seconds.
    fn default() -> Self {
        Self(Histogram::new(exponential_buckets(16e-6, 2.0, 21)))
    }
}

impl Latency {
    /// It has taken from `start` until now.
    pub fn note(&self, start: Instant) {
        self.0.observe(start.elapsed().as_secs_f64());
    }
}

/// What this server has done as the leader. Only the leader counts, so a sum over the servers is the cluster's.
pub(crate) struct Meters {
    pub commits: Latency,
    pub rounds: Latency,
    attempts: Family<[(&'static str, &'static str); 1], Counter>,
}

impl Default for Meters {
    fn default() -> Self {
        use AttemptState::*;
        let meters =
            Self { commits: Latency::default(), rounds: Latency::default(), attempts: Family::default() };
        // A series that begins at 1 shows no rise.
        for state in [Succeeded, Failed, Cancelled, TimedOut, OutOfMemory, Lost, Evicted, Requeued] {
            meters.attempts_that(state);
        }
        meters
    }
}

impl Meters {
    pub fn note_applied(&self, outcome: &Outcome) {
        for &(state, count) in &outcome.endings {
            self.attempts_that(state).inc_by(count);
        }
    }

    fn attempts_that(&self, state: AttemptState) -> Counter {
        self.attempts.get_or_create(&[("outcome", state.as_str())]).clone()
    }
}

/// Every metric, in Prometheus's text format.
pub(crate) fn render(context: &Context) -> String {
    let (mut page, meters) = (Page::new(), &context.meters);
    let is_leader = context.leader.borrow().is_some();
    page.gauges("build_info", "The server's release", ["version"], [([VERSION.into()], 1.0)]);
    page.gauge("is_leader", "Whether this server leads", u8::from(is_leader));
    page.gauge(
        "disk_full",
        "Whether the log's disk is full",
        u8::from(*context.consensus.disk.borrow() != Disk::Healthy),
    );
    page.add("log_sync_seconds", "Time to write and sync one block of the log", context.consensus.syncs().0);
    page.add(
        "raft_commit_seconds",
        "Time from proposing an entry until it is applied",
        meters.commits.0.clone(),
    );
    page.add("scheduler_round_seconds", "Time that one scheduling round takes", meters.rounds.0.clone());
    page.add("attempts", "Attempts that have ended, by outcome", meters.attempts.clone());
    page.add(
        "evictions",
        "Attempts that were stopped to be run again later",
        meters.attempts_that(AttemptState::Evicted),
    );
    describe_raft(&mut page, context, is_leader);
    if is_leader {
        cluster::describe(&mut page, &context.replica.ledger());
    }
    page.finish()
}

fn describe_raft(page: &mut Page, context: &Context, is_leader: bool) {
    let consensus = &context.consensus;
    let (term, leader) = consensus.leader_in_touch();
    let applied = consensus.raft.metrics().borrow_watched().last_applied.map_or(0, |id| id.index + 1);
    let members = consensus.members();
    page.gauge("raft_term", "The term, which rises with each election", term as f64);
    page.gauge(
        "raft_has_leader",
        "Whether this server is in touch with a leader",
        u8::from(leader.is_some()),
    );
    page.gauge("raft_committed_entries", "Entries known here to be committed", consensus.committed() as f64);
    page.gauge("raft_applied_entries", "Entries applied here", applied as f64);
    page.gauge("raft_voters", "Servers that vote", members.values().filter(|seat| seat.votes).count() as f64);
    if !is_leader {
        return;
    }
    let peers = || {
        members
            .iter()
            .filter(|&(&id, _)| id != context.settings.id)
            .map(|(&id, seat)| (id, [seat.address.to_string()]))
    };
    let lags = peers()
        .map(|(id, peer)| (peer, consensus.lag_of(id).unwrap_or_else(|| consensus.committed()) as f64));
    page.gauges("raft_peer_lag_entries", "Committed entries that another server lacks", ["peer"], lags);
    let answers = peers().map(|(id, peer)| (peer, f64::from(u8::from(consensus.is_answering(id)))));
    page.gauges("raft_peer_up", "Whether another server answers the leader", ["peer"], answers);
}
