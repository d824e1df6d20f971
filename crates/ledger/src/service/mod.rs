//! A service's processes, and the fit test for adding a task to one.
//!
//! A process is one allocation with one ticket, in a lane of its own. It holds an attempt of each of
//! its tasks: one, or as many as are packed into a worker.

mod audit;
mod deployment;
mod packing;
mod process;
mod regions;
mod slots;

pub(crate) use self::{deployment::Charge, process::Fate};
pub use self::{
    deployment::{Deployment, Plot, SlotChange, TaskId},
    packing::{Blueprint, Load, Site},
    process::{Member, Packed, Process, Tenancy},
};
