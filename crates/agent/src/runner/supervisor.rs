//! Seeing one task through, from its start until none of its processes is left.

use std::os::fd::{AsFd, OwnedFd};

use muster_model::{
    AttemptState, Ending, Recipients, Span, StopReason, Stream, Ticket,
    wire::{Launch, Uptime},
};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::{
    line::Line, memory::MemoryWatch, reason::ReasonFile, sandbox::Caps, steps::Steps, streams::Capture,
    time_limit::TimeLimit, tree::Tree,
};
use crate::{os::clock, protocol::orders::Order};

const NO_GRACE: Span = Span(0);
/// A task that requeues itself has this long to hear that it has, before it is asked to stop.
const TIME_TO_HEAR: Span = Span::seconds(1);

/// Why the runner ended a task.
#[derive(Clone, Copy)]
pub enum Verdict {
    Stopped(Option<StopReason>),
    TimedOut(Span),
    OutOfMemory,
    Fenced,
}

impl Verdict {
    /// What the task reads in its reason file.
    fn word(self) -> &'static str {
        match self {
            Self::Stopped(Some(reason)) => reason.as_str(),
            Self::TimedOut(_) => AttemptState::TimedOut.as_str(),
            Self::OutOfMemory => AttemptState::OutOfMemory.as_str(),
            Self::Stopped(None) | Self::Fenced => "fenced",
        }
    }
}

pub struct Supervisor<'a> {
    pub ticket: Ticket,
    pub launch: &'a Launch,
    pub time: TimeLimit,
    pub line: &'a mut Line,
    pub reason: &'a mut ReasonFile,
    pub tree: Tree<'a>,
    pub memory: MemoryWatch<'a>,
    pub caps: Option<Caps<'a>>,
    pub capture: Capture<'a>,
    pub steps: Steps<'a>,
    /// Whether it has no command, so that being without a process does not end it.
    pub is_bare: bool,
    pub verdict: Option<Verdict>,
}

impl Supervisor<'_> {
    pub fn see_through(mut self) -> Ending {
        loop {
            let [child_ended, agent_spoke, stdout, stderr] = self.wait();
            // The line comes first, so that a lane of very short tasks cannot starve it.
            let order = agent_spoke.then(|| self.line.answer()).flatten();
            if child_ended {
                let is_gone = self.tree.reap();
                self.steps.listen(&mut self.tree);
                if is_gone && !self.is_bare {
                    return self.conclude();
                }
            }
            for (is_readable, stream) in [(stdout, Stream::Stdout), (stderr, Stream::Stderr)] {
                if is_readable {
                    self.capture.pump(stream);
                }
            }
            let now = clock::now();
            if let Some((order, descriptors)) = order {
                self.obey(order, descriptors, now);
            }
            self.enforce(now);
            if self.is_bare && self.tree.is_terminating() && self.tree.reap() {
                return self.conclude();
            }
        }
    }

    /// An order may be meant for an earlier task.
    fn obey(&mut self, order: Order, descriptors: Vec<OwnedFd>, now: Uptime) {
        match order {
            Order::Stop(ticket, most_grace, reason) if ticket == self.ticket => {
                self.stop(reason, now, self.launch.grace.min(most_grace));
            }
            Order::Signal(ticket, signal, to) if ticket == self.ticket => {
                self.steps.signal(signal, to, &self.tree)
            }
            Order::Step(ticket, key) if ticket == self.ticket => {
                descriptors.into_iter().for_each(|caller| self.steps.admit(key, caller));
            }
            Order::Limit(ticket, group, limit) if (ticket, group) == (self.ticket, self.launch.group) => {
                self.time.change(limit, now);
                if !self.time.has_warned && !self.tree.is_terminating() {
                    self.reason.clear();
                }
            }
            _ => {}
        }
    }

    fn wait(&self) -> [bool; 4] {
        let deadline =
            [self.tree.deadline(), self.line.ring_by(), self.warning(), self.time_limit(), self.fence()]
                .into_iter()
                .flatten()
                .chain(self.caps.as_ref().map(Caps::deadline))
                .fold(self.memory.deadline(), Uptime::min);
        let pipes = [Stream::Stdout, Stream::Stderr].map(|stream| self.capture.pipe(stream));
        let mut sources = [self.tree.as_fd(), self.line.as_fd(), pipes[0], pipes[1]]
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        // An interruption leaves nothing marked as ready, and the loop comes round again.
        let _ = poll(&mut sources, Timespec::try_from(clock::until(deadline)).ok().as_ref());
        sources.map(|source| !source.revents().is_empty())
    }

    fn enforce(&mut self, now: Uptime) {
        let is_due = |deadline: Option<Uptime>| deadline.is_some_and(|deadline| now >= deadline);
        self.steps.renew(self.line.lease(), &mut self.tree);
        if self.tree.exit_code.is_some() {
            self.tree.terminate(now, self.launch.grace);
        }
        if let Some(limit) = self.time.limit.filter(|_| is_due(self.time_limit())) {
            self.end(Verdict::TimedOut(limit), now, self.launch.grace);
        }
        if is_due(self.warning()) {
            self.warn();
        }
        if is_due(self.fence()) {
            self.end(Verdict::Fenced, now, NO_GRACE);
        }
        if is_due(Some(self.memory.deadline())) {
            self.memory.look(now);
            if self.memory.overrun().is_some() {
                self.end(Verdict::OutOfMemory, now, NO_GRACE);
            }
        }
        if self.caps.as_mut().is_some_and(|caps| caps.enforce(now)) || self.capture.has_failed() {
            self.tree.terminate(now, NO_GRACE);
        }
        if self.tree.deadline().is_some_and(|signals| now >= signals) {
            self.steps.announce_stop(self.verdict.map_or("finished", Verdict::word));
            self.tree.send_signals(now, &self.steps.shepherds());
        }
        if is_due(self.line.ring_by()) {
            self.line.ring();
        }
    }

    /// An evicted task that has a warning of its own gets that first, and half its grace to act on it.
    fn stop(&mut self, reason: Option<StopReason>, now: Uptime, grace: Span) {
        let (verdict, is_first) = (Verdict::Stopped(reason), !self.tree.is_terminating());
        match (reason, self.launch.warning) {
            (Some(StopReason::Requeued), _) if is_first => {
                self.end(verdict, now, Span(grace.0.saturating_add(TIME_TO_HEAR.0)));
                self.tree.put_off(clock::after(now, TIME_TO_HEAR));
            }
            (Some(StopReason::Evicted | StopReason::Overstayed), Some((signal, to))) if is_first => {
                self.end(verdict, now, grace);
                self.steps.signal(signal, to, &self.tree);
                self.tree.put_off(clock::after(now, Span(grace.0 / 2)));
            }
            _ => self.end(verdict, now, grace),
        }
    }

    /// The first reason stands, and a task whose main process has ended keeps its own status.
    fn end(&mut self, verdict: Verdict, now: Uptime, grace: Span) {
        if !self.tree.is_terminating() && self.tree.exit_code.is_none() {
            self.verdict = Some(verdict);
            self.reason.write(verdict.word());
        }
        self.tree.terminate(now, grace);
    }

    fn warn(&mut self) {
        self.time.has_warned = true;
        self.reason.write("time_warning");
        let (signal, to) = self.launch.warning.unwrap_or((self.launch.signal, Recipients::All));
        self.steps.signal(signal, to, &self.tree);
    }

    fn time_limit(&self) -> Option<Uptime> {
        self.time.end().filter(|_| !self.tree.is_terminating())
    }

    fn warning(&self) -> Option<Uptime> {
        self.time.warning().filter(|_| !self.tree.is_terminating())
    }

    /// A fence cuts a grace period short too.
    fn fence(&self) -> Option<Uptime> {
        Some(self.line.lease()).filter(|&lease| self.launch.fence && !self.tree.is_killed_by(lease))
    }

    fn conclude(mut self) -> Ending {
        self.reason.clear();
        self.steps.listen(&mut self.tree);
        self.memory.include(self.tree.largest_process);
        let ending = match (self.verdict, self.memory.overrun()) {
            (Some(Verdict::Stopped(_)), _) => Ending::bare(AttemptState::Cancelled),
            (Some(Verdict::TimedOut(limit)), _) => {
                Ending::bare(AttemptState::TimedOut).because(format!("it reached its time limit of {limit}"))
            }
            (Some(Verdict::Fenced), _) => Ending::bare(AttemptState::Lost)
                .because("it is fenced, and was killed because its node was out of touch with the cluster"),
            (Some(Verdict::OutOfMemory), None) => Ending::bare(AttemptState::OutOfMemory),
            (_, Some(overrun)) => Ending::bare(AttemptState::OutOfMemory).because(overrun),
            (None, None) if self.tree.exit_code == Some(0) => Ending::bare(AttemptState::Succeeded),
            (None, None) if self.time.has_warned => {
                Ending::bare(AttemptState::Failed).because("it failed after the warning of its time limit")
            }
            (None, None) if let Some(why) = self.steps.complaint => {
                Ending::bare(AttemptState::Failed).because(why)
            }
            (None, None) => Ending::bare(AttemptState::Failed),
        };
        let ending = match self.caps {
            Some(caps) => caps.judge(ending),
            None => ending,
        };
        self.capture.finish(Ending {
            ran: clock::since(self.time.started),
            cpu_time: self.tree.cpu_time,
            peak_memory: self.memory.peak(),
            exit_code: self.tree.exit_code,
            steps: self.steps.take_records(),
            ..ending
        })
    }
}
