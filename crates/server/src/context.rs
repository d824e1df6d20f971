//! What every part of a running server shares.

use std::sync::{Arc, atomic::AtomicUsize};

use muster_ledger::{Command, Reply};
use muster_model::{
    Address, ConnectionString,
    api::{Problem, ProblemCode},
};
use tokio::sync::watch;

use crate::{
    authority::Certifier,
    leader::{LeaderHandle, no_leader},
    raft::{Consensus, Disk},
    replica::SharedReplica,
    settings::Settings,
};

pub(crate) struct Context {
    pub settings: Settings,
    /// The address that others dial.
    pub address: Address,
    pub replica: SharedReplica,
    pub consensus: Consensus,
    pub certifier: Arc<Certifier>,
    /// Present while this server leads, from when it has applied all that earlier leaders logged.
    pub leader: watch::Sender<Option<LeaderHandle>>,
    /// Open HTTP connections.
    pub clients: AtomicUsize,
}

impl Context {
    pub fn leader(&self) -> Result<LeaderHandle, Problem> {
        self.leader.borrow().clone().ok_or_else(no_leader)
    }

    pub fn connection(&self) -> Result<ConnectionString, Problem> {
        self.replica.read().ledger.connection().cloned().ok_or_else(no_leader)
    }

    /// Logs a command, and returns its reply once it is durable and applied.
    pub async fn commit(&self, command: Command) -> Result<Reply, Problem> {
        let mut disk = self.consensus.disk.clone();
        let is_new_work = matches!(command, Command::Submit(_) | Command::Retry { .. });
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

    pub fn disk_full(&self, consequence: &str) -> Problem {
        ProblemCode::DiskFull
            .because(format!("the disk of the server at {} is full; {consequence}", self.address))
    }
}
