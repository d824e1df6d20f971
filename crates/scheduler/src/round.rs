//! What one round has decided so far.

use std::collections::{BTreeMap, BTreeSet};

use muster_ledger::{Class, Command, Draft, Job, Ledger, Node, Placement};
use muster_model::{GroupId, JobId, NodeId, Timestamp};

use crate::{backfill::Plans, booking::Promises, evict::Evictions, pace::Effort, rank::Policy, turns::Turn};

/// Few enough that their jobs are still in the cache when the ledger checks them. What is left
/// waits for the next round, which follows at once.
const COMMANDS_PER_ROUND: usize = 1_024;

#[derive(Debug)]
pub(crate) struct Round<'a> {
    pub ledger: &'a Ledger,
    pub now: Timestamp,
    pub policy: Policy,
    /// The ledger with this round's allocations.
    pub draft: Draft<'a>,
    /// The same allocations by node: their job, their group's number and how many.
    pub placed: BTreeMap<NodeId, Vec<(&'a Job, u32, u32)>>,
    /// The claims that found no room, best first.
    pub blocked: Vec<Turn<'a>>,
    /// The gangs among them that the open nodes could never start.
    pub hopeless: BTreeSet<GroupId>,
    /// The services among them whose search ran out of budget.
    pub undecided: BTreeSet<JobId>,
    pub plans: Plans,
    pub promises: Promises,
    pub evictions: Evictions<'a>,
    /// What is left to give out of the dispatched classes that have been looked at.
    pub trays: BTreeMap<&'a Class, crate::dispatch::Tray<'a>>,
    pub dice: crate::dispatch::Dice,
    pub effort: Effort,
    pub commands: Vec<Command>,
    /// Nodes whose vacancies this round has changed.
    pub touched: Vec<NodeId>,
    /// When time alone may change a decision.
    pub wake_at: Option<Timestamp>,
}

impl<'a> Round<'a> {
    pub fn new(
        ledger: &'a Ledger,
        now: Timestamp,
        policy: Policy,
        effort: Effort,
        planned: BTreeMap<GroupId, Vec<NodeId>>,
    ) -> Self {
        let mut draft = Draft::new(ledger);
        for (placement, class) in ledger.promised() {
            let each =
                ledger.node(placement.node).map_or(&class.shape.request, |node| node.charge(&class.shape));
            draft.charge(class.account, each, placement.tasks);
        }
        Self {
            ledger,
            now,
            policy,
            draft,
            placed: BTreeMap::new(),
            blocked: Vec::new(),
            hopeless: BTreeSet::new(),
            undecided: BTreeSet::new(),
            plans: Plans::after(planned),
            promises: Promises::default(),
            evictions: Evictions::default(),
            trays: BTreeMap::new(),
            dice: Default::default(),
            effort,
            commands: Vec::new(),
            touched: Vec::new(),
            wake_at: None,
        }
    }

    pub fn is_full(&self) -> bool {
        self.commands.len() >= COMMANDS_PER_ROUND
    }

    pub fn wake_by(&mut self, time: Timestamp) {
        self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
    }

    /// Counts the tasks of `placement` as running. The caller proposes it.
    pub fn allocate(&mut self, job: &'a Job, class: &Class, node: &Node, placement: Placement) {
        let Placement { node: id, group, tasks } = placement;
        self.draft.take(class, id, node, tasks);
        self.placed.entry(id).or_default().push((job, group.number, tasks));
        self.hold_on_timeline(job, node.charge(&class.shape), placement);
        self.effort.note_placement();
        self.touched.push(id);
    }

    /// Proposes a placement, as part of the last if it can be.
    pub fn propose(&mut self, placement: Placement) {
        match self.commands.last_mut() {
            Some(Command::Place(last)) if (last.node, last.group) == (placement.node, placement.group) => {
                last.tasks += placement.tasks;
            }
            _ => self.commands.push(Command::Place(placement)),
        }
    }
}
