//! The scheduler's proposals, and what nodes report of them.

use muster_ledger::{Command, Eviction, Placement};
use muster_model::{
    AttemptState, Ending, GroupId, LaneId, NodeId, Span, Tickets,
    wire::{Finished, Uptime},
};

use super::Stream;

impl Stream {
    pub fn some_group(&mut self) -> GroupId {
        let waiting: Vec<_> = self.ledger.waiting().groups().collect();
        let any = GroupId { job: self.some_job(), number: self.random.u32(..6) };
        self.random.choice(waiting).filter(|_| self.random.u8(..10) > 0).unwrap_or(any)
    }

    /// Placements that often cover a gang.
    fn some_set(&mut self) -> Vec<Placement> {
        let job = self.some_group().job;
        let groups = self.ledger.job(job).map_or(1, |job| job.groups.len() as u32);
        let extra = self.sometimes(3, |random| random.u32(..groups));
        let place = |number| Placement {
            node: self.some_node(),
            group: GroupId { job, number },
            tasks: self.random.u32(1..3),
        };
        (0..groups).chain(extra).map(place).collect()
    }

    pub fn placement(&mut self) -> Command {
        let placement =
            Placement { node: self.some_node(), group: self.some_group(), tasks: self.random.u32(..5) };
        let (node, lane, tickets) = self.some_grant();
        match self.random.u8(..10) {
            0..5 => Command::Place(placement),
            5 => Command::Enqueue(lane, Placement { node, ..placement }),
            6..8 => Command::PlaceAll(self.some_set()),
            _ => {
                let lanes = self.ledger.node(node).into_iter().flat_map(|node| node.lanes.values());
                let running = lanes.flat_map(|lane| lane.running()).map(|running| running.ticket());
                let victims =
                    running.chain(tickets.iter().take(usize::from(self.random.u8(..8) == 0))).collect();
                let placements = vec![Placement { node, tasks: 1, ..placement }];
                Command::Evict(Eviction { victims: [(node, victims)].into(), placements })
            }
        }
    }

    pub fn some_grant(&mut self) -> (NodeId, LaneId, Tickets) {
        let recent = &self.granted[self.granted.len().saturating_sub(8)..];
        let none = (NodeId(1), LaneId(1), Tickets::one(Default::default()));
        let (node, lane, tickets) = self.random.choice(recent).copied().unwrap_or(none);
        (if self.random.u8(..10) == 0 { self.some_node() } else { node }, lane, tickets)
    }

    pub fn report(&mut self) -> Command {
        let (node, _, tickets) = self.some_grant();
        let (mut finished, mut returned) = (Vec::new(), Vec::new());
        for ticket in tickets.iter() {
            let state = match self.random.u8(..24) {
                0..4 => continue,
                4 | 5 => {
                    returned.push(Tickets { first: ticket, count: self.random.u32(..4) });
                    continue;
                }
                6 => AttemptState::Failed,
                7 | 8 => self
                    .random
                    .choice([
                        AttemptState::Lost,
                        AttemptState::Cancelled,
                        AttemptState::Cancelled,
                        AttemptState::TimedOut,
                    ])
                    .unwrap(),
                _ => AttemptState::Succeeded,
            };
            let ending = Ending {
                ran: Span(self.random.u64(..)),
                cpu_time: Span(self.random.u64(..)),
                ..Ending::bare(state)
            };
            finished.push(Finished { ticket, started: Uptime(self.random.u64(..)), ending });
        }
        self.random.shuffle(&mut finished);
        Command::Report { node, clock_offset: self.random.i64(..), finished, returned }
    }
}
