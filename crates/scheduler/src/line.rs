//! The waiting groups of one class, consumed from the front as a round places them.

use std::collections::{BTreeSet, btree_set};

use muster_ledger::{Ledger, Rank};

/// The group at the front of a line.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Head {
    pub rank: Rank,
    /// How many of its tasks this round has yet to place.
    pub tasks: u32,
}

#[derive(Debug)]
pub(crate) struct Line<'a> {
    ledger: &'a Ledger,
    head: Option<Head>,
    behind: btree_set::Iter<'a, Rank>,
}

impl<'a> Line<'a> {
    pub fn new(ledger: &'a Ledger, ranks: &'a BTreeSet<Rank>) -> Self {
        let mut line = Self { ledger, head: None, behind: ranks.iter() };
        line.advance();
        line
    }

    pub fn head(&self) -> Option<Head> {
        self.head
    }

    /// Takes `tasks` of the head's tasks out of the line.
    pub fn take(&mut self, tasks: u32) {
        match &mut self.head {
            Some(head) if head.tasks > tasks => head.tasks -= tasks,
            _ => self.advance(),
        }
    }

    fn advance(&mut self) {
        self.head = self.behind.next().and_then(|&rank| {
            Some(Head { rank, tasks: self.ledger.job(rank.group.job)?.placeable(rank.group.number) })
        });
    }
}
