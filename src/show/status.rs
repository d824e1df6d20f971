//! The cluster at a glance.

use muster_model::api::Status;

use super::{
    escaped_lines,
    listing::{fields, table},
    words::tally,
};

/// The page that `muster status` prints.
pub fn page(status: &Status) -> String {
    let Status { nodes, jobs, .. } = status;
    let by_state = [(nodes.ready, "ready"), (nodes.draining, "draining"), (nodes.lost, "lost")];
    let or_none = |counts: String| if counts.is_empty() { "none".into() } else { counts };
    let head = fields(&[
        ("Cluster", status.connection.to_string()),
        ("Authority", status.authority.to_string()),
        ("Nodes", or_none(tally(&by_state.map(|(count, state)| (count.into(), state))))),
        ("Cpus", format!("{} of {} in use", nodes.cpus_used, nodes.cpus)),
        ("Memory", format!("{} of {} in use", nodes.memory_used, nodes.memory)),
        ("Jobs", or_none(tally(&[(jobs.running, "running"), (jobs.pending, "pending")]))),
        ("Tasks", or_none(tally(&[(jobs.tasks_running, "running"), (jobs.tasks_pending, "pending")]))),
        ("Clients", status.clients.count.to_string()),
    ]);
    let warnings: String =
        status.warnings.iter().map(|warning| escaped_lines(format_args!("\nwarning: {warning}"))).collect();
    format!("{head}\n{}{warnings}", table(&status.servers))
}
