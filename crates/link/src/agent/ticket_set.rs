//! A set of tickets, kept as ranges.

use std::collections::BTreeMap;

use muster_model::{Ticket, Tickets};

#[derive(Debug, Default)]
pub(super) struct TicketSet {
    /// The first ticket of each range, and the one after its last. Ranges do not overlap.
    ends: BTreeMap<Ticket, Ticket>,
}

impl TicketSet {
    pub(super) fn insert(&mut self, range: Tickets) {
        for new in self.outside(range) {
            self.ends.insert(new.first, new.end());
        }
    }

    pub(super) fn contains(&self, ticket: Ticket) -> bool {
        self.ends.range(..=ticket).next_back().is_some_and(|(_, &end)| ticket < end)
    }

    pub(super) fn ranges(&self) -> impl Iterator<Item = Tickets> {
        self.ends.iter().filter_map(|(&first, &end)| between(first, end))
    }

    /// The parts of `range` that are in the set, in order.
    pub(super) fn inside(&self, range: Tickets) -> impl Iterator<Item = Tickets> {
        let from = self.ends.range(..=range.first).next_back().map_or(range.first, |(&first, _)| first);
        self.ends
            .range(from..range.end())
            .filter_map(move |(&first, &end)| between(first.max(range.first), end.min(range.end())))
    }

    /// The parts of `range` that are not in the set, in order.
    pub(super) fn outside(&self, range: Tickets) -> Vec<Tickets> {
        let mut parts = Vec::new();
        let mut next = range.first;
        for held in self.inside(range) {
            parts.extend(between(next, held.first));
            next = held.end();
        }
        parts.extend(between(next, range.end()));
        parts
    }
}

impl FromIterator<Tickets> for TicketSet {
    fn from_iter<I: IntoIterator<Item = Tickets>>(ranges: I) -> Self {
        let mut set = Self::default();
        ranges.into_iter().for_each(|range| set.insert(range));
        set
    }
}

/// The tickets from `first` up to `end`, if there are any. Both lie within one [`Tickets`].
pub(super) fn between(first: Ticket, end: Ticket) -> Option<Tickets> {
    (first < end).then(|| Tickets { first, count: (end.0 - first.0) as u32 })
}
