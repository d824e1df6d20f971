//! The life of every ticket: [`granting`] it to a node, and [`closing`] it by that node's report or its loss.
//!
//! Both happen within a [`NodeChange`]. What they do differently on the cluster's [`own`] nodes and on a
//! volunteer's [`host`] is behind [`Kind`].

mod closing;
mod granting;
mod host;
mod kind;
mod own;
mod replicas;

use std::collections::BTreeMap;

use muster_model::{JobId, LaneId, NodeId, Order, Timestamp, codec::Shared};

use self::kind::Kind;
use crate::{Account, AccountId, App, Effects, Files, Job, Lane, Ledger, Node, Queue, index::Indexes};

pub(super) use self::{
    closing::{Closed, Ended},
    replicas::Replica,
};

/// A node that is being changed, with the rest of the ledger that its tickets touch.
pub(super) struct NodeChange<'a> {
    pub id: NodeId,
    pub node: &'a mut Node,
    pub jobs: &'a mut BTreeMap<JobId, Shared<Job>>,
    accounts: &'a mut BTreeMap<AccountId, Shared<Account>>,
    kind: &'static dyn Kind,
    queues: &'a mut [Queue],
    pub files: &'a mut Files,
    pub tickets_made: &'a mut u64,
    pub indexes: &'a mut Indexes,
    pub effects: &'a mut Effects,
    pub now: Timestamp,
    apps: &'a BTreeMap<String, App>,
    unsettled: Vec<JobId>,
    /// Tickets of trials. What follows from them may reach other nodes, so it waits until this one is tidy.
    closed: Vec<Closed>,
    /// Nodes that failed a job which has now succeeded here.
    shown_up: Vec<NodeId>,
}

impl Ledger {
    /// Makes any change to a node's lanes, capacity or presence, and then tidies up after it.
    /// A node that is gone is left so: commands about it may still be on their way.
    pub(super) fn change_node(
        &mut self,
        id: NodeId,
        effects: &mut Effects,
        change: impl FnOnce(&mut NodeChange<'_>),
    ) {
        let Self { state, indexes } = self;
        let Some(node) = state.nodes.get_mut(&id) else { return };
        indexes.remove_standing(id, node);
        let mut changing = NodeChange {
            id,
            node,
            kind: kind::of(id),
            jobs: &mut state.jobs,
            accounts: &mut state.accounts,
            queues: &mut state.queues,
            files: &mut state.files,
            tickets_made: &mut state.tickets_made,
            indexes,
            effects,
            now: state.time,
            apps: &state.apps,
            unsettled: Vec::new(),
            closed: Vec::new(),
            shown_up: Vec::new(),
        };
        change(&mut changing);
        let NodeChange { node, indexes, mut unsettled, shown_up, closed, .. } = changing;
        node.lanes.retain(|_, lane| lane.width() > 0);
        node.room = node.room_with(Lane::width);
        indexes.add_standing(id, node);
        effects.changed_nodes.push(id);
        closed.into_iter().for_each(|closed| self.hear_of_replica(closed, effects));
        unsettled.sort_unstable();
        unsettled.dedup();
        unsettled.into_iter().for_each(|job| self.settle(job, effects));
        shown_up.into_iter().for_each(|other| self.prove_faulty(other, effects));
    }

    /// Asks a node for the successors of the chosen lanes back.
    pub(super) fn recall(
        &mut self,
        id: NodeId,
        chosen: impl Fn(LaneId, &Lane) -> bool,
        effects: &mut Effects,
    ) {
        self.change_node(id, effects, |change| {
            let lanes = change.node.lanes.iter_mut().filter(|(id, lane)| chosen(**id, lane));
            let tickets: Vec<_> = lanes.flat_map(|(_, lane)| lane.recall()).collect();
            if !tickets.is_empty() {
                change.effects.orders.push((id, Order::Recall(tickets)));
            }
        });
    }
}

impl NodeChange<'_> {
    /// A job that is about to be changed, and so will be settled afterwards.
    pub fn job(&mut self, id: JobId) -> &mut Job {
        if self.unsettled.last() != Some(&id) {
            self.unsettled.push(id);
        }
        self.jobs.get_mut(&id).expect("a job with open tickets is in the ledger")
    }
}
