//! The cluster at a glance, and its nodes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Clients, ServerView};
use crate::{Address, Amount, ConnectionString, Cpus, Device, Fingerprint, Labels, Size, Timestamp};

/// The state of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum NodeState {
    /// Takes work while it is connected.
    Ready,
    /// Finishes what it runs and takes no more.
    Draining,
    /// Takes no work for a while, because it keeps dropping out or failing tasks.
    Quarantined,
    /// Silent past the node time-out. Its tasks were given to others.
    Lost,
}

impl NodeState {
    /// The word used in JSON and in tables.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Draining => "draining",
            Self::Quarantined => "quarantined",
            Self::Lost => "lost",
        }
    }
}

/// A node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct NodeView {
    /// Its name.
    pub name: String,
    /// Its state.
    pub state: NodeState,
    /// Whether its agent is connected to the leader.
    pub connected: bool,
    /// The cpus that it offers.
    pub cpus: Cpus,
    /// The cpus that tasks hold.
    pub cpus_used: Cpus,
    /// The memory that it offers.
    pub memory: Size,
    /// The memory that tasks hold.
    pub memory_used: Size,
    /// The scratch space that it offers.
    pub disk: Size,
    /// The scratch space that tasks hold.
    pub disk_used: Size,
    /// The named resources that it offers, devices included.
    pub resources: BTreeMap<String, Amount>,
    /// What tasks hold of them.
    pub resources_used: BTreeMap<String, Amount>,
    /// Its devices.
    pub devices: Vec<DeviceView>,
    /// Its labels.
    #[schema(value_type = BTreeMap<String, String>)]
    pub labels: Labels,
    /// Its rack, which is also among its labels.
    pub rack: Option<String>,
    /// Why it is quarantined, if it is.
    pub reason: Option<String>,
    /// When the quarantine ends, at the latest.
    pub quarantined_until: Option<Timestamp>,
    /// What went wrong with the last task that it lost or failed to start. Only for admins.
    pub fault: Option<String>,
    /// If its agent has a lifetime, the longest that a task which starts now may take.
    pub time_left: Option<crate::Span>,
    /// How many tasks it runs.
    pub running: u32,
    /// The volunteer who lends it, unless it is the cluster's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volunteer: Option<String>,
    /// The only users whose jobs it takes. Absent if it takes everyone's.
    pub users: Option<Vec<String>>,
    /// Whether cgroups back up the watch on memory limits.
    pub memory_cgroups: bool,
    /// Its agent's release.
    pub version: String,
    /// How many workers of services it may run.
    pub slots: u32,
    /// The slots that are in use.
    pub workers: Vec<super::WorkerView>,
}

/// A device of a node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct DeviceView {
    /// Which it is.
    #[serde(flatten)]
    pub device: Device,
    /// How much of it tasks hold, up to 1.
    pub used: Amount,
}

/// Which nodes to list. They come in order of name; a page shorter than `limit` is the last.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub struct NodesQuery {
    /// Leave out volunteers' hosts.
    pub own: bool,
    /// Only nodes in this state.
    pub state: Option<NodeState>,
    /// Only nodes with each of these words in their name, in a resource's name, or in a label written
    /// `KEY=VALUE`, in any letter case.
    pub search: Option<String>,
    /// Only nodes past this name: the last of the page before.
    pub after: Option<String>,
    /// The page's length: 10,000 at most. Without it, all come at once.
    pub limit: Option<usize>,
}

/// How much of the status to show.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub struct StatusQuery {
    /// Leave `clients` empty, which spares a census of every server's connections.
    pub brief: bool,
}

/// How to remove a node.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub struct RemoveNodeQuery {
    /// Remove it even if it is connected and busy. Its tasks count as lost.
    pub force: bool,
}

/// How to remove a server.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub struct RemoveServerQuery {
    /// Remove it even if some of its files cannot be copied to the others.
    pub force: bool,
}

/// The cluster at a glance.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Status {
    /// The current connection string.
    pub connection: ConnectionString,
    /// The leader's address.
    pub leader: Address,
    /// The servers.
    pub servers: Vec<ServerView>,
    /// How many more voting servers may fail before the cluster stops taking changes.
    pub may_fail: u32,
    /// The leader's term, which rises with each election.
    pub term: u64,
    /// Who is connected, over all servers that answered.
    pub clients: Clients,
    /// The fingerprint of the certificate authority.
    pub authority: Fingerprint,
    /// The nodes, in sum.
    pub nodes: NodeTotals,
    /// The unfinished jobs, in sum.
    pub jobs: JobTotals,
    /// What an admin should attend to.
    pub warnings: Vec<String>,
}

/// The nodes, in sum. Resources count connected nodes only.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct NodeTotals {
    /// How many are ready.
    pub ready: u32,
    /// How many are draining.
    pub draining: u32,
    /// How many are quarantined.
    pub quarantined: u32,
    /// How many are lost.
    pub lost: u32,
    /// The cpus offered.
    pub cpus: Cpus,
    /// The cpus that tasks hold.
    pub cpus_used: Cpus,
    /// The memory offered.
    pub memory: Size,
    /// The memory that tasks hold.
    pub memory_used: Size,
    /// The named resources offered.
    pub resources: BTreeMap<String, Amount>,
    /// What tasks hold of them.
    pub resources_used: BTreeMap<String, Amount>,
}

/// The unfinished jobs, in sum.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct JobTotals {
    /// Jobs that have not started.
    pub pending: u64,
    /// Jobs that have.
    pub running: u64,
    /// Those of either kind that are held.
    pub held: u64,
    /// Tasks that wait.
    pub tasks_pending: u64,
    /// Tasks that run.
    pub tasks_running: u64,
}

/// The certificate authority.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct AuthorityView {
    /// Its fingerprint.
    pub fingerprint: Fingerprint,
    /// Its certificate, as PEM.
    pub certificate: String,
}
