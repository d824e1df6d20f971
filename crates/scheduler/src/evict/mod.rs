//! Makes room for a claim by stopping other work: to honour a guarantee, or by priority in a queue
//! that asks for that. Nothing is stopped unless the claim then fits.

mod rights;
mod search;
mod service;

use std::collections::{BTreeMap, BTreeSet};

use muster_ledger::{Class, Closure, Command, Eviction, Job, Node, Placement, Room, Victims};
use muster_model::{NodeId, Ticket};

use self::{rights::Rights, search::Search};
use crate::{claim::Part, round::Round, turns::Turn, vacancies::Vacancies};

/// The evictions of one round.
#[derive(Debug, Default)]
pub(crate) struct Evictions<'a> {
    victims: Victims,
    /// What the room is for, with what earlier rounds have promised.
    promised: Option<BTreeMap<NodeId, Vec<(Class, u32)>>>,
    protected: rights::Protected<'a>,
}

/// Proposes an eviction for the claim of `turn`, and returns how many of its tasks that deals with.
pub(crate) fn make_room<'a>(
    round: &mut Round<'a>,
    vacancies: &mut Vacancies,
    turn: &Turn<'a>,
) -> Option<u32> {
    let claim = &turn.claim;
    let mut rights = Rights::of(round, turn)?;
    if !round.effort.allows_survey() || round.evictions.has_served(&round.commands, claim.group.job) {
        return None;
    }
    rights.count_immovable(round);
    if claim.is_service() {
        return service::make_room(round, vacancies, turn, &rights);
    }
    let mut parts = Part::all_of(claim.job, claim.group.number);
    if let ([part], false) = (&mut parts[..], claim.is_one_piece()) {
        let allowed = round.draft.allowance(claim.class.account, &claim.class.shape.request).ok()?;
        part.most = claim.tasks.min(rights.tasks).min(allowed);
    } else {
        // An elastic gang may take room from others only for the members that it cannot do without.
        parts.iter_mut().for_each(|part| part.most = part.fewest);
    }
    let Eviction { victims, placements } = Search::new(round, claim, &rights, &parts).run(&parts)?;
    if victims.is_empty() {
        return None;
    }

    round.note_eviction(vacancies, claim.job, &victims, &placements)?;
    round.commands.push(Command::Evict(Eviction { victims, placements }));
    // The job leaves the line until the room is made.
    Some(claim.tasks)
}

impl Evictions<'_> {
    fn has_served(&self, commands: &[Command], job: muster_model::JobId) -> bool {
        let is_for_it =
            |command: &Command| matches!(command, Command::Evict(it) if it.placements[0].group.job == job);
        !self.victims.is_empty() && commands.iter().any(is_for_it)
    }
}

impl Round<'_> {
    /// Counts the victims as gone, and their room as promised to these placements of `job`.
    fn note_eviction(
        &mut self,
        vacancies: &mut Vacancies,
        job: &Job,
        victims: &Victims,
        placements: &[Placement],
    ) -> Option<()> {
        for &Placement { node: id, group, tasks } in placements {
            let class = job.class(group.number);
            self.draft.charge(class.account, self.ledger.node(id)?.charge(&class.shape), tasks);
            self.evictions.promised.get_or_insert_default().entry(id).or_default().push((class, tasks));
            vacancies.close(id);
            self.touched.push(id);
        }
        victims
            .iter()
            .for_each(|(&id, tickets)| self.evictions.victims.entry(id).or_default().extend(tickets));
        self.effort.note_eviction();
        Some(())
    }

    fn load_promises(&mut self) {
        self.evictions.promised.get_or_insert_with(|| {
            let mut promised = BTreeMap::<_, Vec<_>>::new();
            self.ledger
                .promised()
                .for_each(|(it, class)| promised.entry(it.node).or_default().push((class, it.tasks)));
            promised
        });
    }

    fn is_doomed(&self, node: NodeId, ticket: Ticket) -> bool {
        self.evictions.victims.get(&node).is_some_and(|tickets| tickets.contains(&ticket))
    }

    /// What a node will have free once all evictions have ended and been followed up, and `more` have gone.
    fn room_after(&self, id: NodeId, node: &Node, more: &[&BTreeSet<Ticket>]) -> Room {
        let mut room = node
            .room_without(|ticket| self.is_doomed(id, ticket) || more.iter().any(|it| it.contains(&ticket)));
        let started = self
            .placed
            .get(&id)
            .into_iter()
            .flatten()
            .map(|&(job, group, tasks)| (job.group_spec(group).shape(), tasks));
        let promised = self.evictions.promised.iter().filter_map(|promised| promised.get(&id)).flatten();
        for (shape, tasks) in started.chain(promised.map(|(class, tasks)| (class.shape.clone(), *tasks))) {
            node.take(&shape, tasks.min(node.holds(&shape, &room).unwrap_or(0)), &mut room);
        }
        room
    }
}

fn may_be_cleared(node: &Node) -> bool {
    matches!(node.closure(), None | Some(Closure::Clearing))
}
