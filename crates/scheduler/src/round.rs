//! The ledger as it will be once this round's proposals are applied.

use std::collections::BTreeMap;

use muster_ledger::{Class, Command, Ledger, Node, Placement};
use muster_model::{Cpus, LaneId, NodeId, Resources, UserId};

use crate::line::{Head, Line};

/// Bounds the size of one log entry. What is left waits for the next round, which follows at once.
const COMMANDS_PER_ROUND: usize = 16_384;

#[derive(Debug)]
pub(crate) struct Round<'a> {
    pub ledger: &'a Ledger,
    lines: BTreeMap<Class, Line<'a>>,
    /// What this round has allocated on each node.
    claimed: BTreeMap<NodeId, Resources>,
    /// Thousandths of cpus that this round has allocated to each user.
    gained: BTreeMap<UserId, u64>,
    commands: Vec<Command>,
}

impl<'a> Round<'a> {
    pub fn new(ledger: &'a Ledger) -> Self {
        let lines =
            ledger.waiting().iter().map(|(&class, ranks)| (class, Line::new(ledger, ranks))).collect();
        Self { ledger, lines, claimed: BTreeMap::new(), gained: BTreeMap::new(), commands: Vec::new() }
    }

    pub fn into_commands(self) -> Vec<Command> {
        self.commands
    }

    pub fn is_full(&self) -> bool {
        self.commands.len() >= COMMANDS_PER_ROUND
    }

    /// The next group of `class` with tasks to place.
    pub fn head(&self, class: &Class) -> Option<Head> {
        self.lines.get(class)?.head()
    }

    /// Each class that still has tasks to place, by owner.
    pub fn heads(&self) -> impl Iterator<Item = (Class, Head)> {
        self.lines.iter().filter_map(|(&class, line)| Some((class, line.head()?)))
    }

    pub fn cpus_held_by(&self, user: UserId) -> Cpus {
        Cpus(self.ledger.cpus_held_by(user).0 + self.gained.get(&user).unwrap_or(&0))
    }

    /// How many more tasks of `class` fit on a node now.
    pub fn room_for(&self, class: &Class, id: NodeId, node: &Node) -> Option<u32> {
        node.fit(class, node.free().minus(self.claimed.get(&id).copied().unwrap_or_default())).ok()
    }

    /// Proposes the next `tasks` of `class` for a node, with new `allocations` for that many of them.
    pub fn place(&mut self, class: &Class, node: NodeId, tasks: u32, allocations: u32) {
        let Some((head, line)) = self.lines.get_mut(class).and_then(|line| Some((line.head()?, line))) else {
            return;
        };
        line.take(tasks);
        let amount = class.request.times(allocations);
        let claimed = self.claimed.entry(node).or_default();
        *claimed = claimed.plus(amount);
        *self.gained.entry(class.owner).or_default() += amount.cpus.0;
        match self.commands.last_mut() {
            Some(Command::Place(last)) if (last.node, last.group) == (node, head.rank.group) => {
                last.tasks += tasks;
                last.allocations += allocations;
            }
            _ => self.commands.push(Command::Place(Placement {
                node,
                group: head.rank.group,
                tasks,
                allocations,
            })),
        }
    }

    pub fn recall(&mut self, node: NodeId, lane: LaneId) {
        self.commands.push(Command::Recall(node, lane));
    }
}
