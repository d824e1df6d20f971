//! The cluster's own nodes: accounts and queues pay for their allocations, and faults count against their health.

use muster_model::{AttemptState, Ending, JobId, LaneId, Tickets};

use super::{
    NodeChange,
    kind::{Delta, Kind},
};
use crate::{
    Class, Lane,
    job::{Blame, blend},
    lane::Held,
};

pub(super) struct Own;

impl Kind for Own {
    fn charge_allocations(&self, change: &mut NodeChange<'_>, lane: LaneId, delta: Delta) {
        let Lane { class, each, .. } = &change.node.lanes[&lane];
        change.accounts.entry(class.account).or_default().shift(delta.of(each), class.priority, change.now);
        change.queues[class.account.queue.0 as usize].holding.shift(delta.of(each), change.now);
    }

    /// A successor holds nothing.
    fn charge_tickets(&self, _: &mut NodeChange<'_>, _: LaneId, _: JobId, _: Delta) {}

    fn shares(&self, lane: &Lane, class: &Class) -> bool {
        lane.class == *class
    }

    fn may_give_back(&self, _: &NodeChange<'_>, _: Tickets) -> bool {
        true
    }

    fn judge(&self, change: &mut NodeChange<'_>, held: Held, ending: &Ending) -> Blame {
        if ending.state == AttemptState::Lost || ending.is_unstarted() {
            return change.note_fault(held, ending);
        }
        change.note_run(held.group.job, ending);
        Blame::Task
    }
}

impl NodeChange<'_> {
    /// The node has run an attempt. A success shows up the nodes that have failed the same job.
    fn note_run(&mut self, job: JobId, ending: &Ending) {
        let job = &self.jobs[&job];
        self.node.health.note_run();
        self.node.typical = blend(self.node.typical, ending.ran);
        // A job that fails on more nodes than it runs on needs something that few have, such as its folder.
        let is_usual = || {
            let others = self.indexes.holders(job.id).filter(|&other| other != self.id);
            others.take(job.shunned.len()).count() + 1 >= job.shunned.len()
        };
        if ending.state == AttemptState::Succeeded
            && !job.shunned.is_empty()
            && self.shown_up.is_empty()
            && is_usual()
        {
            self.shown_up.extend(job.shunned.iter().filter(|&&other| other != self.id));
        }
    }

    /// The node has lost an attempt, or could not start it.
    fn note_fault(&mut self, Held { group, attempt, .. }: Held, ending: &Ending) -> Blame {
        let (health, job) = (&mut self.node.health, &self.jobs[&group.job]);
        health.note_fault(job.owner, ending);
        let here = self.indexes.tickets_held.get(&(group.job, self.id));
        let may_be_the_task = ending.state != AttemptState::Lost && !job.starts_elsewhere(group.number, here);
        // With no sibling to compare it with, only another node can tell. Otherwise a broken node,
        // which is always the free one, would fail a whole backlog of single tasks.
        let is_tried_elsewhere = may_be_the_task
            && attempt == 1
            && job.gang.is_none()
            && job.shunned.iter().all(|&node| node == self.id)
            && self.indexes.node_names.len() > 1;
        let blame = if is_tried_elsewhere {
            Blame::Nobody
        } else if may_be_the_task {
            Blame::Task
        } else if health.strikes == 1 || job.shunned.contains(&self.id) {
            Blame::Node
        } else {
            Blame::Nobody
        };
        if health.is_suspect() || is_tried_elsewhere {
            let id = self.id;
            self.job(group.job).shun(id);
        }
        blame
    }
}
