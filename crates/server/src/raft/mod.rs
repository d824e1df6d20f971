//! Consensus, which is openraft's: our log and state machine behind its traits.

mod consensus;
mod epoch;
pub(crate) mod formats;
mod log;
mod machine;
mod pacing;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, fmt};

use bytes::Bytes;
use muster_leader::Outcome;
use muster_ledger::{Command, Seat};
use muster_model::{Address, Timestamp, codec};
use openraft::type_config::alias;

use self::machine::Machine;
pub(crate) use self::{
    consensus::{Backing, Consensus, OUT_OF_TOUCH},
    epoch::{begin_epoch, check_whole, read_log},
    log::{Disk, LogStore},
};

/// The log's place in a data folder.
pub(crate) const LOG_FOLDER: &str = "log";

openraft::declare_raft_types!(
    pub(crate) Types:
        D = Batch,
        R = Outcome,
        Node = Member,
        LeaderId = openraft::impls::leader_id_std::LeaderId<u64, u64>,
        Responder<T> = openraft::impls::OneshotResponder<Self, T>,
);

pub(crate) type Raft = openraft::Raft<Types, Machine>;
pub(crate) type LogId = alias::LogIdOf<Types>;
pub(crate) type Vote = alias::VoteOf<Types>;
pub(crate) type Entry = alias::EntryOf<Types>;
pub(crate) type Membership = openraft::Membership<u64, Member>;
pub(crate) type SnapshotMeta = alias::SnapshotMetaOf<Types>;

/// What Raft knows of a server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Member {
    pub address: Address,
}

/// One entry of the log: a time, then any number of commands. It stays encoded until it is applied,
/// so the leader, its followers and a replay all apply exactly what was stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Batch(Bytes);

/// A batch that is being filled.
#[derive(Debug, Default)]
pub(crate) struct BatchBuilder {
    commands: Vec<u8>,
}

impl BatchBuilder {
    pub fn push(&mut self, command: &Command) {
        codec::encode_into(command, &mut self.commands);
    }

    pub fn bytes(&self) -> usize {
        self.commands.len()
    }

    pub fn finish(self, time: Timestamp) -> Batch {
        Batch([codec::encode(&time), self.commands].concat().into())
    }
}

impl Batch {
    pub fn open(&self) -> Result<(Timestamp, Vec<Command>), codec::Error> {
        let mut decoder = minicbor::Decoder::new(&self.0);
        Ok((decoder.decode()?, codec::decode_all(&self.0[decoder.position()..])?))
    }
}

impl fmt::Display for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes of commands", self.0.len())
    }
}

/// The servers of a membership. During a change, those that vote in either set count as voters.
pub(crate) fn seats(membership: &Membership) -> BTreeMap<u64, Seat> {
    let votes = |id| membership.voter_ids().any(|voter| voter == id);
    membership
        .nodes()
        .map(|(&id, member)| (id, Seat { address: member.address.clone(), votes: votes(id) }))
        .collect()
}
