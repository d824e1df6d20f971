//! Seeing one task through, from its start until none of its processes is left.

use std::os::fd::AsFd;

use muster_model::{
    AttemptState, Ending, Span, Stream, Ticket,
    wire::{Launch, Uptime},
};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::{line::Line, memory::MemoryWatch, streams::Capture, tree::Tree};
use crate::os::clock;

const NO_GRACE: Span = Span(0);

/// Why the runner ended a task.
#[derive(Clone, Copy)]
enum Verdict {
    Stopped,
    TimedOut(Span),
    Fenced,
}

pub struct Supervisor<'a> {
    ticket: Ticket,
    launch: &'a Launch,
    started: Uptime,
    line: &'a mut Line,
    tree: Tree<'a>,
    memory: MemoryWatch<'a>,
    capture: Capture<'a>,
    verdict: Option<Verdict>,
}

impl<'a> Supervisor<'a> {
    pub fn new(
        ticket: Ticket,
        launch: &'a Launch,
        started: Uptime,
        line: &'a mut Line,
        tree: Tree<'a>,
        memory: MemoryWatch<'a>,
        capture: Capture<'a>,
    ) -> Self {
        Self { ticket, launch, started, line, tree, memory, capture, verdict: None }
    }

    pub fn see_through(mut self) -> Ending {
        loop {
            let [child_ended, agent_spoke, stdout, stderr] = self.wait();
            // The line comes first, so that a lane of very short tasks cannot starve it.
            let stop = agent_spoke
                .then(|| self.line.answer())
                .flatten()
                .filter(|&(ticket, _)| ticket == self.ticket);
            if child_ended && self.tree.reap() {
                return self.conclude();
            }
            for (is_readable, stream) in [(stdout, Stream::Stdout), (stderr, Stream::Stderr)] {
                if is_readable {
                    self.capture.pump(stream);
                }
            }
            let now = clock::now();
            if let Some((_, most_grace)) = stop {
                self.end(Verdict::Stopped, now, self.launch.grace.min(most_grace));
            }
            self.enforce(now);
        }
    }

    fn wait(&self) -> [bool; 4] {
        let deadline = [self.tree.deadline(), self.line.ring_by(), self.time_limit(), self.fence()]
            .into_iter()
            .flatten()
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
        if self.tree.exit_code.is_some() {
            self.tree.terminate(now, self.launch.grace);
        }
        if let Some(limit) = self.launch.time.filter(|_| is_due(self.time_limit())) {
            self.end(Verdict::TimedOut(limit), now, self.launch.grace);
        }
        if is_due(self.fence()) {
            self.end(Verdict::Fenced, now, NO_GRACE);
        }
        if is_due(Some(self.memory.deadline())) {
            self.memory.look(now);
            if self.memory.overrun().is_some() {
                self.tree.terminate(now, NO_GRACE);
            }
        }
        if self.capture.has_failed() {
            self.tree.terminate(now, NO_GRACE);
        }
        self.tree.send_signals(now);
        if is_due(self.line.ring_by()) {
            self.line.ring();
        }
    }

    /// The first reason stands, and a task whose main process has ended keeps its own status.
    fn end(&mut self, verdict: Verdict, now: Uptime, grace: Span) {
        if !self.tree.is_terminating() && self.tree.exit_code.is_none() {
            self.verdict = Some(verdict);
        }
        self.tree.terminate(now, grace);
    }

    fn time_limit(&self) -> Option<Uptime> {
        self.launch
            .time
            .filter(|_| !self.tree.is_terminating())
            .map(|limit| clock::after(self.started, limit))
    }

    /// A fence cuts a grace period short too.
    fn fence(&self) -> Option<Uptime> {
        Some(self.line.lease()).filter(|&lease| self.launch.fence && !self.tree.is_killed_by(lease))
    }

    fn conclude(mut self) -> Ending {
        self.memory.include(self.tree.largest_process);
        let ending = match (self.verdict, self.memory.overrun()) {
            (Some(Verdict::Stopped), _) => Ending::bare(AttemptState::Cancelled),
            (Some(Verdict::TimedOut(limit)), _) => {
                Ending::bare(AttemptState::TimedOut).because(format!("it reached its time limit of {limit}"))
            }
            (Some(Verdict::Fenced), _) => Ending::bare(AttemptState::Lost)
                .because("it is fenced, and was killed because its node was out of touch with the cluster"),
            (None, Some(overrun)) => Ending::bare(AttemptState::OutOfMemory).because(overrun),
            (None, None) if self.tree.exit_code == Some(0) => Ending::bare(AttemptState::Succeeded),
            (None, None) => Ending::bare(AttemptState::Failed),
        };
        self.capture.finish(Ending {
            ran: clock::since(self.started),
            cpu_time: self.tree.cpu_time,
            peak_memory: self.memory.peak(),
            exit_code: self.tree.exit_code,
            ..ending
        })
    }
}
