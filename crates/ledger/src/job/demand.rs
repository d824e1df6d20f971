//! A job as the scheduler sees it: what it asks for, and how much of it may be placed.

use std::ops::Range;

use muster_model::{Digest, JobSpec, QueueId, Span, StopReason};

use super::{Job, Phase, gang};
use crate::{AccountId, Class, Sample};

/// Groups of one finished job that tell how long its owner's next will take.
const SAMPLES_PER_JOB: usize = 4;

impl Job {
    /// Whose it is, and in which queue.
    pub fn account(&self) -> AccountId {
        AccountId { owner: self.owner, queue: self.queue }
    }

    /// Whether its tasks are placed together and evicted together, as a gang's and a service's are.
    pub fn is_one_piece(&self) -> bool {
        self.gang.is_some() || self.service.is_some()
    }

    /// What a group's tasks ask of a node.
    pub fn class(&self, group: u32) -> Class {
        let (spec, gang) = (self.group_spec(group), self.gang.as_ref().map(|gang| gang.layout));
        // What a service lacks changes from turn to turn, so it is like no other.
        let gang =
            gang.or_else(|| self.service.as_ref().map(|_| Digest(u128::from(self.id.0).to_be_bytes())));
        let terms = spec.terms();
        let queueable = spec.may_rerun() && gang.is_none() && terms.is_none();
        Class {
            account: self.account(),
            priority: self.recipe.spec.priority,
            shape: spec.shape(),
            queueable,
            terms,
            gang,
            stay: self.stay(group),
        }
    }

    /// The time limit with the grace that follows it. A task with no limit asks for no time if it may be
    /// evicted and run again; otherwise, and for a service, only a node that stays will do.
    fn stay(&self, group: u32) -> Span {
        match self.limit(group) {
            Some(limit) => Span(limit.0.saturating_add(self.longest_grace(group).0)),
            None if self.service.is_none() && self.may_be_evicted(group) => Span(0),
            None => Span(u64::MAX),
        }
    }

    /// The groups that stop when a task of `group` does: all of a job that is one piece.
    pub(crate) fn sharing_fate(&self, group: u32) -> Range<u32> {
        if self.is_one_piece() { 0..self.groups.len() as u32 } else { group..group + 1 }
    }

    /// The longest grace among those groups.
    pub(crate) fn longest_grace(&self, group: u32) -> Span {
        self.sharing_fate(group).map(|group| self.group_spec(group).grace_period()).max().unwrap_or_default()
    }

    /// The longest that a group's tasks may run, or for a gang any member.
    pub fn limit(&self, group: u32) -> Option<Span> {
        match self.gang {
            Some(_) => {
                self.recipe.spec.groups.0.iter().try_fold(Span(0), |most, (_, it)| Some(most.max(it.time?)))
            }
            None => self.group_spec(group).time,
        }
    }

    /// How many more of a group's tasks may be granted now, or of all of a service's. Tasks in flight
    /// that want another replica or a comparison are among them.
    pub fn placeable(&self, group: u32) -> u32 {
        let in_flight = if self.held.is_some() || self.promised { [0; 2] } else { self.wanting(group) };
        self.fresh(group) + in_flight[0] + in_flight[1]
    }

    /// How many of those no node has yet.
    pub fn fresh(&self, group: u32) -> u32 {
        let is_kept_back = self.held.is_some()
            || self.promised
            || self.service.as_ref().is_some_and(|service| service.is_being_evicted())
            || self.awaits_booking
            || self.gang.as_ref().is_some_and(|gang| gang.is_under_way());
        let Some(progress) = self.groups.get(group as usize).filter(|_| !is_kept_back) else { return 0 };
        if self.service.is_some() {
            return self.tally.of(Phase::Ready);
        }
        let cap = self.group_spec(group).max_running.unwrap_or(u32::MAX);
        progress.count(Phase::Ready).min(cap.saturating_sub(progress.count(Phase::Granted)))
    }

    /// Whether a group stands in line. A gang or a service does so as its first.
    pub fn waits(&self, group: u32) -> bool {
        (!self.is_one_piece() || group == 0) && self.placeable(group) > 0
    }

    /// Whether a group's attempts may be stopped to make room. A gang's may only if all may.
    pub fn may_be_evicted(&self, group: u32) -> bool {
        match self.gang {
            Some(_) => self.recipe.spec.groups.0.iter().all(|(_, group)| group.may_rerun()),
            None => self.group_spec(group).may_rerun(),
        }
    }

    /// Why all of its attempts are to be stopped, if they are.
    pub fn stop_reason(&self) -> Option<StopReason> {
        self.cancelled.then_some(StopReason::Cancelled).or_else(|| self.gang.as_ref()?.stopping)
    }

    /// Whether any node holds a ticket of it.
    pub(crate) fn is_on_nodes(&self) -> bool {
        self.tally.of(Phase::Granted) > 0 || self.has_trials()
    }

    /// How long some of its groups took.
    pub(crate) fn samples(&self) -> impl Iterator<Item = Sample> {
        let samples = (0..)
            .zip(&self.groups)
            .filter_map(|(number, group)| Some(Sample { ran: group.typical?, limit: self.limit(number) }));
        samples.take(SAMPLES_PER_JOB)
    }

    /// Takes a changed spec, with the same groups and tasks.
    pub(crate) fn revise(&mut self, spec: JobSpec, queue: QueueId) {
        self.gang.iter_mut().for_each(|gang| gang.layout = gang::layout(&spec));
        (self.recipe.spec, self.queue) = (spec, queue);
        self.recipe.edition += 1;
        self.touch_all();
    }

    /// Has every group's place in line looked at again.
    pub(crate) fn touch_all(&mut self) {
        self.touched.extend(0..self.groups.len() as u32);
    }

    /// The groups whose place in line may have changed.
    pub(crate) fn take_touched(&mut self) -> Vec<u32> {
        let touched = std::mem::take(&mut self.touched);
        if self.is_one_piece() { vec![0] } else { touched }
    }
}
