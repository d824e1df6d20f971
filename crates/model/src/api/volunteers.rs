//! Volunteers, and the track records of their hosts.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::NodeState;
use crate::{Cpus, Span, Timestamp};

/// Someone who lends machines.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct VolunteerView {
    /// The name in their invite.
    pub name: String,
    /// What their hosts have done, removed ones included.
    #[serde(flatten)]
    pub tally: WorkTally,
    /// How many hosts they have.
    pub host_count: usize,
    /// Their hosts, by name.
    pub hosts: Vec<HostView>,
}

/// What became of the tasks that a host or a volunteer was given.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    minicbor::Encode,
    minicbor::Decode,
)]
pub struct WorkTally {
    /// Results that agreed with a quorum.
    #[n(0)]
    pub valid: u64,
    /// Results that were accepted with no second opinion.
    #[n(1)]
    pub trusted: u64,
    /// Results that a quorum contradicted.
    #[n(2)]
    pub invalid: u64,
    /// Attempts that failed or were lost.
    #[n(3)]
    pub errors: u64,
    /// Attempts that were not reported in time.
    #[n(4)]
    pub timeouts: u64,
    /// The cpu time that the valid and trusted results would take on a typical core.
    #[n(5)]
    pub credit: Span,
}

/// A volunteer's node, with its track record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HostView {
    /// Its name as a node.
    pub name: String,
    /// Its state. A lost one keeps its tasks until they are overdue.
    pub state: NodeState,
    /// Whether its agent is connected to the leader.
    pub connected: bool,
    /// The cpus that it offers.
    pub cpus: Cpus,
    /// The tasks that it holds, running or in its buffer.
    pub tasks: u32,
    /// The most that it may hold.
    pub quota: u32,
    /// How many of its results in a row were valid.
    pub streak: u32,
    /// Whether it is given retries first.
    pub reliable: bool,
    /// The part of its adaptive tasks that is checked: 1 until it has earned trust.
    pub checked: f64,
    /// How fast it returns work, where a typical core that is always on has 1.
    pub speed: f64,
    /// Until when it gets no work, after failing with a quota of one.
    pub resting_until: Option<Timestamp>,
    /// What it has done.
    #[serde(flatten)]
    pub tally: WorkTally,
}

/// Which volunteers to list. They come by name; a page shorter than `limit` is the last.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub struct VolunteersQuery {
    /// Only the one of this name.
    pub name: Option<String>,
    /// Only those whose names come after this: the last of the page before.
    pub after: Option<String>,
    /// The page's length: 10,000 by default and at most.
    pub limit: Option<usize>,
    /// List only so many hosts of each.
    pub hosts: Option<usize>,
}
