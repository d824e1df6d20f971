//! Gangs: members that start together, find each other, and share one fate.

mod barriers;
mod eviction;
mod examples;
mod fate;
mod faults;
mod output;
mod protocol;
mod start;
mod values;

use std::fs;

use muster_model::api::GangView;

use crate::harness::*;

/// One server with these flags, and a node of `cpus` for each name.
fn cluster_of(flags: &str, nodes: &[&str], cpus: u32) -> Cluster {
    let mut cluster = Cluster::without_nodes(flags);
    nodes.iter().for_each(|name| cluster.add_node(name, &format!("--cpus {cpus}")));
    cluster
}

/// Nodes `a` and `b`, of two cpus each.
fn two_nodes() -> Cluster {
    cluster_of("", &["a", "b"], 2)
}

fn gang_of(job: &Job) -> GangView {
    job.detail().gang.expect("it is a gang")
}

fn stderr_of(job: &Job) -> String {
    job.muster("logs --stderr").succeeds()
}

/// A command that arrives at the default barrier and does not wait, so that a test can tell when it has.
const ARRIVE: &str = "{ muster barrier --timeout 0s 2> /dev/null || true; echo >> arrived; }";

/// Ends a node as a power cut would.
fn kill_node(cluster: &mut Cluster, name: &str) {
    cluster.agent(name).kill();
    let mark = format!("MUSTER_NODE={name}");
    let is_there = |pid: &Pid| {
        let variables = fs::read(pid.path("environ")).unwrap_or_default();
        variables.split(|&byte| byte == 0).any(|variable| variable == mark.as_bytes())
    };
    cluster.sandbox.processes().into_iter().filter(is_there).for_each(|pid| pid.signal(Signal::KILL));
}
