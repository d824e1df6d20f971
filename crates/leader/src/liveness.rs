//! The leader's watch on which nodes are alive.

use std::collections::{BTreeMap, BTreeSet};

use muster_model::{NodeId, Span, wire::Uptime};

/// When each node that is not lost was last heard from, on the leader's monotonic clock.
#[derive(Debug, Default)]
pub(crate) struct Liveness {
    heard: BTreeMap<NodeId, Uptime>,
    longest_silent_first: BTreeSet<(Uptime, NodeId)>,
}

impl Liveness {
    /// A node gave a sign of life.
    pub fn heard(&mut self, node: NodeId, now: Uptime) {
        self.forget(node);
        self.heard.insert(node, now);
        self.longest_silent_first.insert((now, node));
    }

    /// Stops watching a node.
    pub fn forget(&mut self, node: NodeId) {
        if let Some(then) = self.heard.remove(&node) {
            self.longest_silent_first.remove(&(then, node));
        }
    }

    /// Gives every node a whole time-out again, as after a time in which the leader could not listen.
    pub fn pardon_all(&mut self, now: Uptime) {
        self.heard.values_mut().for_each(|heard| *heard = now.max(*heard));
        self.longest_silent_first = self.heard.iter().map(|(&node, &heard)| (heard, node)).collect();
    }

    /// Stops watching a node that has been silent for longer than `timeout`, and returns it.
    pub fn pop_lost(&mut self, now: Uptime, timeout: Span) -> Option<NodeId> {
        let &(_, node) =
            self.longest_silent_first.first().filter(|(then, _)| now.0.saturating_sub(then.0) > timeout.0)?;
        self.forget(node);
        Some(node)
    }
}
