//! Replacing a leader whose process has died, without waiting out the election time-out.
//!
//! When a process dies, its kernel closes its connections and refuses new ones. A follower that sees
//! both gives up the leader's lease and asks for a pre-vote. A firewall can look the same to one
//! follower, but then the others still hold the lease and say no: only a majority that has lost the
//! leader elects another. Reads never rely on the lease, so giving it up early is always safe.

use std::{io, time::Duration};

use openraft::{raft::TransferLeaderRequest, rt::WatchReceiver};
use tokio::time::sleep;

use crate::{context::Context, raft::Vote};

/// A dying process may still take a connection for a moment, and then drop it.
const KNOCKS: u32 = 20;
const KNOCK_PAUSE: Duration = Duration::from_millis(2);
/// Followers stand one after another, this far apart, so that they do not split the vote.
const TURN: Duration = Duration::from_millis(25);
/// After this many turns each, the election time-out takes over.
const ROUNDS: u32 = 4;

/// The connection on which the leader of `vote` sent entries has ended.
pub(super) async fn suspect(context: &Context, vote: Vote) {
    let Ok(_one_at_a_time) = context.suspecting.try_lock() else { return };
    let raft = &context.consensus.raft;
    let still_follows = || raft.server_metrics().borrow_watched().vote == vote;
    let (leader, members) = (vote.leader_id.voted_for, context.consensus.members());
    let heirs: Vec<u64> =
        members.iter().filter(|&(&id, seat)| seat.votes && id != leader).map(|(&id, _)| id).collect();
    let (Some(seat), Some(turn)) =
        (members.get(&leader), heirs.iter().position(|&id| id == context.settings.id))
    else {
        return;
    };
    if !still_follows() || !refuses_connections(context, leader, seat).await {
        return;
    }
    tracing::warn!(event = "leader_gone", leader = %seat.address, "the leader at {} is gone", seat.address);
    for now in 0..ROUNDS as usize * heirs.len() {
        if !still_follows() {
            return;
        }
        // A transfer to the leader itself makes nobody stand, and only ends the lease.
        let _ = raft.handle_transfer_leader(TransferLeaderRequest::new(vote, leader, None)).await;
        // The others need as long to notice as this server did.
        sleep(KNOCK_PAUSE).await;
        if now % heirs.len() == turn && still_follows() {
            let _ = raft.trigger().elect(true).await;
        }
        sleep(TURN).await;
    }
}

async fn refuses_connections(context: &Context, id: u64, seat: &muster_ledger::Seat) -> bool {
    for _ in 0..KNOCKS {
        match context.dialer.channel(Some(id), seat.address.clone()).open().await {
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => return true,
            Err(error) if error.kind() != io::ErrorKind::TimedOut => sleep(KNOCK_PAUSE).await,
            _ => break,
        }
    }
    false
}
