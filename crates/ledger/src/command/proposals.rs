//! What the scheduler proposes, which the ledger checks again.

use minicbor::{Decode, Encode};
use muster_model::{GroupId, NodeId};

use crate::Victims;

/// The scheduler's proposal to give a node a group's next tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Placement {
    /// The node.
    #[n(0)]
    pub node: NodeId,
    /// The group.
    #[n(1)]
    pub group: GroupId,
    /// How many tasks.
    #[n(2)]
    pub tasks: u32,
}

/// The scheduler's proposal to give a node replicas of a group's tasks.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Dispatch {
    /// The node.
    #[n(0)]
    pub node: NodeId,
    /// The group.
    #[n(1)]
    pub group: GroupId,
    /// Which tasks.
    #[n(2)]
    pub pick: Pick,
    /// A random number, which decides those of a trusted host's tasks that are checked. Without it all are.
    #[n(3)]
    pub draw: Option<u64>,
}

/// Some of a dispatched group's tasks.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Pick {
    /// So many that nobody has yet.
    #[n(0)]
    Fresh(#[n(0)] u32),
    /// One more replica of those at these positions.
    #[n(1)]
    Replicas(#[n(0)] Vec<u32>),
    /// The comparison that each of those waits for.
    #[n(2)]
    Comparisons(#[n(0)] Vec<u32>),
}

/// The scheduler's proposal to stop attempts, and to place tasks of one job once they have ended.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Eviction {
    /// The attempts. One member of a gang stands for all.
    #[n(0)]
    pub victims: Victims,
    /// What the room is for.
    #[n(1)]
    pub placements: Vec<Placement>,
}
