//! One server: it follows the log at its own pace, takes snapshots, crashes, and may lead.

use std::{cell::RefCell, rc::Rc};

use muster_leader::Rules;

use super::{
    log::{Entry, Log},
    replica::{Replica, Snapshot},
    term::{Term, TermId},
};
use crate::{Probe, dice::Dice, world::World};

const CATCH_UPS_PER_SNAPSHOT: u32 = 20;

pub struct Server {
    pub replica: Rc<RefCell<Replica>>,
    pub snapshot: Snapshot,
    pub term: Option<Term>,
    pub is_up: bool,
    pub catch_up_is_planned: bool,
}

impl Server {
    pub fn new() -> Self {
        let replica = Replica::default();
        let snapshot = replica.snapshot();
        Self {
            replica: Rc::new(replica.into()),
            snapshot,
            term: None,
            is_up: true,
            catch_up_is_planned: false,
        }
    }

    pub fn is_behind(&self, log: &Log) -> bool {
        self.replica.borrow().applied < log.committed().len()
    }

    pub fn leads(&self, id: TermId) -> bool {
        self.term.as_ref().is_some_and(|term| term.id == id)
    }

    /// The entry to apply next. A leader has none of a later term, or it would know that it is deposed.
    pub fn next_entry<'a>(&self, log: &'a Log) -> Option<&'a Entry> {
        let entry = log.committed().get(self.replica.borrow().applied)?;
        self.term.as_ref().is_none_or(|term| entry.term <= term.id).then_some(entry)
    }

    pub fn catch_up(&mut self, log: &Log, world: &mut World) {
        while let Some(entry) = self.next_entry(log) {
            let outcome = self.replica.borrow_mut().apply(entry);
            if let Some(term) = self.term.as_mut().filter(|term| term.id == entry.term) {
                term.applied(outcome, world);
            }
        }
        let replica = self.replica.borrow();
        world.oracle.check_replica(replica.applied, &replica.ledger);
        if world.dice.one_in(CATCH_UPS_PER_SNAPSHOT) {
            self.snapshot = replica.snapshot();
        }
    }

    pub fn lead(&mut self, id: TermId, rules: Rules, world: &mut World) {
        self.term = Some(Term::begin(id, self.replica.clone(), rules, world));
    }

    pub fn step_down(&mut self, world: &mut World) {
        if let Some(term) = self.term.take() {
            world.network.stop_listening(term.id, &mut world.agenda);
        }
    }

    pub fn crash(&mut self, world: &mut World) {
        self.step_down(world);
        self.is_up = false;
    }

    pub fn restart(&mut self, snapshot: Snapshot, log: &Log, world: &mut World) {
        let applied = snapshot.applied;
        *self.replica.borrow_mut() = snapshot.into();
        self.is_up = true;
        world.oracle.reach_if(applied > 0 && self.is_behind(log), Probe::SnapshotRestored);
    }
}
