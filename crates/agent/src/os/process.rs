//! Finding, measuring and signalling processes through `/proc`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    os::unix::fs::MetadataExt,
    path::Path,
};

use minicbor::{Decode, Encode};
use muster_model::Size;
use rustix::{
    io::Errno,
    process::{Pid, PidfdFlags, Resource, Rlimit, Signal},
};

use super::labelled_number;

/// A process as it was at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    /// In clock ticks since boot. It tells this process from a later one with the same pid.
    born: u64,
    resident_pages: u64,
    /// Whether it has ended, and only waits to be reaped.
    pub is_dead: bool,
}

impl Process {
    /// The process that has `pid` now.
    pub fn find(pid: i32) -> Option<Self> {
        Self::parse(pid, &read(pid, "stat")?)
    }

    fn parse(pid: i32, stat: &str) -> Option<Self> {
        // The name comes second, in brackets, and may hold anything. proc(5) numbers fields from 1.
        let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let field = |number: usize| fields.get(number - 3).copied();
        Some(Self {
            pid,
            parent: field(4)?.parse().ok()?,
            born: field(22)?.parse().ok()?,
            resident_pages: field(24)?.parse().ok()?,
            is_dead: matches!(field(3)?, "Z" | "X") && matches!(field(20)?, "0" | "1"),
        })
    }

    /// What stays the same for as long as it lives.
    pub fn identity(&self) -> (i32, u64) {
        (self.pid, self.born)
    }

    /// Sends `signal` if the process is still there, and never to one that has taken over its pid.
    pub fn signal(&self, signal: Signal) {
        let Some(pid) = Pid::from_raw(self.pid) else { return };
        let handle = rustix::process::pidfd_open(pid, PidfdFlags::empty());
        if Self::find(self.pid).is_none_or(|current| current.born != self.born) {
            return;
        }
        // It may have ended just now, or be another account's. Callers look again either way.
        let _ = match handle {
            Ok(handle) => rustix::process::pidfd_send_signal(handle, signal),
            Err(Errno::SRCH) => Ok(()),
            // Old kernels and some sandboxes have no pidfds.
            Err(_) => rustix::process::kill_process(pid, signal),
        };
    }

    /// Its resident memory, with shared pages counted in full.
    pub fn resident(&self) -> Size {
        Size(self.resident_pages * rustix::param::page_size() as u64)
    }

    /// Its resident memory, with each shared page divided among its users. This walks page tables.
    pub fn proportional(&self) -> Size {
        match self.number("smaps_rollup", "Pss:") {
            Some(kibibytes) => Size(kibibytes * 1024),
            // Either it hides its maps, or it has ended and its pages are now counted for others.
            None => Self::find(self.pid).map_or(Size(0), |current| current.resident()),
        }
    }

    /// The most that it has had resident since its last `exec`.
    pub fn peak_resident(&self) -> Option<Size> {
        self.number("status", "VmHWM:").map(|kibibytes| Size(kibibytes * 1024))
    }

    /// Its real user id.
    pub fn uid(&self) -> Option<u32> {
        self.number("status", "Uid:")?.try_into().ok()
    }

    /// The start of its program's name.
    pub fn name(&self) -> Option<String> {
        read(self.pid, "comm").map(|name| name.trim_end().into())
    }

    /// Whether it is in a pid namespace beneath the one that `/proc` shows, as in a container.
    pub fn is_in_inner_namespace(&self) -> bool {
        let status = read(self.pid, "status").unwrap_or_default();
        let pids = status.lines().find_map(|line| line.strip_prefix("NSpid:"));
        pids.is_some_and(|pids| pids.split_whitespace().count() > 1)
    }

    /// Whether it has another root folder than this process, as in a container. In doubt, it has.
    pub fn has_other_root(&self) -> bool {
        let identity = |root: &str| fs::metadata(root).ok().map(|root| (root.dev(), root.ino()));
        !self.is_dead && identity(&format!("/proc/{}/root", self.pid)) != identity("/")
    }

    /// Its parent, that one's parent, and so on.
    pub fn ancestors(self) -> impl Iterator<Item = Self> {
        let parent = |child: &Self| Self::find(child.parent).filter(|parent| parent.born <= child.born);
        std::iter::successors(parent(&self), parent)
    }

    fn number(&self, file: &str, label: &str) -> Option<u64> {
        labelled_number(&read(self.pid, file)?, label)
    }
}

/// This process's pid.
pub fn own_pid() -> i32 {
    rustix::process::getpid().as_raw_pid()
}

/// Whether this process numbers others as the kernel and its drivers do.
pub fn is_in_first_namespace() -> bool {
    // The kernel's `PROC_PID_INIT_INO`.
    fs::read_link("/proc/self/ns/pid").is_ok_and(|name| name == Path::new("pid:[4026531836]"))
}

/// Every descendant of this process, parents first.
pub fn descendants() -> Vec<Process> {
    if Path::new("/proc/thread-self/children").exists() {
        beneath([own_pid()], listed_children)
    } else {
        beneath([own_pid()], children_among(&all()))
    }
}

fn beneath(
    roots: impl IntoIterator<Item = i32>,
    mut children: impl FnMut(i32) -> Vec<Process>,
) -> Vec<Process> {
    let mut unvisited: Vec<_> = roots.into_iter().collect();
    let mut seen: BTreeSet<_> = unvisited.iter().copied().collect();
    let mut found = Vec::new();
    while let Some(parent) = unvisited.pop() {
        for child in children(parent).into_iter().filter(|child| seen.insert(child.pid)) {
            unvisited.push(child.pid);
            found.push(child);
        }
    }
    found
}

fn listed_children(parent: i32) -> Vec<Process> {
    let lists = numbered_entries(&format!("/proc/{parent}/task"))
        .filter_map(|thread| read(parent, &format!("task/{thread}/children")));
    let pids: String = lists.collect();
    // A listed pid may be a stranger's by now.
    processes_in(&pids).filter(|child| child.parent == parent).collect()
}

fn children_among(processes: &[Process]) -> impl FnMut(i32) -> Vec<Process> + use<> {
    let mut by_parent = BTreeMap::<_, Vec<_>>::new();
    for &process in processes {
        by_parent.entry(process.parent).or_default().push(process);
    }
    move |parent| by_parent.remove(&parent).unwrap_or_default()
}

/// The processes in a list of pids.
pub fn processes_in(list: &str) -> impl Iterator<Item = Process> {
    list.split_whitespace().filter_map(|pid| Process::find(pid.parse().ok()?))
}

fn all() -> Vec<Process> {
    numbered_entries("/proc").filter_map(Process::find).collect()
}

fn numbered_entries(folder: &str) -> impl Iterator<Item = i32> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

fn read(pid: i32, file: &str) -> Option<String> {
    fs::read(format!("/proc/{pid}/{file}")).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// A number that a runner and all its descendants bear, by which they are found once it has died.
///
/// It is kept as the soft limit on file locks, which Linux has not enforced since 2.4. Unlike a
/// session or a variable, that survives `setsid`, a double fork and `env -i`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct Mark(#[n(0)] u64);

impl Mark {
    /// A mark made of `random` bits. It is far above any real limit, and below "unlimited".
    pub fn new(random: u64) -> Self {
        Self(random >> 2 | 1 << 62)
    }

    /// Puts the mark on this process.
    pub fn wear(self) -> io::Result<()> {
        Ok(set_soft_limit(Resource::Locks, Some(self.0))?)
    }

    /// The processes that bear the mark, and any descendants of theirs that have shed it.
    pub fn bearers(self) -> Vec<Process> {
        let processes = all();
        let is_marked = |process: &Process| process.number("limits", "Max file locks") == Some(self.0);
        let mut bearers: Vec<_> = processes.iter().copied().filter(is_marked).collect();
        bearers.extend(beneath(bearers.iter().map(|process| process.pid), children_among(&processes)));
        bearers
    }
}

/// Sets a soft limit of this process. `None` is unlimited.
pub fn set_soft_limit(resource: Resource, current: Option<u64>) -> Result<(), Errno> {
    rustix::process::setrlimit(resource, Rlimit { current, ..rustix::process::getrlimit(resource) })
}

#[cfg(test)]
mod tests {
    use std::{os::unix::process::ExitStatusExt, process::Command};

    use super::*;

    #[test]
    fn a_name_cannot_forge_the_fields_after_it() {
        let stat = "7 (a) Z 1 (b) S 42 7 7 0 -1 4194560 1 0 0 0 0 0 0 0 20 0 1 0 9000 1000 33 0";
        let expected = Process { pid: 7, parent: 42, born: 9000, resident_pages: 33, is_dead: false };
        assert_eq!(Process::parse(7, stat), Some(expected));
    }

    #[test]
    fn a_signal_meant_for_a_pids_earlier_holder_is_not_sent() {
        let mut child = Command::new("sleep").arg("600").spawn().unwrap();
        let process = Process::find(child.id() as i32).unwrap();
        assert_eq!(process.ancestors().next().map(|parent| parent.pid), Some(own_pid()));
        assert!(beneath([own_pid()], children_among(&all())).iter().any(|found| found.pid == process.pid));

        Process { born: process.born - 1, ..process }.signal(Signal::KILL);
        process.signal(Signal::TERM);
        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
    }
}
