//! Finds the cheapest victims that really free what is missing.
//!
//! A victim costs the work that it would lose: what it holds, times how long it has run.

use std::collections::{BTreeMap, BTreeSet};

use muster_ledger::{Eviction, Lane, Node, Placement, Room, Victims};
use muster_model::{JobId, LaneId, NodeId, Resources, Shape, Ticket};

use super::{may_be_cleared, rights::Rights};
use crate::{
    claim::{Claim, Part},
    round::Round,
};

#[derive(Debug)]
pub(super) struct Search<'r, 'a> {
    pub round: &'r Round<'a>,
    rights: &'r Rights<'a>,
    /// The job that room is made for, and its group that may stay longest.
    claimant: (&'a muster_ledger::Job, u32),
    /// What the tasks that it has found room for will hold.
    charged: Resources,
    /// The nodes that could take any part, with what may be stopped on each, cheapest first.
    pub nodes: BTreeMap<NodeId, (&'a Node, Vec<Candidate>)>,
    victims: Victims,
    taken: BTreeMap<NodeId, Vec<(Shape, u32)>>,
}

/// An attempt that may be stopped, or the members that a gang or a service has on one node.
#[derive(Clone, Debug)]
pub(super) struct Candidate {
    pub cost: u64,
    pub tickets: BTreeSet<Ticket>,
    pub gang: Option<JobId>,
    /// The lane of a lone attempt. Those of one lane free the same.
    lane: Option<LaneId>,
}

/// The cost of the next step on a node, and its victims by their place among the node's candidates.
type Step = (u64, Vec<usize>);

impl<'r, 'a> Search<'r, 'a> {
    pub fn new(round: &'r mut Round<'a>, claim: &Claim<'a>, rights: &'r Rights<'a>, parts: &[Part]) -> Self {
        round.load_promises();
        let (ledger, protected) = (round.ledger, rights.protected(round));
        let able =
            |node: &Node| may_be_cleared(node) && parts.iter().any(|part| node.fit_ever(&part.class).is_ok());
        let mut gang_costs = BTreeMap::new();
        let mut nodes = BTreeMap::new();
        for (id, node) in ledger.nodes().filter(|(_, node)| able(node)) {
            if round.promises.wants(id) || round.is_booked_against(claim, id) {
                continue;
            }
            let mut candidates = BTreeMap::<_, Candidate>::new();
            let booked = round.booked_on(id, node);
            for ((&lane_id, lane), running) in
                node.lanes.iter().flat_map(|lane| lane.1.running().map(move |it| (lane, it)))
            {
                let (ticket, Some(job)) = (running.ticket(), ledger.job(running.group().job)) else {
                    continue;
                };
                if rights.reach(lane, job, running)
                    && !protected.contains(&ticket)
                    && !booked.contains(&ticket)
                    && !round.is_doomed(id, ticket)
                {
                    let gang = job.is_one_piece().then_some(job.id);
                    let cost = match gang {
                        // It is stopping already, and loses nothing.
                        _ if job.stop_reason().is_some() => 0,
                        Some(gang) => *gang_costs.entry(gang).or_insert_with(|| cost_of_gang(round, gang)),
                        None => cost(round, lane, running.since),
                    };
                    let lane = gang.is_none().then_some(lane_id);
                    let candidate = Candidate { cost, tickets: BTreeSet::new(), gang, lane };
                    candidates.entry(gang.ok_or(ticket)).or_insert(candidate).tickets.insert(ticket);
                }
            }
            // Of two that cost the same, the one that started later goes first.
            let mut candidates: Vec<_> = candidates.into_values().collect();
            candidates.sort_by_key(|it| (it.cost, std::cmp::Reverse(it.tickets.first().copied())));
            round.effort.spend(1 + candidates.len());
            nodes.insert(id, (node, candidates));
        }
        let job = claim.job;
        let groups = parts.iter().map(|part| part.group.number);
        let longest = groups.max_by_key(|&group| job.gone_by(group, round.now)).unwrap_or(claim.group.number);
        Self {
            round,
            rights,
            claimant: (claim.job, longest),
            charged: Resources::default(),
            nodes,
            victims: Victims::new(),
            taken: BTreeMap::new(),
        }
    }

    /// Makes room for as many tasks of each part as it can, or for none if that is too few.
    pub fn run(mut self, parts: &[Part]) -> Option<Eviction> {
        let mut placements = Vec::new();
        for part in parts {
            let placed = self.place(part);
            (placed.values().sum::<u32>() >= part.fewest).then_some(())?;
            placements.extend(placed.into_iter().map(|(node, tasks)| Placement {
                node,
                group: part.group,
                tasks,
            }));
        }
        Some(Eviction { victims: self.victims, placements })
    }

    /// Takes one step after another, each on the node where it costs least.
    fn place(&mut self, part: &Part) -> BTreeMap<NodeId, u32> {
        let (mut placed, mut left, stride) = (BTreeMap::new(), part.most, part.per_node.unwrap_or(1));
        let price = |search: &Self, id| Some((search.step(id, part, stride)?.0, id));
        let mut prices: BTreeSet<_> = self.nodes.keys().filter_map(|&id| price(self, id)).collect();
        while let Some((quoted, id)) = prices.pop_first().filter(|_| left >= stride) {
            let is_done_here = part.per_node.is_some() && placed.contains_key(&id);
            let Some((cost, chosen)) = self.step(id, part, stride).filter(|_| !is_done_here) else {
                continue;
            };
            if cost > quoted {
                prices.insert((cost, id));
                continue;
            }
            // A whole node is charged in full, so one may be too large where the next is not.
            let mut charged = self.charged.clone();
            charged.add(self.nodes[&id].0.charge(&part.class.shape), stride);
            if !self.rights.cover(self.round, &charged) {
                continue;
            }
            self.charged = charged;
            let cheapened = self.doom(id, &chosen);
            self.taken.entry(id).or_default().push((part.class.shape.clone(), stride));
            *placed.entry(id).or_default() += stride;
            left -= stride;
            prices.extend(cheapened.into_iter().filter_map(|id| price(self, id)));
        }
        placed
    }

    /// Makes victims of a node's candidates, and returns the nodes on which that frees room.
    fn doom(&mut self, id: NodeId, chosen: &[usize]) -> BTreeSet<NodeId> {
        let mut freed = BTreeSet::from([id]);
        for &at in chosen {
            let Candidate { tickets, gang, .. } = &self.nodes[&id].1[at];
            self.victims.entry(id).or_default().extend(tickets);
            for (node, member) in gang.iter().flat_map(|&gang| self.round.ledger.running(gang)) {
                self.victims.entry(node).or_default().insert(member.ticket());
                freed.insert(node);
            }
        }
        freed
    }

    fn room(&self, id: NodeId, node: &Node, without: impl Iterator<Item = usize>) -> Room {
        let gone = without.flat_map(|at| &self.nodes[&id].1[at].tickets).copied().collect();
        let mut room = self.round.room_after(
            id,
            node,
            &Vec::from_iter(self.victims.get(&id).into_iter().chain([&gone])),
        );
        self.round.draft.keep_booked(self.claimant, (id, node), self.round.now, &mut room);
        for (shape, tasks) in self.taken.get(&id).into_iter().flatten() {
            node.take(shape, *tasks, &mut room);
        }
        room
    }

    /// The cheapest way to fit `stride` more tasks of `part` on a node.
    fn step(&self, id: NodeId, part: &Part, stride: u32) -> Option<Step> {
        let (node, candidates) = self.nodes.get(&id).filter(|(node, _)| node.admits(&part.class).is_ok())?;
        let fits = |chosen: &[usize]| {
            let room = self.room(id, node, chosen.iter().copied());
            node.holds(&part.class.shape, &room).is_ok_and(|count| count >= stride)
        };
        let is_left = |at: &usize| {
            self.victims.get(&id).is_none_or(|doomed| doomed.is_disjoint(&candidates[*at].tickets))
        };
        let left: Vec<_> = (0..candidates.len()).filter(is_left).collect();
        // The cheapest few that suffice, and then without any of them that was only a bystander.
        let needed = (0..=left.len()).collect::<Vec<_>>().partition_point(|&count| !fits(&left[..count]));
        let mut chosen = left.get(..needed)?.to_vec();
        // What proves true of one attempt is true of the rest of its lane, which may be thousands.
        let kind = |at: usize| candidates[at].lane.ok_or(at);
        let mut indispensable = BTreeSet::new();
        for at in (0..chosen.len()).rev() {
            if indispensable.contains(&kind(chosen[at])) {
                continue;
            }
            let spared = chosen.remove(at);
            if !fits(&chosen) {
                chosen.insert(at, spared);
                indispensable.insert(kind(spared));
            }
        }
        let cost = chosen.iter().fold(0, |sum: u64, &at| sum.saturating_add(candidates[at].cost));
        let cheaper = left.iter().take_while(|&&at| chosen.len() > 1 && candidates[at].cost <= cost);
        let mut tried = BTreeSet::new();
        let mut alone = cheaper.filter(|&&at| tried.insert(kind(at)));
        Some(alone.find(|&&at| fits(&[at])).map_or((cost, chosen), |&at| (candidates[at].cost, vec![at])))
    }
}

fn cost(round: &Round<'_>, lane: &Lane, since: muster_model::Timestamp) -> u64 {
    // Even one that has only just started has a start to lose.
    (lane.each.share_of(round.ledger.capacity()) * ((round.now - since).as_seconds() + 1.0) * 1e9) as u64 + 1
}

fn cost_of_gang(round: &Round<'_>, gang: JobId) -> u64 {
    let lanes = BTreeSet::from_iter(round.ledger.running(gang).map(|(node, _)| node));
    let lanes = lanes.into_iter().filter_map(|id| round.ledger.node(id)).flat_map(|node| node.lanes.values());
    let members = lanes.flat_map(|lane| lane.running().map(move |member| (lane, member)));
    let own = members.filter(|(_, member)| member.group().job == gang);
    own.fold(0, |sum, (lane, member)| cost(round, lane, member.since).saturating_add(sum))
}
