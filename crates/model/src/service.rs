//! What the leader and the nodes tell each other of a service's processes.
//!
//! A node that is granted a process finds it a port and says so. It starts the process once that
//! port has come back among the service's peers, so the ledger knows the port of all that runs.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};

use crate::{
    HealthCheck, JobId, Resources, Span, Ticket,
    api::{PeerView, TaskName},
};

/// What sets one process of a service apart from an ordinary task.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Brief {
    /// The tasks that it runs.
    #[n(0)]
    pub tasks: Vec<TaskName>,
    /// Its slot, if it is a worker.
    #[n(1)]
    pub slot: Option<u32>,
    /// What it may use. Memory, unless zero, is also its limit.
    #[n(2)]
    pub request: Resources,
    /// What is left of the service's time limit.
    #[n(3)]
    pub time: Option<Span>,
    /// How long to wait before it starts.
    #[n(4)]
    pub delay: Span,
    /// Its port, or that of the process that it replaces.
    #[n(5)]
    pub port: Option<u16>,
    /// How to tell that it is well.
    #[n(6)]
    pub health: Option<HealthCheck>,
    /// How long it must be up and well to be [`Stage::Steady`].
    #[n(7)]
    pub steady: Span,
}

/// Where a process is reached.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Endpoint {
    /// Its node's address or name.
    #[n(0)]
    pub host: String,
    /// If `host` is good on its own machine only, what to use should peers be elsewhere too.
    #[n(1)]
    pub host_from_afar: Option<String>,
    /// Its port.
    #[n(2)]
    pub port: u16,
}

/// How far a process has come. It only moves forward.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub enum Stage {
    /// It has yet to start.
    #[default]
    #[n(0)]
    Waiting,
    /// It runs.
    #[n(1)]
    Started,
    /// It has been up and well for long enough to be trusted.
    #[n(2)]
    Steady,
    /// It has failed its health check, for this reason.
    #[n(3)]
    Unhealthy(#[n(0)] String),
}

/// What a node says of one of its processes. Repeating it is harmless.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Sign {
    /// The process.
    #[n(0)]
    pub ticket: Ticket,
    /// Where it is reached.
    #[n(1)]
    pub endpoint: Endpoint,
    /// How far it has come.
    #[n(2)]
    pub stage: Stage,
}

/// A process whose address is known.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Peer {
    /// Its node's name.
    #[n(0)]
    pub node: String,
    /// Its slot, if it is a worker.
    #[n(1)]
    pub slot: Option<u32>,
    /// Where it is reached.
    #[n(2)]
    pub endpoint: Endpoint,
    /// The tasks that it runs.
    #[n(3)]
    pub tasks: Vec<TaskName>,
}

/// A change to a service's peers, or all of them.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct PeerNews {
    /// The service.
    #[n(0)]
    pub job: JobId,
    /// Whether there are no peers but these.
    #[n(1)]
    pub is_whole: bool,
    /// How many tasks each group is to have. Without any, the node is to forget the service.
    #[n(2)]
    pub sizes: BTreeMap<String, u32>,
    /// The processes that have got an address, or have gone.
    #[n(3)]
    pub changed: Vec<(Ticket, Option<Peer>)>,
}

impl PeerNews {
    /// For a node that no longer has a process of `job`.
    pub fn farewell(job: JobId) -> Self {
        Self { job, is_whole: true, sizes: BTreeMap::new(), changed: Vec::new() }
    }
}

/// The address of each task of `peers`, by group and then index.
pub fn addresses<'a>(peers: impl Iterator<Item = &'a Peer> + Clone) -> Vec<PeerView> {
    let is_spread = peers.clone().any(|peer| peer.endpoint.host_from_afar.is_none());
    let of_peer = |Peer { node, slot, endpoint, tasks }: &'a Peer| {
        let host = endpoint.host_from_afar.as_ref().filter(|_| is_spread).unwrap_or(&endpoint.host);
        tasks.iter().map(move |task| PeerView {
            task: task.clone(),
            node: node.clone(),
            slot: *slot,
            host: host.clone(),
            port: endpoint.port,
        })
    };
    let mut views: Vec<_> = peers.flat_map(of_peer).collect();
    views.sort_by(|one, other| one.task.cmp(&other.task));
    views
}
