//! Services: how one is doing, its peers, and the workers on a node.

use muster_model::api::{PeerView, ServiceView, WorkerView};

use super::{
    listing::Row,
    words::{commas, or_dash, plural, tally},
};

impl Row for PeerView {
    const HEADINGS: &[&str] = &["GROUP", "TASK", "NODE", "SLOT", "HOST", "PORT"];

    fn cells(&self) -> Vec<String> {
        let Self { task, node, slot, host, port } = self;
        vec![
            task.group.clone(),
            task.index.to_string(),
            node.clone(),
            or_dash(*slot),
            host.clone(),
            port.to_string(),
        ]
    }
}

impl Row for WorkerView {
    const HEADINGS: &[&str] = &["SLOT", "JOB", "OWNER", "PORT", "CPUS", "MEMORY", "TASKS"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.slot.to_string(),
            self.job.to_string(),
            self.owner.clone(),
            or_dash(self.port),
            self.cpus.to_string(),
            self.memory.to_string(),
            commas(self.tasks.iter().map(|(group, count)| format!("{count} of {group}"))),
        ]
    }
}

/// A line on a service's processes.
pub fn processes(service: &ServiceView) -> String {
    let ServiceView { processes, steady, outdated, crash_looping, restarts, .. } = *service;
    let states = [(steady, "steady"), (outdated, "outdated"), (crash_looping, "in a crash loop")];
    let states = states.map(|(count, state)| (u64::from(count), state));
    let known = states.iter().any(|&(count, _)| count > 0).then(|| format!(" ({})", tally(&states)));
    format!("{processes}{}, after {}", known.unwrap_or_default(), plural(restarts, "restart"))
}
