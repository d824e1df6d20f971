//! What a node offers, and that no more than that is ever in use.

use muster_model::{Cpus, Size};

use crate::harness::*;

/// Runs a job with `flags`, and asserts that `expected` of its tasks ran at once and never more.
#[track_caller]
fn assert_most_at_once(cluster: &Cluster, flags: &str, expected: usize) {
    let gate = cluster.gate();
    cluster.write("load", "");
    let job = cluster.submit(flags, &format!("echo 1 >> load; {gate}; sleep 0.01; echo -1 >> load"));
    cluster.until_lines("load", expected);
    gate.open();
    job.succeeds();
    let levels = cluster.lines("load").into_iter().scan(0, |level: &mut usize, step| {
        *level = level.strict_add_signed(step.parse().unwrap());
        Some(*level)
    });
    assert_eq!(levels.max(), Some(expected));
}

#[test]
fn cpus_are_filled_and_never_oversold() {
    let cluster = Cluster::with_node("--cpus 3");
    assert_most_at_once(&cluster, "--count 12", 3);
    assert_most_at_once(&cluster, "--count 12 --cpus 2", 1);
    assert_most_at_once(&cluster, "--count 12 --cpus 0.5", 6);
}

#[test]
fn memory_is_filled_and_never_oversold() {
    assert_most_at_once(&Cluster::with_node("--cpus 8 --memory 1G"), "--count 12 --memory 400M", 2);
}

#[test]
fn an_arrays_cap_holds_across_nodes() {
    let mut cluster = Cluster::with_node("--cpus 2");
    cluster.add_node("b", "--cpus 2");
    assert_most_at_once(&cluster, "--array 1-12%3", 3);
}

#[test]
fn a_task_too_large_for_every_node_says_so_and_waits_for_a_larger_one() {
    let mut cluster = Cluster::with_node("--cpus 2");
    let job = cluster.submit("--cpus 4", "true");
    assert_contains(
        job.detail().groups[0].unfit.as_ref().unwrap(),
        "at most 2 cpus in all, and a task needs 4 cpus",
    );
    cluster.submit("", "true").succeeds();
    cluster.add_node("large", "--cpus 4");
    assert_eq!(job.succeeds().only_attempt().node, "large");
}

#[test]
fn a_node_offers_only_the_cpus_of_its_affinity_and_the_memory_it_has() {
    let mut cluster = Cluster::without_nodes("");
    let cpu = rustix::thread::sched_getcpu().to_string();
    let launcher = cluster.sandbox.launcher().under(["taskset", "--cpu-list", &cpu]);
    cluster.add_node_by(launcher, &cluster.invite("agent"), "a", "");
    let node = &cluster.nodes()[0];
    let system = rustix::system::sysinfo();
    assert_eq!(node.cpus, Cpus::ONE);
    assert!(Size::MIB < node.memory && node.memory.0 <= system.totalram * u64::from(system.mem_unit));
}

#[test]
fn a_node_offers_only_the_cpus_of_its_cgroup() {
    let name = format!("muster-test-quota-{}", std::process::id());
    let Some(cgroup) = Cgroup::with_half_a_cpu(name.as_ref()) else {
        return skip("a cgroup with the cpu controller");
    };
    let mut cluster = Cluster::without_nodes("");
    let launcher = cluster.sandbox.launcher().under(cgroup.entrance());
    cluster.add_node_by(launcher, &cluster.invite("agent"), "a", "");
    assert_eq!(cluster.nodes()[0].cpus, "0.5".parse().unwrap());
}
