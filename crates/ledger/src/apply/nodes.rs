//! Nodes that go away, are set aside or are removed.

use muster_model::{
    Device, NodeId, Order,
    api::{EventKind, Problem, ProblemCode, Subject},
    wire::Refusal,
};

use crate::{Effects, Ledger, Note, Presence, Quarantine};

fn dismissal(why: &str, permanent: bool) -> Order {
    Order::Dismiss(Refusal { reason: format!("this node {why}"), permanent })
}

impl Ledger {
    pub(super) fn lead(&mut self, effects: &mut Effects) {
        let connected = self.all_nodes().filter(|(_, node)| node.presence == Presence::Connected);
        for id in connected.map(|(id, _)| id).collect::<Vec<_>>() {
            self.disconnect(id, effects);
        }
    }

    /// Unlike a change of leader, this counts against the node.
    pub(super) fn drop_out(&mut self, id: NodeId, effects: &mut Effects) {
        self.change_node(id, effects, |change| {
            if change.node.presence == Presence::Connected && !id.is_host() {
                change.node.health.note_absence(change.now);
            }
        });
        self.disconnect(id, effects);
    }

    fn disconnect(&mut self, id: NodeId, effects: &mut Effects) {
        self.change_node(id, effects, |change| {
            if change.node.presence == Presence::Connected {
                change.node.presence = Presence::Away;
            }
        });
    }

    pub(super) fn lose(&mut self, id: NodeId, effects: &mut Effects) {
        let why = "was silent past its time-out";
        if id.is_host() {
            // It may be working offline. Each of its tickets has a deadline of its own.
            self.change_node(id, effects, |change| change.node.presence = Presence::Lost);
            return effects.orders.push((id, dismissal(why, false)));
        }
        self.drop_out(id, effects);
        self.dismiss(id, why, false, effects);
        if self.node(id).is_some_and(|node| self.access().credential(&node.token).is_none()) {
            self.forget_node(id);
        }
    }

    pub(super) fn dismiss(&mut self, id: NodeId, why: &str, permanent: bool, effects: &mut Effects) {
        self.change_node(id, effects, |change| {
            change.lose_tickets(why);
            change.node.presence = Presence::Lost;
        });
        effects.orders.push((id, dismissal(why, permanent)));
    }

    pub(super) fn drain(&mut self, id: NodeId, draining: bool, effects: &mut Effects) {
        self.change_node(id, effects, |change| change.node.draining = draining);
        if draining {
            self.recall(id, |_, _| true, effects);
            self.free_node(id, effects);
        } else {
            self.quarantine(id, None, effects);
        }
    }

    pub(super) fn set_devices(&mut self, id: NodeId, devices: Vec<Device>, effects: &mut Effects) {
        if self.node(id).is_some_and(|node| node.hello.check_devices(&devices).is_ok()) {
            self.change_node(id, effects, |change| {
                change.node.hello.devices = devices;
                change.node.measure();
            });
        }
    }

    pub(super) fn quarantine(&mut self, id: NodeId, quarantine: Option<Quarantine>, effects: &mut Effects) {
        let is_closed = quarantine.is_some();
        self.change_node(id, effects, |change| {
            if !is_closed {
                change.node.health.pardon();
            }
            change.node.quarantine = quarantine;
        });
        self.recall(id, |_, _| is_closed, effects);
    }

    /// A job that keeps off this node has succeeded on another.
    pub(super) fn prove_faulty(&mut self, id: NodeId, effects: &mut Effects) {
        if self.node(id).is_some_and(|node| node.health.is_suspect() && !node.health.proven_faulty) {
            self.change_node(id, effects, |change| change.node.health.proven_faulty = true);
        }
    }

    pub(super) fn remove_node(
        &mut self,
        id: NodeId,
        force: bool,
        effects: &mut Effects,
    ) -> Result<(), Problem> {
        if let Some(node) =
            self.node(id).filter(|node| node.presence == Presence::Connected && !node.lanes.is_empty())
            && !force
        {
            let name = node.name();
            return Err(ProblemCode::Conflict.because(format!(
                "node {name} is connected and busy; drain it and wait, or remove it with --force"
            )));
        }
        self.expel(id, "was removed", effects);
        Ok(())
    }

    /// Removes a node and its token. One with fenced tasks is only shut out for now, and goes when it is
    /// lost: until then it may still be running them.
    pub(super) fn expel(&mut self, id: NodeId, why: &str, effects: &mut Effects) {
        let Some(node) = self.state.nodes.get(&id) else { return };
        if self.state.access.credentials.remove(&node.token).is_some() {
            let removed = Note::new(Subject::Node(node.name().into()), EventKind::Removed);
            effects.notes.push(removed.with(format_args!("it {why}")));
        }
        if node.open().any(|held| self.state.jobs[&held.group.job].group_spec(held.group.number).is_fenced())
        {
            self.disconnect(id, effects);
            effects.orders.push((id, dismissal(why, true)));
        } else {
            self.dismiss(id, why, true, effects);
            self.forget_node(id);
        }
    }

    fn forget_node(&mut self, id: NodeId) {
        if let Some(node) = self.state.nodes.remove(&id) {
            self.indexes.remove_names(&node);
            self.indexes.remove_standing(id, &node);
            self.state.trust.forget(id);
        }
    }
}
