//! The one fit test. Whatever places work, or explains why it cannot be placed, asks here.

use muster_model::{Cpus, Resources, Size};

/// Why a request does not fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Misfit {
    /// The node is draining, disconnected or lost.
    #[error("the node takes no work")]
    Closed,
    /// The node's token does not cover the owner.
    #[error("the node does not take this user's jobs")]
    Owner,
    /// Too few cpus.
    #[error("it needs {needed} cpus, and there are {available}")]
    Cpus {
        /// What a task asks for.
        needed: Cpus,
        /// What there is.
        available: Cpus,
    },
    /// Too little memory.
    #[error("it needs {needed} of memory, and there is {available}")]
    Memory {
        /// What a task asks for.
        needed: Size,
        /// What there is.
        available: Size,
    },
}

/// How many tasks of `request` fit in `room`: at least one, or else why none does.
pub fn fit(request: Resources, room: Resources) -> Result<u32, Misfit> {
    let times = |room: u64, request| room.checked_div(request).unwrap_or(u64::MAX);
    match (times(room.cpus.0, request.cpus.0), times(room.memory.0, request.memory.0)) {
        (0, _) => Err(Misfit::Cpus { needed: request.cpus, available: room.cpus }),
        (_, 0) => Err(Misfit::Memory { needed: request.memory, available: room.memory }),
        (by_cpus, by_memory) => Ok(by_cpus.min(by_memory).try_into().unwrap_or(u32::MAX)),
    }
}
