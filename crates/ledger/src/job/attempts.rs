//! A task's way through its attempts: granted, started, and ended or given back.

use std::ops::Range;

use muster_model::{AttemptState, Span, Timestamp, limits};

use super::{Attempt, Cause, Job, Phase};

/// A running average that forgets quickly when tasks get longer, since overrating how short they
/// are costs more than the reverse.
pub(crate) fn blend(typical: Option<Span>, ran: Span) -> Option<Span> {
    let old = typical.unwrap_or(ran).0;
    Some(Span(if ran.0 > old { old.midpoint(ran.0) } else { old - (old - ran.0) / 4 }))
}

impl Job {
    /// Grants the next run of at most `most` ready tasks, and returns it with its attempt's number.
    pub(crate) fn grant(&mut self, group: u32, most: u32) -> Option<(Range<u32>, u32)> {
        let (ready, state) = self.groups[group as usize].tasks.next_ready()?;
        let granted = ready.start..ready.start + most.min(ready.len() as u32);
        self.set(group, granted.clone(), state.to(Phase::Granted));
        Some((granted, state.attempts + 1))
    }

    /// A granted task has got an allocation.
    pub(crate) fn occupy(&mut self, group: u32, now: Timestamp) {
        self.groups[group as usize].running += 1;
        self.running += 1;
        self.started.get_or_insert(now);
    }

    /// A granted task has given its allocation up.
    pub(crate) fn vacate(&mut self, group: u32) {
        self.groups[group as usize].running -= 1;
        self.running -= 1;
    }

    /// Granted tasks were given back without an attempt.
    pub(crate) fn give_back(&mut self, group: u32, positions: Range<u32>) {
        let phase = self.phase_to_go_on();
        self.change(group, positions, |state| Some(state.to(phase)));
    }

    /// Records the end of a granted task's attempt, and decides what becomes of the task.
    pub(crate) fn conclude(&mut self, group: u32, attempt: &Attempt) {
        let Attempt { position, ref ending, .. } = *attempt;
        self.started = Some(self.started.map_or(attempt.started, |started| started.min(attempt.started)));
        self.attempts += 1;
        self.cpu_time.0 = self.cpu_time.0.saturating_add(ending.cpu_time.0);
        self.peak_memory = self.peak_memory.max(ending.peak_memory);
        let progress = &mut self.groups[group as usize];
        progress.typical = blend(progress.typical, ending.ran);

        let mut task = progress.tasks.get(position);
        task.attempts += 1;
        let spec = self.group_spec(group);
        let tries_again = match ending.state {
            AttemptState::Succeeded => false,
            // A stop that nobody asked for is the node's doing.
            AttemptState::Lost | AttemptState::Cancelled | AttemptState::Running => {
                task.losses += 1;
                self.cancelled || (spec.may_rerun() && task.losses < limits::LOSSES_PER_TASK)
            }
            AttemptState::Failed | AttemptState::TimedOut | AttemptState::OutOfMemory => {
                task.failures = task.failures.saturating_add(1);
                task.failures <= spec.retries.unwrap_or(0)
            }
        };
        let positions = position..position + 1;
        if ending.state == AttemptState::Succeeded {
            self.set(group, positions, task.to(Phase::Succeeded));
            self.pass_success_on(group, position);
        } else if tries_again {
            self.set(group, positions, task.to(self.phase_to_go_on()));
        } else {
            self.set(group, positions, task.to(Phase::Failed));
            if self.failures.len() < limits::FAILURES_KEPT {
                self.failures.push((group, attempt.clone()));
            }
            self.pass_failure_on(group, position);
        }
    }

    fn phase_to_go_on(&self) -> Phase {
        if self.cancelled { Phase::Cancelled(Cause::Request) } else { Phase::Ready }
    }
}
