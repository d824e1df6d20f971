//! Granting a ticket for one replica of a task.

use muster_model::{Binding, GroupId, LaneId, Ticket, Tickets};

use super::NodeChange;
use crate::{Class, Lane, TaskId, lane::Held, trial::Run};

/// One replica that fits.
pub(in crate::apply) struct Replica {
    /// Its task's position, unless it is to be the group's next.
    pub position: Option<u32>,
    pub class: Class,
    pub is_buffered: bool,
    pub run: Run,
}

impl NodeChange<'_> {
    /// If the node is trusted, `is_drawn` says whether a task is checked all the same.
    pub fn grant_replica(
        &mut self,
        group: GroupId,
        replica: Replica,
        is_drawn: impl Fn(u32) -> Option<bool>,
    ) {
        let Replica { position, class, is_buffered, run } = replica;
        let (task, earlier) = match position {
            Some(position) => (TaskId { group: group.number, position }, None),
            None => {
                let (task, earlier) = self.job(group.job).open_trial(group.number).expect("it was rechecked");
                (task, Some(earlier))
            }
        };
        let ticket = Ticket(*self.tickets_made + 1);
        let lane = self.lane_for(class, is_buffered);
        self.job(group.job);
        let job = self.jobs.get_mut(&group.job).expect("it was rechecked");
        let attempt = job.revise_trial(task, &mut self.indexes.stock, |trial, _| {
            let is_drawn = earlier.and_then(|_| is_drawn(task.position));
            (trial.is_alone, trial.is_drawn) = (is_drawn.is_some(), is_drawn == Some(true));
            trial.numbered = earlier.unwrap_or(trial.numbered).saturating_add(1);
            trial.runs.push(Run { number: trial.numbered, ticket, ..run });
            trial.numbered
        });
        let allocations = u32::from(!is_buffered);
        self.hand_over(
            lane,
            Held { tickets: Tickets::one(ticket), group, position: task.position, attempt },
            allocations,
        );
        self.widen(lane, group, 1, allocations);
    }

    /// A buffered replica joins the shortest queue that it may.
    fn lane_for(&mut self, class: Class, is_buffered: bool) -> LaneId {
        let is_shared =
            |lane: &Lane| self.kind.shares(lane, &class) && (is_buffered || lane.binding.is_empty());
        let shared = self.node.lanes.iter().filter(|(_, lane)| is_shared(lane));
        if let Some((&id, _)) = shared.min_by_key(|(_, lane)| lane.queued()) {
            return id;
        }
        let binding = match self.node.binds(&class.shape) {
            true => self.node.take(&class.shape, 1, &mut self.node.room_with(Lane::width)).remove(0),
            false => Binding::default(),
        };
        self.open_lane(class, binding)
    }
}
