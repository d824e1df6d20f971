//! Turns to move a block, which bound the memory that transfers take and share it out.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use bytes::Bytes;
use muster_model::{Digest, UserId, VolunteerId, limits};
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, oneshot},
    time::timeout,
};

/// How long a block on its way out keeps its turn, at most, since its reader may have stopped reading.
const LONGEST_DEPARTURE: Duration = Duration::from_secs(10);

/// Those who share some turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Party {
    User(UserId),
    /// One of the cluster's own, by its token.
    Agent(Digest),
    /// All the hosts of one owner.
    Volunteer(VolunteerId),
}

/// The turns of one direction.
pub(crate) struct Turns {
    /// Volunteers, whose lines may be slow on purpose, have theirs apart.
    pools: [Arc<Semaphore>; 2],
    shares: Mutex<HashMap<Party, Weak<Semaphore>>>,
}

/// It lasts until it is dropped.
pub(crate) struct Turn {
    _permits: [OwnedSemaphorePermit; 2],
}

/// A block that tells when the connection is done with it.
struct Departing {
    block: Bytes,
    _is_here: oneshot::Sender<()>,
}

impl Default for Turns {
    fn default() -> Self {
        let pool = |_| Semaphore::new(limits::BLOCKS_IN_TRANSIT).into();
        Self { pools: std::array::from_fn(pool), shares: Mutex::default() }
    }
}

impl Turns {
    pub async fn take(&self, party: Party) -> Turn {
        let pool = self.pools[usize::from(matches!(party, Party::Volunteer(_)))].clone();
        let own = self.share_of(party).acquire_owned().await.expect("it is never closed");
        Turn { _permits: [own, pool.acquire_owned().await.expect("it is never closed")] }
    }

    fn share_of(&self, party: Party) -> Arc<Semaphore> {
        let mut shares = self.shares.lock();
        if let Some(share) = shares.get(&party).and_then(Weak::upgrade) {
            return share;
        }
        if shares.len() == shares.capacity() {
            shares.retain(|_, share| share.strong_count() > 0);
        }
        let share = Arc::new(Semaphore::new(limits::BLOCKS_IN_TRANSIT_PER_CALLER));
        shares.insert(party, Arc::downgrade(&share));
        share
    }
}

impl Turn {
    /// The same `block`, which keeps this turn until it has been sent.
    pub fn see_off(self, block: Bytes) -> Bytes {
        let (_is_here, gone) = oneshot::channel();
        tokio::spawn(async move {
            let _ = timeout(LONGEST_DEPARTURE, gone).await;
            drop(self);
        });
        Bytes::from_owner(Departing { block, _is_here })
    }
}

impl AsRef<[u8]> for Departing {
    fn as_ref(&self) -> &[u8] {
        &self.block
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    /// Every turn that `party` can have at once.
    fn all_of(turns: &Turns, party: Party) -> Vec<Turn> {
        std::iter::from_fn(|| turns.take(party).now_or_never()).take(1_000).collect()
    }

    #[test]
    fn one_volunteer_leaves_turns_to_the_others_and_all_of_them_to_users() {
        let turns = Turns::default();
        let held = Vec::from_iter((0..6).map(|id| all_of(&turns, Party::Volunteer(VolunteerId(id)))));
        assert_eq!(Vec::from_iter(held.iter().map(Vec::len)), [16, 16, 16, 16, 0, 0]);
        assert_eq!(all_of(&turns, Party::User(UserId(0))).len(), 16);
        drop(held);
        assert_eq!(all_of(&turns, Party::Volunteer(VolunteerId(5))).len(), 16);
    }

    #[test]
    fn a_block_keeps_its_turn_until_it_is_gone() {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        runtime.block_on(async {
            let (turns, party) = (Turns::default(), Party::User(UserId(0)));
            let mut held = all_of(&turns, party);
            let block = held.pop().unwrap().see_off("block".into());
            tokio::task::yield_now().await;
            assert!(block == "block" && turns.take(party).now_or_never().is_none());
            drop(block);
            assert!(timeout(LONGEST_DEPARTURE / 2, turns.take(party)).await.is_ok());
        });
    }
}
