//! Muster with default settings: the real binary, and each daemon a process of its own.

pub mod hollow;

mod cluster;
mod work;

pub use self::{cluster::Cluster, work::no_op_job};
