//! A node, and what it has set aside.

use std::collections::{BTreeMap, BTreeSet};

use minicbor::{Decode, Encode};
use muster_model::{
    Digest, JobId, LaneId, RACK_LABEL, Resources, Span, Tenure, Ticket, Tickets, UserId, VolunteerId,
    api::NodeState, files::Bundle, wire::Hello,
};

use crate::{Health, Lane, Quarantine, Room, Running, lane::Held};

/// A node.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Node {
    /// What its agent last said of it.
    #[n(0)]
    pub hello: Hello,
    /// The digest of its agent's token.
    #[n(1)]
    pub token: Digest,
    /// The only users whose jobs it takes, unless it takes everyone's.
    #[n(2)]
    pub users: Option<BTreeSet<UserId>>,
    /// Whether the leader hears from it.
    #[n(3)]
    pub presence: Presence,
    /// Whether an admin has closed it to new work.
    #[n(4)]
    pub draining: bool,
    /// Its allocations. No lane is empty.
    #[n(5)]
    pub lanes: BTreeMap<LaneId, Lane>,
    /// How long its recent attempts took.
    #[n(6)]
    pub typical: Option<Span>,
    /// What its lanes leave free.
    #[n(7)]
    pub room: Room,
    #[n(8)]
    pub(crate) when_empty: Room,
    /// Its recent troubles.
    #[n(9)]
    pub health: Health,
    /// Present while they keep it closed.
    #[n(10)]
    pub quarantine: Option<Quarantine>,
    /// How many placements on it wait for evictions to end.
    #[n(11)]
    pub(crate) promises: u32,
    /// Whose it is, unless it is the cluster's own.
    #[n(12)]
    pub volunteer: Option<VolunteerId>,
    /// The shared inputs of the tasks that it ran last, which its cache is likely to hold.
    #[n(13)]
    pub(crate) cached: Vec<Bundle>,
}

/// Whether the leader hears from a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Presence {
    /// Its agent is connected.
    #[n(0)]
    Connected,
    /// It is not, but its tasks are presumed to run on.
    #[n(1)]
    Away,
    /// It has been away past its time-out, and holds nothing.
    #[n(2)]
    Lost,
}

impl Node {
    /// A node that has nothing until it registers.
    pub(crate) fn new(token: Digest, hello: Hello, volunteer: Option<VolunteerId>) -> Self {
        Self {
            hello,
            token,
            users: None,
            presence: Presence::Away,
            draining: false,
            lanes: BTreeMap::new(),
            typical: None,
            room: Room::default(),
            when_empty: Room::default(),
            health: Health::default(),
            quarantine: None,
            promises: 0,
            volunteer,
            cached: Vec::new(),
        }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.hello.name
    }

    /// Its rack, if it has said.
    pub fn rack(&self) -> Option<&str> {
        self.hello.labels.get(RACK_LABEL).map(String::as_str)
    }

    /// The state that users see.
    pub fn state(&self) -> NodeState {
        match self.presence {
            Presence::Lost => NodeState::Lost,
            _ if self.draining || self.is_leaving() => NodeState::Draining,
            _ if self.quarantine.is_some() => NodeState::Quarantined,
            _ => NodeState::Ready,
        }
    }

    /// The longest that a task which starts now may take, if the node has a lifetime.
    pub fn time_left(&self) -> Option<Span> {
        match self.hello.tenure? {
            Tenure::WhileBusy => None,
            Tenure::For(left) => Some(left),
            Tenure::Over => Some(Span(0)),
        }
    }

    /// Whether its time is up.
    pub(crate) fn is_leaving(&self) -> bool {
        self.hello.tenure == Some(Tenure::Over)
    }

    /// Whether it takes work.
    pub fn is_open(&self) -> bool {
        self.closure().is_none()
    }

    /// All that it offers, devices included.
    pub fn capacity(&self) -> &Resources {
        &self.when_empty.free
    }

    /// What its allocations hold.
    pub fn used(&self) -> Resources {
        let mut used = Resources::default();
        self.lanes.values().for_each(|lane| used.add(&lane.each, lane.width()));
        used
    }

    /// What will be free once the attempts that are being evicted have ended, and those that `go`.
    pub fn room_without(&self, goes: impl Fn(Ticket) -> bool) -> Room {
        let stays = |running: &&Running| running.evicted_for.is_none() && !goes(running.ticket());
        self.room_with(|lane| lane.running().filter(stays).count() as u32)
    }

    /// The job that `ticket` is for, if the ticket is open here.
    pub fn job_of(&self, ticket: Ticket) -> Option<JobId> {
        self.open().find(|held| held.tickets.contains(ticket)).map(|held| held.group.job)
    }

    /// Whether any of `tickets` is open here.
    pub fn has_any(&self, tickets: Tickets) -> bool {
        self.lanes.values().any(|lane| lane.find(tickets).is_some())
    }

    /// How many tickets it holds.
    pub fn tickets(&self) -> u32 {
        self.open().map(|held| held.tickets.count).sum()
    }

    pub(crate) fn open(&self) -> impl Iterator<Item = Held> {
        self.lanes.values().flat_map(Lane::open)
    }
}
