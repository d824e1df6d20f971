//! Connections between agents and leaders. Like TCP, each direction delivers in order or, from some
//! point on, not at all. So messages repeat only because their sender repeats them.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use muster_model::{
    Span, Timestamp,
    wire::{ToAgent, ToLeader},
};

use crate::{
    agenda::{Agenda, Event},
    cluster::{TermEvent, TermId},
    dice::Dice,
    machine::MachineEvent,
};

const LONGEST_LATENCY: Span = Span::millis(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ConnectionId {
    pub machine: usize,
    term: TermId,
    serial: usize,
}

#[derive(Debug)]
pub enum Frame<T> {
    Message(T),
    Closed,
}

/// One direction of a connection.
#[derive(Default)]
struct Pipe {
    last_arrival: Timestamp,
    is_severed: bool,
}

#[derive(Default)]
struct Connection {
    up: Pipe,
    down: Pipe,
}

pub struct Network {
    dice: Rng,
    /// The leaders that take callers. Some may have been deposed.
    leaders: BTreeSet<TermId>,
    connections: BTreeMap<ConnectionId, Connection>,
    /// Until when each machine can open no connection.
    barred: BTreeMap<usize, Timestamp>,
}

impl Pipe {
    fn carry(&mut self, event: Event, dice: &mut Rng, agenda: &mut Agenda) {
        if !self.is_severed {
            self.last_arrival = self.last_arrival.max(agenda.now() + dice.delay(LONGEST_LATENCY));
            agenda.at(self.last_arrival, event);
        }
    }
}

impl Network {
    pub fn new(dice: Rng) -> Self {
        Self { dice, leaders: BTreeSet::new(), connections: BTreeMap::new(), barred: BTreeMap::new() }
    }

    pub fn listen(&mut self, term: TermId) {
        self.leaders.insert(term);
    }

    /// Closes all of a leader's connections.
    pub fn stop_listening(&mut self, term: TermId, agenda: &mut Agenda) {
        self.leaders.remove(&term);
        for id in Vec::from_iter(self.connections.keys().copied().filter(|id| id.term == term)) {
            self.send_down(id, Frame::Closed, agenda);
        }
    }

    /// Discovery is only a hint, so it may name any leader that still takes callers.
    pub fn discover(&mut self) -> Option<TermId> {
        self.dice.choice(&self.leaders).copied()
    }

    pub fn dial(&mut self, machine: usize, now: Timestamp) -> Option<ConnectionId> {
        let is_barred = self.barred.get(&machine).is_some_and(|&until| now < until);
        let term = self.discover().filter(|_| !is_barred)?;
        let id = ConnectionId { machine, term, serial: self.connections.len() };
        self.connections.insert(id, Connection::default());
        Some(id)
    }

    pub fn send_up(&mut self, id: ConnectionId, frame: Frame<ToLeader>, agenda: &mut Agenda) {
        let event = id.term.event(TermEvent::Frame(id, frame));
        self.connections.entry(id).or_default().up.carry(event, &mut self.dice, agenda);
    }

    pub fn send_down(&mut self, id: ConnectionId, frame: Frame<ToAgent>, agenda: &mut Agenda) {
        let event = Event::Machine(id.machine, MachineEvent::Frame(id, frame));
        self.connections.entry(id).or_default().down.carry(event, &mut self.dice, agenda);
    }

    /// Keeps a machine from opening connections. The one that it has is not touched.
    pub fn bar(&mut self, machine: usize, until: Timestamp) {
        let barred = self.barred.entry(machine).or_default();
        *barred = until.max(*barred);
    }

    /// Holds up one direction.
    pub fn stall(&mut self, id: ConnectionId, until: Timestamp) {
        let Connection { up, down } = self.connections.entry(id).or_default();
        let pipe = if self.dice.bool() { up } else { down };
        pipe.last_arrival = pipe.last_arrival.max(until);
    }

    /// Loses all that is sent from now on, in one direction or both, and tells neither end.
    pub fn sever(&mut self, id: ConnectionId) {
        let Connection { up, down } = self.connections.entry(id).or_default();
        let directions = self.dice.u8(1..=3);
        up.is_severed |= directions & 1 != 0;
        down.is_severed |= directions & 2 != 0;
    }

    /// Loses all that is sent from now on, and tells neither end.
    pub fn unplug(&mut self, id: ConnectionId) {
        let Connection { up, down } = self.connections.entry(id).or_default();
        (up.is_severed, down.is_severed) = (true, true);
    }

    /// Ends a connection, and tells the agent. The leader may be left with its half.
    pub fn reset(&mut self, id: ConnectionId, agenda: &mut Agenda) {
        if self.dice.bool() {
            self.send_up(id, Frame::Closed, agenda);
        }
        self.send_down(id, Frame::Closed, agenda);
        self.unplug(id);
    }
}
