//! Finds nodes anew for a booking whose times are fixed.

use std::{collections::BTreeMap, ops::Range};

use muster_ledger::{Booking, Class, Displace, Outlook, Slot};
use muster_model::{NodeId, Timestamp};

use super::board::{Board, Square};

#[derive(Debug)]
pub(super) struct Reseating<'a> {
    outlook: &'a Outlook<'a>,
    /// The slots that are over, which stay as they are.
    past: Vec<Slot>,
    parties: Vec<Party<'a>>,
}

/// The tasks of one stage that have one time.
#[derive(Debug)]
struct Party<'a> {
    class: Class,
    /// Their slots until now. There is at least one.
    old: Vec<&'a Slot>,
    /// How many have no node yet, and how many of those are to get none.
    standing: u32,
    left_out: u32,
    seated: BTreeMap<NodeId, Slot>,
}

impl<'a> Reseating<'a> {
    /// Starts with no task seated. `outlook` must leave the booking out.
    pub fn new(outlook: &'a Outlook<'a>, booking: &'a Booking) -> Self {
        let is_over = |slot: &&Slot| booking.recurrence.is_none() && slot.during.end <= outlook.now;
        let mut parties = BTreeMap::<_, Vec<_>>::new();
        for slot in booking.slots.iter().filter(|slot| !is_over(slot)) {
            parties.entry((slot.during.start, slot.stage)).or_default().push(slot);
        }
        let party = |((_, stage), old): ((_, u32), Vec<&'a Slot>)| Party {
            class: Class::of_stage(booking.account, &booking.spec.stages[stage as usize]),
            standing: old.iter().map(|slot| slot.tasks).sum(),
            left_out: 0,
            seated: BTreeMap::new(),
            old,
        };
        let past = booking.slots.iter().filter(is_over).cloned().collect();
        Self { outlook, past, parties: parties.into_iter().map(party).collect() }
    }

    /// Seats only this `part`, rounded up, of the tasks whose time in the first occurrence is `chosen`.
    pub fn scaled(mut self, part: f64, chosen: impl Fn(&Range<Timestamp>) -> bool) -> Self {
        for party in self.parties.iter_mut().filter(|party| chosen(&party.old[0].during)) {
            party.left_out = (f64::from(party.standing) * (1.0 - part) + 1e-9) as u32;
        }
        self
    }

    /// Seats tasks on the nodes that they had, where there is room up to the `horizon`.
    pub fn stay(mut self, displace: Displace, horizon: Timestamp) -> Self {
        let mut board = self.board(displace);
        for party in &mut self.parties {
            for old in party.old.clone() {
                let Some((id, square)) = old.node.and_then(|id| Some((id, board.square_of(id)?))) else {
                    continue;
                };
                let judged = old.during.start..old.during.end.min(horizon);
                let room =
                    if judged.is_empty() { old.tasks } else { board.room_for(square, &party.class, &judged) };
                let back = old.tasks.saturating_sub(party.seated.get(&id).map_or(0, |slot| slot.tasks));
                party.seat(&mut board, square, room.min(back));
            }
        }
        self
    }

    /// Seats tasks wherever there is room.
    pub fn go(mut self, displace: Displace) -> Self {
        let mut board = self.board(displace);
        for party in &mut self.parties {
            for square in board.squares() {
                if party.standing == party.left_out || board.is_exhausted() {
                    break;
                }
                let room = board.room_for(square, &party.class, &party.old[0].during);
                party.seat(&mut board, square, room);
            }
        }
        self
    }

    /// Every slot. Tasks that found no room have one with no node.
    pub fn into_slots(mut self) -> Vec<Slot> {
        for Party { old, standing, seated, .. } in self.parties {
            self.past.extend(seated.into_values());
            self.past.extend((standing > 0).then(|| Slot { node: None, tasks: standing, ..old[0].clone() }));
        }
        self.past
    }

    fn board(&self, displace: Displace) -> Board<'a> {
        let mut board = Board::new(self.outlook, displace, false);
        for (&id, slot) in self.parties.iter().flat_map(|party| &party.seated) {
            board
                .square_of(id)
                .into_iter()
                .for_each(|square| board.hold(square, &slot.during, &slot.each, slot.tasks));
        }
        board
    }
}

impl Party<'_> {
    fn seat(&mut self, board: &mut Board<'_>, square: Square, most: u32) {
        let ((id, node), tasks) = (board.node(square), most.min(self.standing - self.left_out));
        if tasks > 0 {
            let slot = Slot {
                node: Some(id),
                each: node.charge(&self.class.shape).clone(),
                tasks: 0,
                ..self.old[0].clone()
            };
            board.hold(square, &slot.during, &slot.each, tasks);
            self.seated.entry(id).or_insert(slot).tasks += tasks;
            self.standing -= tasks;
        }
    }
}

/// Whether two lists have the same slots, in whatever order.
pub(super) fn are_alike(one: &[Slot], other: &[Slot]) -> bool {
    let sorted = |slots| {
        let mut sorted: Vec<&Slot> = Vec::from_iter(slots);
        sorted.sort_by_key(|slot| (slot.during.start, slot.stage, slot.node));
        sorted
    };
    sorted(one) == sorted(other)
}
