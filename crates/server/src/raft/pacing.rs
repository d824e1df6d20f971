//! Giving each election more time than the one before, until one succeeds.
//!
//! The election time-out is short, so that a silent leader is soon replaced. But a round takes
//! several syncs in a row, and where disks are slow or cores are starved, each round would be cut
//! short by the next for ever. So from a new term until its first entry, this decides when to stand.

use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

use super::Consensus;

/// What the first round is given, and what that doubles up to. Chance adds up to as much again.
const PATIENCE: (Duration, Duration) = (Duration::from_millis(150), Duration::from_secs(2));

impl Consensus {
    /// Ends only if Raft does.
    pub async fn pace_elections(&self) -> Result<()> {
        let mut term = self.leader_in_touch().0;
        loop {
            term = self.term_after(term).await?;
            self.raft.runtime_config().elect(false);
            term = self.see_through(term).await?;
            self.raft.runtime_config().elect(true);
        }
    }

    /// Stands for election, ever more patiently, until a leader of `term` or a later one has got an
    /// entry through. Returns the term that it last saw.
    async fn see_through(&self, mut term: u64) -> Result<u64> {
        let (mut applied, mut patience) = (self.raft.watch_apply_progress(), PATIENCE.0);
        loop {
            let chance = f64::from(muster_client::random::<1>()[0]) / 256.0;
            tokio::select! {
                biased;
                newer = self.term_after(term) => (term, patience) = (newer?, PATIENCE.1.min(patience * 2)),
                settled = applied.wait_until(move |id| id.is_some_and(|id| id.leader_id.term >= term)) => {
                    return Ok(settled.map(|_| term)?);
                }
                () = sleep(patience.mul_f64(1.0 + chance)) => {
                    if self.leader_in_touch().1.is_none() {
                        self.raft.trigger().elect(true).await?;
                    }
                }
            }
        }
    }

    async fn term_after(&self, term: u64) -> Result<u64> {
        let mut votes = self.raft.watch_vote_progress();
        let vote = votes.wait_until(|vote| vote.is_some_and(|vote| vote.leader_id.term > term)).await?;
        Ok(vote.map_or(term, |vote| vote.leader_id.term))
    }
}
