//! Muster's replicated state machine, and its fit test.
//!
//! [`Ledger::apply`] is the only way to change a ledger. It is deterministic: time, secrets and
//! anything read from history arrive inside the command. Bad input is a rejection that changes
//! nothing, never a panic, since a panic would stop every replica and again on replay.

mod access;
mod apply;
mod audit;
mod command;
mod effects;
mod fit;
mod index;
mod job;
mod lane;
mod ledger;
mod node;

pub use access::{Access, Credential, Holder, Invitation, Mandate, User};
pub use command::{Command, Guest, Placement, Registration, Reply, Retention, Seat, Submission};
pub use effects::{Effects, Record};
pub use fit::{Misfit, fit};
pub use index::{Class, Rank};
pub use job::{Attempt, Cause, Group, Job, Phase, TaskState, Tombstone};
pub use lane::{Lane, Running};
pub use ledger::{Ledger, State};
pub use node::{Node, Presence};
