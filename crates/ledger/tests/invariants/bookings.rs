//! Commands about bookings.

use fastrand::Rng;
use muster_ledger::{Command, Move, Proposal, Recurrence, Slot, Standing};
use muster_model::{NodeId, ReservationId, ReservationSpec, Span, Stage, UserId};

use super::Stream;

pub fn some_reservation(random: &mut Rng) -> ReservationId {
    ReservationId::of([random.u8(..3); 6])
}

impl Stream {
    fn proposal(&mut self) -> Proposal {
        let (id, planned, second) =
            (some_reservation(&mut self.random), self.ledger.time(), Span::seconds(1));
        let stage = Stage { count: Some(self.random.u32(..3)), duration: second, ..Stage::default() };
        let mut spec = ReservationSpec {
            deadline: planned + Span::seconds(2),
            repeat: self.sometimes(3, |random| Span::seconds(random.u64(..3))),
            users: Vec::from_iter(self.sometimes(2, |_| "other".into())),
            ..ReservationSpec::default()
        };
        let (start, each) = (spec.window(planned).start, stage.shape().request);
        let slot = Slot {
            during: start..start + second,
            stage: self.random.u32(..9) / 8,
            node: Some(self.some_node()),
            each,
            tasks: stage.tasks(),
        };
        let shifts = Vec::from_iter(self.sometimes(4, |random| (random.u64(..3), random.i32(-2..2))));
        let recurrence = spec.repeat.map(|period| Recurrence { start, period, shifts });
        spec.stages.push(stage);
        let replaces = self.ledger.booking(&id).ok().map(|old| old.accepted);
        Proposal {
            id,
            by: UserId(self.random.u32(..3) / 2),
            spec,
            replaces,
            planned,
            slots: vec![slot],
            recurrence,
        }
    }

    pub fn change_of_bookings(&mut self) -> Command {
        let proposal = self.proposal();
        let (id, old) = (proposal.id.clone(), self.ledger.booking(&proposal.id).ok().cloned());
        match (self.random.u8(..12), old) {
            (0, _) => Command::Unbook(id),
            (1, Some(old)) => {
                Command::Relabel(id, ReservationSpec { users: proposal.spec.users, ..old.spec }.into())
            }
            (2 | 3, Some(old)) => {
                let node = self.sometimes(2, |random| NodeId(random.u32(..5)));
                let slots = if self.random.bool() { old.slots } else { proposal.slots };
                let slots = slots.into_iter().map(|slot| Slot { node, ..slot }).collect();
                let standing =
                    self.sometimes(2, |_| Standing::Suspended(String::new())).unwrap_or(Standing::Whole);
                Command::Rearrange {
                    accepted: self.ledger.bookings_accepted(),
                    moves: vec![Move { id, slots, standing }],
                }
            }
            (4, _) => {
                let (node, _, tickets) = self.some_grant();
                let victims = [(node, [tickets.first].into())].into();
                Command::Reclaim { job: self.some_job(), victims, overstayed: self.random.bool() }
            }
            (5..9, _) => Command::Tick,
            _ => Command::Book(proposal.into()),
        }
    }
}
