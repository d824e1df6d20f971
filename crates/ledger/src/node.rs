//! A node, and what it has set aside.

use std::collections::{BTreeMap, BTreeSet};

use minicbor::{Decode, Encode};
use muster_model::{Digest, JobId, LaneId, Resources, Span, Ticket, UserId, api::NodeState, wire::Hello};

use crate::{Class, Lane, Misfit, fit, lane::Held};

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
    /// Its allocations: one lane for each class that it runs. None is empty.
    #[n(5)]
    pub lanes: BTreeMap<LaneId, Lane>,
    /// How long its recent attempts took.
    #[n(6)]
    pub typical: Option<Span>,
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
    /// Its name.
    pub fn name(&self) -> &str {
        &self.hello.name
    }

    /// The state that users see.
    pub fn state(&self) -> NodeState {
        match self.presence {
            Presence::Lost => NodeState::Lost,
            _ if self.draining => NodeState::Draining,
            _ => NodeState::Ready,
        }
    }

    /// Whether it takes work.
    pub fn is_open(&self) -> bool {
        self.presence == Presence::Connected && !self.draining
    }

    /// What its allocations hold.
    pub fn used(&self) -> Resources {
        self.lanes.values().map(Lane::holds).fold(Resources::default(), Resources::plus)
    }

    /// What is left.
    pub fn free(&self) -> Resources {
        self.hello.capacity.minus(self.used())
    }

    /// How many tasks of `class` it would take in `room`: [`Self::free`] to ask about now, and its
    /// capacity to ask about ever.
    pub fn fit(&self, class: &Class, room: Resources) -> Result<u32, Misfit> {
        if !self.is_open() {
            return Err(Misfit::Closed);
        }
        if self.users.as_ref().is_some_and(|users| !users.contains(&class.owner)) {
            return Err(Misfit::Owner);
        }
        fit(class.request, room)
    }

    /// Whether it holds more than it has, as it may after coming back smaller.
    pub fn is_overfull(&self) -> bool {
        self.used().minus(self.hello.capacity) != Resources::default()
    }

    /// Its lane for `class`.
    pub fn lane_of(&self, class: &Class) -> Option<(LaneId, &Lane)> {
        self.lanes.iter().find(|(_, lane)| lane.class == *class).map(|(&id, lane)| (id, lane))
    }

    /// The job that `ticket` is for, if the ticket is open here.
    pub fn job_of(&self, ticket: Ticket) -> Option<JobId> {
        self.open().find(|held| held.tickets.contains(ticket)).map(|held| held.group.job)
    }

    pub(crate) fn open(&self) -> impl Iterator<Item = Held> {
        self.lanes.values().flat_map(Lane::open)
    }
}
