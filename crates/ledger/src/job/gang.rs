//! A gang's one fate: how the end of one member decides for all.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};
use muster_model::{
    AttemptState, Digest, JobId, JobSpec, NodeId, StopReason, Ticket,
    api::State,
    codec,
    gang::{Cohort, GangAttempt, Ranks, Roster},
};

use super::{
    Attempt, Cause, Job, Phase, TaskState,
    rendezvous::{Orders, Rendezvous},
};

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
    /// Present while any member of the latest attempt is on a node.
    #[n(8)]
    pub(crate) rendezvous: Option<Rendezvous>,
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

    /// The rank of the member at `position` in `group`.
    pub fn rank_of(&self, group: u32, position: u32) -> u32 {
        let earlier = self.berths.iter().take_while(|berth| berth.group < group);
        earlier.map(|berth| berth.members).sum::<u32>() + position
    }

    /// Whether an attempt has been placed and has not been judged.
    pub fn is_under_way(&self) -> bool {
        !self.berths.is_empty() && self.outcome.is_none()
    }

    /// Where the members are reached, while they run.
    pub fn roster(&self) -> Option<&Roster> {
        self.rendezvous.as_ref()?.roster()
    }

    /// Its first cause, in words that any user may read.
    pub(super) fn explain(&self) -> Option<String> {
        let Downfall { rank, attempt, .. } = self.cause.as_ref()?;
        let what = format!("rank {rank} {}", attempt.ending.in_words());
        Some(match attempt.number == self.attempt && !self.berths.is_empty() {
            true => what,
            false => format!("restarted after {what} in attempt {}", attempt.number),
        })
    }

    fn convene(&self, job: JobId, spec: &JobSpec) -> Rendezvous {
        let (mut nodes, mut next) = (BTreeMap::<NodeId, Ranks>::new(), 0);
        for berth in &self.berths {
            nodes.entry(berth.node).or_default().insert(next..next + berth.members);
            next += berth.members;
        }
        let cohorts = (0..).zip(&spec.groups.0).map(|(number, (name, group))| Cohort {
            group: name.clone(),
            ranks: self.rank_of(number, 0)..self.rank_of(number + 1, 0),
            roles: group.roles.clone().unwrap_or_else(|| vec![name.clone()]),
        });
        let roster = Roster {
            first_ticket: self.first_ticket,
            most_restarts: spec.restarts.unwrap_or(0),
            cohorts: cohorts.collect(),
            stations: Vec::new(),
        };
        Rendezvous::new(GangAttempt { job, number: self.attempt }, nodes, roster)
    }

    /// Tells the members what the end of some of them means, before any is told to stop.
    fn break_the_news(&mut self, is_over: bool, orders: &mut Orders) {
        let Some(rendezvous) = &mut self.rendezvous else { return };
        match &self.cause {
            _ if is_over => self.rendezvous.take().into_iter().for_each(|it| it.close(orders)),
            Some(cause) if self.stopping == Some(StopReason::GangFailed) => {
                let ending = &cause.attempt.ending;
                let message = ending.message().map(|message| format!(": {message}")).unwrap_or_default();
                rendezvous.fall(cause.rank, ending.in_words() + &message, orders);
            }
            _ => rendezvous.fail_deserted(orders),
        }
    }
}

impl Job {
    /// A gang's next attempt has these members, whose tasks are about to be granted.
    pub(crate) fn embark(&mut self, berths: Vec<Berth>, first_ticket: Ticket, orders: &mut Orders) {
        let Some(gang) = &mut self.gang else { return };
        (gang.berths, gang.first_ticket, gang.stopping) = (berths, first_ticket, None);
        gang.attempt += 1;
        let rendezvous = gang.convene(self.id, &self.recipe.spec);
        rendezvous.summon(orders);
        gang.rendezvous = Some(rendezvous);
    }

    /// Whether it is a gang whose members may yet run again, even those that have succeeded.
    pub fn may_restart(&self) -> bool {
        self.gang.as_ref().filter(|_| !self.state().is_final()).is_some_and(|gang| {
            matches!(gang.stopping, Some(StopReason::Evicted | StopReason::Requeued))
                || gang.restarts < self.recipe.spec.restarts.unwrap_or(0)
        })
    }

    /// Records the end of a member. The first to end badly brings the rest down.
    pub(super) fn conclude_member(&mut self, group: u32, attempt: &Attempt, task: TaskState) {
        let (state, position, was_stopping) = (attempt.ending.state, attempt.position, self.stop_reason());
        let phase = match (state, was_stopping) {
            (AttemptState::Requeued, _) => Phase::Ready,
            (AttemptState::Succeeded, _) => Phase::Succeeded,
            (AttemptState::Cancelled, Some(reason)) | (_, Some(reason @ StopReason::GangFinished)) => {
                Phase::Cancelled(Cause::of(reason))
            }
            _ => Phase::Failed,
        };
        self.set(group, position..position + 1, task.to(phase));
        let ends_it = self.recipe.spec.ends_with.as_deref() == Some(self.group_name(group))
            && self.groups[group as usize].count(Phase::Granted) == 0;
        let ends_it = ends_it || (position == 0 && self.group_spec(group).first_only == Some(true));
        let Some(gang) = &mut self.gang else { return };
        let rank = gang.rank_of(group, position);
        gang.rendezvous.iter_mut().for_each(|rendezvous| rendezvous.note_ended(rank));
        // A node is declared lost long after it fell silent, when its peers may have failed for want of it.
        let is_truer_cause = was_stopping == Some(StopReason::GangFailed)
            && state == AttemptState::Lost
            && gang.cause.as_ref().is_some_and(|cause| cause.attempt.ending.state == AttemptState::Failed);
        if was_stopping.is_some() && !is_truer_cause {
            return;
        }
        if phase == Phase::Failed {
            if let Some(cleared) = gang.cause.as_ref().filter(|_| is_truer_cause) {
                self.shunned.retain(|&node| node != cleared.attempt.node);
            }
            gang.cause = Some(Downfall { rank, group, attempt: attempt.clone() });
            gang.stopping = Some(if state == AttemptState::Evicted {
                StopReason::Evicted
            } else {
                StopReason::GangFailed
            });
            if state != AttemptState::Evicted {
                self.failures = vec![(group, attempt.clone())];
                // The latest goes last, where the scheduler gives it up last.
                self.shunned.retain(|&node| node != attempt.node);
                self.shun(attempt.node);
            }
        } else if ends_it {
            gang.stopping = Some(StopReason::GangFinished);
        }
        self.must_stop |= was_stopping.is_none() && self.stop_reason().is_some();
    }

    /// Once the last member has gone, starts the gang again or ends it.
    pub(crate) fn regroup(&mut self, orders: &mut Orders) {
        let is_over = self.tally.of(Phase::Granted) == 0;
        let Some(gang) = self.gang.as_mut().filter(|gang| gang.is_under_way()) else { return };
        gang.break_the_news(is_over, orders);
        if !is_over {
            return;
        }
        let may_rerun = self.recipe.spec.groups.0.iter().all(|(_, group)| group.may_rerun());
        let was_lost =
            gang.cause.as_ref().is_some_and(|cause| cause.attempt.ending.state == AttemptState::Lost);
        let may_restart = gang.restarts < self.recipe.spec.restarts.unwrap_or(0) && (may_rerun || !was_lost);
        gang.outcome = match gang.stopping {
            None | Some(StopReason::GangFinished) if self.tally.of(Phase::Succeeded) == gang.size() => {
                Some(State::Succeeded)
            }
            _ if self.cancelled => Some(State::Cancelled),
            Some(StopReason::Evicted | StopReason::Requeued) if may_rerun => None,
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
