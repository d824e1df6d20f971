//! Plans blocked claims on the timeline, and tells later claims what room that leaves them.
//!
//! A node serves one plan, the best-ranked that wants it, so that waiting work keeps little idle.
//! Beyond that, no claim may delay a *senior*: one of the same owner with a higher priority, or with
//! the same priority and time limit and submitted earlier.

use std::collections::{BTreeMap, BTreeSet};

use muster_ledger::{AccountId, Class, Job, Ledger, Node, Placement, Room, Timeline};
use muster_model::{Digest, GroupId, NodeId, Resources, Span, Timestamp, codec};

use crate::{
    claim::{Claim, Part},
    estimate,
    gang::{self, Spot},
    rank::{Policy, Tier},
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
/// Once an overdue claim has had nothing for this long, a task with no limit is taken to have no end.
const DESPERATE: Span = Span::seconds(96 * 3_600);
const FOR_EVER: Span = Span(u64::MAX);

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

/// What the allocations in the ledger hold on a node, until they are planned to end.
pub(crate) fn timeline(ledger: &Ledger, node: &Node, now: Timestamp) -> Timeline {
    let mut holdings = Vec::new();
    for lane in node.lanes.values() {
        for (first, count) in lane.batches() {
            let (group, since) = (first.group(), first.since);
            let end =
                ledger.job(group.job).map_or(now, |job| estimate::end(ledger, job, group.number, since, now));
            holdings.push((end, &lane.each, count));
        }
    }
    Timeline::of(now, holdings)
}

/// The room that a node is planned to have for all of `length` from `start`.
pub(crate) fn room_at(node: &Node, timeline: &Timeline, start: Timestamp, length: Span) -> Room {
    let mut room = node.room_with(|_| 0);
    room.narrow(&room.free.clone(), &timeline.peak(start, length));
    room
}

/// The earliest time at which `parts` fit for `length` on these nodes, and where.
pub(crate) fn earliest(
    parts: &[Part],
    length: Span,
    nodes: &[(NodeId, &Node, &Timeline)],
) -> Option<(Timestamp, Vec<Placement>)> {
    if let [part] = parts
        && (part.most == 1 || nodes.len() == 1 && part.per_node.is_none())
    {
        let on = |&(id, node, timeline): &(_, &Node, _)| {
            node.admits(&part.class).ok()?;
            let (start, count) = earliest_on(node, timeline, part, part.fewest, length)?;
            Some((start, vec![part.on(id, count.min(part.most))]))
        };
        return nodes.iter().filter_map(on).min_by_key(|&(start, _)| start);
    }
    let at = |start| {
        let spots = nodes.iter().map(|&(id, node, timeline)| Spot {
            id,
            node,
            room: room_at(node, timeline, start, length),
        });
        Some((start, gang::pack(parts, &spots.collect::<Vec<_>>())?))
    };
    // Room only grows with time where nothing is planned. Where something is, this finds a later start.
    let times =
        Vec::from_iter(nodes.iter().flat_map(|(.., timeline)| timeline.changes()).collect::<BTreeSet<_>>());
    at(*times.get(times.partition_point(|&start| at(start).is_none()))?)
}

/// The earliest time at which `count` tasks of `part` fit on a node, and how many fit then.
fn earliest_on(
    node: &Node,
    timeline: &Timeline,
    part: &Part,
    count: u32,
    length: Span,
) -> Option<(Timestamp, u32)> {
    let fits = |start, length| {
        node.holds(&part.class.shape, &room_at(node, timeline, start, length))
            .ok()
            .filter(|&fits| fits >= count)
    };
    timeline
        .changes()
        .find_map(|start| Some((start, fits(start, Span(0)).and_then(|_| fits(start, length))?)))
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
            if (may_plan || claim.is_gang()) && self.is_hopeless(vacancies, &claim) {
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
        let is_free = |id| {
            !self.plans.served.contains_key(&id)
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
        if let ([placement], false) = (&mut placements[..], claim.is_gang()) {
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
        Some(if claim.is_gang() { claim.tasks } else { placements.first()?.tasks })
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

    /// Narrows `room` to what the claim of `turn` is expected to leave before a booking takes it back.
    pub fn keep_recalled(&mut self, turn: &Turn<'a>, (id, node): (NodeId, &Node), room: &mut Room) {
        let end = self.now + turn.claim.expected;
        let starts: Vec<_> =
            self.recalls(id).iter().map(|it| it.during.start).filter(|&it| it < end).collect();
        if starts.is_empty() || turn.rank.tier == Tier::Guaranteed || turn.claim.is_service() {
            return;
        }
        self.open_timeline(id, node);
        for start in starts {
            room.narrow(node.capacity(), &self.plans.timelines[&id].peak(start, Span(0)));
        }
    }

    /// The room on a node that the claim of `turn` can take without delaying those before it.
    pub fn usable(&mut self, turn: &Turn<'a>, id: NodeId, node: &Node) -> Room {
        let mut room = self.draft.room(id, node).clone();
        self.keep_booked((turn.claim.job, turn.claim.group.number), (id, node), &mut room);
        self.keep_recalled(turn, (id, node), &mut room);
        let whole = || node.room_with(|_| 0).free;
        if let Some(plan) = self.plans.served.get(&id) {
            let (planned, timeline) = (&self.blocked[plan.claim], &self.plans.timelines[&id]);
            let length = self.length_beside(turn, planned);
            room.narrow(
                &whole(),
                &self.held_beside(&planned.claim, &plan.amount, (id, node), timeline, length),
            );
            self.wake_for(plan.start);
        }
        let (claim, certain) = (&turn.claim, turn.claim.limit.unwrap_or(FOR_EVER));
        let own = self.plans.by_account.get(&claim.class.account).filter(|_| self.policy == Policy::Fair);
        let unplanned = own
            .into_iter()
            .flatten()
            .filter(|(_, is_planned)| !is_planned)
            .map(|&(at, _)| self.blocked[at].claim);
        let seniors: Vec<_> = unplanned
            .filter(|it| it.is_senior_to(claim.class, claim.limit, claim.group))
            .filter(|it| !it.job.shunned.contains(&id) && !self.is_booked_against(it, id))
            .collect();
        self.effort.spend(own.map_or(0, |own| own.len() / 16));
        for senior in seniors {
            if room.free.cpus.0 == 0 || !claim.is_gang() && node.holds(&claim.class.shape, &room).is_err() {
                break;
            }
            self.effort.spend(2 * node.lanes.len().max(1));
            self.open_timeline(id, node);
            if let Some((start, amount, timeline)) = with_senior(&senior, node, &self.plans.timelines[&id]) {
                room.narrow(&whole(), &self.held_beside(&senior, &amount, (id, node), &timeline, certain));
                self.wake_for(start);
            }
        }
        room
    }

    /// The most that is held on a node in the next `length`, where `planned` is to have `amount`.
    fn held_beside(
        &self,
        planned: &Claim<'_>,
        amount: &Resources,
        (id, node): (NodeId, &Node),
        timeline: &Timeline,
        length: Span,
    ) -> Resources {
        let mut held = timeline.peak(self.now, length);
        if length == FOR_EVER {
            // The timeline only guesses when others with no limit end. Together, all that passed must leave room.
            let has_passed = |job: &Job, number| {
                job.group_spec(number).time.is_none() && GroupId { job: job.id, number } > planned.group
            };
            let mut certain = amount.clone();
            for (lane, (first, count)) in
                node.lanes.values().flat_map(|lane| lane.batches().map(move |it| (lane, it)))
            {
                if self.ledger.job(first.group().job).is_some_and(|job| has_passed(job, first.group().number))
                {
                    certain.add(&lane.each, count);
                }
            }
            for &(job, number, tasks) in self.placed.get(&id).into_iter().flatten() {
                certain
                    .add(&job.group_spec(number).request(), if has_passed(job, number) { tasks } else { 0 });
            }
            held.raise_to(&certain);
        }
        held
    }

    /// A planned start that passes moves later, which may let more work in.
    fn wake_for(&mut self, start: Timestamp) {
        if start > self.now {
            self.wake_by(start);
        }
    }

    /// How long the claim of `turn` is taken to run when that could delay `planned`. A guess will do
    /// for an owner who has used less; otherwise only a time limit counts, if there is one.
    fn length_beside(&self, turn: &Turn<'_>, planned: &Turn<'_>) -> Span {
        let Claim { class, limit, group, expected, .. } = turn.claim;
        let is_pressing = planned.rank.tier <= Tier::Overdue;
        match limit {
            _ if turn.claim.is_service() => turn.claim.length(),
            _ if self.policy == Policy::Easy || planned.claim.is_senior_to(class, limit, group) => {
                limit.unwrap_or(FOR_EVER)
            }
            Some(_) if !is_pressing && turn.standing.usage < planned.standing.usage => expected,
            Some(limit) => limit,
            None if planned.rank.tier == Tier::Guaranteed => FOR_EVER,
            None if is_pressing && planned.standing.age(planned.claim.job) > DESPERATE => FOR_EVER,
            None => expected,
        }
    }

    /// The claim that a node is kept for.
    pub fn plan_on(&self, id: NodeId) -> Option<&Claim<'a>> {
        self.plans.served.get(&id).map(|plan| &self.blocked[plan.claim].claim)
    }
}

/// A node's timeline if a senior that has no plan for all its tasks were to start there as early as
/// it could, with when that is and what it would hold.
fn with_senior(
    senior: &Claim<'_>,
    node: &Node,
    timeline: &Timeline,
) -> Option<(Timestamp, Resources, Timeline)> {
    let length = senior.length();
    let mut supposed: Option<(Timestamp, Resources, Timeline)> = None;
    for part in Part::all_of(senior.job, senior.group.number) {
        let Ok(most) = node.fit_ever(&part.class) else { continue };
        let needed = part.per_node.unwrap_or(part.fewest).min(most);
        let so_far = supposed.as_ref().map_or(timeline, |(.., timeline)| timeline);
        let Some((start, fits)) = earliest_on(node, so_far, &part, needed, length) else { continue };
        let count = if senior.is_gang() { needed } else { fits.min(senior.tasks) };
        let (_, amount, timeline) =
            supposed.get_or_insert_with(|| (start, Resources::default(), timeline.clone()));
        amount.add(node.charge(&part.class.shape), count);
        timeline.hold(start..start + length, node.charge(&part.class.shape), count);
    }
    supposed
}
