//! What this machine has to offer, within the affinity and the cgroups that the agent was started in.

use std::{collections::BTreeMap, fs, path::Path};

use muster_model::{Cpus, Size};
use rustix::thread::CpuSet;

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

/// The cores of the agent's affinity, by NUMA node.
pub fn cores() -> Vec<Vec<u32>> {
    let Ok(set) = rustix::thread::sched_getaffinity(None) else { return Vec::new() };
    let allowed = (0..CpuSet::MAX_CPU).filter(|&core| set.is_set(core)).map(|core| core as u32);
    by_numa_node(allowed, Path::new("/sys/devices/system/cpu"))
}

pub fn memory() -> Size {
    let installed = labelled_number(&get(Path::new("/proc"), "meminfo"), "MemTotal:").unwrap_or(0);
    tightest("memory", memory_limit).into_iter().fold(Size(installed * 1024), Size::min)
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// A core's folder in `cpus` has an entry named after its NUMA node, if the kernel knows of any.
fn by_numa_node(cores: impl Iterator<Item = u32>, cpus: &Path) -> Vec<Vec<u32>> {
    let mut nodes = BTreeMap::<Option<u32>, Vec<_>>::new();
    for core in cores {
        let mut entries = fs::read_dir(cpus.join(format!("cpu{core}"))).into_iter().flatten().flatten();
        let node = entries.find_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok());
        nodes.entry(node).or_default().push(core);
    }
    nodes.into_values().collect()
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
    fn cores_are_grouped_by_numa_node_where_there_are_any() {
        let cpus = tempfile::tempdir().unwrap();
        assert_eq!(by_numa_node(0..2, cpus.path()), [[0, 1]]);
        for core in 0..6 {
            fs::create_dir_all(cpus.path().join(format!("cpu{core}/node{}", core % 2))).unwrap();
        }
        assert_eq!(by_numa_node(1..5, cpus.path()), [[2, 4], [1, 3]]);
    }

    #[test]
    fn this_machine_has_something() {
        assert!(cpus() > Cpus(0) && memory() > Size(0));
    }
}
