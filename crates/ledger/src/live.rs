//! Attempts that run now, whether each has a process to itself or shares a worker.

use muster_model::{NodeId, Ticket, Tickets, Timestamp};

use crate::{Chosen, Job, Ledger, Packed, TaskId};

/// An attempt that runs now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Live {
    /// Its task.
    pub task: TaskId,
    /// Its number, from 1.
    pub number: u32,
    /// Its node.
    pub node: NodeId,
    /// The ticket of its process.
    pub ticket: Ticket,
    /// When it started.
    pub since: Timestamp,
    /// Where in a worker it runs, if it is packed into one.
    pub packed: Option<Packed>,
}

/// Consecutive tasks that a node holds tickets for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Granted {
    /// The first of them.
    pub task: TaskId,
    /// The number of their attempts.
    pub number: u32,
    /// The node.
    pub node: NodeId,
    /// The tickets.
    pub tickets: Tickets,
    /// Whether it is one task that is known to run. A successor may have started unheard.
    pub is_running: bool,
}

impl Ledger {
    /// Those of a job's `chosen` tasks that nodes hold.
    pub fn granted<'a>(&'a self, job: &'a Job, chosen: &'a Chosen) -> impl Iterator<Item = Granted> + 'a {
        let is_chosen =
            |task: TaskId| chosen.among(task.group, task.position..task.position + 1).next().is_some();
        let running = self.live_attempts(job).filter(move |live| is_chosen(live.task)).map(|live| {
            let Live { task, number, node, ticket, .. } = live;
            Granted { task, number, node, tickets: Tickets::one(ticket), is_running: true }
        });
        let lanes =
            self.holders(job.id).flat_map(|(id, node)| node.lanes.values().map(move |lane| (id, lane)));
        let queued =
            lanes.flat_map(|(id, lane)| lane.open().skip(lane.width() as usize).map(move |held| (id, held)));
        let successors = queued.filter(|(_, held)| held.group.job == job.id).flat_map(move |(node, held)| {
            chosen.among(held.group.number, held.positions()).map(move |run| Granted {
                task: TaskId { group: held.group.number, position: run.start },
                number: held.attempt,
                node,
                tickets: Tickets {
                    first: Ticket(held.tickets.first.0 + u64::from(run.start - held.position)),
                    count: run.len() as u32,
                },
                is_running: false,
            })
        });
        running.chain(successors)
    }

    /// A job's attempts that run now.
    pub fn live_attempts<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = Live> + 'a {
        let alone = self.running(job.id).filter(|_| job.service.is_none()).map(|(node, running)| Live {
            task: TaskId { group: running.group().number, position: running.position() },
            number: running.attempt(),
            node,
            ticket: running.ticket(),
            since: running.since,
            packed: None,
        });
        let members =
            job.processes().filter(|(_, process)| !process.is_resting()).flat_map(|(ticket, process)| {
                process.members.iter().enumerate().map(move |(at, member)| Live {
                    task: member.task,
                    number: member.attempt,
                    node: process.node,
                    ticket,
                    since: process.start,
                    packed: process.packed(at),
                })
            });
        alone.chain(members)
    }
}
