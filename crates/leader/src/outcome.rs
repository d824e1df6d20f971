//! Applying one entry of the log, and what the leader learns from that.

use muster_ledger::{Command, Effects, Ledger, Record, Reply};
use muster_model::{AttemptState, JobId, NodeId, Order, Timestamp, api::Problem};

/// What applying an entry gave, for the leader that proposed it.
#[derive(Debug, Default)]
pub struct Outcome {
    /// For each command, its reply and how many of `orders` it gave.
    pub(crate) replies: Vec<(Result<Reply, Problem>, usize)>,
    pub(crate) orders: Vec<(NodeId, Order)>,
    pub(crate) changed_nodes: Vec<NodeId>,
    /// The attempts that ended, as runs of equal state.
    pub endings: Vec<(AttemptState, u64)>,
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
        let mut endings: Vec<(AttemptState, u64)> = Vec::new();
        let mut replies = Vec::with_capacity(commands.len());
        for command in commands {
            let earlier = effects.orders.len();
            let reply = ledger.apply(time, command, &mut effects);
            replies.push((reply, effects.orders.len() - earlier));
            for made in effects.records.drain(..) {
                if let Record::Attempt(_, attempt) = &made {
                    match endings.last_mut() {
                        Some((state, count)) if *state == attempt.ending.state => *count += 1,
                        _ => endings.push((attempt.ending.state, 1)),
                    }
                }
                record(made);
            }
        }
        Self { replies, orders: effects.orders, changed_nodes: effects.changed_nodes, endings }
    }

    /// The jobs that nodes were given tasks of, with repeats.
    pub fn jobs_granted(&self) -> impl Iterator<Item = JobId> {
        self.orders
            .iter()
            .filter_map(|(_, order)| if let Order::Run(run) = order { Some(run.group.job) } else { None })
    }
}
