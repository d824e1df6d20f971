//! Virtual time, and what is to happen in it.

use std::collections::BTreeMap;

use muster_model::{Span, Timestamp};

use crate::{cluster::ClusterEvent, machine::MachineEvent, users::UserEvent};

/// Late enough that a clock can be behind it.
const BEGINNING: Timestamp = Timestamp(Span::seconds(1_000).0);

#[derive(Debug)]
pub enum Event {
    Cluster(ClusterEvent),
    Machine(usize, MachineEvent),
    User(UserEvent),
    Fault,
}

pub struct Agenda {
    now: Timestamp,
    /// Events of the same instant happen in the order in which they were planned.
    events: BTreeMap<(Timestamp, u64), Event>,
    planned: u64,
}

impl Agenda {
    pub fn new() -> Self {
        Self { now: BEGINNING, events: BTreeMap::new(), planned: 0 }
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub fn at(&mut self, time: Timestamp, event: Event) {
        self.planned += 1;
        self.events.insert((time.max(self.now), self.planned), event);
    }

    pub fn after(&mut self, delay: Span, event: Event) {
        self.at(self.now + delay, event);
    }

    /// Moves on to the next event, or to `limit` if there is none before that.
    pub fn advance(&mut self, limit: Timestamp) -> Option<Event> {
        let next = self.events.first_entry().filter(|next| next.key().0 <= limit);
        self.now = next.as_ref().map_or(limit, |next| next.key().0);
        next.map(|next| next.remove())
    }
}
