//! A gang, as the API shows it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::FailureView;

/// What a gang has beyond its groups.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct GangView {
    /// The number of its latest attempt, from 1, or 0 before the first.
    pub attempt: u32,
    /// How often it has started again after a failure. Evictions do not count.
    pub restarts: u16,
    /// How often it may.
    pub max_restarts: u16,
    /// The group whose success finishes it.
    pub ends_with: Option<String>,
    /// The members of its latest attempt in order of rank, or none while it waits to start.
    pub members: Vec<MemberView>,
    /// The first cause of the last attempt that was brought down.
    pub cause: Option<CauseView>,
}

/// A member of a gang.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct MemberView {
    /// Its rank.
    pub rank: u32,
    /// Its group.
    pub group: String,
    /// Its index there.
    pub index: u32,
    /// Its node's name.
    pub node: String,
    /// How the others reach it, while the gang runs. Only for the owner and admins.
    pub host: Option<String>,
    /// The port that it was given, likewise.
    pub port: Option<u16>,
}

/// The member that brought an attempt of a gang down.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct CauseView {
    /// Its rank.
    pub rank: u32,
    /// Its task and attempt. The message and the end of stderr are only for the owner and admins.
    #[serde(flatten)]
    pub failure: FailureView,
}
