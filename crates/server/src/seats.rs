//! Who keeps a connection when the server has no descriptor left.
//!
//! While there is room, anyone may hold any number. Once there is none, the connections go that have
//! shown no credential, and those past their party's share.

use std::{
    future::pending,
    sync::{Arc, OnceLock},
    time::Duration,
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use crate::turns::{Party, Turn, Turns};

/// How long a new connection has for its handshake, and then to show a credential, however crowded the server is.
const GRACE: Duration = Duration::from_secs(1);

/// Room for so many connections.
pub(crate) struct Seats {
    free: Arc<Semaphore>,
    is_crowded: watch::Sender<bool>,
    claims: Turns,
}

/// One connection's place, until it is dropped.
pub(crate) struct Seat {
    seats: Arc<Seats>,
    claim: OnceLock<Turn>,
    _permit: OwnedSemaphorePermit,
}

impl Seats {
    /// One party can keep a quarter of them, and all volunteers together half.
    pub fn new(count: u32) -> Arc<Self> {
        Arc::new(Self {
            free: Semaphore::new(count as usize).into(),
            is_crowded: watch::Sender::new(false),
            claims: Turns::of(count.div_ceil(4)).volunteers_within(count.div_ceil(2)),
        })
    }

    /// A place for the next connection, for which others make way if need be.
    pub async fn next(self: &Arc<Self>) -> Seat {
        let note = |now: bool| self.is_crowded.send_if_modified(|was| std::mem::replace(was, now) != now);
        note(self.free.available_permits() == 0);
        let _permit = self.free.clone().acquire_owned().await.expect("it is never closed");
        note(false);
        Seat { seats: self.clone(), claim: OnceLock::new(), _permit }
    }
}

impl Seat {
    /// Keeps this place for good, if it is within the share of the `party` that has shown itself.
    pub fn claim(&self, party: impl FnOnce() -> Party) {
        if self.claim.get().is_none()
            && let Some(turn) = self.seats.claims.try_take(party(), 1)
        {
            let _ = self.claim.set(turn);
        }
    }

    /// Does `work`, unless the connection has to make way first.
    pub async fn unless_needed<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let needed = async {
            tokio::time::sleep(GRACE).await;
            let is_claimed = || self.claim.get().is_some();
            let _ = self.seats.is_crowded.subscribe().wait_for(|&crowded| crowded || is_claimed()).await;
            if is_claimed() {
                pending().await
            }
        };
        tokio::select! {
            biased;
            done = work => Some(done),
            () = needed => None,
        }
    }
}
