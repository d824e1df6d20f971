//! What every part of a running server shares.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use muster_ledger::{Command, Reply};
use muster_model::{
    Address, UserId,
    api::{Directory, Problem, ProblemCode},
};
use tokio::sync::{Mutex, watch};

use crate::{
    api::{Shares, Switchboard},
    census::Census,
    cluster::{neighbours::Neighbours, reads::ReadChannels},
    keys::Keyring,
    leader::{LeaderHandle, no_leader},
    metrics::Meters,
    peer::Dialer,
    raft::{Backing, Consensus, Disk},
    replica::SharedReplica,
    settings::Settings,
    store::Store,
    trend::Trends,
};

pub(crate) struct Context {
    pub folder: PathBuf,
    pub settings: Settings,
    /// The address that others dial.
    pub address: Address,
    pub replica: SharedReplica,
    pub store: Store,
    pub consensus: Consensus,
    pub keyring: Arc<Keyring>,
    pub dialer: Dialer,
    /// Present while this server leads, from when it has applied all that earlier leaders logged.
    pub leader: watch::Sender<Option<LeaderHandle>>,
    /// This server's word on where the cluster is.
    pub directory: watch::Sender<Directory>,
    /// Whether a restore has since made another cluster of this one's, to which it now only forwards.
    pub is_replaced: AtomicBool,
    pub neighbours: Neighbours,
    pub census: Census,
    pub shares: Shares,
    pub trends: Trends,
    pub meters: Meters,
    pub switchboard: Switchboard,
    pub read_channels: ReadChannels,
    /// Held during a change to the servers or their keys.
    pub changing: Mutex<()>,
    /// Held while a reservation is planned and committed.
    pub booking: Mutex<()>,
    /// Held while looking into whether the leader has died.
    pub suspecting: Mutex<()>,
    pub receiving_snapshot: Mutex<()>,
}

impl Context {
    pub fn leader(&self) -> Result<LeaderHandle, Problem> {
        self.leader.borrow().clone().ok_or_else(no_leader)
    }

    /// The term that this server leads in, and how it stands.
    pub fn backing(&self) -> (u64, Backing) {
        if self.is_replaced.load(Ordering::Relaxed) { (0, Backing::None) } else { self.consensus.backing() }
    }

    /// Logs a command of the cluster's own, and returns its reply once it is durable and applied.
    pub async fn commit(&self, command: Command) -> Result<Reply, Problem> {
        self.log(command, false).await
    }

    /// The same for a command that `user` asked for, whom its events then name.
    pub async fn commit_for(&self, user: UserId, command: Command) -> Result<Reply, Problem> {
        let is_new_work = matches!(command, Command::Submit(_) | Command::Retry { .. });
        self.log(Command::By(user, command.into()), is_new_work).await
    }

    async fn log(&self, command: Command, is_new_work: bool) -> Result<Reply, Problem> {
        let mut disk = self.consensus.disk.clone();
        if *disk.borrow() == Disk::Stalled || (*disk.borrow() == Disk::Full && is_new_work) {
            return Err(self.disk_full("nothing was changed"));
        }
        let leader = self.leader()?;
        tokio::select! {
            biased;
            reply = leader.commit(command) => reply,
            Ok(_) = disk.wait_for(|disk| *disk == Disk::Stalled) => {
                Err(self.disk_full("this request may yet take effect, once there is room"))
            }
        }
    }

    fn disk_full(&self, consequence: &str) -> Problem {
        ProblemCode::DiskFull
            .because(format!("the disk of the server at {} is full; {consequence}", self.address))
    }
}
