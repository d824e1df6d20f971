//! A daemon that is one of a cluster's servers.

use std::ops::{Deref, DerefMut};

use muster_model::Address;

use super::{Daemon, eventually};

pub struct Server {
    /// Where it served when it was last waited for.
    pub address: Address,
    daemon: Daemon,
}

impl Server {
    /// Waits until a daemon that has just been started has founded, joined or restored its cluster.
    #[track_caller]
    pub(super) fn once_serving(mut daemon: Daemon) -> Self {
        Self { address: served_address(&mut daemon), daemon }
    }

    /// Stops it, and starts it again at an address that it has never had.
    #[track_caller]
    pub fn move_house(&mut self) {
        self.stop();
        self.start_with(|server| server.words("--listen 127.0.0.2:0"));
        self.address = served_address(&mut self.daemon);
    }
}

#[track_caller]
fn served_address(daemon: &mut Daemon) -> Address {
    eventually("the server serves", || {
        assert!(daemon.process().is_running(), "the server did not start");
        let log = daemon.log();
        let (line, _) = log.split_once("INFO serving ")?.1.split_once('\n')?;
        Some(line.rsplit_once(" at ")?.1.parse().unwrap())
    })
}

impl Deref for Server {
    type Target = Daemon;

    fn deref(&self) -> &Daemon {
        &self.daemon
    }
}

impl DerefMut for Server {
    fn deref_mut(&mut self) -> &mut Daemon {
        &mut self.daemon
    }
}
