//! The room that a claim can take without delaying the plans and the seniors before it.

use muster_ledger::{Job, Node, Room, Timeline};
use muster_model::{GroupId, NodeId, Resources, Span, Timestamp};

use super::outlook::earliest_on;
use crate::{
    claim::{Claim, Part},
    rank::{Policy, Tier},
    round::Round,
    turns::Turn,
};

/// Once an overdue claim has had nothing for this long, a task with no limit is taken to have no end.
const DESPERATE: Span = Span::seconds(96 * 3_600);
const FOR_EVER: Span = Span(u64::MAX);

impl<'a> Round<'a> {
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
            if room.free.cpus.0 == 0
                || !claim.is_one_piece() && node.holds(&claim.class.shape, &room).is_err()
            {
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
        let count = if senior.is_one_piece() { needed } else { fits.min(senior.tasks) };
        let (_, amount, timeline) =
            supposed.get_or_insert_with(|| (start, Resources::default(), timeline.clone()));
        amount.add(node.charge(&part.class.shape), count);
        timeline.hold(start..start + length, node.charge(&part.class.shape), count);
    }
    supposed
}
