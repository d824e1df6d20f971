//! What the leader does to the set of servers and to their keys, one change at a time.

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

use anyhow::Result;
use futures_util::future::join_all;
use muster_ledger::{Command, Seat};
use muster_model::{
    Address, Digest, Fingerprint,
    api::{Problem, ProblemCode},
};
use openraft::{ChangeMembers, rt::WatchReceiver};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::{
    context::Context,
    leader::no_leader,
    peer::Request,
    raft::{Disk, Member},
    replica::internal,
};

/// How long one step of a change may take to commit.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(5);
/// A joining server may vote once it is within this many entries of the leader.
const CAUGHT_UP_ENTRIES: u64 = 64;
const HAND_OVER_TIMEOUT: Duration = Duration::from_secs(1);
const STEWARD_INTERVAL: Duration = Duration::from_secs(1);

/// What a server asks to be.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Application {
    pub id: u64,
    pub address: Address,
    pub votes: bool,
}

fn conflict(why: String) -> Problem {
    ProblemCode::Conflict.because(why)
}

impl Context {
    /// Takes a server as far as it can go just now. It is a
    /// member without a vote at first, so that one that is slow to catch up holds nothing back.
    pub async fn enlist(
        &self,
        token: Digest,
        Application { id, address, votes }: Application,
    ) -> Result<(), Problem> {
        let _one_at_a_time = self.changing.lock().await;
        let wanted = Seat { address: address.clone(), votes };
        let members = self.consensus.members();
        if members.get(&id) == Some(&wanted) {
            return Ok(());
        }
        // By address and not by id, which might lead somewhere else.
        let found = self.visit(&mut self.dialer.channel(None, address.clone()), false).await;
        let is_there = found.and_then(|(card, _)| {
            if card.id == id { Ok(()) } else { Err(io::Error::other("another server is there")) }
        });
        is_there.map_err(|error| {
            conflict(format!("the leader at {} cannot reach this server at {address}: {error}; see --listen and --advertise", self.address))
        })?;
        self.commit(Command::Enlist(token, id, votes)).await?;
        // The newcomer has just answered at that address, so whoever had it before is no more.
        if let Some((&former, _)) =
            members.iter().find(|&(&other, seat)| other != id && seat.address == address)
        {
            self.expel(former).await?;
        }
        let member = BTreeMap::from([(id, Member { address: address.clone() })]);
        match members.get(&id) {
            None => self.change(ChangeMembers::AddNodes(member)).await?,
            Some(seat) if seat.address != address => self.change(ChangeMembers::SetNodes(member)).await?,
            Some(_) if votes && self.consensus.lag_of(id).is_some_and(|lag| lag <= CAUGHT_UP_ENTRIES) => {
                self.change(ChangeMembers::AddVoterIds([id].into())).await?;
            }
            Some(_) => {}
        }
        Ok(())
    }

    pub async fn remove_server(&self, address: &Address, force: bool) -> Result<(), Problem> {
        let _one_at_a_time = self.changing.lock().await;
        let Some((id, seat)) =
            self.consensus.members().into_iter().find(|(_, seat)| seat.address == *address)
        else {
            return Err(ProblemCode::NotFound
                .because(format!("there is no server at {address}; `muster status` lists them")));
        };
        self.check_majority_without(id).await?;
        if id == self.settings.id {
            // The caller turns to the new leader, which does the rest.
            self.hand_over().await;
            return Err(no_leader());
        }
        match self.make_copies_good(id).await {
            Err(problem) if force && problem.code == ProblemCode::Conflict => {}
            copied => copied?,
        }
        self.expel(id).await?;
        // If it still runs, this is how it learns the string to forward to.
        let _ = self.call_on(id, &seat, false).await;
        Ok(())
    }

    /// Refuses a removal after which the voters that are up would not be a majority.
    async fn check_majority_without(&self, leaving: u64) -> Result<(), Problem> {
        let mut staying = self.consensus.members();
        staying.retain(|&id, seat| seat.votes && id != leaving);
        let answers =
            join_all(staying.iter().map(async |(&id, seat)| {
                id == self.settings.id || self.call_on(id, seat, false).await.is_ok()
            }))
            .await;
        match (answers.into_iter().filter(|&is_up| is_up).count(), staying.len()) {
            (_, 0) => Err(conflict("this is the only voting server; join another first".into())),
            (up, all) if 2 * up <= all => Err(conflict(format!(
                "only {up} of the {all} other voting servers can be reached, so no majority would be left; remove those that are down first"
            ))),
            _ => Ok(()),
        }
    }

    async fn expel(&self, id: u64) -> Result<(), Problem> {
        let votes = self.consensus.members().get(&id).is_some_and(|seat| seat.votes);
        self.change(if votes {
            ChangeMembers::RemoveVoters([id].into())
        } else {
            ChangeMembers::RemoveNodes([id].into())
        })
        .await
    }

    async fn change(&self, change: ChangeMembers<u64, Member>) -> Result<(), Problem> {
        let changed = timeout(CHANGE_TIMEOUT, self.consensus.raft.change_membership(change, false)).await;
        self.refresh_directory();
        match changed {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(error)) => {
                Err(ProblemCode::Unavailable.because(format!("the servers cannot change just now: {error}")))
            }
            Err(_) => Err(no_leader()),
        }
    }

    /// Gives every voter the next authority's key, and only then has the cluster trust it. So no
    /// server is shut out, wherever this is cut short.
    pub async fn rotate_authority(&self) -> Result<Fingerprint, Problem> {
        let _one_at_a_time = self.changing.lock().await;
        let keys = self.keyring.tls().keys.rotated().map_err(internal)?;
        self.keyring.replace(keys.clone()).map_err(internal)?;
        for (id, seat) in
            self.consensus.members().into_iter().filter(|(id, seat)| seat.votes && *id != self.settings.id)
        {
            let mut channel = self.dialer.channel(Some(id), seat.address.clone());
            channel.call(&Request::Keys(keys.clone()), CHANGE_TIMEOUT).await.map_err(|error| {
                conflict(format!(
                    "every voting server must take the new key, and {} did not: {error}",
                    seat.address
                ))
            })?;
        }
        self.commit(Command::Trust(keys.newest())).await?;
        self.keyring.trust(keys.newest()).map_err(internal)?;
        Ok(keys.newest())
    }

    /// If this server leads, passes that on to the best placed voter, and waits a moment for it to take over.
    pub async fn hand_over(&self) {
        let fit = |id: &u64| self.neighbours.card_of(*id).is_some_and(|card| !card.disk_is_full);
        let voters = self.consensus.members().into_iter().filter(|(_, seat)| seat.votes).map(|(id, _)| id);
        let answering = voters.filter(fit).filter(|&id| self.consensus.is_answering(id));
        let Some((_, heir)) = answering.filter_map(|id| Some((self.consensus.lag_of(id)?, id))).min() else {
            return;
        };
        let raft = &self.consensus.raft;
        let _ = raft.trigger().transfer_leader(heir).await;
        let mut metrics = raft.server_metrics();
        let taken_over = metrics
            .wait_until(|metrics| metrics.current_leader.is_some_and(|leader| leader != self.settings.id));
        let _ = timeout(HAND_OVER_TIMEOUT, taken_over).await;
        self.refresh_directory();
    }
}

/// The leader's chores among servers: finishing a change that another leader began, and stepping
/// aside for one whose disk has room.
pub(crate) async fn steward(context: Arc<Context>) -> Result<()> {
    loop {
        tokio::time::sleep(STEWARD_INTERVAL).await;
        let (true, Ok(_one_at_a_time)) = (context.consensus.raft.is_leader(), context.changing.try_lock())
        else {
            continue;
        };
        if context.consensus.is_between_memberships() {
            let _ = context.change(ChangeMembers::AddVoterIds([].into())).await;
        } else if *context.consensus.disk.borrow() != Disk::Healthy {
            context.hand_over().await;
        }
    }
}
