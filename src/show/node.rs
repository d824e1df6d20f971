//! Nodes: their table, and the page of one.

use muster_model::{
    Resources,
    api::{DeviceView, NodeView},
};

use super::{
    listing::{Row, fields, table},
    plural,
    words::{commas, commas_or_dash, in_use, local_time, pairs, yes_or_no},
};

impl Row for NodeView {
    const HEADINGS: &[&str] = &[
        "NAME",
        "STATE",
        "CONNECTED",
        "TASKS",
        "CPUS",
        "MEMORY",
        "RESOURCES",
        "USERS",
        "VERSION",
        "LABELS",
        "NOTE",
    ];

    fn cells(&self) -> Vec<String> {
        let foreign = self.devices.iter().filter(|it| it.device.foreign).count() as u64;
        let foreign = (foreign > 0).then(|| format!("{} in use outside Muster", plural(foreign, "device")));
        let time_left = self.time_left.map(|left| format!("{left} left"));
        vec![
            self.name.clone(),
            self.state.as_str().into(),
            yes_or_no(self.connected),
            self.running.to_string(),
            format!("{} of {}", self.cpus_used, self.cpus),
            format!("{} of {}", self.memory_used, self.memory),
            commas_or_dash(in_use(&self.resources_used, &self.resources)),
            users(self),
            self.version.clone(),
            commas_or_dash(pairs(&self.labels)),
            quarantine(self).into_iter().chain(foreign).chain(time_left).collect::<Vec<_>>().join("; "),
        ]
    }
}

impl Row for DeviceView {
    const HEADINGS: &[&str] = &["RESOURCE", "DEVICE", "USED", "NOTE"];

    fn cells(&self) -> Vec<String> {
        let note = if self.device.foreign { "in use outside Muster" } else { "" };
        vec![self.device.resource.clone(), self.device.id.clone(), self.used.to_string(), note.into()]
    }
}

/// The page that `muster node show` prints.
pub fn page(node: &NodeView) -> String {
    let head = fields(&[
        ("Node", node.name.clone()),
        ("State", node.state.as_str().into()),
        ("Quarantine", quarantine(node).unwrap_or_default()),
        ("Last fault", node.fault.clone().unwrap_or_default()),
        ("Connected", yes_or_no(node.connected)),
        ("Time left", node.time_left.map(|left| left.to_string()).unwrap_or_default()),
        ("Tasks", node.running.to_string()),
        ("Cpus", format!("{} of {}", node.cpus_used, node.cpus)),
        ("Memory", format!("{} of {}", node.memory_used, node.memory)),
        ("Resources", commas(in_use(&node.resources_used, &node.resources))),
        ("Slots", format!("{} of {}", node.workers.len(), node.slots)),
        ("Free", free(node)),
        ("Rack", node.rack.clone().unwrap_or_default()),
        ("Labels", commas(pairs(&node.labels))),
        ("Users", users(node)),
        ("Version", node.version.clone()),
    ]);
    let devices = (!node.devices.is_empty()).then(|| table(&node.devices));
    let workers = (!node.workers.is_empty()).then(|| table(&node.workers));
    devices.into_iter().chain(workers).fold(head, |page, table| page + "\n" + &table)
}

fn free(node: &NodeView) -> String {
    let all =
        Resources { cpus: node.cpus, memory: node.memory, named: node.resources.clone(), disk: node.disk };
    let used = Resources {
        cpus: node.cpus_used,
        memory: node.memory_used,
        named: node.resources_used.clone(),
        disk: node.disk_used,
    };
    format!(
        "{}; {}",
        all - &used,
        plural(u64::from(node.slots).saturating_sub(node.workers.len() as u64), "slot")
    )
}

fn users(node: &NodeView) -> String {
    if let Some(volunteer) = &node.volunteer {
        return format!("lent by {volunteer}");
    }
    node.users.as_ref().map_or("all".into(), commas)
}

fn quarantine(node: &NodeView) -> Option<String> {
    Some(format!("until {}: {}", local_time(node.quarantined_until?), node.reason.as_ref()?))
}
