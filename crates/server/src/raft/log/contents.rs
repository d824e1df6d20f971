//! The records that the log's files hold, and what they add up to.

use std::{collections::VecDeque, ops::Range};

use minicbor::{Decode, Encode};
use openraft::EntryPayload;

use crate::raft::{
    Entry, LogId, Vote,
    formats::{EntryForm, LogIdForm, VoteForm},
};

/// What an entry is taken to weigh beyond its commands.
const ENTRY_OVERHEAD_BYTES: usize = 64;

/// One change to the log. A block holds any number of them.
#[derive(Debug, Encode, Decode)]
pub(super) enum Record {
    /// Opens each segment, so that those before it can be deleted, and shows if one was cut short.
    #[n(0)]
    Start {
        #[n(0)]
        previous_end: u64,
        #[n(1)]
        vote: Option<VoteForm>,
        #[n(2)]
        purged: Option<LogIdForm>,
    },
    #[n(1)]
    Entry(#[n(0)] EntryForm),
    #[n(2)]
    Vote(#[n(0)] VoteForm),
    /// Drops the entries from this index on.
    #[n(3)]
    Truncate(#[n(0)] u64),
    /// Drops the entries up to and with this one.
    #[n(4)]
    Purge(#[n(0)] LogIdForm),
}

/// The whole log, in memory. Checkpoints keep it to a few megabytes.
#[derive(Debug, Default)]
pub(super) struct Contents {
    pub vote: Option<Vote>,
    pub purged: Option<LogId>,
    pub entries: VecDeque<Entry>,
}

pub(in crate::raft) fn weight(entry: &Entry) -> usize {
    ENTRY_OVERHEAD_BYTES + if let EntryPayload::Normal(batch) = &entry.payload { batch.0.len() } else { 0 }
}

impl Contents {
    pub fn apply(&mut self, record: Record) {
        match record {
            Record::Start { vote, purged, .. } => {
                self.vote = vote.map(Into::into);
                purged.into_iter().for_each(|purged| self.apply(Record::Purge(purged)));
            }
            Record::Entry(entry) => self.push(entry.into()),
            Record::Vote(vote) => self.vote = Some(vote.into()),
            Record::Truncate(from) => self.entries.truncate(self.place_of(from)),
            Record::Purge(last) => {
                self.entries.drain(..self.place_of(last.index + 1));
                self.purged = Some(last.into());
            }
        }
    }

    pub fn push(&mut self, entry: Entry) {
        self.entries.truncate(self.place_of(entry.log_id.index));
        self.entries.push_back(entry);
    }

    pub fn range(&self, indices: Range<u64>) -> impl DoubleEndedIterator<Item = &Entry> {
        let start = self.place_of(indices.start);
        self.entries.range(start..self.place_of(indices.end).max(start))
    }

    fn place_of(&self, index: u64) -> usize {
        self.entries.partition_point(|entry| entry.log_id.index < index)
    }
}
