//! Nodes that leave by themselves: when they are idle, or when their time is up.

use muster_model::{AttemptState, Ending, NodeId, Order, StopReason, Tenure};

use super::tickets::NodeChange;
use crate::{Effects, Lane, Ledger, Node, lane::Taken};

impl Ledger {
    pub(super) fn set_tenure(&mut self, id: NodeId, tenure: Tenure, effects: &mut Effects) {
        self.change_node(id, effects, |change| change.node.hello.tenure = Some(tenure));
        let Some(node) = self.node(id) else { return };
        if node.is_leaving() {
            let open = Vec::from_iter(node.open().map(|held| held.tickets));
            effects.orders.extend((!open.is_empty()).then_some((id, Order::Stop(open, StopReason::Evicted))));
        } else if let Tenure::For(left) = tenure
            // A volunteer could have its buffer asked for back at will.
            && !id.is_host()
        {
            self.recall(id, |_, lane: &Lane| lane.class.stay > left, effects);
        }
    }

    /// Removes a node at its own wish, unless work has come its way that it has yet to see.
    pub(super) fn let_leave(&mut self, id: NodeId, effects: &mut Effects) {
        if self.node(id).is_some_and(Node::may_leave) {
            self.expel(id, "has left", effects);
        }
    }
}

impl Node {
    fn may_leave(&self) -> bool {
        self.lanes.is_empty() && self.promises == 0
    }
}

impl NodeChange<'_> {
    /// A node knows only that it stopped an attempt. One that its leaving cut short counts as evicted.
    pub(super) fn explain(&self, taken: Taken, ending: Ending) -> Ending {
        let job = &self.jobs[&taken.held().group.job];
        let ending = taken.explain(ending, job.gang.is_some());
        if self.node.is_leaving()
            && ending.state == AttemptState::Cancelled
            && job.stop_reason().is_none_or(|reason| reason == StopReason::Evicted)
        {
            let message = format!("node {} was leaving the cluster", self.node.name());
            return Ending { state: AttemptState::Evicted, ..ending }.because(message);
        }
        ending
    }
}
