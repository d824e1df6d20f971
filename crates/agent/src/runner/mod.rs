//! A runner: a small process with one thread, which runs one task at a time and outlives its agent.
//!
//! It is a subreaper, so every process that a task leaves behind becomes its child, and it knows
//! that a task is over when it has no child left.

mod account;
mod allotment;
mod command;
mod container;
mod failure;
mod line;
mod memory;
mod pinning;
mod reason;
mod sandbox;
mod script;
mod shepherd;
mod steps;
mod streams;
mod supervisor;
mod time_limit;
mod tree;
mod umask;

use std::{fs::File, io, os::fd::OwnedFd, path::Path, process::ExitCode};

use anyhow::Context;
use muster_model::{
    AttemptState, Ending,
    wire::{Finished, Launch},
};
use rustix::process::Resource;

pub use self::sandbox::{LAUNCHER_COMMAND, launcher_main, try_sandbox};
use self::{
    account::Account,
    command::Command,
    failure::Failure,
    line::Line,
    memory::{KernelLimit, MemoryWatch},
    reason::ReasonFile,
    sandbox::{Caps, Tab},
    shepherd::Origin,
    steps::Steps,
    streams::{Destination, Streams},
    supervisor::Supervisor,
    time_limit::TimeLimit,
    tree::{ChildSignal, Tree},
};
use crate::{
    os::{cgroup::Cgroup, clock, process, raw},
    protocol::{
        journal::{self, Claim, Note},
        orders::Setup,
        shelf::{Particulars, Place},
    },
};

/// The whole life of a runner. The binary calls it first thing, while it has one thread.
pub fn runner_main() -> ExitCode {
    match live() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // The agent keeps these last words, and reports them.
            eprintln!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

fn live() -> anyhow::Result<()> {
    let Some((line, setup)) = Line::open().context("a runner is started by an agent, not by hand")? else {
        return Ok(());
    };
    let cgroup = setup.cgroup.as_ref().map(Cgroup::from).filter(|cgroup| cgroup.enter().is_ok());
    let mut runner = Runner::new(line, setup, cgroup.as_ref()).context("cannot set up the runner")?;
    while let Some(lane) = runner.line.next_lane() {
        runner.serve(&lane).context("the runner cannot go on")?;
    }
    // The agent is gone, and there may never be another to tidy up.
    cgroup.inspect(Cgroup::leave);
    let _ = std::fs::remove_file(runner.setup.reason_file.as_os_str());
    Ok(())
}

/// A lane as its runners see it.
struct Lane {
    account: Option<String>,
    queue: OwnedFd,
    shelf: File,
}

/// What is made once for consecutive tasks of one group, unless each has a folder of its own.
struct Prepared {
    place: Place,
    launch: Launch,
    command: Command,
    streams: Streams,
}

struct Runner {
    setup: Setup,
    line: Line,
    journal: journal::Writer,
    reason: ReasonFile,
    child_signal: ChildSignal,
    kernel_limit: Option<KernelLimit>,
    /// Present on a volunteer's machine.
    tab: Option<Tab>,
    /// Taken on with the first task.
    account: Option<Account>,
    prepared: Option<Prepared>,
}

impl Runner {
    fn new(mut line: Line, setup: Setup, cgroup: Option<&Cgroup>) -> io::Result<Self> {
        raw::shed_inheritance()?;
        rustix::process::setsid()?;
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        rustix::thread::set_name(c"muster-runner")?;
        process::set_soft_limit(Resource::Nofile, setup.open_files)?;
        // A hard limit on locks forbids the mark, which matters only if this process is killed.
        let _ = setup.mark.wear();
        let journal = journal::Writer::open(Path::new(setup.journal.as_os_str()))?;
        let reason = ReasonFile::open(Path::new(setup.reason_file.as_os_str()))?;
        let child_signal = ChildSignal::new()?;
        let kernel_limit = cgroup.and_then(Cgroup::memory).map(KernelLimit::new);
        let tab = setup.confinement.clone().map(|terms| Tab::open(terms, setup.slot)).transpose()?;
        line.ring();
        Ok(Self {
            setup,
            line,
            journal,
            reason,
            child_signal,
            kernel_limit,
            tab,
            account: None,
            prepared: None,
        })
    }

    /// Runs tickets until the queue is empty, with no word from the agent in between.
    fn serve(&mut self, lane: &Lane) -> io::Result<()> {
        let mut next = self.pull(lane)?;
        while let Some(claim) = next {
            let started = clock::now();
            let ending = self.run(claim, lane).unwrap_or_else(|failure| failure.ending(&self.setup.node));
            // After a fault of the node, the next ticket would most likely fare no better.
            // A volunteer's runner is used once, so that no task meets anything of another's.
            let is_fit = ending.state != AttemptState::Lost && self.setup.confinement.is_none();
            self.journal.note(&Note::Ended(Finished { ticket: claim.ticket, started, ending }))?;
            next = if is_fit { self.pull(lane)? } else { None };
            if next.is_some() && (self.line.has_been_quiet() || rustix::io::ioctl_fionread(&lane.queue)? == 0)
            {
                self.line.ring();
            }
        }
        self.journal.note(&Note::Left)?;
        self.line.ring();
        // An idle runner keeps no file open and no folder busy.
        self.prepared = None;
        std::env::set_current_dir("/")
    }

    fn pull(&mut self, lane: &Lane) -> io::Result<Option<Claim>> {
        if !self.line.may_start() {
            return Ok(None);
        }
        self.line.ring_later();
        self.journal.pull(&lane.queue)
    }

    fn run(&mut self, claim: Claim, lane: &Lane) -> Result<Ending, Failure> {
        let task: Particulars = claim.particulars.fetch(&lane.shelf)?;
        task.obstacle.as_ref().map_or(Ok(()), |obstacle| Err(Failure::from(obstacle)))?;
        let account = match &mut self.account {
            Some(account) => account,
            none => none.insert(Account::assume(lane.account.as_deref(), &self.setup)?),
        };
        let prepared = match &mut self.prepared {
            Some(prepared) if prepared.place == task.launch && task.scratch.is_none() => prepared,
            other => other.insert(Prepared::new(&task, lane, account, &self.setup)?),
        };
        let Prepared { launch, command, streams, .. } = prepared;

        command.enter_folder()?;
        let placeholders = task.placeholders(launch, &self.setup.node);
        if self.setup.confinement.is_some() {
            sandbox::check_streams(launch, &placeholders)?;
        }
        let is_bare = launch.bare.is_some() || (launch.first_only == Some(true) && task.index > 0);
        let masked = command.mask();
        let stdio = (!is_bare).then(|| streams.open(launch, &placeholders)).transpose()?;
        drop(masked);
        let caps = self.tab.as_ref().map(|tab| Caps::here(tab, &launch.request)).transpose()?;
        let is_contained = launch.image.is_some();
        let limit = caps.as_ref().map_or(launch.request.memory, Caps::memory_limit);
        let memory = MemoryWatch::start(limit, is_contained, self.kernel_limit.as_mut());
        let time = TimeLimit::new(launch, clock::now());
        let main = stdio.map(|stdio| command.spawn(&task, &placeholders, stdio.descriptors())).transpose()?;
        let mut tree = Tree::new(main, launch.signal, &self.child_signal);
        tree.is_contained = is_contained;
        if is_bare {
            // A caller may be waiting for it.
            self.line.ring();
        }
        let origin = Origin { launch, command, task: &task, setup: &self.setup, started: time.started };
        let steps = Steps::new(origin, self.line.lease());

        let (setup, journal) = (&self.setup, &mut self.journal);
        let capture =
            streams.capture(Destination { job: claim.job, folder: &account.output, setup, journal });
        let (ticket, line, reason) = (claim.ticket, &mut self.line, &mut self.reason);
        Ok(Supervisor {
            ticket,
            launch,
            time,
            line,
            reason,
            tree,
            memory,
            caps,
            capture,
            steps,
            is_bare,
            verdict: None,
        }
        .see_through())
    }
}

impl Prepared {
    fn new(task: &Particulars, lane: &Lane, account: &Account, setup: &Setup) -> Result<Self, Failure> {
        let mut launch: Launch = task.launch.fetch(&lane.shelf)?;
        launch.cwd = task.scratch.clone().or(launch.cwd);
        let binding = task.binding.map(|place| place.fetch(&lane.shelf)).transpose()?.unwrap_or_default();
        let command = Command::new(&launch, binding, task.environment.fetch(&lane.shelf)?, account, setup)?;
        Ok(Self { place: task.launch, launch, command, streams: Streams::new()? })
    }
}
