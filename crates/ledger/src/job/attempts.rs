//! A task's way through its attempts: granted, started, and ended or given back.

use std::ops::Range;

use minicbor::{Decode, Encode};
use muster_model::{AttemptState, Ending, NodeId, Span, Timestamp, limits};

use super::{Halt, Job, Phase};
use crate::{Packed, lane::Held};

/// Nodes that one job keeps off at a time.
const SHUNNED_KEPT: usize = 16;

/// An attempt that has ended.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Attempt {
    /// Its task's position in the group.
    #[n(0)]
    pub position: u32,
    /// Its number, from 1.
    #[n(1)]
    pub number: u32,
    /// Where it ran.
    #[n(2)]
    pub node: NodeId,
    /// When it started.
    #[n(3)]
    pub started: Timestamp,
    /// How it ended.
    #[n(4)]
    pub ending: Ending,
    /// Where in a worker it ran, if it was packed into one.
    #[n(5)]
    pub packed: Option<Packed>,
    /// Present if it is a replica, or compared two.
    #[n(6)]
    pub judgement: Option<Judgement>,
}

/// What has been made of a replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Judgement {
    /// Its verdict.
    #[n(0)]
    pub verdict: muster_model::Verdict,
    /// Whether its result is its task's one result.
    #[n(1)]
    pub is_accepted: bool,
}

impl Attempt {
    /// One that was not packed, and has not been judged.
    pub(crate) fn new(position: u32, number: u32, node: NodeId, started: Timestamp, ending: Ending) -> Self {
        Self { position, number, node, started, ending, packed: None, judgement: None }
    }
}

/// Who answers for an attempt, should it have gone wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Blame {
    /// The task, which spends a retry.
    Task,
    /// The node. The task spends no retry, but may lose only so many nodes.
    Node,
    /// The node, in a run of faults that has been counted already, or until another node has tried.
    Nobody,
}

/// A running average that forgets quickly when tasks get longer, since overrating how short they
/// are costs more than the reverse.
pub(crate) fn blend(typical: Option<Span>, ran: Span) -> Option<Span> {
    let old = typical.unwrap_or(ran).0;
    Some(Span(if ran.0 > old { old.midpoint(ran.0) } else { old - (old - ran.0) / 4 }))
}

impl Job {
    /// One of its tasks started at that time.
    pub(crate) fn note_start(&mut self, at: Timestamp) {
        self.has_just_started |= self.started.is_none();
        self.started = Some(self.started.map_or(at, |earlier| earlier.min(at)));
    }

    /// Grants the next run of at most `most` ready tasks, and returns it with its attempt's number.
    pub(crate) fn grant(&mut self, group: u32, most: u32) -> Option<(Range<u32>, u32)> {
        let (ready, state) = self.groups[group as usize].tasks.next_ready()?;
        let granted = ready.start..ready.start + most.min(ready.len() as u32);
        self.set(group, granted.clone(), state.to(Phase::Granted));
        Some((granted, state.attempts + 1))
    }

    /// A granted task has got an allocation.
    pub(crate) fn occupy(&mut self, group: u32, now: Timestamp) {
        self.count_running(group, false, true);
        self.note_start(now);
    }

    /// A granted task has given its allocation up.
    pub(crate) fn vacate(&mut self, group: u32) {
        self.count_running(group, true, false);
    }

    /// A ticket has got an allocation, or given it up. A task that has replicas runs while any of them does.
    pub(crate) fn set_running(&mut self, held: Held, is_running: bool) {
        let (mut before, mut after) = (!is_running, is_running);
        if let Some(trial) = self.trials.as_mut().and_then(|trials| trials.open.get_mut(&held.task())) {
            before = trial.is_running();
            trial.run_mut(held.attempt).into_iter().for_each(|run| run.is_running = is_running);
            after = trial.is_running();
        }
        self.count_running(held.group.number, before, after);
    }

    pub(super) fn count_running(&mut self, group: u32, before: bool, after: bool) {
        for running in [&mut self.running, &mut self.groups[group as usize].running] {
            *running = *running + u32::from(after) - u32::from(before);
        }
    }

    /// Adds an attempt to the totals, and to its group's typical length if it `is_typical`.
    pub(crate) fn count_attempt(
        &mut self,
        group: u32,
        Attempt { started, ending, .. }: &Attempt,
        is_typical: bool,
    ) {
        self.note_start(*started);
        self.attempts += 1;
        self.cpu_time.0 = self.cpu_time.0.saturating_add(ending.cpu_time.0);
        self.peak_memory = self.peak_memory.max(ending.peak_memory);
        if is_typical {
            let progress = &mut self.groups[group as usize];
            progress.typical = blend(progress.typical, ending.ran);
        }
    }

    /// Keeps the attempt with which a task failed, if it is among the first.
    pub(crate) fn note_failure(&mut self, group: u32, attempt: &Attempt) {
        if self.failures.len() < limits::FAILURES_KEPT {
            self.failures.push((group, attempt.clone()));
        }
    }

    /// Granted tasks were given back without an attempt.
    pub(crate) fn give_back(&mut self, group: u32, positions: Range<u32>) {
        for (run, task) in Vec::from_iter(self.groups[group as usize].runs(positions)) {
            self.go_on(group, run, task);
        }
    }

    /// Records the end of a granted task's attempt, and decides what becomes of the task.
    pub(crate) fn conclude(&mut self, group: u32, attempt: &Attempt, blame: Blame) {
        let Attempt { position, ref ending, .. } = *attempt;
        let is_cut_short = matches!(
            ending.state,
            AttemptState::Lost | AttemptState::Evicted | AttemptState::Cancelled | AttemptState::Requeued
        );
        self.count_attempt(group, attempt, !is_cut_short && !ending.is_unstarted());

        let mut task = self.groups[group as usize].tasks.get(position);
        task.attempts += 1;
        if self.gang.is_some() {
            return self.conclude_member(group, attempt, task);
        }
        let spec = self.group_spec(group);
        let goes_on = match (ending.state, blame) {
            (AttemptState::Succeeded, _) => false,
            (AttemptState::Requeued, _) => true,
            _ if task.halt == Some(Halt::Cancel) => true,
            (AttemptState::Evicted, _) => spec.may_rerun() || self.cancelled,
            (AttemptState::Failed | AttemptState::TimedOut | AttemptState::OutOfMemory, Blame::Task) => {
                task.failures = task.failures.saturating_add(1);
                task.failures <= spec.retries.unwrap_or(0)
            }
            // A stop that nobody asked for is the node's doing too.
            _ => {
                task.losses += u8::from(blame != Blame::Nobody);
                let may_start = spec.may_rerun() || ending.is_unstarted();
                self.cancelled || (may_start && task.losses < limits::LOSSES_PER_TASK)
            }
        };
        let positions = position..position + 1;
        if ending.state == AttemptState::Succeeded {
            self.set(group, positions, task.to(Phase::Succeeded));
            self.pass_success_on(group, position);
        } else if goes_on {
            self.go_on(group, positions, task);
        } else {
            self.set(group, positions.clone(), task.to(Phase::Failed));
            self.note_failure(group, attempt);
            self.pass_failure_on(group, positions);
        }
    }

    /// Whether a task that could not start on a node, which holds `here` more of the job's tickets,
    /// has siblings that are seen to start.
    pub(crate) fn starts_elsewhere(&self, group: u32, here: u64) -> bool {
        let progress = &self.groups[group as usize];
        progress.typical.is_some() || u64::from(progress.running) > here
    }

    /// Keeps its tasks off a node while any other would do.
    pub(crate) fn shun(&mut self, node: NodeId) {
        if !self.shunned.contains(&node) {
            self.shunned.drain(..(self.shunned.len() + 1).saturating_sub(SHUNNED_KEPT));
            self.shunned.push(node);
        }
    }
}
