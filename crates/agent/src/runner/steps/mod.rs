//! A task's steps as its runner sees them: a [`shepherd`] for each, and the [`desk`] that admits them.

pub mod absence;
mod desk;
pub mod words;

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    os::fd::{AsFd, OwnedFd},
};

use muster_client::frames;
use muster_model::{
    Bare, Recipients, Signal, limits,
    step::{StepRecords, talk::FromStep},
    wire::Uptime,
};
use rustix::net::{self, AddressFamily, SendFlags, SocketFlags, SocketType};

use self::{
    absence::Absence,
    desk::Desk,
    words::{FromShepherd, ToShepherd},
};
use super::{
    shepherd::{self, Origin},
    tree::{Tree, members, native},
};
use crate::{
    os::{clock, raw},
    protocol::orders,
};

/// The status of an attended allocation whose step did not end in the usual way.
const ABANDONED: u8 = 1;

/// It costs nothing until the first step comes.
pub struct Steps<'a> {
    origin: Origin<'a>,
    /// The number of each step that there has been, by its key.
    numbers: BTreeMap<u64, u32>,
    live: BTreeMap<u32, Shepherd>,
    desk: Desk,
    records: StepRecords,
    lease: Uptime,
    /// Present while an attended allocation awaits its caller.
    absence: Option<Absence>,
    is_stopping: bool,
    /// Why the allocation ended, if that needs saying.
    pub complaint: Option<&'static str>,
}

struct Shepherd {
    pid: i32,
    socket: OwnedFd,
    exit_code: Option<u8>,
}

impl Shepherd {
    /// One that cannot be told has ended, which is about to be seen.
    fn tell(&self, word: &ToShepherd) {
        let _ = orders::send(&self.socket, word, &[]);
    }
}

impl<'a> Steps<'a> {
    pub fn new(origin: Origin<'a>, lease: Uptime) -> Self {
        Self {
            absence: (origin.launch.bare == Some(Bare::Attended)).then(Absence::default),
            origin,
            numbers: BTreeMap::new(),
            live: BTreeMap::new(),
            desk: Desk::default(),
            records: StepRecords::default(),
            lease,
            is_stopping: false,
            complaint: None,
        }
    }

    /// Hands a caller's connection to the step of that `key`, which begins if it is new.
    pub fn admit(&mut self, key: u64, caller: OwnedFd) {
        let admitted = match self.numbers.get(&key).map(|number| self.live.get(number)) {
            Some(Some(shepherd)) => {
                // If this fails the connection closes, and the caller comes again.
                let _ = orders::send(&shepherd.socket, &ToShepherd::Caller, &[caller.as_fd()]);
                Ok(())
            }
            Some(None) => Err("the step was killed, or its caller was out of reach for too long".into()),
            None => self.begin(key, &caller),
        };
        if let Err(why) = admitted {
            let mut frame = Vec::new();
            frames::append(&FromStep::Refused(why), &mut frame);
            let _ = net::send(&caller, &frame, SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
        }
    }

    fn begin(&mut self, key: u64, caller: &OwnedFd) -> Result<(), String> {
        // A shepherd's processes would be outside the sandbox or the container.
        if self.origin.setup.confinement.is_some() {
            return Err("a volunteer's machine takes no steps".into());
        } else if self.origin.launch.image.is_some() {
            return Err("the task runs in a container (it has an `image`), which steps cannot enter".into());
        } else if self.is_stopping {
            return Err("the task is being stopped".into());
        } else if self.numbers.len() >= limits::STEPS_PER_ATTEMPT {
            return Err(format!("an attempt may have {} steps at most", limits::STEPS_PER_ATTEMPT));
        } else if self.live.len() >= limits::LIVE_STEPS {
            return Err(format!("a task may have {} steps at once at most", limits::LIVE_STEPS));
        }
        let number = self.numbers.len() as u32;
        let shepherd = self.fork(number, caller);
        let shepherd = shepherd
            .map_err(|error| format!("cannot start a step on node {}: {error}", self.origin.setup.node))?;
        self.numbers.insert(key, number);
        self.live.insert(number, shepherd);
        self.absence = None;
        Ok(())
    }

    fn fork(&self, number: u32, caller: &OwnedFd) -> io::Result<Shepherd> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let (socket, theirs) = net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?;
        let pid = raw::fork([theirs, caller.try_clone()?], |[runner, caller]| {
            shepherd::live(&self.origin, number, runner, caller)
        })?;
        Ok(Shepherd { pid, socket, exit_code: None })
    }

    /// Takes in what shepherds have said, and their ends. Either comes with a SIGCHLD.
    pub fn listen(&mut self, tree: &mut Tree) {
        if self.live.is_empty() {
            return;
        }
        for number in Vec::from_iter(self.live.keys().copied()) {
            if self.hear(number) {
                continue;
            }
            let exit_code = self.live.remove(&number).and_then(|shepherd| shepherd.exit_code);
            self.desk.release(number);
            if number == 0 && self.origin.launch.bare == Some(Bare::Attended) {
                tree.exit_code.get_or_insert(exit_code.unwrap_or(ABANDONED));
            }
        }
        for (number, admission) in self.desk.admit() {
            let word = admission.map_or(ToShepherd::Queued, ToShepherd::Admitted);
            self.live.get(&number).inspect(|shepherd| shepherd.tell(&word));
        }
    }

    /// Returns whether that shepherd is still there.
    fn hear(&mut self, number: u32) -> bool {
        let Some(shepherd) = self.live.get_mut(&number) else { return false };
        loop {
            match orders::receive(&shepherd.socket) {
                Ok((FromShepherd::Claim(choices), _)) => self.desk.enqueue(number, choices),
                Ok((FromShepherd::Ended(record), _)) => {
                    shepherd.exit_code = Some(record.exit_code);
                    self.records.0.push(record);
                    self.records.trim();
                }
                // It left words of ours unread. What it said before is still to come.
                Err(error) if error.kind() == io::ErrorKind::ConnectionReset => {}
                Err(error) => return error.kind() == io::ErrorKind::WouldBlock,
            }
        }
    }

    /// Passes on the node's `lease`, by which absent callers are timed.
    pub fn renew(&mut self, lease: Uptime, tree: &mut Tree) {
        if std::mem::replace(&mut self.lease, lease) == lease {
            return;
        }
        self.tell_all(&ToShepherd::Lease(lease));
        if self.absence.as_mut().is_some_and(|absence| absence.is_final(lease, clock::now())) {
            self.complaint = Some("the caller that it was made for never came");
            tree.exit_code.get_or_insert(ABANDONED);
        }
    }

    /// The whole task is being ended, for the reason that this `word` gives.
    pub fn announce_stop(&mut self, word: &str) {
        if !std::mem::replace(&mut self.is_stopping, true) {
            self.tell_all(&ToShepherd::Stopping(word.into()));
        }
    }

    /// Signals some of the task's processes, and never a shepherd.
    pub fn signal(&self, signal: Signal, to: Recipients, tree: &Tree) {
        match to {
            Recipients::Main => tree.signal_main(native(signal)),
            Recipients::Steps => self.tell_all(&ToShepherd::Signal(signal)),
            Recipients::All => {
                let shepherds = self.shepherds();
                let processes = members(tree.is_contained).into_iter();
                processes.filter(|it| !shepherds.contains(&it.pid)).for_each(|it| it.signal(native(signal)));
            }
        }
    }

    /// The pids of the shepherds.
    pub fn shepherds(&self) -> BTreeSet<i32> {
        self.live.values().map(|shepherd| shepherd.pid).collect()
    }

    /// What is kept of the steps that have ended, if there are any.
    pub fn take_records(&mut self) -> Option<Box<StepRecords>> {
        (!self.records.0.is_empty()).then(|| std::mem::take(&mut self.records).into())
    }

    fn tell_all(&self, word: &ToShepherd) {
        self.live.values().for_each(|shepherd| shepherd.tell(word));
    }
}
