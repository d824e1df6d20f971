//! Applying one entry of the log, and what the leader learns from that.

use muster_ledger::{Command, Effects, Ledger, Record, Reply};
use muster_model::{NodeId, Order, Timestamp, api::Problem};

/// What applying an entry gave, for the leader that proposed it.
#[derive(Debug, Default)]
pub struct Outcome {
    /// For each command, its reply and how many of `orders` it gave.
    pub(crate) replies: Vec<(Result<Reply, Problem>, usize)>,
    pub(crate) orders: Vec<(NodeId, Order)>,
    pub(crate) changed_nodes: Vec<NodeId>,
}

impl Outcome {
    /// Applies an entry's commands, and hands what is for history to `record`.
    pub fn of_applying(
        ledger: &mut Ledger,
        time: Timestamp,
        commands: Vec<Command>,
        mut record: impl FnMut(Record),
    ) -> Self {
        let mut effects = Effects::default();
        let mut replies = Vec::with_capacity(commands.len());
        for command in commands {
            let earlier = effects.orders.len();
            let reply = ledger.apply(time, command, &mut effects);
            replies.push((reply, effects.orders.len() - earlier));
            effects.records.drain(..).for_each(&mut record);
        }
        Self { replies, orders: effects.orders, changed_nodes: effects.changed_nodes }
    }
}
