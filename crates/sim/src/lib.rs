//! A whole cluster on one thread, under virtual time, with every choice drawn from one seed.
//!
//! The ledger, the scheduler, the leader and both ends of the link are the shipped ones. Around them
//! stand models of the `cluster`'s servers and log, of each `machine`, of the `network` and of the
//! `users`. A run has a storm, in which `faults` strike, and then a calm, in which all work must
//! finish. Throughout, the `oracle` compares what the log says with what really happens.
//!
//! A feature joins in up to four places: its jobs and requests in `users`, its mishaps in `faults`,
//! its promises in `oracle`, and a [`Probe`] for each rare path that it adds.
//!
//! Where only policy is in question, a [`Rig`] has the ledger and the scheduler with nothing that can
//! fail. [`replay`] runs a workload log on one, and a [`Crowd`] a job on volunteers who cheat.

mod agenda;
mod cheats;
mod cluster;
mod conduct;
mod dice;
mod faults;
mod machine;
mod network;
mod oracle;
mod probe;
mod program;
mod replay;
mod rig;
mod simulation;
mod users;
mod world;

pub use cheats::{Crowd, Harvest};
pub use conduct::Conduct;
pub use muster_scheduler::Policy;
pub use probe::Probe;
pub use replay::{Replay, Settings, Trace, TracedJob, replay};
pub use rig::Rig;
pub use simulation::run;
