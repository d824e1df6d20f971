//! The files that a confined task may use, and the Landlock rules that keep it to them.

use std::path::{Path, PathBuf};

use anyhow::Context;
use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset,
    RulesetAttr, RulesetCreatedAttr, Scope,
};
use minicbor::{Decode, Encode};
use muster_model::OsText;

use crate::os::entries;

/// The first that can keep a task from signalling the other processes of its account.
const LANDLOCK: ABI = ABI::V6;

const PROGRAMS: &str = "/bin /sbin /lib /lib32 /lib64 /usr /opt /nix/store";
/// What the C library and common runtimes read. The rest of `/etc` may hold the owner's secrets.
const SETTINGS: &str = "\
    /etc/alternatives /etc/fonts /etc/group /etc/ld.so.cache /etc/locale.alias /etc/localtime /etc/mime.types \
    /etc/nsswitch.conf /etc/os-release /etc/passwd /etc/perl /etc/ssl/openssl.cnf /etc/timezone";
/// The same for folders of `/etc` whose names end in a version.
const VERSIONED_SETTINGS: [&str; 2] = ["python3", "java-"];
const HARDWARE: &str = "\
    /proc/cpuinfo /proc/filesystems /proc/loadavg /proc/meminfo /proc/stat /proc/uptime /proc/sys/vm \
    /sys/devices/system/cpu /sys/devices/system/node /sys/devices/system/memory /sys/kernel/mm";
const FOR_GPUS: &str = "\
    /etc/OpenCL /proc/devices /proc/driver/nvidia /proc/modules /sys/bus/pci /sys/module/nvidia /sys/module/nvidia_uvm";
const DEVICES: &str = "/dev/null /dev/zero /dev/full /dev/random /dev/urandom";
/// What the first process may read of itself. All of `/proc` would show every command line on the machine.
const OF_ITSELF: &str = "auxv cgroup cmdline fd limits maps smaps smaps_rollup stat statm status";

pub type Rule = (OsText, Right);

/// What a task may do at a path, and beneath it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Right {
    /// Read and run.
    #[n(0)]
    Read,
    /// Read, write and control.
    #[n(1)]
    Device,
    /// Anything, short of making devices and sockets.
    #[n(2)]
    Own,
    /// List its threads and name them, without which CUDA does not start.
    #[n(3)]
    Threads,
}

impl Right {
    fn access(self) -> BitFlags<AccessFs> {
        use AccessFs::*;
        match self {
            Self::Read => AccessFs::from_read(LANDLOCK),
            Self::Device => ReadFile | WriteFile | Truncate | IoctlDev,
            Self::Own => AccessFs::from_all(LANDLOCK) & !(MakeBlock | MakeChar | MakeSock | IoctlDev),
            Self::Threads => ReadDir | WriteFile | Truncate,
        }
    }
}

/// What any task gets whose first process is `pid`, leaving out all that is beneath the `hidden` folders.
pub fn of_the_system(hidden: &[OsText], pid: i32, has_gpu: bool) -> Vec<Rule> {
    let hidden = Vec::from_iter(hidden.iter().map(|folder| Path::new(folder.as_os_str())));
    let is_versioned = |path: &PathBuf| {
        path.file_name()
            .is_some_and(|name| VERSIONED_SETTINGS.iter().any(|it| name.to_string_lossy().starts_with(it)))
    };
    let named = [PROGRAMS, SETTINGS, HARDWARE].into_iter().chain(has_gpu.then_some(FOR_GPUS));
    let roots = named
        .flat_map(str::split_whitespace)
        .map(PathBuf::from)
        .chain(entries("/etc".as_ref()).filter(is_versioned));
    let readable = roots.filter_map(|root| root.canonicalize().ok()).flat_map(|root| around(root, &hidden));
    let own = |name| PathBuf::from(format!("/proc/{pid}/{name}"));
    let rules = readable
        .chain(OF_ITSELF.split_whitespace().map(own))
        .map(|path| (path, Right::Read))
        .chain(DEVICES.split_whitespace().map(|device| (device.into(), Right::Device)))
        .chain(has_gpu.then(|| (own("task"), Right::Threads)));
    rules.map(|(path, right)| (path.into_os_string().into(), right)).collect()
}

/// All of `path` but the `hidden`. Landlock knows no exceptions, so a folder on the way to one is given
/// entry by entry. A link needs no rule, and one would be for what it leads to.
fn around(path: PathBuf, hidden: &[&Path]) -> Vec<PathBuf> {
    if path.is_symlink() || hidden.iter().any(|hidden| path.starts_with(hidden)) {
        Vec::new()
    } else if hidden.iter().any(|hidden| hidden.starts_with(&path)) {
        entries(&path).flat_map(|entry| around(entry, hidden)).collect()
    } else {
        vec![path]
    }
}

/// Holds the files of `rules` that are in `/proc` or `/sys`. Otherwise the kernel may drop one and make it
/// anew, and the rule would be for a file that is no more.
pub fn pin(rules: &[Rule]) -> Vec<PathFd> {
    let paths = rules.iter().map(|(path, _)| Path::new(path.as_os_str()));
    let fleeting = paths.filter(|path| path.starts_with("/proc") || path.starts_with("/sys"));
    fleeting.filter_map(|path| PathFd::new(path).ok()).collect()
}

/// Keeps this thread, and all that it starts, to those of `rules` whose paths exist.
pub fn confine_to(rules: &[Rule]) -> anyhow::Result<()> {
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(LANDLOCK))
        .and_then(|ruleset| ruleset.handle_access(AccessNet::from_all(LANDLOCK)))
        .and_then(|ruleset| ruleset.scope(Scope::from_all(LANDLOCK)))
        .and_then(Ruleset::create)
        .ok()
        .context(
            "its kernel lacks Landlock of version 6, which takes Linux 6.12 or later with Landlock turned on",
        )?;
    for (path, right) in rules {
        let path = Path::new(path.as_os_str());
        let Ok(file) = PathFd::new(path) else { continue };
        let possible =
            if path.is_dir() { AccessFs::from_all(LANDLOCK) } else { AccessFs::from_file(LANDLOCK) };
        ruleset = ruleset.add_rule(PathBeneath::new(file, right.access() & possible))?;
    }
    ruleset.restrict_self().map(drop).context("Landlock cannot be applied")
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_hidden_folder_is_cut_out_of_a_readable_one() {
        let root = tempfile::tempdir().unwrap();
        let path = |name: &str| root.path().join(name);
        for folder in ["lib", "var/cache", "var/muster/runners"] {
            fs::create_dir_all(path(folder)).unwrap();
        }
        std::os::unix::fs::symlink(path("var/muster"), path("link")).unwrap();
        let mut readable = around(root.path().into(), &[&path("var/muster")]);
        readable.sort();
        assert_eq!(readable, [path("lib"), path("var/cache")]);
        assert!(around(path("var/muster/runners"), &[&path("var/muster")]).is_empty());
    }
}
