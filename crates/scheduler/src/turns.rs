//! Merges the waiting lines into one order, only as far as a round asks for it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap, btree_map},
    iter::Peekable,
    sync::Arc,
};

use muster_ledger::{Class, Draft, Ledger, Line, LineKey};
use muster_model::{GroupId, Timestamp};

use crate::{
    claim::Claim,
    rank::{Policy, Rank, Standing, Tier},
};

/// The lines of one priority that an account opens together, so that one with very many slows no round.
const LINES_AT_ONCE: usize = 512;
/// The same in haste, when no more are opened after those.
const LINES_IN_HASTE: usize = 32;

/// A claim whose turn it is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Turn<'a> {
    pub claim: Claim<'a>,
    pub rank: Rank,
    pub standing: Standing,
    /// The rank of the best claim of any other account.
    pub rival: Option<Rank>,
}

/// What came of a turn.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Outcome {
    /// So many of its tasks are dealt with. Any others get another turn.
    Placed(u32),
    /// Nothing of its class can start, so no later group of that class and line gets a turn.
    Blocked,
    /// It cannot start for a reason of its own.
    PassedOver,
}

#[derive(Debug)]
pub(crate) struct Turns<'a> {
    ledger: &'a Ledger,
    accounts: Vec<AccountLines<'a>>,
    /// Each account that has a claim, but the one whose turn it is.
    next: BinaryHeap<Reverse<(Rank, usize)>>,
    /// Whether one account's turn can change the rank of another, as it can through a queue's share or an
    /// owner's other queues.
    is_entangled: bool,
    current: Option<usize>,
    /// Whether the turns ended where haste kept an account's next lines shut.
    pub is_cut_short: bool,
}

/// One account's lines. Those of a lower priority open once the others are done with, as do those with
/// the longest time limits if there are very many.
#[derive(Debug)]
struct AccountLines<'a> {
    standing: Standing,
    unopened: Peekable<btree_map::Iter<'a, LineKey, Line>>,
    /// The line of its oldest group, which opens first wherever it stands, or it might never.
    eldest: Option<&'a Line>,
    is_hasty: bool,
    cursors: Vec<Cursor<'a>>,
    /// The claim at the front of each open line.
    fronts: BinaryHeap<Reverse<(Rank, usize)>>,
}

/// A place in one line.
#[derive(Debug)]
struct Cursor<'a> {
    front: Claim<'a>,
    /// The classes that have had no turn.
    heads: Peekable<btree_map::Iter<'a, GroupId, Arc<Class>>>,
    /// The next group of each class that has had one and is not blocked.
    resumed: BTreeMap<GroupId, &'a Arc<Class>>,
}

impl<'a> Turns<'a> {
    pub fn new(draft: &Draft<'a>, policy: Policy, now: Timestamp, is_hasty: bool) -> Self {
        let ledger = draft.ledger;
        let at_once = lines_at_once(is_hasty);
        let accounts = ledger.waiting().accounts().map(|(id, lines)| {
            let standing = Standing::of(ledger, id, lines.values().map(Line::groups).sum(), policy, now);
            let eldest = standing.oldest.filter(|_| lines.len() > at_once);
            AccountLines {
                standing,
                unopened: lines.iter().peekable(),
                eldest: eldest
                    .and_then(|group| ledger.waiting().line_of(ledger.job(group.job)?, group.number)),
                is_hasty,
                cursors: Vec::with_capacity(lines.len().min(at_once)),
                fronts: BinaryHeap::with_capacity(lines.len().min(at_once)),
            }
        });
        let mut turns = Self {
            ledger,
            accounts: accounts.collect(),
            next: BinaryHeap::new(),
            is_entangled: ledger.queues().nth(1).is_some(),
            current: None,
            is_cut_short: false,
        };
        (0..turns.accounts.len()).for_each(|account| turns.enter(draft, account));
        turns
    }

    /// The best claim, given what `draft` has placed. Say what came of it before asking again.
    pub fn next(&mut self, draft: &Draft<'a>) -> Option<Turn<'a>> {
        if let Some(account) = self.current.take() {
            self.enter(draft, account);
        }
        loop {
            let Reverse((known, account)) = self.next.pop().filter(|_| !self.is_cut_short)?;
            let lines = &mut self.accounts[account];
            let (claim, own) = lines.best(self.ledger)?;
            let rank = if self.is_entangled { lines.standing.rank(draft, &claim, own) } else { known };
            let rival = self.next.peek().map(|&Reverse((rival, _))| rival);
            if rival.is_none_or(|rival| rank <= rival) {
                let (account, claim, rank) =
                    self.yield_to_evictor(draft, account, &claim, rank).unwrap_or((account, claim, rank));
                let rival = self.next.peek().map(|&Reverse((rival, _))| rival);
                self.current = Some(account);
                return Some(Turn { claim, rank, standing: self.accounts[account].standing, rival });
            }
            self.next.push(Reverse((rank, account)));
        }
    }

    /// Passes a turn to a claim that could evict this one, or it would start only to be stopped.
    fn yield_to_evictor(
        &mut self,
        draft: &Draft<'a>,
        account: usize,
        claim: &Claim<'a>,
        rank: Rank,
    ) -> Option<(usize, Claim<'a>, Rank)> {
        let (queue, priority) = (claim.class.account.queue, claim.class.priority);
        if !self.ledger.queue(queue).evict || rank.tier == Tier::Guaranteed {
            return None;
        }
        let higher = self.next.iter().filter_map(|&Reverse((known, other))| {
            let (theirs, _) = self.accounts[other].best(self.ledger)?;
            let is_higher = theirs.class.account.queue == queue && theirs.class.priority > priority;
            is_higher.then_some((Reverse(theirs.class.priority), known, other))
        });
        let (.., evictor) = higher.min()?;
        let (theirs, own) = self.accounts[evictor].best(self.ledger)?;
        self.next.retain(|&Reverse((_, other))| other != evictor);
        self.next.push(Reverse((rank, account)));
        Some((evictor, theirs, self.accounts[evictor].standing.rank(draft, &theirs, own)))
    }

    pub fn conclude(&mut self, outcome: Outcome) {
        let Some(account) = self.current.map(|account| &mut self.accounts[account]) else { return };
        let Some(Reverse((_, at))) = account.fronts.pop() else { return };
        if let Outcome::Placed(_) = outcome {
            account.standing.note_start(account.cursors[at].front.group);
        }
        if account.cursors[at].advance(self.ledger, outcome).is_some() {
            account.show(self.ledger, at);
        }
    }

    fn enter(&mut self, draft: &Draft<'a>, account: usize) {
        let lines = &mut self.accounts[account];
        let rank = lines.best(self.ledger).map(|(claim, own)| lines.standing.rank(draft, &claim, own));
        self.is_cut_short |= rank.is_none() && lines.unopened.peek().is_some();
        self.next.extend(rank.map(|rank| Reverse((rank, account))));
    }
}

fn lines_at_once(is_hasty: bool) -> usize {
    if is_hasty { LINES_IN_HASTE } else { LINES_AT_ONCE }
}

impl<'a> AccountLines<'a> {
    /// Its best claim, with that claim's own rank.
    fn best(&mut self, ledger: &'a Ledger) -> Option<(Claim<'a>, Rank)> {
        while self.fronts.is_empty() {
            let priority = self.unopened.peek()?.0.priority;
            if self.is_hasty && self.cursors.len() >= LINES_IN_HASTE {
                return None;
            }
            if let Some(eldest) = self.eldest.filter(|_| self.cursors.is_empty()) {
                self.open(ledger, eldest);
            }
            for _ in 0..lines_at_once(self.is_hasty) {
                let Some((_, line)) = self.unopened.next_if(|(key, _)| key.priority == priority) else {
                    break;
                };
                if self.eldest.is_none_or(|eldest| !std::ptr::eq(eldest, line)) {
                    self.open(ledger, line);
                }
            }
        }
        let &Reverse((own, at)) = self.fronts.peek()?;
        Some((self.cursors[at].front, own))
    }

    fn open(&mut self, ledger: &'a Ledger, line: &'a Line) {
        if let Some(cursor) = Cursor::at_front_of(ledger, line) {
            self.cursors.push(cursor);
            self.show(ledger, self.cursors.len() - 1);
        }
    }

    fn show(&mut self, ledger: &Ledger, at: usize) {
        self.fronts.push(Reverse((self.standing.own_rank(ledger, &self.cursors[at].front), at)));
    }
}

impl<'a> Cursor<'a> {
    fn at_front_of(ledger: &'a Ledger, line: &'a Line) -> Option<Self> {
        let mut heads = line.heads().peekable();
        let (&group, class) = heads.next()?;
        Some(Self { front: Claim::of(ledger, line, group, class)?, heads, resumed: BTreeMap::new() })
    }

    /// Moves on to the next claim, if there is one.
    fn advance(&mut self, ledger: &'a Ledger, outcome: Outcome) -> Option<()> {
        let Claim { group, class, line, tasks, .. } = self.front;
        match outcome {
            Outcome::Placed(placed) if placed < tasks => {
                self.front.tasks -= placed;
                return Some(());
            }
            Outcome::Placed(_) | Outcome::PassedOver => {
                self.resumed.extend(line.behind(class, group).map(|next| (next, class)))
            }
            Outcome::Blocked => {}
        }
        let resumed = self.resumed.keys().next().copied();
        let head = self.heads.next_if(|&(&head, _)| resumed.is_none_or(|resumed| head < resumed));
        let (group, class) =
            head.map(|(&group, class)| (group, class)).or_else(|| self.resumed.pop_first())?;
        self.front = Claim::of(ledger, line, group, class)?;
        Some(())
    }
}
