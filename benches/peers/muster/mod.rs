//! Muster with default settings: the real binary, and each daemon a process of its own.

pub mod crew;

mod cluster;
mod fleet;
mod hollow;
// The agent's own source, so that hollow agents dial, back off and fail over exactly as it does.
#[path = "../../../crates/agent/src/uplink.rs"]
mod uplink;
mod work;

pub use self::{cluster::Cluster, fleet::Fleet, work::no_op_job};
