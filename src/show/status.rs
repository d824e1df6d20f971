//! The cluster at a glance.

use muster_model::{
    api::{ClientGroup, Clients, Status},
    printable,
};

use super::{
    escaped_lines,
    listing::{fields, table},
    plural,
    words::{commas, in_use, tally},
};

/// The page that `muster status` prints.
pub fn page(status: &Status) -> String {
    let Status { nodes, jobs, .. } = status;
    let by_state = [
        (nodes.ready, "ready"),
        (nodes.draining, "draining"),
        (nodes.quarantined, "quarantined"),
        (nodes.lost, "lost"),
    ];
    let or_none = |counts: String| if counts.is_empty() { "none".into() } else { counts };
    let head = fields(&[
        ("Cluster", status.connection.to_string()),
        ("Authority", status.authority.to_string()),
        ("Servers", resilience(status)),
        ("Nodes", or_none(tally(&by_state.map(|(count, state)| (count.into(), state))))),
        ("Cpus", format!("{} of {} in use", nodes.cpus_used, nodes.cpus)),
        ("Memory", format!("{} of {} in use", nodes.memory_used, nodes.memory)),
        ("Resources", commas(in_use(&nodes.resources_used, &nodes.resources).map(|it| it + " in use"))),
        (
            "Jobs",
            or_none(tally(&[(jobs.running, "running"), (jobs.pending, "pending"), (jobs.held, "held")])),
        ),
        ("Tasks", or_none(tally(&[(jobs.tasks_running, "running"), (jobs.tasks_pending, "pending")]))),
        ("Clients", clients(&status.clients)),
    ]);
    let warnings = status.warnings.iter().cloned().chain(status.clients.by_issue.iter().map(issue));
    let warnings: String =
        warnings.map(|warning| escaped_lines(format_args!("\nwarning: {warning}"))).collect();
    format!("{head}\n{}{warnings}", table(&status.servers))
}

fn resilience(status: &Status) -> String {
    let reachable = status.servers.iter().filter(|server| server.reachable).count();
    let spare =
        if status.may_fail == 0 { "no voter".into() } else { plural(status.may_fail.into(), "voter") };
    format!("{reachable} of {} reachable, in term {}; {spare} may fail", status.servers.len(), status.term)
}

fn clients(clients: &Clients) -> String {
    let counts = |groups: &[ClientGroup]| {
        let counts: Vec<_> =
            groups.iter().map(|group| format!("{} of {}", group.count, printable(&group.name))).collect();
        counts.join(", ")
    };
    format!(
        "{} (by version: {}; by protocol: {})",
        clients.count,
        counts(&clients.by_version),
        counts(&clients.by_protocol)
    )
}

fn issue(group: &ClientGroup) -> String {
    let examples: Vec<_> = group.examples.iter().take(3).map(ToString::to_string).collect();
    format!(
        "{}: {}, such as at {}",
        group.name.replace('_', " "),
        plural(group.count as u64, "client"),
        examples.join(", ")
    )
}
