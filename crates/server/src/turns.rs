//! Turns at something scarce, which bound how much of it is taken and share that out among callers.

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

/// Those who have one share between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Party {
    User(UserId),
    /// All the hosts of one owner, and whoever has their invite.
    Volunteer(VolunteerId),
    /// One of the cluster's own agents or servers, or whoever has one invite.
    Holder(Digest),
    Scrapers,
}

/// The turns at one thing.
pub(crate) struct Turns {
    /// Volunteers, whose lines may be slow on purpose, have theirs apart.
    pools: [Arc<Semaphore>; 2],
    share: u32,
    shares: Mutex<HashMap<Party, Weak<Semaphore>>>,
}

/// It lasts until it is dropped.
pub(crate) struct Turn {
    _permits: [OwnedSemaphorePermit; 2],
}

impl Turns {
    /// A `share` for each party, however many parties there are.
    pub fn of(share: u32) -> Self {
        let pools = std::array::from_fn(|_| Semaphore::new(Semaphore::MAX_PERMITS).into());
        Self { pools, share, shares: Mutex::default() }
    }

    /// The same, with `all` for volunteers together, and as much for everyone else.
    pub fn within(mut self, all: u32) -> Self {
        self.pools[0] = Semaphore::new(all as usize).into();
        self.volunteers_within(all)
    }

    /// The same, with `all` for volunteers together.
    pub fn volunteers_within(mut self, all: u32) -> Self {
        self.pools[1] = Semaphore::new(all as usize).into();
        self
    }

    /// For the blocks that go in one direction.
    pub fn for_blocks() -> Self {
        Self::of(limits::BLOCKS_IN_TRANSIT_PER_CALLER).within(limits::BLOCKS_IN_TRANSIT)
    }

    /// Waits for that `amount`, or for the party's whole share if that is less.
    pub async fn take(&self, party: Party, amount: u64) -> Turn {
        let ([own, pool], amount) = (self.sources(party), amount.min(self.share.into()) as u32);
        let own = own.acquire_many_owned(amount).await.expect("it is never closed");
        Turn { _permits: [own, pool.acquire_many_owned(amount).await.expect("it is never closed")] }
    }

    /// The same, if it can be had at once.
    pub fn try_take(&self, party: Party, amount: u64) -> Option<Turn> {
        let amount = amount.min(self.share.into()) as u32;
        let [own, pool] = self.sources(party).map(|source| source.try_acquire_many_owned(amount).ok());
        Some(Turn { _permits: [own?, pool?] })
    }

    fn sources(&self, party: Party) -> [Arc<Semaphore>; 2] {
        [self.share_of(party), self.pools[usize::from(matches!(party, Party::Volunteer(_)))].clone()]
    }

    fn share_of(&self, party: Party) -> Arc<Semaphore> {
        let mut shares = self.shares.lock();
        if let Some(share) = shares.get(&party).and_then(Weak::upgrade) {
            return share;
        }
        if shares.len() == shares.capacity() {
            shares.retain(|_, share| share.strong_count() > 0);
        }
        let share = Arc::new(Semaphore::new(self.share as usize));
        shares.insert(party, Arc::downgrade(&share));
        share
    }
}

impl Turn {
    /// The same `block`, which keeps this turn until it has been sent.
    pub fn see_off(self, block: Bytes) -> Bytes {
        let (is_here, gone) = oneshot::channel::<()>();
        tokio::spawn(async move {
            let _ = timeout(LONGEST_DEPARTURE, gone).await;
            drop(self);
        });
        keeping(block, is_here)
    }
}

/// The same `bytes`, which drop `kept` once the connection is done with them.
pub(crate) fn keeping(bytes: Bytes, kept: impl Send + 'static) -> Bytes {
    struct Keeping<T> {
        bytes: Bytes,
        _kept: T,
    }

    impl<T> AsRef<[u8]> for Keeping<T> {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }

    Bytes::from_owner(Keeping { bytes, _kept: kept })
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    /// Every turn that `party` can have at once.
    fn all_of(turns: &Turns, party: Party) -> Vec<Turn> {
        std::iter::from_fn(|| turns.take(party, 1).now_or_never()).take(1_000).collect()
    }

    #[test]
    fn one_volunteer_leaves_turns_to_the_others_and_all_of_them_to_users() {
        let turns = Turns::for_blocks();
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
            let (turns, party) = (Turns::for_blocks(), Party::User(UserId(0)));
            let mut held = all_of(&turns, party);
            let block = held.pop().unwrap().see_off("block".into());
            tokio::task::yield_now().await;
            assert!(block == "block" && turns.take(party, 1).now_or_never().is_none());
            drop(block);
            assert!(timeout(LONGEST_DEPARTURE / 2, turns.take(party, 1)).await.is_ok());
        });
    }
}
