//! Our own numbered forms of openraft's types, so that its releases cannot change what is stored.

use std::collections::{BTreeMap, BTreeSet};

use minicbor::{Decode, Encode, bytes::ByteVec};
use muster_model::Address;
use openraft::{EntryPayload, StoredMembership, type_config::alias::CommittedLeaderIdOf, vote::RaftLeaderId};

use super::{Batch, Entry, LogId, Member, Membership, SnapshotMeta, Types, Vote};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct LogIdForm {
    #[n(0)]
    term: u64,
    #[n(1)]
    pub index: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct VoteForm {
    #[n(0)]
    term: u64,
    #[n(1)]
    server: u64,
    #[n(2)]
    committed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct MembershipForm {
    /// One set of voters, or two during a change.
    #[n(0)]
    voters: Vec<BTreeSet<u64>>,
    #[n(1)]
    addresses: BTreeMap<u64, Address>,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) enum EntryForm {
    #[n(0)]
    Blank(#[n(0)] LogIdForm),
    #[n(1)]
    Batch(#[n(0)] LogIdForm, #[n(1)] ByteVec),
    #[n(2)]
    Membership(#[n(0)] LogIdForm, #[n(1)] MembershipForm),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct SnapshotMetaForm {
    #[n(0)]
    applied: Option<LogIdForm>,
    #[n(1)]
    membership_entry: Option<LogIdForm>,
    #[n(2)]
    membership: MembershipForm,
}

impl From<LogId> for LogIdForm {
    fn from(id: LogId) -> Self {
        Self { term: id.leader_id.term, index: id.index }
    }
}

impl From<LogIdForm> for LogId {
    fn from(form: LogIdForm) -> Self {
        Self::new(CommittedLeaderIdOf::<Types>::new(form.term), form.index)
    }
}

impl From<Vote> for VoteForm {
    fn from(vote: Vote) -> Self {
        Self { term: vote.leader_id.term, server: vote.leader_id.voted_for, committed: vote.committed }
    }
}

impl From<VoteForm> for Vote {
    fn from(form: VoteForm) -> Self {
        Self { leader_id: RaftLeaderId::new(form.term, form.server), committed: form.committed }
    }
}

impl From<&Membership> for MembershipForm {
    fn from(membership: &Membership) -> Self {
        let addresses = membership.nodes().map(|(&id, node)| (id, node.address.clone())).collect();
        Self { voters: membership.get_joint_config().clone(), addresses }
    }
}

impl From<MembershipForm> for Membership {
    fn from(form: MembershipForm) -> Self {
        let nodes: BTreeMap<_, _> =
            form.addresses.into_iter().map(|(id, address)| (id, Member { address })).collect();
        // Only a membership with no voters, as before the first entry, is not valid.
        Self::new(form.voters, nodes).unwrap_or_default()
    }
}

impl From<&Entry> for EntryForm {
    fn from(entry: &Entry) -> Self {
        let id = entry.log_id.into();
        match &entry.payload {
            EntryPayload::Blank => Self::Blank(id),
            EntryPayload::Normal(batch) => Self::Batch(id, batch.0.to_vec().into()),
            EntryPayload::Membership(membership) => Self::Membership(id, membership.into()),
        }
    }
}

impl From<EntryForm> for Entry {
    fn from(form: EntryForm) -> Self {
        let (id, payload) = match form {
            EntryForm::Blank(id) => (id, EntryPayload::Blank),
            EntryForm::Batch(id, bytes) => (id, EntryPayload::Normal(Batch(Vec::from(bytes).into()))),
            EntryForm::Membership(id, membership) => (id, EntryPayload::Membership(membership.into())),
        };
        Self { log_id: id.into(), payload }
    }
}

impl From<&SnapshotMeta> for SnapshotMetaForm {
    fn from(meta: &SnapshotMeta) -> Self {
        Self {
            applied: meta.last_log_id.map(Into::into),
            membership_entry: meta.last_membership.log_id().map(Into::into),
            membership: meta.last_membership.membership().into(),
        }
    }
}

impl From<SnapshotMetaForm> for SnapshotMeta {
    fn from(form: SnapshotMetaForm) -> Self {
        let last_membership =
            StoredMembership::new(form.membership_entry.map(Into::into), form.membership.into());
        Self { last_log_id: form.applied.map(Into::into), last_membership }
    }
}
