//! Tasks that their owner has picked out, and wants run again or not at all.

use std::{collections::BTreeMap, ops::Range};

use minicbor::{Decode, Encode};
use muster_model::{
    GroupSpec, StopReason, Ticket, Tickets,
    api::{Problem, ProblemCode, TaskChoice},
    limits,
};

use super::{Cause, Job, Phase, TaskState};
use crate::lane::Held;

/// Why a granted task is being stopped on its own. The later outranks the earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(index_only)]
pub enum Halt {
    /// It is to wait for a node again, however its attempt ends.
    #[n(0)]
    Requeue,
    /// It is cancelled, unless its attempt succeeds.
    #[n(1)]
    Cancel,
}

/// Some of a job's tasks: for each group that has any, ascending runs of positions.
#[derive(Debug)]
pub struct Chosen(BTreeMap<u32, Vec<Range<u32>>>);

impl Chosen {
    /// The groups' numbers.
    pub fn groups(&self) -> impl Iterator<Item = u32> {
        self.0.keys().copied()
    }

    /// Those of the tasks at `positions` in `group` that are chosen.
    pub fn among(&self, group: u32, positions: Range<u32>) -> impl Iterator<Item = Range<u32>> {
        let runs = self.0.get(&group).map_or(&[][..], Vec::as_slice);
        let from = runs.partition_point(|run| run.end <= positions.start);
        let cut = move |run: &Range<u32>| run.start.max(positions.start)..run.end.min(positions.end);
        runs[from..].iter().map(cut).take_while(|run| !run.is_empty())
    }
}

impl Job {
    /// The tasks that `choice` names. Indices that the group lacks are passed over, unless all are.
    pub fn choose(&self, TaskChoice { group, tasks }: &TaskChoice) -> Result<Chosen, Problem> {
        let missing = |what| ProblemCode::NotFound.because(format!("job {} has no {what}", self.id));
        let number =
            |name| self.recipe.spec.group_number(name).ok_or_else(|| missing(format!("group {name:?}")));
        let only = group.as_deref().map(number).transpose()?;
        let Some(tasks) = tasks else {
            let groups = only.map_or(0..self.groups.len() as u32, |only| only..only + 1);
            return Ok(Chosen(groups.map(|group| (group, Vec::from_iter(Some(0..u32::MAX)))).collect()));
        };
        let Some(group) = only.or((self.groups.len() == 1).then_some(0)) else {
            let fault = format!("job {} has several groups: say which one's tasks are meant", self.id);
            return Err(ProblemCode::Invalid.because(fault));
        };
        if tasks.count() > limits::TASKS_CHOSEN {
            let fault = format!("a request may name {} tasks at most", limits::TASKS_CHOSEN);
            return Err(ProblemCode::TooLarge.because(fault));
        }
        let named = GroupSpec { array: Some(tasks.clone()), ..GroupSpec::default() };
        match named.paired(0..tasks.count(), self.group_spec(group)) {
            runs if runs.is_empty() => Err(missing(format!("task {tasks}"))),
            runs => self.check_cuts(runs.len()).map(|()| Chosen([(group, runs)].into())),
        }
    }

    /// Bounds the runs that a few bytes can cut the tasks into. Groups that follow task by task are cut likewise.
    fn check_cuts(&self, runs: usize) -> Result<(), Problem> {
        let (cuts, limit) = (runs.saturating_sub(limits::RANGES_PER_GROUP), limits::RANGES_PER_JOB);
        let followers = self.recipe.spec.groups.0.iter().filter(|(_, group)| !group.after_each.is_empty());
        if cuts > 0 && cuts * (1 + followers.count()) > limit {
            return Err(ProblemCode::TooLarge.because(format!(
                "a request may name {limit} separate ranges of tasks at most, counted again for each group with \
                 `after_each`"
            )));
        }
        Ok(())
    }

    /// Marks the chosen tasks that nodes hold. Cancelling also ends those that wait.
    pub(crate) fn halt(&mut self, chosen: &Chosen, halt: Halt) {
        let mark = |task: TaskState| match (task.phase, halt) {
            (Phase::Granted, _) => Some(TaskState { halt: task.halt.max(Some(halt)), ..task }),
            _ => None,
        };
        let cancel = |task: TaskState| {
            (halt == Halt::Cancel && matches!(task.phase, Phase::Blocked | Phase::Ready))
                .then(|| task.to(Phase::CANCELLED))
        };
        for (&group, runs) in &chosen.0 {
            for run in runs {
                self.change(group, run.clone(), mark);
                for cancelled in self.change(group, run.clone(), cancel) {
                    self.pass_failure_on(group, cancelled);
                }
            }
        }
    }

    /// Has a gang's members stopped, to start again as one. It outranks any reason that they had.
    pub(crate) fn requeue_gang(&mut self) {
        if let Some(gang) = self.gang.as_mut().filter(|gang| gang.is_under_way()) {
            (gang.stopping, self.must_stop) = (Some(StopReason::Requeued), true);
        }
    }

    /// Those of some tickets whose tasks are marked, with the reason to give their node.
    pub(crate) fn halted(&self, held: Held) -> impl Iterator<Item = (Tickets, StopReason)> {
        let group = self.groups.get(held.group.number as usize).filter(|_| self.service.is_none());
        group.into_iter().flat_map(move |group| group.runs(held.positions())).filter_map(
            move |(run, task)| {
                let first = Ticket(held.tickets.first.0 + u64::from(run.start - held.position));
                let reason =
                    if task.halt? == Halt::Cancel { StopReason::Cancelled } else { StopReason::Requeued };
                Some((Tickets { first, count: run.len() as u32 }, reason))
            },
        )
    }

    /// Whether the attempt of this one ticket is to run again, which outranks however it ends.
    pub(crate) fn is_requeued(&self, held: Held) -> bool {
        match self.stop_reason() {
            Some(reason) => reason == StopReason::Requeued,
            None => self.halted(held).any(|(_, reason)| reason == StopReason::Requeued),
        }
    }

    /// A node no longer holds the tasks at `positions`, which are all in the state `task` and have
    /// not succeeded or failed for good.
    pub(super) fn go_on(&mut self, group: u32, positions: Range<u32>, task: TaskState) {
        let is_cancelled = task.halt == Some(Halt::Cancel);
        let phase =
            if self.cancelled || is_cancelled { Phase::Cancelled(Cause::Request) } else { Phase::Ready };
        self.set(group, positions.clone(), task.to(phase));
        if is_cancelled {
            self.pass_failure_on(group, positions);
        }
    }
}
