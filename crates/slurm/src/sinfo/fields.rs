//! What `sinfo` can show of the nodes on one line.

use muster_model::api::{DEFAULT_QUEUE, NodeView};

use super::Line;
use crate::{
    CLUSTER_NAME,
    report::{
        job::whole_cpus,
        node::{self, ALLOCATED, DRAINING, IDLE, MIXED, megabytes},
        table::{Field, field},
    },
    values::{hostlist, span},
};

/// The fields that are about all of a line's nodes together. Nodes share a line if they agree in all others.
pub const SUMS: &str = "N D C F A";

impl Line {
    /// The first node's value, which the others share.
    fn each(&self, value: impl Fn(&NodeView) -> String) -> String {
        self.nodes.first().map_or_else(|| "n/a".into(), |node| value(node))
    }

    fn state(&self, name: impl Fn(&NodeView) -> &'static str) -> String {
        self.each(|node| format!("{}{}", name(node), if node.connected { "" } else { "*" }))
    }

    fn count(&self, states: &[(&str, &str)]) -> usize {
        self.nodes.iter().filter(|it| states.contains(&node::state(it))).count()
    }

    fn nodes_by_state(&self) -> (usize, usize) {
        (self.count(&[MIXED, ALLOCATED, DRAINING]), self.count(&[IDLE]))
    }

    fn cpus_by_state(&self) -> String {
        let sum = |kind: usize| self.nodes.iter().map(|it| node::cpus(it)[kind]).sum::<u64>();
        format!("{}/{}/{}/{}", sum(0), sum(1), sum(2), sum(0) + sum(1) + sum(2))
    }

    fn cpus(&self) -> String {
        self.each(|node| whole_cpus(node.cpus).to_string())
    }
}

pub const FIELDS: &[Field<Line>] = &[
    field("P partition", "PARTITION", |line| {
        format!("{}{}", line.queue.name, if line.queue.name == DEFAULT_QUEUE { "*" } else { "" })
    }),
    field("R partitionname", "PARTITION", |line| line.queue.name.clone()),
    field("a available", "AVAIL", |_| "up".into()),
    field("l time", "TIMELIMIT", |line| line.queue.max_time.map_or("infinite".into(), span::brief)),
    field("L defaulttime", "DEFAULTTIME", |line| line.queue.max_time.map_or("n/a".into(), span::brief)),
    field("s size", "JOB_SIZE", |_| "1-infinite".into()),
    field("r root", "ROOT", |_| "no".into()),
    field("h oversubscribe", "OVERSUBSCRIBE", |_| "NO".into()),
    field("g groups", "GROUPS", |_| "all".into()),
    field("V cluster", "CLUSTER", |_| CLUSTER_NAME.into()),
    field("N nodelist", "NODELIST", |line| {
        hostlist::fold(&Vec::from_iter(line.nodes.iter().map(|it| &it.name)))
    }),
    field("D nodes", "NODES", |line| line.nodes.len().to_string()),
    field("C cpusstate", "CPUS(A/I/O/T)", Line::cpus_by_state),
    field("A nodeai", "NODES(A/I)", |line| {
        format!("{}/{}", line.nodes_by_state().0, line.nodes_by_state().1)
    }),
    field("F nodeaiot", "NODES(A/I/O/T)", |line| {
        let ((busy, idle), all) = (line.nodes_by_state(), line.nodes.len());
        format!("{busy}/{idle}/{}/{all}", all - busy - idle)
    }),
    field("n nodehost", "HOSTNAMES", |line| line.each(|node| node.name.clone())),
    field("t statecompact", "STATE", |line| line.state(|it| node::state(it).0)),
    field("T statelong", "STATE", |line| line.state(|it| node::state(it).1)),
    field("E reason", "REASON", |line| line.each(|it| node::reason(it).unwrap_or("none".into()))),
    field("u user", "USER", |_| "Unknown".into()),
    field("H timestamp", "TIMESTAMP", |_| "Unknown".into()),
    field("c cpus", "CPUS", Line::cpus),
    // A node offers a number of cpus, which Slurm too shows as sockets when it is told nothing more.
    field("z socketcorethread", "S:C:T", |line| format!("{}:1:1", line.cpus())),
    field("X sockets", "SOCKETS", Line::cpus),
    field("Y cores", "CORES", |_| "1".into()),
    field("Z threads", "THREADS", |_| "1".into()),
    field("O cpusload", "CPU_LOAD", |_| "N/A".into()),
    field("m memory", "MEMORY", |line| line.each(|node| megabytes(node.memory))),
    field("e freemem", "FREE_MEM", |line| line.each(node::free_memory)),
    field("allocmem", "ALLOCMEM", |line| line.each(|node| megabytes(node.memory_used))),
    field("d disk", "TMP_DISK", |_| "0".into()),
    field("w weight", "WEIGHT", |_| "1".into()),
    field("f features", "AVAIL_FEATURES", |line| line.each(node::features)),
    field("b features_act", "ACTIVE_FEATURES", |line| line.each(node::features)),
    field("G gres", "GRES", |line| line.each(|it| node::gres(it, &it.resources))),
    field("gresused", "GRES_USED", |line| line.each(|it| node::gres(it, &it.resources_used))),
    field("v version", "VERSION", |line| line.each(|node| node.version.clone())),
];
