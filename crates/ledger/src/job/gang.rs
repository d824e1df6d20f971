//! A gang's one fate: how the end of one member decides for all.

use minicbor::{Decode, Encode};
use muster_model::{AttemptState, Digest, JobSpec, NodeId, StopReason, Ticket, api::State, codec};

use super::{Attempt, Cause, Job, Phase, TaskState};

/// What a gang has beyond its groups.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Gang {
    /// Equal for gangs that ask for the same.
    #[n(0)]
    pub(super) layout: Digest,
    /// The number of its latest attempt, from 1.
    #[n(1)]
    pub attempt: u32,
    /// Where the members of that attempt are, in order of rank.
    #[n(2)]
    pub berths: Vec<Berth>,
    /// The ticket of rank 0. The other ranks' follow it.
    #[n(3)]
    pub first_ticket: Ticket,
    /// How many of its `restarts` it has spent.
    #[n(4)]
    pub restarts: u16,
    /// Why its members are being stopped, if they are.
    #[n(5)]
    pub stopping: Option<StopReason>,
    /// What brought down the last attempt that was brought down.
    #[n(6)]
    pub cause: Option<Downfall>,
    /// How it ended, once it has.
    #[n(7)]
    pub(super) outcome: Option<State>,
}

/// Members of one group, of consecutive ranks, on one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Berth {
    /// The group's number.
    #[n(0)]
    pub group: u32,
    /// The node.
    #[n(1)]
    pub node: NodeId,
    /// How many.
    #[n(2)]
    pub members: u32,
}

/// The first member of an attempt to end badly.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Downfall {
    /// Its rank.
    #[n(0)]
    pub rank: u32,
    /// Its group's number.
    #[n(1)]
    pub group: u32,
    /// Its attempt.
    #[n(2)]
    pub attempt: Attempt,
}

pub(super) fn layout(spec: &JobSpec) -> Digest {
    let groups =
        spec.groups.0.iter().map(|(_, group)| {
            (group.shape(), group.tasks(), group.fewest_members(), group.per_node, group.time)
        });
    Digest::of(&codec::encode(&groups.collect::<Vec<_>>()))
}

impl Gang {
    /// How many members its latest attempt has.
    pub fn size(&self) -> u32 {
        self.berths.iter().map(|berth| berth.members).sum()
    }

    /// How many of them are of one group.
    pub fn members_of(&self, group: u32) -> u32 {
        self.berths.iter().filter(|berth| berth.group == group).map(|berth| berth.members).sum()
    }

    /// The rank of the member at `position` in `group`.
    pub fn rank_of(&self, group: u32, position: u32) -> u32 {
        let earlier = self.berths.iter().take_while(|berth| berth.group < group);
        earlier.map(|berth| berth.members).sum::<u32>() + position
    }
}

impl Job {
    /// A gang's next attempt has these members, whose tasks are about to be granted.
    pub(crate) fn embark(&mut self, berths: Vec<Berth>, first_ticket: Ticket) {
        let Some(gang) = &mut self.gang else { return };
        (gang.berths, gang.first_ticket, gang.stopping) = (berths, first_ticket, None);
        gang.attempt += 1;
    }

    /// Records the end of a member. The first to end badly brings the rest down.
    pub(super) fn conclude_member(&mut self, group: u32, attempt: &Attempt, task: TaskState) {
        let (state, position, was_stopping) = (attempt.ending.state, attempt.position, self.stop_reason());
        let phase = match (state, was_stopping) {
            (AttemptState::Succeeded, _) => Phase::Succeeded,
            (AttemptState::Cancelled, Some(reason)) | (_, Some(reason @ StopReason::GangFinished)) => {
                Phase::Cancelled(Cause::of(reason))
            }
            _ => Phase::Failed,
        };
        self.set(group, position..position + 1, task.to(phase));
        let ends_it = self.recipe.spec.ends_with.as_deref() == Some(self.group_name(group))
            && self.groups[group as usize].count(Phase::Granted) == 0;
        let Some(gang) = self.gang.as_mut().filter(|_| was_stopping.is_none()) else { return };
        if phase == Phase::Failed {
            let rank = gang.rank_of(group, position);
            gang.cause = Some(Downfall { rank, group, attempt: attempt.clone() });
            gang.stopping = Some(if state == AttemptState::Evicted {
                StopReason::Evicted
            } else {
                StopReason::GangFailed
            });
            if state != AttemptState::Evicted {
                self.failures = vec![(group, attempt.clone())];
                self.shun(attempt.node);
            }
        } else if ends_it {
            gang.stopping = Some(StopReason::GangFinished);
        }
        self.must_stop = self.stop_reason().is_some();
    }

    /// Once the last member has gone, starts the gang again or ends it.
    pub(crate) fn regroup(&mut self) {
        let may_rerun = self.recipe.spec.groups.0.iter().all(|(_, group)| group.may_rerun());
        let is_over = self.tally.of(Phase::Granted) == 0;
        let Some(gang) = self.gang.as_mut().filter(|gang| is_over && gang.is_under_way()) else { return };
        let was_lost =
            gang.cause.as_ref().is_some_and(|cause| cause.attempt.ending.state == AttemptState::Lost);
        let may_restart = gang.restarts < self.recipe.spec.restarts.unwrap_or(0) && (may_rerun || !was_lost);
        gang.outcome = match gang.stopping {
            None | Some(StopReason::GangFinished) if self.tally.of(Phase::Succeeded) == gang.size() => {
                Some(State::Succeeded)
            }
            _ if self.cancelled => Some(State::Cancelled),
            Some(StopReason::Evicted) => None,
            Some(StopReason::GangFailed) if may_restart => {
                gang.restarts += 1;
                None
            }
            Some(StopReason::GangFinished) => Some(State::Succeeded),
            _ => Some(State::Failed),
        };
        match gang.outcome {
            Some(_) => self.cancel_waiting(Cause::LeftOut),
            None => self.reset_gang(Phase::Ready),
        }
    }

    /// Puts every member back to wait, with one number for their next attempt.
    pub(super) fn reset_gang(&mut self, phase: Phase) {
        let Some(gang) = &mut self.gang else { return };
        (gang.berths, gang.stopping, gang.outcome) = (Vec::new(), None, None);
        let afresh = TaskState { phase, attempts: gang.attempt, ..TaskState::default() };
        self.failures.clear();
        for group in 0..self.groups.len() as u32 {
            self.change(group, 0..u32::MAX, |_| Some(afresh));
        }
    }
}

impl Gang {
    /// Whether an attempt has been placed and has not been judged.
    pub fn is_under_way(&self) -> bool {
        !self.berths.is_empty() && self.outcome.is_none()
    }
}
