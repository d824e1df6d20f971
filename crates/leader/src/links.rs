//! Each node's one current connection, and the messages queued on it.

use std::collections::BTreeMap;

use muster_link::leader::Session;
use muster_model::{NodeId, wire::ToAgent};

/// One connection of one node. What an earlier connection still delivers is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkId {
    pub(crate) node: NodeId,
    serial: u64,
}

pub(crate) struct Link<C> {
    id: LinkId,
    pub connection: C,
    pub session: Session,
    pub queued: Vec<ToAgent>,
    /// What a volunteer was last told of why it has no work.
    pub idle: String,
}

pub(crate) struct Links<C> {
    by_node: BTreeMap<NodeId, Link<C>>,
    /// Nodes with messages to flush.
    unflushed: Vec<NodeId>,
    ids_made: u64,
}

impl<C> Links<C> {
    pub fn new() -> Self {
        Self { by_node: BTreeMap::new(), unflushed: Vec::new(), ids_made: 0 }
    }

    pub fn new_id(&mut self, node: NodeId) -> LinkId {
        self.ids_made += 1;
        LinkId { node, serial: self.ids_made }
    }

    /// Returns the node's earlier link, if it had one.
    pub fn insert(&mut self, id: LinkId, connection: C, session: Session) -> Option<Link<C>> {
        self.by_node
            .insert(id.node, Link { id, connection, session, queued: Vec::new(), idle: String::new() })
    }

    pub fn remove(&mut self, node: NodeId) -> Option<Link<C>> {
        self.by_node.remove(&node)
    }

    pub fn current(&mut self, id: LinkId) -> Option<&mut Link<C>> {
        self.by_node.get_mut(&id.node).filter(|link| link.id == id)
    }

    /// A node's link, for queueing messages on.
    pub fn sending(&mut self, node: NodeId) -> Option<&mut Link<C>> {
        let link = self.by_node.get_mut(&node)?;
        if link.queued.is_empty() {
            self.unflushed.push(node);
        }
        Some(link)
    }

    pub fn send(&mut self, id: LinkId, message: ToAgent) {
        if let Some(link) = self.sending(id.node).filter(|link| link.id == id) {
            link.queued.push(message);
        }
    }

    /// Empties each queue into `send`, and returns the nodes whose connections did not take it.
    pub fn flush(&mut self, mut send: impl FnMut(&C, Vec<ToAgent>) -> bool) -> Vec<NodeId> {
        let has_failed = |node: &NodeId| {
            let link = self.by_node.get_mut(node).filter(|link| !link.queued.is_empty());
            link.is_some_and(|link| !send(&link.connection, std::mem::take(&mut link.queued)))
        };
        self.unflushed.drain(..).filter(has_failed).collect()
    }
}
