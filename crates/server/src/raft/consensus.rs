//! This server's part in the Raft group: its thread, its settings, and what it can tell of the group.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Result;
use muster_ledger::Seat;
use openraft::{Instant, SnapshotPolicy, rt::WatchReceiver};
use tokio::{
    runtime::{Builder, Handle},
    sync::{Notify, oneshot, watch},
};

use super::{Disk, LogStore, Raft, machine::Machine, seats};
use crate::{
    metrics::Latency,
    peer::{Dialer, Network},
    replica::SharedReplica,
};

const HEARTBEAT_MS: u64 = 50;
/// A follower stands for election after the longer of these, which is the leader's lease, and then
/// a time between the two: after 400 to 500 ms of silence.
const ELECTION_MS: (u64, u64) = (150, 250);
/// Raft takes no entry from a leader whose last word from a majority is older than the lease.
const FIT_TO_PROPOSE: Duration = Duration::from_millis(ELECTION_MS.1 - HEARTBEAT_MS);
/// A leader that has not heard from a majority for this long stops serving, and a follower that has
/// not heard from the leader stops naming it.
pub(crate) const OUT_OF_TOUCH: Duration = Duration::from_secs(1);
/// The log kept from before a checkpoint, so that a follower a little behind needs no snapshot.
const LOG_KEPT_BYTES: usize = 2 << 20;

pub(crate) struct Consensus {
    pub raft: Raft,
    pub disk: watch::Receiver<Disk>,
    /// Raft and its connections have a thread to themselves. Neither a large command nor ten
    /// thousand handshakes can then hold a heartbeat up, and cause an election.
    pub runtime: Handle,
    log: LogStore,
    checkpoint_due: Arc<Notify>,
    _ends_thread: oneshot::Sender<()>,
}

/// How a leader stands with its majority.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Backing {
    Firm,
    /// It has not answered for a moment. What is proposed now might be refused.
    Wavering,
    /// This server does not lead, or may as well not.
    None,
}

impl Consensus {
    pub async fn start(id: u64, log: LogStore, replica: SharedReplica, dialer: Dialer) -> Result<Self> {
        let config = openraft::Config {
            cluster_name: "muster".into(),
            heartbeat_interval: HEARTBEAT_MS,
            election_timeout_min: ELECTION_MS.0,
            election_timeout_max: ELECTION_MS.1,
            enable_pre_vote: Some(true),
            // A leader that can send but not hear would otherwise hold its followers for ever.
            quorum_loss_probe_interval: Some(OUT_OF_TOUCH.as_millis() as u64),
            backoff: Some("20ms 50ms 100ms".into()),
            // Both go by bytes, in `compact`.
            snapshot_policy: SnapshotPolicy::Never,
            max_in_snapshot_log_to_keep: u64::MAX,
            ..Default::default()
        };
        let checkpoint_due = Arc::new(Notify::new());
        let machine = Machine::new(replica, checkpoint_due.clone());

        let thread = Builder::new_current_thread().enable_all().build()?;
        let (runtime, (_ends_thread, ended)) = (thread.handle().clone(), oneshot::channel());
        std::thread::Builder::new().name("raft".into()).spawn(move || thread.block_on(ended))?;
        let raft = runtime
            .spawn(Raft::new(id, config.validate()?.into(), Network(dialer), log.clone(), machine))
            .await??;
        // Until Raft has answered once, its metrics show no members.
        raft.is_initialized().await?;
        Ok(Self { raft, disk: log.disk(), runtime, log, checkpoint_due, _ends_thread })
    }

    /// Takes a checkpoint whenever one is due, and drops the log that it covers. Ends only if Raft does.
    pub async fn compact(&self) -> Result<()> {
        let mut checkpoints = self.raft.watch_snapshot_progress();
        loop {
            tokio::select! {
                () = self.checkpoint_due.notified() => self.raft.trigger().snapshot().await?,
                changed = checkpoints.changed() => {
                    changed?;
                    if let Some(index) = checkpoints.get().and_then(|id| self.log.index_before(id.index, LOG_KEPT_BYTES)) {
                        self.raft.trigger().purge_log(index).await?;
                    }
                }
            }
        }
    }

    /// Returns once a checkpoint covers all that is applied now.
    pub async fn checkpoint(&self) -> Result<()> {
        let (applied, mut checkpoints) =
            (self.raft.watch_apply_progress().get(), self.raft.watch_snapshot_progress());
        // One that is under way may be too old, and a request made meanwhile is dropped.
        while checkpoints.get() < applied {
            self.raft.trigger().snapshot().await?;
            let _ = tokio::time::timeout(OUT_OF_TOUCH, checkpoints.changed()).await;
        }
        Ok(())
    }

    pub async fn stop(&self) {
        let _ = self.raft.shutdown().await;
        self.log.close().await;
    }

    /// The servers as Raft has them now, which may be ahead of the ledger.
    pub fn members(&self) -> BTreeMap<u64, Seat> {
        seats(self.raft.server_metrics().borrow_watched().membership_config.membership())
    }

    pub fn is_between_memberships(&self) -> bool {
        self.raft.server_metrics().borrow_watched().membership_config.get_joint_config().len() > 1
    }

    pub fn is_sole_voter(&self) -> bool {
        let metrics = self.raft.server_metrics();
        let metrics = metrics.borrow_watched();
        metrics.membership_config.voter_ids().eq([metrics.id])
            && metrics.committed_membership_config.voter_ids().eq([metrics.id])
    }

    /// The term that this server leads in, and how it stands.
    pub fn backing(&self) -> (u64, Backing) {
        let Ok(leader) = self.raft.as_leader() else { return (0, Backing::None) };
        let backing = match leader.last_quorum_acked().map(|at| at.elapsed()) {
            Some(silence) if silence < FIT_TO_PROPOSE => Backing::Firm,
            _ if self.is_sole_voter() => Backing::Firm,
            Some(silence) if silence < OUT_OF_TOUCH => Backing::Wavering,
            _ => Backing::None,
        };
        (leader.term(), backing)
    }

    /// The current term, and its leader if that is this server or one that it hears from.
    pub fn leader_in_touch(&self) -> (u64, Option<u64>) {
        let metrics = self.raft.server_metrics();
        let metrics = metrics.borrow_watched();
        let is_heard = metrics.last_leader_contact.is_some_and(|at| at.elapsed() < OUT_OF_TOUCH);
        (
            metrics.vote.leader_id.term,
            metrics.current_leader.filter(|&leader| leader == metrics.id || is_heard),
        )
    }

    /// On the leader: how many committed entries a server lacks, once it has answered at all.
    pub fn lag_of(&self, id: u64) -> Option<u64> {
        let metrics = self.raft.metrics();
        let metrics = metrics.borrow_watched();
        let matched = (*metrics.replication.as_ref()?.get(&id)?)?;
        Some(metrics.local_committed?.index.saturating_sub(matched.index))
    }

    /// How long the log's writes take.
    pub fn syncs(&self) -> Latency {
        self.log.syncs()
    }

    /// How many entries are committed.
    pub fn committed(&self) -> u64 {
        self.raft.metrics().borrow_watched().local_committed.map_or(0, |id| id.index + 1)
    }

    /// On the leader: whether a server has answered within the lease.
    pub fn is_answering(&self, id: u64) -> bool {
        let metrics = self.raft.metrics();
        let heard = metrics.borrow_watched().heartbeat.as_ref().and_then(|heard| *heard.get(&id)?);
        heard.is_some_and(|at| at.elapsed() < FIT_TO_PROPOSE)
    }
}
