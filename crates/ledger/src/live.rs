//! Attempts that run now, whether each has a process to itself or shares a worker.

use muster_model::{NodeId, Ticket, Timestamp};

use crate::{Job, Ledger, Packed, TaskId};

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

impl Ledger {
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
