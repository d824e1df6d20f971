//! A plan in the making: the slots so far, and the room that they leave.

use std::{collections::BTreeMap, ops::Range};

use muster_ledger::{Scope, Slot, Timeline};
use muster_model::{NodeId, Preference, ReservationSpec, Resources, Timestamp, limits};

use super::{Brief, Demand, walk::Walk};
use crate::booking::board::{Board, Square, times};

/// All times in it are the board's.
#[derive(Debug)]
pub(super) struct Sketch<'a> {
    brief: Brief<'a>,
    board: Board<'a>,
    /// What is booked of the queue and then of the user's part, each with the most that may be.
    bounds: Vec<(Timeline, Resources)>,
    /// The node that each stage was last given. Those before it were full, and mostly are at other times too.
    frontiers: BTreeMap<u32, Square>,
    /// By start, stage and node.
    slots: BTreeMap<(Timestamp, u32, NodeId), Slot>,
}

impl<'a> Sketch<'a> {
    pub fn new(brief: &Brief<'a>) -> Self {
        let Brief { outlook, account, .. } = *brief;
        let board = Board::new(outlook, brief.displace, brief.spec.prefer == Preference::Late);
        let booked = |scope| board.turned(outlook.booked(scope));
        let queue = (booked(Scope::Queue(account.queue)), outlook.ledger.bookable(account.queue));
        let own = brief
            .is_limited
            .then(|| (booked(Scope::Account(account)), outlook.ledger.bookable_by_one(account.queue)));
        Self {
            brief: *brief,
            bounds: [queue].into_iter().chain(own).collect(),
            board,
            frontiers: BTreeMap::new(),
            slots: BTreeMap::new(),
        }
    }

    pub fn is_exhausted(&self) -> bool {
        self.board.is_exhausted() || self.slots.len() > limits::RESERVATION_SLOTS
    }

    /// When the last slot so far ends.
    pub fn end(&self) -> Timestamp {
        self.slots.values().map(|slot| slot.during.end).max().unwrap_or_default()
    }

    /// The part of the queue that an amount is.
    pub fn share_of(&self, amount: &Resources) -> f64 {
        amount.share_of(&self.bounds[0].1)
    }

    /// How heavily the queue is booked during a time: the microseconds for which all of a resource
    /// would be held, summed over the resources.
    pub fn cost(&self, during: Range<Timestamp>) -> u128 {
        let (booked, all) = &self.bounds[0];
        all.iter().map(|(resource, all)| booked.integral(during.clone(), resource) / u128::from(all)).sum()
    }

    /// The most that so many gangs add to that. What whole nodes add depends on the nodes.
    pub fn cost_of(&self, demand: &Demand, gangs: u32) -> Option<u128> {
        let (shape, tasks) = (&demand.class.shape, u128::from(gangs * demand.together));
        let cost = |(resource, all)| {
            let held = u128::from(shape.request.get(resource)) * tasks;
            held.saturating_mul(demand.length.0.into()).div_ceil(u128::from(all))
        };
        let most = self.bounds[0].1.iter().map(cost).fold(0, u128::saturating_add);
        (!shape.whole_node).then_some(most.max(1))
    }

    /// Books as many of `gangs` as fit from `start`, each task on the next node with room, and returns
    /// how many that was.
    pub fn seat(&mut self, demand: &Demand, start: Timestamp, gangs: u32) -> u32 {
        let (during, class) = (start..start + demand.length, &demand.class);
        let mut budget = self.headroom(&during);
        let wanted = gangs.min(times(&class.shape.request, &budget) / demand.together) * demand.together;
        let (mut picks, mut found) = (Vec::new(), 0);
        let frontier = self.frontiers.get(&demand.stage).copied().unwrap_or_default();
        let mut walk = Walk::over(self.board.stretches_from(frontier));
        while found < wanted
            && let Some(square) = walk.next()
        {
            let each = self.board.node(square).1.charge(&class.shape);
            let tasks = self.board.room_for(square, class, &during).min(wanted - found);
            let tasks = if tasks > 0 { tasks.min(times(each, &budget)) } else { continue };
            walk.slow_down();
            budget.subtract(each, tasks);
            found += tasks;
            picks.push((square, each, tasks));
        }
        let (mut left, mut taken) = (found - found % demand.together, Resources::default());
        for (square, each, tasks) in picks {
            let (tasks, (node, _)) = (tasks.min(left), self.board.node(square));
            left -= tasks;
            if tasks > 0 {
                self.frontiers.insert(demand.stage, square);
                self.board.hold(square, &during, each, tasks);
                taken.add(each, tasks);
                let slot = Slot {
                    during: during.clone(),
                    stage: demand.stage,
                    node: Some(node),
                    each: each.clone(),
                    tasks: 0,
                };
                self.slots.entry((start, demand.stage, node)).or_insert(slot).tasks += tasks;
            }
        }
        if !taken.is_empty() {
            self.bounds.iter_mut().for_each(|(booked, _)| booked.book(during.clone(), &taken, 1));
        }
        found / demand.together
    }

    /// No gang fits from `start`. Returns a later start, such that none fits in between either.
    pub fn next_chance(&mut self, demand: &Demand, start: Timestamp) -> Option<Timestamp> {
        let during = start..start + demand.length;
        let next = self.bounds_lift(demand, &during).or_else(|| self.nodes_free(demand, &during))?;
        next.0.checked_next_multiple_of(ReservationSpec::STEP.0).map(Timestamp)
    }

    /// The slots in real time, in order of start.
    pub fn into_slots(self) -> Vec<Slot> {
        let mut slots: Vec<_> = self.slots.into_values().collect();
        if self.brief.spec.prefer == Preference::Late {
            let window = &self.brief.outlook.window;
            let turn = |time| window.start + (window.end - time);
            slots.iter_mut().for_each(|slot| slot.during = turn(slot.during.end)..turn(slot.during.start));
            slots.sort_by_key(|slot| slot.during.start);
        }
        slots
    }

    fn headroom(&self, during: &Range<Timestamp>) -> Resources {
        let left = self
            .bounds
            .iter()
            .map(|(booked, most)| most.clone() - &booked.peak(during.start, during.end - during.start));
        left.reduce(|one, other| one.map(|resource, amount| amount.min(other.get(resource))))
            .unwrap_or_default()
    }

    /// If a bound leaves no room for a gang at some point `during` a time, when the last such step ends.
    fn bounds_lift(&self, demand: &Demand, during: &Range<Timestamp>) -> Option<Timestamp> {
        let lift = |(booked, most): &(Timeline, Resources)| {
            let is_full = |held: &Resources| {
                let needed = |each: u64| each.saturating_mul(demand.together.into());
                demand
                    .class
                    .shape
                    .request
                    .iter()
                    .any(|(it, each)| most.get(it).saturating_sub(held.get(it)) < needed(each))
            };
            booked
                .spans(during.clone())
                .rfind(|(_, held)| is_full(held))
                .map(|(step, _)| booked.next_change(step.start))
        };
        self.bounds.iter().filter_map(lift).max()
    }

    /// When the nodes could first have room for a gang.
    fn nodes_free(&mut self, demand: &Demand, during: &Range<Timestamp>) -> Option<Timestamp> {
        let (mut room, mut gains) = (0u32, Vec::new());
        for square in self.board.squares() {
            room = room.saturating_add(self.board.room_for(square, &demand.class, during));
            gains.extend(self.board.gain(square, &demand.class, during));
        }
        gains.sort_unstable();
        if room >= demand.together {
            // Whole nodes were too large for a bound, which any change may mend.
            let changes = self.bounds.iter().map(|(booked, _)| booked.next_change(during.start));
            return changes.chain(gains.first().map(|&(time, _)| time)).min();
        }
        gains.into_iter().find_map(|(time, more)| {
            room = room.saturating_add(more);
            (room >= demand.together).then_some(time)
        })
    }
}
