//! Making sure that a read is not stale. It never relies on a lease or a clock: the leader asks a
//! majority whether it still leads, and any other server asks the leader.

use std::time::Duration;

use muster_model::{Address, api::Problem};
use openraft::ReadPolicy;
use parking_lot::Mutex;
use tokio::time::timeout;

use crate::{
    context::Context,
    leader::no_leader,
    peer::{Channel, Request, Response},
};

const CONFIRM_TIMEOUT: Duration = Duration::from_secs(1);
/// Connections to the leader that are kept between reads.
const IDLE_CHANNELS: usize = 64;

#[derive(Default)]
pub(crate) struct ReadChannels(Mutex<Vec<Channel>>);

impl ReadChannels {
    fn keep(&self, channel: Channel) {
        let mut idle = self.0.lock();
        if idle.len() < IDLE_CHANNELS {
            idle.push(channel);
        }
    }
}

impl Context {
    /// Returns once this replica has all that was acknowledged, by anyone, before the call.
    pub async fn catch_up(&self, leader: &Address) -> Result<(), Problem> {
        let caught_up = async {
            if *leader != self.address {
                // Boxed, or every request would carry and copy the state of a handshake.
                return Box::pin(self.catch_up_with(leader)).await;
            }
            // Nobody can depose a lone voter, and what it acknowledges it has applied.
            if !self.consensus.is_sole_voter() {
                Box::pin(self.consensus.raft.ensure_linearizable(ReadPolicy::ReadIndex)).await.ok()?;
            }
            Some(())
        };
        timeout(CONFIRM_TIMEOUT, caught_up).await.ok().flatten().ok_or_else(no_leader)
    }

    async fn catch_up_with(&self, leader: &Address) -> Option<()> {
        let idle = std::iter::from_fn(|| self.read_channels.0.lock().pop())
            .find(|channel| channel.address() == leader);
        let mut channel = idle.unwrap_or_else(|| self.dialer.channel(None, leader.clone()));
        let Response::UpTo(needed) = channel.call(&Request::ReadIndex, CONFIRM_TIMEOUT).await.ok()? else {
            return None;
        };
        self.read_channels.keep(channel);
        self.consensus.raft.watch_apply_progress().wait_until_ge(&needed.map(Into::into)).await.ok().map(drop)
    }
}
