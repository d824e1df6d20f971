//! Control groups: finding the ones that this process is in, and making them for runners.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use muster_model::{OsText, Size};
use rustix::{fs::Access, process::Signal};

use super::{labelled_number, process::processes_in};

/// One of the kernel's trees of cgroups.
#[derive(Clone, Copy, Debug)]
pub enum Hierarchy {
    /// The version 1 tree that has this controller.
    V1(&'static str),
    /// The version 2 tree.
    V2,
}

impl Hierarchy {
    /// The folder of this process's cgroup, and then of each ancestor that can be seen.
    pub fn own_folders(self) -> Vec<PathBuf> {
        let read = |path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
        self.folders(&read("/proc/self/cgroup"), &read("/proc/self/mountinfo")).unwrap_or_default()
    }

    fn folders(self, memberships: &str, mounts: &str) -> Option<Vec<PathBuf>> {
        let cgroup = memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            self.is_named_by(controllers).then_some(Path::new(path))
        })?;
        mounts.lines().find_map(|line| {
            let (root, mount_point) = self.mounted_by(line)?;
            let within = cgroup.strip_prefix(root).ok().filter(|path| !path.starts_with(".."))?;
            Some(within.ancestors().map(|path| mount_point.join(path)).collect())
        })
    }

    fn is_named_by(self, controllers: &str) -> bool {
        match self {
            Self::V1(controller) => controllers.split(',').any(|name| name == controller),
            Self::V2 => controllers.is_empty(),
        }
    }

    /// Which part of this tree a line of `mountinfo` shows, and where.
    fn mounted_by(self, line: &str) -> Option<(PathBuf, PathBuf)> {
        let (mount, filesystem) = line.split_once(" - ")?;
        let is_this_tree = match filesystem.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => matches!(self, Self::V2),
            ["cgroup", _, options] => self.is_named_by(options),
            _ => false,
        };
        let mut paths =
            mount.split(' ').skip(3).map(|path| path.replace("\\040", " ").replace("\\134", "\\"));
        is_this_tree.then_some((paths.next()?.into(), paths.next()?.into()))
    }
}

/// A version 2 cgroup that is ours to create and remove.
#[derive(Clone, Debug)]
pub struct Cgroup(PathBuf);

impl From<&OsText> for Cgroup {
    fn from(path: &OsText) -> Self {
        Self(path.as_os_str().into())
    }
}

impl From<&Cgroup> for OsText {
    fn from(cgroup: &Cgroup) -> Self {
        OsString::from(&cgroup.0).into()
    }
}

impl Cgroup {
    /// Creates the cgroup and moves this process into it.
    pub fn enter(&self) -> io::Result<()> {
        fs::create_dir_all(&self.0)?;
        move_into(&self.0)
    }

    /// Moves this process back out and removes the cgroup, as far as it has the right to.
    pub fn leave(&self) {
        self.0.parent().map(move_into);
        self.remove();
    }

    /// Sends SIGKILL to every process in it.
    pub fn kill(&self) {
        if set(&self.0, "cgroup.kill", "1").is_ok() {
            return;
        }
        // Before Linux 5.14 it goes one by one. The second look rules out a reused pid.
        let members = || processes_in(&get(&self.0, "cgroup.procs")).collect::<Vec<_>>();
        let (first, second) = (members(), members());
        for process in first.iter().filter(|it| second.iter().any(|again| again.pid == it.pid)) {
            process.signal(Signal::KILL);
        }
    }

    /// Removes it, with any cgroups that a task made inside. Returns false while it holds a process.
    pub fn remove(&self) -> bool {
        for entry in fs::read_dir(&self.0).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                Self(entry.path()).remove();
            }
        }
        !fs::remove_dir(&self.0).is_err_and(|error| error.kind() == io::ErrorKind::ResourceBusy)
    }

    /// Its memory controller, if it has one.
    pub fn memory(&self) -> Option<MemoryController> {
        let max = File::options().write(true).open(self.0.join("memory.max")).ok()?;
        Some(MemoryController { max, events: File::open(self.0.join("memory.events")).ok()? })
    }
}

/// A cgroup's memory files, held open so that they stay usable once privileges are dropped.
#[derive(Debug)]
pub struct MemoryController {
    max: File,
    events: File,
}

impl MemoryController {
    /// Sets or lifts the limit.
    pub fn limit(&self, limit: Option<Size>) -> io::Result<()> {
        self.max.write_all_at(limit.map_or("max".into(), |size| size.0.to_string()).as_bytes(), 0)
    }

    /// How many processes the kernel has ever killed here for want of memory.
    pub fn kills(&self) -> u64 {
        let mut text = [0; 512];
        let length = self.events.read_at(&mut text, 0).unwrap_or(0);
        labelled_number(&String::from_utf8_lossy(&text[..length]), "oom_kill").unwrap_or(0)
    }
}

/// The agent's own cgroup, where it may make others.
#[derive(Debug)]
pub struct Delegation {
    folder: PathBuf,
    prefix: String,
    /// A cgroup hands a controller down only while it holds no process, so the agent waits here.
    refuge: Option<Cgroup>,
}

impl Delegation {
    /// Takes up this process's cgroup if it is writable. Every name made there starts with `prefix`.
    pub fn claim(prefix: String) -> Option<Self> {
        let folder = Hierarchy::V2.own_folders().into_iter().next()?;
        rustix::fs::access(&folder, Access::WRITE_OK).ok()?;
        rustix::fs::access(folder.join("cgroup.procs"), Access::WRITE_OK).ok()?;
        let mut delegation = Self { folder, prefix, refuge: None };
        if !delegation.has_memory() && delegation.lists_memory("cgroup.controllers") && delegation.is_alone()
        {
            delegation.hand_down_memory();
        }
        Some(delegation)
    }

    /// Names a cgroup beneath this one.
    pub fn child(&self, name: impl std::fmt::Display) -> Cgroup {
        Cgroup(self.folder.join(format!("{}-{name}", self.prefix)))
    }

    /// Whether the cgroups beneath this one can limit memory.
    pub fn has_memory(&self) -> bool {
        self.lists_memory("cgroup.subtree_control")
    }

    fn lists_memory(&self, file: &str) -> bool {
        get(&self.folder, file).split_whitespace().any(|controller| controller == "memory")
    }

    fn is_alone(&self) -> bool {
        get(&self.folder, "cgroup.procs").lines().count() == 1
    }

    fn hand_down_memory(&mut self) {
        let refuge = self.child("agent");
        match refuge.enter().and_then(|()| set(&self.folder, "cgroup.subtree_control", "+memory")) {
            Ok(()) => self.refuge = Some(refuge),
            Err(_) => refuge.leave(),
        }
    }
}

/// No process could enter the cgroup again, the next agent included, while it hands memory down.
impl Drop for Delegation {
    fn drop(&mut self) {
        if let Some(refuge) = &self.refuge
            && set(&self.folder, "cgroup.subtree_control", "-memory").is_ok()
        {
            refuge.leave();
        }
    }
}

fn move_into(folder: &Path) -> io::Result<()> {
    set(folder, "cgroup.procs", "0")
}

/// The text of a cgroup's file, which is empty if there is none.
pub fn get(folder: &Path, file: &str) -> String {
    fs::read_to_string(folder.join(file)).unwrap_or_default()
}

fn set(folder: &Path, file: &str, value: &str) -> io::Result<()> {
    File::options().write(true).open(folder.join(file))?.write_all(value.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    const HYBRID: &str = "\
        30 25 0:26 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n\
        31 25 0:27 / /cg/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n\
        32 25 0:28 /docker/ab /cg/my\\040memory rw - cgroup cgroup rw,memory\n\
        33 25 0:29 / /cg/unified rw - cgroup2 cgroup2 rw\n";

    fn folders(hierarchy: Hierarchy, memberships: &str) -> Vec<PathBuf> {
        hierarchy.folders(memberships, HYBRID).unwrap_or_default()
    }

    #[test]
    fn each_tree_is_followed_up_to_its_mount_point() {
        let memberships = "3:cpuset:/x\n2:cpu,cpuacct:/a/b\n0::/c\n";
        let cpu = ["/cg/cpu,cpuacct/a/b", "/cg/cpu,cpuacct/a", "/cg/cpu,cpuacct"];
        assert_eq!(folders(Hierarchy::V1("cpu"), memberships), cpu.map(PathBuf::from));
        assert_eq!(folders(Hierarchy::V2, memberships), ["/cg/unified/c", "/cg/unified"].map(PathBuf::from));
    }

    #[test]
    fn a_container_sees_only_its_own_part() {
        let memory = Hierarchy::V1("memory");
        assert_eq!(folders(memory, "4:memory:/docker/ab\n"), [PathBuf::from("/cg/my memory")]);
        assert!(folders(memory, "4:memory:/docker/other\n").is_empty());
        assert!(folders(Hierarchy::V2, "0::/../outside\n").is_empty());
    }
}
