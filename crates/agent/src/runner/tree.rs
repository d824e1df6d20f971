//! A task's processes: collecting those that end, and ending the rest.

use std::{
    collections::BTreeSet,
    io,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::process::ExitStatusExt,
    },
};

use muster_model::{Size, Span, wire::Uptime};
use nix::sys::{
    signal::{SigSet, Signal::*},
    signalfd::{SfdFlags, SignalFd},
};
use rustix::process::Signal;

use crate::os::{
    clock,
    process::{self, Process},
    raw::{self, Reaped},
};

/// How often a tree that is being ended is searched for processes that slipped through.
const SEARCH_INTERVAL: Span = Span::millis(50);
/// How long a runtime has to remove its container, once what was in that has been killed.
const RUNTIME_GRACE: Span = Span::seconds(5);

/// Readable when a child has ended.
pub struct ChildSignal(SignalFd);

impl ChildSignal {
    pub fn new() -> io::Result<Self> {
        // A polite signal to everything named "muster" is meant for the agent, and must stop no task.
        SigSet::from_iter([SIGCHLD, SIGTERM, SIGINT, SIGHUP]).thread_set_mask()?;
        Ok(Self(SignalFd::with_flags(&SIGCHLD.into(), SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?))
    }
}

pub struct Tree<'a> {
    /// Absent where no one process stands for the rest.
    main: Option<i32>,
    /// The signal that asks the task to stop.
    request: Signal,
    child_signal: &'a ChildSignal,
    termination: Option<Termination>,
    /// The main process's status, as a shell gives it, once it has ended.
    pub exit_code: Option<u8>,
    pub cpu_time: Span,
    /// The most that any one process had resident.
    pub largest_process: Size,
    /// Whether the main process is a runtime, and the task is in its container.
    pub is_contained: bool,
}

struct Termination {
    kill_at: Uptime,
    next_search: Uptime,
    warned: BTreeSet<(i32, u64)>,
    has_killed: bool,
}

impl<'a> Tree<'a> {
    pub fn new(main: Option<i32>, request: muster_model::Signal, child_signal: &'a ChildSignal) -> Self {
        Self {
            main,
            request: native(request),
            child_signal,
            termination: None,
            exit_code: None,
            cpu_time: Span(0),
            largest_process: Size(0),
            is_contained: false,
        }
    }

    /// Collects the children that have ended. Returns whether the whole tree is gone.
    pub fn reap(&mut self) -> bool {
        self.reap_each(|_, _| {})
    }

    /// The same, with each one's pid and status given to `ended`.
    pub fn reap_each(&mut self, mut ended: impl FnMut(i32, u8)) -> bool {
        // The signal only wakes us, and one may stand for many children.
        let _ = self.child_signal.0.read_signal();
        loop {
            let exit = match raw::reap() {
                Reaped::Child(exit) => exit,
                Reaped::NoneEnded => return false,
                Reaped::NoneLeft => return true,
            };
            self.cpu_time.0 += exit.cpu_time.0;
            self.largest_process = self.largest_process.max(exit.peak_memory);
            if let Some(code) = exit.status.code().or(exit.status.signal().map(|signal| 128 + signal)) {
                self.exit_code =
                    self.exit_code.or(self.main.take_if(|main| *main == exit.pid).map(|_| code as u8));
                ended(exit.pid, code as u8);
            }
        }
    }

    /// Has every process sent the job's signal, and SIGKILL after `grace`. A later call can only hasten that.
    pub fn terminate(&mut self, now: Uptime, grace: Span) {
        let kill_at = clock::after(now, grace);
        let termination = self.termination.get_or_insert(Termination {
            kill_at,
            next_search: now,
            warned: BTreeSet::new(),
            has_killed: false,
        });
        if kill_at < termination.kill_at {
            (termination.kill_at, termination.next_search) = (kill_at, now);
        }
    }

    /// Holds the job's signal back until `time`. Call this after [`Self::terminate`].
    pub fn put_off(&mut self, time: Uptime) {
        self.termination.iter_mut().for_each(|it| it.next_search = time.min(it.kill_at));
    }

    /// Signals the main process alone, if it is still there.
    pub fn signal_main(&self, signal: Signal) {
        self.main.and_then(Process::find).inspect(|main| main.signal(signal));
    }

    pub fn is_terminating(&self) -> bool {
        self.termination.is_some()
    }

    /// Whether SIGKILL is already due at `time`, or has been sent.
    pub fn is_killed_by(&self, time: Uptime) -> bool {
        self.termination.as_ref().is_some_and(|it| it.kill_at <= time || it.has_killed)
    }

    /// When to call [`Self::send_signals`].
    pub fn deadline(&self) -> Option<Uptime> {
        self.termination.as_ref().map(|termination| termination.next_search)
    }

    /// Sends the signals that are due. The `shepherds` start and adopt processes for this one.
    pub fn send_signals(&mut self, now: Uptime, shepherds: &BTreeSet<i32>) {
        let Some(termination) = self.termination.as_mut().filter(|it| now >= it.next_search) else { return };
        termination.next_search = clock::after(now, SEARCH_INTERVAL);
        let mut processes = members(self.is_contained);
        if self.is_contained && now >= clock::after(termination.kill_at, RUNTIME_GRACE) {
            processes = process::descendants();
        } else if self.is_contained && processes.is_empty() && self.exit_code.is_some() {
            // Podman leaves a process behind, to keep its namespaces for the next time.
            process::descendants().iter().for_each(|process| process.signal(Signal::TERM));
        }
        if now >= termination.kill_at {
            termination.has_killed = true;
            processes.iter().for_each(|process| process.signal(Signal::KILL));
        } else {
            termination.next_search = termination.next_search.min(termination.kill_at);
            termination.warn(&processes, self.request, shepherds);
        }
    }
}

impl Termination {
    /// Each process is warned once. What a warned process starts in order to tidy up is left in
    /// peace, for as long as its parent lives. A shepherd tidies nothing up: its children are a step's.
    fn warn(&mut self, processes: &[Process], request: Signal, shepherds: &BTreeSet<i32>) {
        let is_ours =
            |process: &Process| process.parent == process::own_pid() || shepherds.contains(&process.parent);
        let is_first_warning = self.warned.is_empty();
        for process in processes.iter().filter(|it| is_first_warning || is_ours(it)) {
            if self.warned.insert(process.identity()) {
                process.signal(request);
                // A stopped process could not act on it.
                if request != Signal::CONT {
                    process.signal(Signal::CONT);
                }
            }
        }
    }
}

/// The task's own processes. A runtime is not among them: it would pass each signal on, which doubles it.
pub fn members(is_contained: bool) -> Vec<Process> {
    let mut processes = process::descendants();
    processes.retain(|process| !is_contained || process.has_other_root());
    processes
}

pub fn native(signal: muster_model::Signal) -> Signal {
    use muster_model::Signal::*;
    match signal {
        Hup => Signal::HUP,
        Int => Signal::INT,
        Quit => Signal::QUIT,
        Kill => Signal::KILL,
        Usr1 => Signal::USR1,
        Usr2 => Signal::USR2,
        Alrm => Signal::ALARM,
        Term => Signal::TERM,
        Cont => Signal::CONT,
        Urg => Signal::URG,
        Xcpu => Signal::XCPU,
        Abrt => Signal::ABORT,
        Stop => Signal::STOP,
        Tstp => Signal::TSTP,
        Winch => Signal::WINCH,
    }
}

/// Readable when there is something to [`Tree::reap`].
impl AsFd for Tree<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.child_signal.0.as_fd()
    }
}
