//! A shepherd: a fork of the runner that sees one step through on one node.
//!
//! Being a fork, it has the task's account, cgroup and limits, and ends with the task like any other
//! descendant. Being a subreaper, it can tell the step's processes from the rest. It outlives
//! connections, agents and leaders, and keeps what its caller has yet to hear.

mod caller;
mod pipes;
mod processes;

use std::{
    collections::BTreeSet,
    io,
    os::fd::{AsFd, OwnedFd},
};

use muster_model::{
    Span, limits,
    step::{
        StepRecord, StepSpec,
        talk::{Event, Instruction},
    },
    wire::{Launch, Uptime},
};
use nix::sys::signal::SigSet;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::Signal,
};

use self::{caller::Caller, pipes::Pipes, processes::Processes};
use super::{
    command::Command,
    steps::words::{FromShepherd, ToShepherd},
    tree::{ChildSignal, Tree, native},
};
use crate::{
    os::{clock, process},
    protocol::{
        orders::{self, Setup},
        shelf::Particulars,
    },
};

/// The task that steps run in.
pub struct Origin<'a> {
    pub launch: &'a Launch,
    pub command: &'a Command,
    pub task: &'a Particulars,
    pub setup: &'a Setup,
    pub started: Uptime,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Unstarted,
    Running,
    /// No process is left, but some of their output may be.
    Draining,
    Ended,
}

struct Shepherd<'a> {
    origin: &'a Origin<'a>,
    runner: OwnedFd,
    caller: Caller,
    tree: Tree<'a>,
    processes: Processes,
    pipes: Pipes,
    stage: Stage,
    record: StepRecord,
    /// Whether the runner is ending the whole task, and so is the one to send signals.
    is_task_stopping: bool,
}

/// The whole life of the shepherd of the step of that `number`.
pub fn live(origin: &Origin, number: u32, runner: OwnedFd, caller: OwnedFd) -> io::Result<()> {
    let child_signal = ChildSignal::new()?;
    // Whatever signal stops the task, its steps' last output is still to be passed on.
    SigSet::all().thread_set_mask()?;
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    rustix::thread::set_name(c"muster-step")?;
    let mut shepherd = Shepherd {
        origin,
        runner,
        caller: Caller::new(caller),
        tree: Tree::new(None, origin.launch.signal, &child_signal),
        processes: Processes::default(),
        pipes: Pipes::default(),
        stage: Stage::Unstarted,
        record: StepRecord { number, ..StepRecord::default() },
        is_task_stopping: false,
    };
    loop {
        shepherd.turn(clock::now());
        if shepherd.is_done() {
            return Ok(());
        }
        shepherd.wait();
    }
}

impl Shepherd<'_> {
    /// Does all that can be done without waiting.
    fn turn(&mut self, now: Uptime) {
        self.hear_runner(now);
        for instruction in self.caller.receive(now) {
            self.obey(instruction, now);
        }
        if self.caller.is_gone() {
            self.stop(now);
        }
        self.reap(now);
        self.tree.send_signals(now, &BTreeSet::new());
        self.pipes.feed(&mut self.caller);
        let is_drained = self.pipes.drain(&mut self.caller);
        if self.stage == Stage::Draining && is_drained {
            self.stage = Stage::Ended;
            self.pipes = Pipes::default();
            self.caller.say(Event::Ended);
        }
        self.caller.transmit(now);
    }

    /// A caller may hold on to an ended step, for its claim or its allocation.
    fn is_done(&self) -> bool {
        let is_unwanted = self.is_task_stopping || self.caller.has_left();
        self.stage == Stage::Ended && (self.caller.is_gone() || (is_unwanted && self.caller.has_heard_all()))
    }

    fn wait(&self) {
        let mut sources = Vec::from(
            [self.tree.as_fd(), self.runner.as_fd()].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)),
        );
        sources.extend(self.caller.source().into_iter().chain(self.pipes.sources(self.caller.has_room())));
        let signals = self.tree.deadline().filter(|_| self.stage == Stage::Running);
        let deadline = signals.into_iter().fold(self.caller.deadline(), Uptime::min);
        let _ = poll(&mut sources, Timespec::try_from(clock::until(deadline)).ok().as_ref());
    }

    fn hear_runner(&mut self, now: Uptime) {
        loop {
            match orders::receive(&self.runner) {
                Ok((ToShepherd::Caller, fds)) => fds.into_iter().for_each(|it| self.caller.connect(it, now)),
                Ok((ToShepherd::Lease(lease), _)) => self.caller.count_absence(lease, now),
                Ok((ToShepherd::Signal(signal), _)) => signal_all(native(signal)),
                Ok((ToShepherd::Queued, _)) => self.caller.say(Event::Queued),
                Ok((ToShepherd::Admitted(admission), _)) => self.caller.say(Event::Admitted(admission)),
                Ok((ToShepherd::Stopping(reason), _)) => {
                    self.is_task_stopping = true;
                    self.caller.say(Event::Stopping(reason));
                    self.stop(now);
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
                // The runner is dead, and there may be no agent to clear up after it.
                Err(_) => {
                    self.caller.dismiss();
                    return self.tree.terminate(now, Span(0));
                }
            }
        }
    }

    fn obey(&mut self, instruction: Instruction, now: Uptime) {
        match instruction {
            Instruction::Claim(choices)
                if choices.iter().map(|it| it.len().max(1)).sum::<usize>() > limits::STEP_SHARES =>
            {
                self.caller.refuse(format!("a step may claim {} shares at most", limits::STEP_SHARES));
            }
            Instruction::Claim(choices) => self.tell_runner(&FromShepherd::Claim(choices)),
            Instruction::Start(spec) if self.stage == Stage::Unstarted => self.start(&spec),
            Instruction::Start(_) => {}
            Instruction::Input(bytes) => self.pipes.add_input(&bytes.0),
            Instruction::EndInput => self.pipes.end_input(),
            Instruction::Resize(window) => self.pipes.resize(window),
            Instruction::Signal(signal) => signal_all(native(signal)),
            Instruction::Stop => self.stop(now),
            Instruction::Close => self.caller.dismiss(),
        }
    }

    fn start(&mut self, spec: &StepSpec) {
        if spec.processes.len() > limits::STEP_PROCESSES {
            return self
                .caller
                .refuse(format!("a step may have {} processes on a node at most", limits::STEP_PROCESSES));
        }
        self.record = StepRecord {
            number: spec.number.unwrap_or(self.record.number),
            name: spec.title(),
            processes: spec.processes.len() as u32,
            after: clock::since(self.origin.started),
            ..StepRecord::default()
        };
        self.stage = Stage::Running;
        for (id, failure) in self.processes.start(self.origin, spec, &mut self.pipes) {
            let code = failure.ending(&self.origin.setup.node).exit_code.unwrap_or(1);
            self.note_exit(id, code, Some(failure.message(&self.origin.setup.node)));
        }
    }

    /// Calling it again changes nothing.
    fn stop(&mut self, now: Uptime) {
        self.processes.hang_up();
        match self.stage {
            Stage::Unstarted => self.stage = Stage::Draining,
            Stage::Running if !self.is_task_stopping => self.tree.terminate(now, self.origin.launch.grace),
            _ => {}
        }
    }

    fn reap(&mut self, now: Uptime) {
        let mut exits = Vec::new();
        let is_gone =
            self.tree.reap_each(|pid, code| exits.extend(self.processes.ended(pid).zip(Some(code))));
        exits.into_iter().for_each(|(id, code)| self.note_exit(id, code, None));
        if self.stage == Stage::Running && is_gone {
            self.stage = Stage::Draining;
            self.tell_runner(&FromShepherd::Ended(StepRecord {
                ran: Span(clock::since(self.origin.started).0 - self.record.after.0),
                cpu_time: self.tree.cpu_time,
                peak_memory: self.tree.largest_process,
                ..self.record.clone()
            }));
        } else if self.stage == Stage::Running && self.processes.have_ended() {
            self.stop(now);
        }
    }

    fn note_exit(&mut self, id: u32, code: u8, failure: Option<String>) {
        self.record.exit_code = self.record.exit_code.max(code);
        self.caller.say(Event::Exited { id, code, failure });
    }

    fn tell_runner(&self, word: &FromShepherd) {
        // If the runner is dead, its socket is about to show that.
        if let Some(runner) = orders::send(&self.runner, word, &[]).ok().and(rustix::process::getppid()) {
            let _ = rustix::process::kill_process(runner, Signal::CHILD);
        }
    }
}

fn signal_all(signal: Signal) {
    process::descendants().iter().for_each(|process| process.signal(signal));
}
