//! The life of every ticket, both in the log and on its machine.

use std::{collections::BTreeMap, fmt};

use muster_ledger::Ledger;
use muster_model::{Assignment, AttemptState, GroupId, GroupSpec, NodeId, Recipe, Ticket, codec::Shared};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TaskId {
    pub group: GroupId,
    pub position: u32,
}

/// What the log says of a ticket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Open,
    /// Closed by its node's report.
    Reported,
    /// Closed by the loss of its node or its journal.
    WrittenOff,
}

/// What has really become of a ticket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Run {
    NotStarted,
    Running,
    Ended(AttemptState),
}

pub struct Life {
    pub ticket: Ticket,
    pub task: TaskId,
    pub attempt: u32,
    pub node: NodeId,
    pub recipe: Shared<Recipe>,
    /// How often its job had been retried when it was granted.
    pub times_retried: usize,
    pub standing: Standing,
    pub run: Run,
    pub result_was_sent: bool,
    /// Its result in history.
    pub recorded: Option<AttemptState>,
}

#[derive(Default)]
pub struct Tickets {
    /// Each task's tickets, oldest first.
    lives: BTreeMap<TaskId, Vec<Life>>,
    tasks: BTreeMap<Ticket, TaskId>,
    open: Vec<(NodeId, Ticket)>,
}

impl Life {
    pub fn spec(&self) -> &GroupSpec {
        &self.recipe.spec.groups.0[self.task.group.number as usize].1
    }

    pub fn is_member(&self) -> bool {
        self.recipe.spec.is_gang()
    }

    pub fn has_spent_a_retry(&self) -> bool {
        matches!(self.recorded, Some(AttemptState::Failed | AttemptState::TimedOut))
    }
}

impl fmt::Debug for Life {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ticket, task, node, standing, run, recorded, .. } = self;
        write!(
            f,
            "ticket {ticket} for {task:?} on node {node} ({standing:?}, {run:?}, recorded {recorded:?})"
        )
    }
}

impl Tickets {
    pub fn grant(&mut self, node: NodeId, assignment: &Assignment, times_retried: usize) {
        let &Assignment { tickets, group, position, attempt, ref recipe, .. } = assignment;
        for (ticket, position) in tickets.iter().zip(position..) {
            let task = TaskId { group, position };
            assert!(self.tasks.insert(ticket, task).is_none(), "ticket {ticket} was granted twice");
            self.open.push((node, ticket));
            self.lives.entry(task).or_default().push(Life {
                ticket,
                task,
                attempt,
                node,
                recipe: recipe.clone(),
                times_retried,
                standing: Standing::Open,
                run: Run::NotStarted,
                result_was_sent: false,
                recorded: None,
            });
        }
    }

    /// Notes which of a node's tickets `ledger` has just closed, and returns them.
    pub fn close(&mut self, id: NodeId, standing: Standing, ledger: &Ledger) -> Vec<Ticket> {
        let is_open = |ticket| ledger.node(id).is_some_and(|node| node.job_of(ticket).is_some());
        let closed = self.open.extract_if(.., |&mut (node, ticket)| node == id && !is_open(ticket));
        let closed = Vec::from_iter(closed.map(|(_, ticket)| ticket));
        closed.iter().for_each(|&ticket| self.get_mut(ticket).standing = standing);
        closed
    }

    pub fn get(&self, ticket: Ticket) -> &Life {
        let lives = self.tasks.get(&ticket).map_or(&[][..], |&task| self.of_task(task));
        lives.iter().find(|life| life.ticket == ticket).expect("a ticket is committed before it is used")
    }

    pub fn get_mut(&mut self, ticket: Ticket) -> &mut Life {
        let task = self.get(ticket).task;
        self.lives.entry(task).or_default().iter_mut().find(|life| life.ticket == ticket).expect("just found")
    }

    pub fn of_task(&self, task: TaskId) -> &[Life] {
        self.lives.get(&task).map_or(&[], Vec::as_slice)
    }

    pub fn of_group(&self, group: GroupId) -> impl Iterator<Item = &Life> {
        let [first, last] = [0, u32::MAX].map(|position| TaskId { group, position });
        self.lives.range(first..=last).flat_map(|(_, lives)| lives)
    }
}
