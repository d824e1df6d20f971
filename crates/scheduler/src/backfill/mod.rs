//! Plans blocked claims on the timeline, and tells later claims what room that leaves them.
//!
//! A node serves one plan, the best-ranked that wants it, so that waiting work keeps little idle.
//! Beyond that, no claim may delay a *senior*: one of the same owner with a higher priority, or with
//! the same priority and time limit and submitted earlier.

mod outlook;
mod usable;

use std::collections::BTreeMap;

use muster_ledger::{AccountId, Class, Job, Node, Placement, Timeline};
use muster_model::{Digest, GroupId, NodeId, Resources, Timestamp, codec};

pub(crate) use self::outlook::{earliest, room_at, timeline};
use crate::{
    claim::{Claim, Part},
    estimate, gang,
    rank::Policy,
    round::Round,
    service,
    turns::Turn,
    vacancies::Vacancies,
};

/// Claims that one round plans for.
const PLANS: usize = 8;
/// The nodes of each pool that a plan chooses among, beside those that it had, in a thorough round
/// and in a quick one.
const CHOICES: [usize; 2] = [16, 2];

/// The plans of one round. They are made only once a later claim could get in their way.
#[derive(Debug, Default)]
pub(crate) struct Plans {
    timelines: BTreeMap<NodeId, Timeline>,
    served: BTreeMap<NodeId, Plan>,
    /// The blocked claims that want room and not just a higher limit, and have not been considered.
    unconsidered: Vec<usize>,
    tried: usize,
    /// Each account's blocked claims that want room, and whether a plan has room for all of their tasks.
    by_account: BTreeMap<AccountId, Vec<(usize, bool)>>,
    earlier_nodes: BTreeMap<GroupId, Vec<NodeId>>,
    nodes: BTreeMap<GroupId, Vec<NodeId>>,
}

/// What a blocked claim is to have of one node.
#[derive(Debug)]
struct Plan {
    /// The claim, by its place among the blocked.
    claim: usize,
    start: Timestamp,
    amount: Resources,
}

impl Plans {
    pub fn after(earlier_nodes: BTreeMap<GroupId, Vec<NodeId>>) -> Self {
        Self { earlier_nodes, ..Self::default() }
    }

    /// The nodes that each plan is on. A round that made none leaves the last ones standing.
    pub fn into_nodes(self) -> BTreeMap<GroupId, Vec<NodeId>> {
        if self.tried > 0 { self.nodes } else { self.earlier_nodes }
    }
}

impl<'a> Round<'a> {
    /// Notes a claim that could not start: for want of room, or else because of a limit.
    pub fn block(&mut self, turn: Turn<'a>, wants_room: bool) {
        self.plans.unconsidered.extend(wants_room.then_some(self.blocked.len()));
        self.blocked.push(turn);
    }

    /// Makes the plans that the claim whose turn it is must respect.
    pub fn plan_blocked(&mut self, vacancies: &mut Vacancies) {
        for at in std::mem::take(&mut self.plans.unconsidered) {
            let claim = self.blocked[at].claim;
            let may_plan = self.plans.tried < if self.policy == Policy::Easy { 1 } else { PLANS }
                && self.plans.served.len() < vacancies.open_nodes();
            if (may_plan || claim.is_one_piece()) && self.is_hopeless(vacancies, &claim) {
                continue;
            }
            let is_planned = may_plan && self.plan(at, vacancies).is_some_and(|tasks| tasks >= claim.tasks);
            self.plans.by_account.entry(claim.class.account).or_default().push((at, is_planned));
        }
    }

    /// Whether the open nodes could not start a claim even if they held nothing but services.
    pub fn is_hopeless(&self, vacancies: &mut Vacancies, claim: &Claim<'_>) -> bool {
        if claim.is_service() {
            // The verdict holds for what it lacks now.
            let lack = Digest::of(&codec::encode(&(claim.job.id, claim.job.recipe.edition, claim.tasks)));
            let class = Class { gang: Some(lack), ..Class::clone(claim.class) };
            return vacancies.is_hopeless(&class, |_| !service::could_ever_start(self.ledger, claim.job));
        }
        vacancies.is_hopeless(claim.class, |vacancies| {
            !gang::could_ever_start(
                self.ledger,
                vacancies,
                &Part::all_of(claim.job, claim.group.number),
                |_| true,
            )
        })
    }

    /// Plans the next start of a blocked claim, and returns for how many of its tasks.
    fn plan(&mut self, at: usize, vacancies: &Vacancies) -> Option<u32> {
        let (claim, ledger) = (self.blocked[at].claim, self.ledger);
        self.plans.tried += 1;
        let parts = Part::all_of(claim.job, claim.group.number);
        let shunned = crate::allocate::shunned(self, vacancies, &claim);
        // A whole node that is past the queue's limits would be drained for nothing, and for ever.
        let is_within_limits = |id| {
            let queue = ledger.queue(claim.class.account.queue);
            let allows = |node: &Node, part: &Part| {
                queue.allowance(node.charge(&part.class.shape), |_| (0, 0)).is_ok()
            };
            parts.iter().all(|part| !part.class.shape.whole_node)
                || ledger.node(id).is_some_and(|node| parts.iter().any(|part| allows(node, part)))
        };
        let is_free = |id| {
            is_within_limits(id)
                && !self.plans.served.contains_key(&id)
                && !shunned.contains(&id)
                && vacancies.is_open(id)
                && !self.is_booked_against(&claim, id)
        };
        let mut nodes = gang::enough_nodes(
            ledger,
            vacancies,
            &parts,
            CHOICES[usize::from(!self.effort.is_thorough())],
            is_free,
        );
        let earlier =
            self.plans.earlier_nodes.get(&claim.group).into_iter().flatten().filter(|&&id| is_free(id));
        nodes.extend(earlier.filter_map(|&id| Some((id, ledger.node(id)?))));
        nodes.iter().for_each(|(&id, node)| self.open_timeline(id, node));

        let length = claim.length();
        let choices: Vec<_> =
            nodes.iter().map(|(id, &node)| (*id, node, &self.plans.timelines[id])).collect();
        if claim.is_service() {
            let (start, layout) = service::earliest(ledger, claim.job, length, &choices)?;
            self.plans.nodes.insert(claim.group, layout.held.keys().copied().collect());
            for (id, amount) in layout.held {
                self.plans.timelines.get_mut(&id)?.hold(start..start + length, &amount, 1);
                self.plans.served.insert(id, Plan { claim: at, start, amount });
            }
            return Some(claim.tasks);
        }
        let (start, mut placements) = earliest(&parts, length, &choices)?;
        if let ([placement], false) = (&mut placements[..], claim.is_one_piece()) {
            let node = nodes[&placement.node];
            let room = room_at(node, &self.plans.timelines[&placement.node], start, length);
            placement.tasks = node.holds(&claim.class.shape, &room).ok()?.min(claim.tasks);
        }
        for Placement { node: id, group, tasks } in &placements {
            let each = nodes[id].charge(&parts.iter().find(|part| part.group == *group)?.class.shape);
            self.plans.timelines.get_mut(id)?.hold(start..start + length, each, *tasks);
            self.plans
                .served
                .entry(*id)
                .or_insert(Plan { claim: at, start, amount: Resources::default() })
                .amount
                .add(each, *tasks);
        }
        self.plans.nodes.insert(claim.group, placements.iter().map(|placement| placement.node).collect());
        Some(if claim.is_one_piece() { claim.tasks } else { placements.first()?.tasks })
    }

    fn open_timeline(&mut self, id: NodeId, node: &Node) {
        if self.plans.timelines.contains_key(&id) {
            return;
        }
        let mut timeline = timeline(self.ledger, node, self.now);
        self.recalls(id).iter().for_each(|it| timeline.hold(it.during.clone(), &it.amount, 1));
        self.plans.timelines.insert(id, timeline);
        for (job, number, tasks) in self.placed.get(&id).cloned().unwrap_or_default() {
            let placement = Placement { node: id, group: GroupId { job: job.id, number }, tasks };
            self.hold_on_timeline(job, node.charge(&job.group_spec(number).shape()), placement);
        }
    }

    /// Enters tasks that start now, if their node's timeline has been drawn up.
    pub fn hold_on_timeline(
        &mut self,
        job: &Job,
        each: &Resources,
        Placement { node, group, tasks }: Placement,
    ) {
        if let Some(timeline) = self.plans.timelines.get_mut(&node) {
            timeline.hold(
                self.now..estimate::end(self.ledger, job, group.number, self.now, self.now),
                each,
                tasks,
            );
        }
    }
}
