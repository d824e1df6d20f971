//! Drives the shipped [`Leader`] for one term, as the server's task does.

use std::{
    cell::RefCell,
    collections::{BTreeMap, VecDeque},
    mem::take,
    ops::ControlFlow,
    rc::Rc,
};

use muster_leader::{CHORES_INTERVAL, Host, Leader, LinkId, Outcome, Rules};
use muster_ledger::Command;
use muster_model::{Span, Timestamp, wire::ToLeader};

use super::{
    ClusterEvent,
    log::{Entry, Log},
    office::{Deed, Office},
    replica::Replica,
};
use crate::{
    Probe,
    agenda::Event,
    dice::Dice,
    network::{ConnectionId, Frame},
    users::{self, RequestId, Wish},
    world::World,
};

/// How long the leader's task may wait for a processor.
const LONGEST_WAKING: Span = Span::millis(5);
const GREATEST_SKEW: i64 = Span::seconds(20).0 as i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TermId(pub u64);

#[derive(Debug)]
pub enum TermEvent {
    Frame(ConnectionId, Frame<ToLeader>),
    Request(RequestId, Wish),
    Chores,
    /// The leader's task runs.
    Turn,
}

enum Input {
    Commit(Command, RequestId),
    Frame(ConnectionId, Frame<ToLeader>),
}

pub struct Term {
    pub id: TermId,
    pub frozen_until: Timestamp,
    /// When it will find that it has been deposed.
    pub ends: Option<Timestamp>,
    leader: Leader<Office>,
    inbox: Vec<Input>,
    outcomes: VecDeque<Outcome>,
    links: BTreeMap<ConnectionId, LinkId>,
    /// What follows a hello is not read until the welcome.
    unread: BTreeMap<ConnectionId, Vec<Input>>,
    chores_are_due: bool,
    turn_is_planned: bool,
}

impl TermId {
    pub fn event(self, event: TermEvent) -> Event {
        Event::Cluster(ClusterEvent::Term(self, event.into()))
    }
}

impl Term {
    pub fn begin(id: TermId, replica: Rc<RefCell<Replica>>, rules: Rules, world: &mut World) -> Self {
        let skew = world.dice.i64(-GREATEST_SKEW..=GREATEST_SKEW);
        let office = Office { replica, now: world.now(), skew, batch: Vec::new(), deeds: Vec::new() };
        world.agenda.after(Span(0), id.event(TermEvent::Chores));
        Self {
            id,
            frozen_until: Timestamp(0),
            ends: None,
            leader: Leader::new(office, rules),
            inbox: Vec::new(),
            outcomes: VecDeque::new(),
            links: BTreeMap::new(),
            unread: BTreeMap::new(),
            chores_are_due: false,
            turn_is_planned: false,
        }
    }

    /// Breaks when the term is over.
    pub fn handle(&mut self, event: TermEvent, log: &mut Log, world: &mut World) -> ControlFlow<()> {
        match event {
            TermEvent::Frame(connection, frame) => self.receive(connection, frame),
            TermEvent::Request(id, wish) => {
                self.inbox.push(Input::Commit(wish.command(id, &self.leader.host.replica.borrow()), id));
            }
            TermEvent::Chores => {
                self.chores_are_due = true;
                world.agenda.after(CHORES_INTERVAL, self.id.event(TermEvent::Chores));
            }
            TermEvent::Turn => {
                self.turn_is_planned = false;
                if world.now() >= self.frozen_until {
                    self.take_turn(log, world)?;
                }
            }
        }
        self.plan_turn(world);
        ControlFlow::Continue(())
    }

    /// The replica has applied one of this term's entries.
    pub fn applied(&mut self, outcome: Outcome, world: &mut World) {
        self.outcomes.push_back(outcome);
        self.plan_turn(world);
    }

    fn receive(&mut self, connection: ConnectionId, frame: Frame<ToLeader>) {
        let is_read =
            self.links.contains_key(&connection) || matches!(frame, Frame::Message(ToLeader::Hello(_)));
        let queue = if is_read { &mut self.inbox } else { self.unread.entry(connection).or_default() };
        queue.push(Input::Frame(connection, frame));
    }

    fn plan_turn(&mut self, world: &mut World) {
        let has_work = self.chores_are_due || !self.outcomes.is_empty() || !self.inbox.is_empty();
        if has_work && !self.turn_is_planned {
            self.turn_is_planned = true;
            let due = self.frozen_until.max(world.now()) + world.dice.delay(LONGEST_WAKING);
            world.agenda.at(due, self.id.event(TermEvent::Turn));
        }
    }

    fn take_turn(&mut self, log: &mut Log, world: &mut World) -> ControlFlow<()> {
        self.leader.host.now = world.now();
        if take(&mut self.chores_are_due) {
            self.leader.do_chores();
        } else if let Some(outcome) = self.outcomes.pop_front() {
            self.leader.on_applied(outcome);
        }
        take(&mut self.inbox).into_iter().for_each(|input| self.take_in(input));
        self.leader.schedule();

        let is_over = self.ends.is_some_and(|end| world.now() >= end);
        if !is_over {
            self.propose(log, world);
            self.leader.flush();
        }
        take(&mut self.leader.host.deeds).into_iter().for_each(|deed| self.carry_out(deed, world));
        if is_over { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn take_in(&mut self, input: Input) {
        match input {
            Input::Commit(command, request) => self.leader.commit(&command, request),
            Input::Frame(connection, Frame::Message(ToLeader::Hello(hello))) => {
                self.leader.on_hello(users::agent_token(connection.machine), hello, connection);
            }
            Input::Frame(connection, Frame::Message(message)) => {
                self.leader.on_message(self.links[&connection], message);
            }
            Input::Frame(connection, Frame::Closed) => self.leader.on_hung_up(self.links[&connection]),
        }
    }

    fn propose(&mut self, log: &mut Log, world: &mut World) {
        let office = &mut self.leader.host;
        if !office.batch.is_empty() {
            log.propose(
                Entry { term: self.id, time: office.now(), commands: take(&mut office.batch) },
                world,
            );
        }
    }

    fn carry_out(&mut self, deed: Deed, world: &mut World) {
        match deed {
            Deed::TookOffice => world.network.listen(self.id),
            Deed::Answered(request, reply) => users::answer(request, reply, world),
            Deed::Linked(connection, link) => {
                self.links.insert(connection, link);
                self.inbox.extend(self.unread.remove(&connection).into_iter().flatten());
            }
            Deed::Sent(connection, frame) => {
                world.oracle.reach_if(self.ends.is_some(), Probe::DeposedLeaderSpoke);
                world.network.send_down(connection, frame, &mut world.agenda);
            }
        }
    }
}
