//! What this machine has to offer, within the affinity and the cgroups that the agent was started in.

use std::path::Path;

use muster_model::{Cpus, Size};

use crate::os::{
    cgroup::{Hierarchy, get},
    labelled_number,
};

pub fn cpus() -> Cpus {
    let allowed = rustix::thread::sched_getaffinity(None).map_or_else(
        // The set is too small for a machine with over a thousand processors.
        |_| std::thread::available_parallelism().map_or(1, |count| count.get() as u64),
        |set| set.count().into(),
    );
    let quotas = tightest("cpu", cpu_quota);
    quotas.into_iter().fold(Cpus(allowed * Cpus::ONE.0), Cpus::min)
}

pub fn memory() -> Size {
    let installed = labelled_number(&get(Path::new("/proc"), "meminfo"), "MemTotal:").unwrap_or(0);
    tightest("memory", memory_limit).into_iter().fold(Size(installed * 1024), Size::min)
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// The lowest `limit` of any cgroup that this process is in or under.
fn tightest<T: Ord>(controller: &'static str, limit: fn(&Path) -> Option<T>) -> Option<T> {
    let folders = [Hierarchy::V1(controller), Hierarchy::V2].into_iter().flat_map(Hierarchy::own_folders);
    folders.filter_map(|folder| limit(&folder)).min()
}

/// No limit is spelled `max` or `-1`, so does not parse.
fn cpu_quota(folder: &Path) -> Option<Cpus> {
    let text = ["cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"].map(|file| get(folder, file)).join(" ");
    let mut numbers = text.split_whitespace().map(str::parse::<u64>);
    let (quota, period) = (numbers.next()?.ok()?, numbers.next()?.ok()?);
    quota.saturating_mul(Cpus::ONE.0).checked_div(period).map(Cpus)
}

fn memory_limit(folder: &Path) -> Option<Size> {
    ["memory.max", "memory.limit_in_bytes"]
        .iter()
        .find_map(|file| get(folder, file).trim().parse().ok())
        .map(Size)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limits_of(files: &[(&str, &str)]) -> (Option<Cpus>, Option<Size>) {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        (cpu_quota(folder.path()), memory_limit(folder.path()))
    }

    #[test]
    fn limits_are_read_in_both_versions() {
        let expected = (Some(Cpus(1500)), Some(Size::MIB));
        assert_eq!(limits_of(&[("cpu.max", "150000 100000\n"), ("memory.max", "1048576\n")]), expected);
        let v1 = [
            ("cpu.cfs_quota_us", "75000\n"),
            ("cpu.cfs_period_us", "50000\n"),
            ("memory.limit_in_bytes", "1048576\n"),
        ];
        assert_eq!(limits_of(&v1), expected);
    }

    #[test]
    fn no_limit_is_none() {
        assert_eq!(limits_of(&[("cpu.max", "max 100000\n"), ("memory.max", "max\n")]), (None, None));
        assert_eq!(
            limits_of(&[("cpu.cfs_quota_us", "-1\n"), ("cpu.cfs_period_us", "100000\n")]),
            (None, None)
        );
    }

    #[test]
    fn this_machine_has_something() {
        assert!(cpus() > Cpus(0) && memory() > Size(0));
    }
}
