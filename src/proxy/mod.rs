//! The local proxy: the cluster's API on this machine, for programs that should not have to find a
//! leader, hold a credential or check a job themselves.
//!
//! [`api`] forwards whatever reaches it with the user's rights. Who may call is for its listener to
//! decide: [`socket`] relies on a private folder.

mod failure;
mod forward;
mod local;
mod socket;
mod step;
mod tether;

pub use self::{failure::Failure, forward::api, socket::ProxyArgs};
