//! What only the leader does: log commands, run the scheduler, and talk to agents.
//!
//! A [`Leader`] lives for one term. It sees every command's outcome in the order of the log, so what
//! it tells an agent is always a committed fact, told in that order. It reaches clocks, the log and
//! connections only through its [`Host`], so the server and the simulation run the same rules.

mod agents;
mod chatter;
mod host;
mod leader;
mod links;
mod liveness;
mod outcome;

pub use host::Host;
pub use leader::{CHORES_INTERVAL, Leader, Rules};
pub use links::LinkId;
pub use muster_scheduler::QuarantineRules;
pub use outcome::Outcome;
