//! Holding a volunteer's task to the owner's caps, whatever it has asked for.

use std::{
    collections::BTreeMap,
    fs::{self, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use muster_model::{AttemptState, Cpus, Ending, Resources, Size, Span, wire::Uptime};
use rustix::process::Signal;

use super::tab::{self, Tab, Use};
use crate::{
    confinement::Confinement,
    os::{
        clock,
        process::{self, Process},
    },
};

const INTERVAL: Span = Span::millis(100);
/// However much there is to measure, the pause after it is this many times as long as that took.
const REST_FACTOR: u64 = 10;
/// How long past its next look a runner's line in the tab holds. One that was killed enters no more.
const TAB_SLACK: Span = Span::seconds(5);
/// Where the cap is not a whole number of cpus, all tasks are stopped for the same part of each such time.
const CYCLE: Span = Span::millis(500);
/// The least that a file counts for, so that empty ones cannot use up the file system.
const SMALLEST_FILE: u64 = 4_096;

pub struct Caps<'a> {
    terms: &'a Confinement,
    tab: &'a Tab,
    folder: PathBuf,
    /// The memory and the disk that the task asked for.
    asked: [Size; 2],
    next_look: Uptime,
    is_paused: bool,
    overrun: Option<Ending>,
}

impl<'a> Caps<'a> {
    /// The caps on a task that is about to start in the current folder.
    pub fn here(tab: &'a Tab, request: &Resources) -> io::Result<Self> {
        let (folder, asked) = (std::env::current_dir()?, [request.memory, request.disk]);
        let next_look = clock::after(clock::now(), INTERVAL);
        Ok(Self { terms: &tab.terms, tab, folder, asked, next_look, is_paused: false, overrun: None })
    }

    /// The most memory that the task may have even if it is alone.
    pub fn memory_limit(&self) -> Size {
        if self.asked[0] == Size(0) { self.terms.memory } else { self.asked[0].min(self.terms.memory) }
    }

    /// When to call [`Self::enforce`].
    pub fn deadline(&self) -> Uptime {
        let Some(share) = self.share_of_cycle() else { return self.next_look };
        let now = clock::now().0;
        let start = now - now % CYCLE.0;
        let turn = if now < start + share.0 && !self.is_paused {
            start + share.0
        } else if now >= start + share.0 && self.is_paused {
            start + CYCLE.0
        } else {
            now
        };
        self.next_look.min(Uptime(turn))
    }

    /// Does what is due. Returns whether the task is to be killed.
    pub fn enforce(&mut self, now: Uptime) -> bool {
        let is_to_pause = self.share_of_cycle().is_some_and(|share| now.0 % CYCLE.0 >= share.0);
        // A task may wake itself, so it is stopped again at each look.
        if is_to_pause != self.is_paused || (is_to_pause && now >= self.next_look) {
            self.is_paused = is_to_pause;
            let signal = if is_to_pause { Signal::STOP } else { Signal::CONT };
            process::descendants().iter().for_each(|process| process.signal(signal));
        }
        if now >= self.next_look {
            self.look(now);
        }
        self.overrun.is_some()
    }

    /// How the task has ended: as `ending` says, unless it overran a cap.
    pub fn judge(mut self, ending: Ending) -> Ending {
        self.look(clock::now());
        self.tab.enter(Default::default(), Uptime(0));
        match self.overrun {
            Some(Ending { state, detail, .. }) if ending.state != AttemptState::Cancelled => {
                Ending { state, detail, ..ending }
            }
            _ => ending,
        }
    }

    /// For how much of a cycle tasks may run, unless that is all of it.
    fn share_of_cycle(&self) -> Option<Span> {
        let cores = self.terms.cores.len() as u64 * Cpus::ONE.0;
        (self.terms.cpus.0 < cores).then(|| Span(CYCLE.0 * self.terms.cpus.0 / cores))
    }

    fn look(&mut self, now: Uptime) {
        let processes = process::descendants();
        let disk = disk_of(&self.folder, &processes);
        self.next_look = clock::after(now, INTERVAL.max(Span(clock::since(now).0 * REST_FACTOR)));
        if self.overrun.is_none() {
            self.overrun = match disk {
                Ok(disk) => self.weigh([memory_of(&processes), disk], now),
                Err(error) => Some(
                    Ending::bare(AttemptState::Failed)
                        .because(format!("its files cannot be measured: {error}")),
                ),
            };
        }
        // What it holds is about to be freed, so no other task need go for it.
        if self.overrun.is_some() {
            self.tab.enter(Default::default(), Uptime(0));
        }
    }

    fn weigh(&self, used: [Size; 2], now: Uptime) -> Option<Ending> {
        let own = [0, 1].map(|at| Use { used: used[at], asked: self.asked[at] });
        self.tab.enter(own, clock::after(self.next_look, TAB_SLACK));
        let others = self.tab.others(now);
        let caps = [
            ("memory", self.terms.memory, AttemptState::OutOfMemory),
            ("disk", self.terms.disk, AttemptState::Failed),
        ];
        caps.into_iter().enumerate().find_map(|(at, (resource, cap, state))| {
            let total = tab::blame(own[at], others.iter().map(|other| other[at]), cap)?;
            Some(Ending::bare(state).because(format!(
                "out of {resource}: it used {} of the {total} that the node's tasks did, and the node's owner allows {cap}",
                used[at]
            )))
        })
    }
}

fn memory_of(processes: &[Process]) -> Size {
    let size = if processes.len() == 1 { Process::resident } else { Process::proportional };
    Size(processes.iter().map(|process| size(process).0).sum())
}

/// What is in `folder`, with the files that `processes` have deleted and keep open.
fn disk_of(folder: &Path, processes: &[Process]) -> io::Result<Size> {
    let mut files = BTreeMap::new();
    let mut count =
        |file: &Metadata| files.insert((file.dev(), file.ino()), (file.blocks() * 512).max(SMALLEST_FILE));
    let mut unvisited = vec![folder.to_owned()];
    while let Some(folder) = unvisited.pop() {
        for entry in unless_gone(fs::read_dir(folder))?.into_iter().flatten() {
            let Some(entry) = unless_gone(entry)? else { break };
            let Some(file) = unless_gone(entry.metadata())? else { continue };
            // A folder is entered once, so a task that swaps one for a link leads the walk in no circle.
            if count(&file).is_none() && file.is_dir() {
                unvisited.push(entry.path());
            }
        }
    }
    let descriptors =
        processes.iter().flat_map(|it| fs::read_dir(format!("/proc/{}/fd", it.pid))).flatten().flatten();
    for file in descriptors.filter_map(|descriptor| fs::metadata(descriptor.path()).ok()) {
        if file.is_file() && file.nlink() == 0 {
            count(&file);
        }
    }
    Ok(Size(files.values().sum()))
}

/// The task goes on working while it is measured.
fn unless_gone<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}
