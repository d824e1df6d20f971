//! Events. The ledger numbers them and history keeps them, so every server tells the same story.

use std::ops::Range;

use minicbor::{Decode, Encode};
use muster_model::{
    Address, UserId,
    api::{Event, EventKind, Subject},
    limits,
};

use crate::{Command, Effects, Ledger, Record, Retention};

/// Events are stored, and forgotten, so many together.
pub const EVENTS_PER_BUCKET: u64 = 1_024;
/// Events that are kept for each finished job that may be. A job makes three.
const EVENTS_PER_JOB: u64 = 5;

/// An event that has no id and no time yet.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Note {
    #[n(0)]
    kind: EventKind,
    #[n(1)]
    subject: Subject,
    #[n(2)]
    detail: Option<String>,
}

/// Which events history holds. Their places count from 0 without a gap, while a restore makes their ids skip.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Chronicle {
    /// How many there have been.
    #[n(0)]
    made: u64,
    /// How many buckets of them have been forgotten.
    #[n(1)]
    forgotten: u64,
    /// The id of the latest.
    #[n(2)]
    pub last_id: u64,
}

impl Note {
    /// That `kind` of thing happened to `subject`.
    pub fn new(subject: Subject, kind: EventKind) -> Self {
        Self { kind, subject, detail: None }
    }

    /// The same, with more about it, which anyone who may see the subject may read.
    pub fn with(self, detail: impl ToString) -> Self {
        let mut detail = detail.to_string();
        if detail.len() > limits::MESSAGE_BYTES {
            detail.replace_range(detail.floor_char_boundary(limits::MESSAGE_BYTES - "...".len()).., "...");
        }
        Self { detail: Some(detail).filter(|detail| !detail.is_empty()), ..self }
    }
}

impl Command {
    /// Records what was done to a server, or by one, outside the ledger.
    pub fn about_server(address: &Address, kind: EventKind) -> Self {
        Self::Note(Note::new(Subject::Server(address.to_string()), kind).into())
    }
}

impl Chronicle {
    /// The buckets that history holds.
    pub fn buckets(&self) -> Range<u64> {
        self.forgotten..self.made.div_ceil(EVENTS_PER_BUCKET)
    }

    /// A bucket before which no event has an id above `id`. Unless ids have skipped since, the next is in it.
    pub fn bucket_after(&self, id: u64) -> u64 {
        self.made.saturating_sub(self.last_id.saturating_sub(id)) / EVENTS_PER_BUCKET
    }

    pub(crate) fn has_too_many(&self, retention: &Retention) -> bool {
        let kept = (u64::from(retention.jobs) * EVENTS_PER_JOB).max(EVENTS_PER_BUCKET);
        self.made >= (self.forgotten + 1) * EVENTS_PER_BUCKET + kept
    }

    pub(crate) fn purge(&mut self, retention: &Retention, effects: &mut Effects) {
        while self.has_too_many(retention) {
            effects.records.push(Record::PurgeEvents(self.forgotten));
            self.forgotten += 1;
        }
    }
}

impl Ledger {
    /// Which events history holds.
    pub fn chronicle(&self) -> &Chronicle {
        &self.state.chronicle
    }

    /// Makes events of what was noted while applying one command.
    pub(crate) fn record_events(&mut self, by: Option<UserId>, effects: &mut Effects) {
        let by = by.and_then(|user| self.state.access.user(user));
        let (chronicle, time) = (&mut self.state.chronicle, self.state.time);
        for Note { kind, subject, detail } in effects.notes.drain(..) {
            chronicle.last_id += 1;
            let by = by.filter(|_| !kind.is_consequence()).map(|user| user.name.clone());
            let event = Event { id: chronicle.last_id, time, kind, subject, by, detail };
            effects.records.push(Record::Event(chronicle.made / EVENTS_PER_BUCKET, event.into()));
            chronicle.made += 1;
        }
    }
}
