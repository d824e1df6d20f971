//! Who lends machines, and how far each host has shown that it can be believed.

mod record;

use std::{collections::BTreeMap, ops::RangeBounds};

use minicbor::{Decode, Encode};
use muster_model::{
    NodeId, Timestamp, VolunteerId,
    api::{Problem, ProblemCode, WorkTally},
    codec::Shared,
    limits,
};

pub(crate) use self::record::Deed;
pub use self::record::TrackRecord;
use crate::{Ledger, Party};

/// Someone who lends machines.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Volunteer {
    /// The name in their invite.
    #[n(0)]
    pub name: String,
    /// What their hosts have done.
    #[n(1)]
    pub tally: WorkTally,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Trust {
    /// By id, from 0.
    #[n(0)]
    pub volunteers: Shared<Vec<Volunteer>>,
    /// Apart from the nodes, since a report from one changes the records of others.
    #[n(1)]
    pub records: Shared<BTreeMap<NodeId, TrackRecord>>,
    /// How many volunteers' hosts are reliable. While none is, no retry waits for one.
    #[n(2)]
    pub reliable_hosts: u32,
    #[n(3)]
    pub restocks: u64,
}

impl Trust {
    pub fn record(&mut self, node: NodeId) -> &mut TrackRecord {
        self.records.entry(node).or_insert(TrackRecord::NEW)
    }

    /// Enters what a node has done into its record, and into its owner's tally.
    pub fn note(&mut self, node: NodeId, party: Party, deed: Deed, now: Timestamp) {
        let record = self.record(node);
        let before = record.is_reliable();
        record.note(deed, now);
        let after = record.is_reliable();
        if node.is_host() {
            self.reliable_hosts = self.reliable_hosts + u32::from(after) - u32::from(before);
        }
        self.count_for(party, deed);
    }

    /// Enters a deed into its owner's tally alone, which outlasts their hosts.
    pub fn count_for(&mut self, party: Party, deed: Deed) {
        if let Party::Volunteer(owner) = party {
            deed.count_in(&mut self.volunteers[owner.0 as usize].tally);
        }
    }

    pub fn forget(&mut self, node: NodeId) {
        let was_reliable = self.records.remove(&node).is_some_and(|record| record.is_reliable());
        self.reliable_hosts -= u32::from(was_reliable && node.is_host());
    }
}

impl Ledger {
    /// The volunteer of that name, who is entered if new.
    pub(crate) fn enrol(&mut self, name: String) -> Result<VolunteerId, Problem> {
        if let Some(&known) = self.indexes.volunteer_names.get(&name) {
            return Ok(known);
        }
        let at = self.state.trust.volunteers.len();
        if at == limits::VOLUNTEERS {
            return Err(ProblemCode::TooLarge.because(format!("a cluster may have {at} volunteers at most")));
        }
        let id = VolunteerId(at as u32);
        self.indexes.volunteer_names.insert(name.clone(), id);
        self.state.trust.volunteers.push(Volunteer { name, tally: WorkTally::default() });
        Ok(id)
    }

    /// Everyone who has been invited as a volunteer, in order of name.
    pub fn volunteers(&self) -> impl Iterator<Item = (VolunteerId, &Volunteer)> {
        self.volunteers_named(..)
    }

    /// Those among `names`, likewise.
    pub fn volunteers_named(
        &self,
        names: impl RangeBounds<String>,
    ) -> impl Iterator<Item = (VolunteerId, &Volunteer)> {
        let ids = self.indexes.volunteer_names.range(names);
        ids.filter_map(|(_, &id)| Some((id, self.volunteer(id)?)))
    }

    /// A volunteer's hosts, in order of name.
    pub fn hosts_of(&self, owner: VolunteerId) -> impl ExactSizeIterator<Item = NodeId> {
        self.indexes.hosts.get(&owner).map(|hosts| hosts.iter()).unwrap_or_default().map(|&(_, id)| id)
    }

    /// One of them.
    pub fn volunteer(&self, id: VolunteerId) -> Option<&Volunteer> {
        self.state.trust.volunteers.get(id.0 as usize)
    }

    /// A node's track record.
    pub fn track_record(&self, id: NodeId) -> &TrackRecord {
        self.state.trust.records.get(&id).unwrap_or(&TrackRecord::NEW)
    }
}
