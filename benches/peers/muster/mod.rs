//! Muster with default settings: the real binary, and each daemon a process of its own.

pub mod crew;
pub mod member;

mod cluster;
mod fleet;
mod hollow;
mod hollow_members;
// The agent's own source, so that hollow agents dial, back off and fail over exactly as it does.
#[path = "../../../crates/agent/src/uplink.rs"]
mod uplink;
mod work;

pub use self::{cluster::Cluster, fleet::Fleet, work::no_op_job};
