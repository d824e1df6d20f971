//! The replicated log, as no more than what Raft guarantees: committed entries are kept for ever and
//! in one order, and of a deposed leader's other entries some first few are committed too.

use std::collections::VecDeque;

use muster_ledger::Command;
use muster_model::{Span, Timestamp, codec};

use super::{ClusterEvent, TermId};
use crate::{Probe, agenda::Event, dice::Dice, world::World};

const LONGEST_COMMIT: Span = Span::millis(60);

pub struct Entry {
    pub term: TermId,
    pub time: Timestamp,
    /// Encoded, so that every replica applies what would have been stored.
    pub commands: Vec<u8>,
}

#[derive(Default)]
pub struct Log {
    committed: Vec<Entry>,
    /// The term that has a majority behind it.
    backed: Option<TermId>,
    in_flight: VecDeque<Entry>,
    stalled_until: Timestamp,
}

impl Entry {
    pub fn open(&self) -> Vec<Command> {
        codec::decode_all(&self.commands).expect("what was encoded decodes")
    }
}

impl Log {
    /// A log that begins with `commands`, from before the first term.
    pub fn founded(commands: &[Command], world: &mut World) -> Self {
        let commands = commands.iter().flat_map(codec::encode).collect();
        let mut log = Self::default();
        log.commit(Entry { term: TermId(0), time: world.now(), commands }, world);
        log
    }

    pub fn committed(&self) -> &[Entry] {
        &self.committed
    }

    pub fn backed(&self) -> Option<TermId> {
        self.backed
    }

    pub fn back(&mut self, term: TermId) {
        self.backed = Some(term);
    }

    /// What a deposed leader proposes goes nowhere, and it is not told.
    pub fn propose(&mut self, entry: Entry, world: &mut World) {
        if self.backed == Some(entry.term) {
            let due = self.stalled_until.max(world.now()) + world.dice.delay(LONGEST_COMMIT);
            world.agenda.at(due, Event::Cluster(ClusterEvent::Commit(entry.term)));
            self.in_flight.push_back(entry);
        }
    }

    pub fn commit_next(&mut self, term: TermId, world: &mut World) {
        if let Some(entry) = self.in_flight.pop_front_if(|entry| entry.term == term) {
            self.commit(entry, world);
        }
    }

    /// Ends the backed term, and settles the fate of its entries in flight.
    pub fn withdraw_backing(&mut self, world: &mut World) {
        let surviving = world.dice.usize(..=self.in_flight.len());
        world.oracle.reach_if(surviving > 0, Probe::EntryOutlivedLeader);
        world.oracle.reach_if(surviving < self.in_flight.len(), Probe::EntryDropped);
        for entry in std::mem::take(&mut self.in_flight).into_iter().take(surviving) {
            self.commit(entry, world);
        }
        self.backed = None;
    }

    /// What is proposed before `until` is not committed before it.
    pub fn stall(&mut self, until: Timestamp) {
        self.stalled_until = until;
    }

    fn commit(&mut self, entry: Entry, world: &mut World) {
        let commands = entry.open();
        commands.iter().for_each(|command| world.note(command));
        world.oracle.committed(entry.time, commands);
        self.committed.push(entry);
    }
}
