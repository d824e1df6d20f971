//! Muster's policy: it reads the ledger and proposes commands, which the ledger checks again.
//!
//! A *round* has three stages:
//! 1. `allocate` hands free capacity to waiting tasks, in the order of the `line`;
//! 2. `successors` tops up the queues behind running tasks, so that no core waits for a round trip;
//! 3. and asks for successors back that would start sooner elsewhere, or stand in better work's way.
//!
//! The scheduler keeps no state, so a new leader has nothing to rebuild.

mod allocate;
mod line;
mod round;
mod successors;

use std::collections::BTreeSet;

use muster_ledger::{Command, Ledger};
use muster_model::NodeId;

use crate::round::Round;

/// Decides what should happen next. `changed` names the nodes whose lanes have changed since the
/// last round, all of whose proposals must have been applied.
pub fn schedule(ledger: &Ledger, changed: &BTreeSet<NodeId>) -> Vec<Command> {
    let mut round = Round::new(ledger);
    allocate::free_capacity(&mut round);
    successors::top_up(&mut round, changed);
    successors::recall_misplaced(&mut round);
    round.into_commands()
}
