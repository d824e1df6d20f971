//! The facts of a node, in Slurm's terms.

use std::collections::BTreeMap;

use muster_model::{
    Amount, Cpus, GPU, Size,
    api::{NodeState, NodeView},
};

use super::{job::whole_cpus, or_null};
use crate::allocation::{self, GPU_MODEL};

/// Every state that a node is shown in, as its short and its long name.
pub const STATES: [(&str, &str); 6] = [IDLE, MIXED, ALLOCATED, DRAINING, DRAINED, DOWN];
pub const IDLE: (&str, &str) = ("idle", "idle");
pub const MIXED: (&str, &str) = ("mix", "mixed");
pub const ALLOCATED: (&str, &str) = ("alloc", "allocated");
pub const DRAINING: (&str, &str) = ("drng", "draining");
pub const DRAINED: (&str, &str) = ("drain", "drained");
pub const DOWN: (&str, &str) = ("down", "down");

/// How busy it is, whether or not it takes work.
pub fn load(node: &NodeView) -> (&'static str, &'static str) {
    match node.cpus_used {
        Cpus(0) => IDLE,
        used if used < node.cpus => MIXED,
        _ => ALLOCATED,
    }
}

pub fn state(node: &NodeView) -> (&'static str, &'static str) {
    match node.state {
        NodeState::Lost => DOWN,
        NodeState::Ready => load(node),
        _ if node.running > 0 => DRAINING,
        _ => DRAINED,
    }
}

/// Why it takes no work, if it takes none.
pub fn reason(node: &NodeView) -> Option<String> {
    match node.state {
        NodeState::Ready => None,
        NodeState::Lost => Some("Not responding".into()),
        state => Some(node.reason.clone().unwrap_or_else(|| state.as_str().into())),
    }
}

/// Its cpus that are allocated, idle, and neither.
pub fn cpus(node: &NodeView) -> [u64; 3] {
    let used = whole_cpus(node.cpus_used);
    let rest = whole_cpus(node.cpus).saturating_sub(used);
    if node.state == NodeState::Ready { [used, rest, 0] } else { [used, 0, rest] }
}

pub fn megabytes(size: Size) -> String {
    (size.0 / Size::MIB.0).to_string()
}

pub fn free_memory(node: &NodeView) -> String {
    megabytes(Size(node.memory.0.saturating_sub(node.memory_used.0)))
}

/// A feature with a space in it would split a column, and is given as a GPU's model.
pub fn features(node: &NodeView) -> String {
    let features = allocation::features(node).map(|(feature, _)| feature).filter(|it| !it.contains(' '));
    or_null(Some(Vec::from_iter(features).join(",")))
}

/// Some of its named resources, as in `gpu:nvidia_a100:4`.
pub fn gres(node: &NodeView, amounts: &BTreeMap<String, Amount>) -> String {
    let item = |(name, amount): (&String, _)| match node.labels.get(GPU_MODEL).filter(|_| name == GPU) {
        Some(model) => format!("{name}:{}:{amount}", model.to_lowercase().replace(' ', "_")),
        None => format!("{name}:{amount}"),
    };
    or_null(Some(Vec::from_iter(amounts.iter().map(item)).join(",")))
}
