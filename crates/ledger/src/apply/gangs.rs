//! What nodes say of their gangs' members, and what a node that connects is told of them.

use std::collections::BTreeSet;

use muster_model::{
    NodeId,
    gang::{Deed, GangAttempt, News, Summons},
};

use crate::{Effects, Ledger, Node};

impl Ledger {
    /// What is said of an attempt that is over is passed over.
    pub(super) fn hear_members(
        &mut self,
        id: NodeId,
        gang: GangAttempt,
        deeds: Vec<Deed>,
        effects: &mut Effects,
    ) {
        let job = self.state.jobs.get_mut(&gang.job);
        let rendezvous = job.and_then(|job| job.gang.as_mut()?.rendezvous.as_mut());
        if let Some((rendezvous, node)) = rendezvous.zip(self.state.nodes.get(&id)) {
            rendezvous.hear((id, node.name()), gang, deeds, &mut effects.orders);
        }
    }

    pub(super) fn briefings(&self, id: NodeId, node: &Node) -> Vec<(Summons, Vec<News>)> {
        let jobs = BTreeSet::from_iter(node.open().map(|held| held.group.job));
        let briefing = |job| self.job(job)?.gang.as_ref()?.rendezvous.as_ref()?.briefing(id);
        jobs.into_iter().filter_map(briefing).collect()
    }
}
