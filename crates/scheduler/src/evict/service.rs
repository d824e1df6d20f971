//! Makes room for a service: the cheapest victims with which it fits, less those that turn out to be bystanders.

use std::collections::BTreeMap;

use muster_ledger::{Command, Deployment, Load, Plot, Victims};
use muster_model::{JobId, NodeId};

use super::{rights::Rights, search::Search};
use crate::{claim::Part, gang::Spot, round::Round, service::Demand, turns::Turn, vacancies::Vacancies};

pub(super) fn make_room<'a>(
    round: &mut Round<'a>,
    vacancies: &mut Vacancies,
    turn: &Turn<'a>,
    rights: &Rights<'a>,
) -> Option<u32> {
    let job = turn.claim.job;
    // A search that ran out of budget has not shown that room is short.
    if round.undecided.contains(&job.id) {
        return None;
    }
    let demand = Demand::of(round.ledger, job);
    let search = Search::new(round, &turn.claim, rights, &Part::all_of(job, 0));
    let mut chosen = search.cheapest_first(job.id);
    let lay_out = |chosen: &[Victims]| demand.lay_out(&search.spots_without(&union(chosen)), true).ok();
    lay_out(&chosen)?;
    let counts = Vec::from_iter(0..chosen.len());
    chosen.truncate(counts.partition_point(|&count| lay_out(&chosen[..count]).is_none()));
    let layout = lay_out(&chosen)?;
    let (total, victims) = (layout.total(), search.without_bystanders(&demand, &layout.plots, &chosen));
    if victims.is_empty() || !rights.cover(round, &total) {
        return None;
    }
    let deployment = Deployment { job: job.id, plots: layout.plots, victims };
    round.note_eviction(vacancies, job, &deployment.victims, &deployment.placements())?;
    round.commands.push(Command::Deploy(deployment));
    Some(turn.claim.tasks)
}

fn union(all: &[Victims]) -> Victims {
    let mut union = Victims::new();
    all.iter().flatten().for_each(|(&id, tickets)| union.entry(id).or_default().extend(tickets));
    union
}

impl<'a> Search<'_, 'a> {
    /// What may be stopped for `service`. A gang or another service is one entry.
    fn cheapest_first(&self, service: JobId) -> Vec<Victims> {
        let mut entries = BTreeMap::new();
        for (&id, (_, candidates)) in &self.nodes {
            for candidate in candidates.iter().filter(|it| it.gang != Some(service)) {
                let key =
                    (candidate.cost, candidate.gang.ok_or(std::cmp::Reverse(candidate.tickets.first())));
                entries.entry(key).or_insert_with(|| {
                    let mut victims = Victims::from([(id, candidate.tickets.clone())]);
                    for (node, member) in
                        candidate.gang.iter().flat_map(|&job| self.round.ledger.running(job))
                    {
                        victims.entry(node).or_default().insert(member.ticket());
                    }
                    victims
                });
            }
        }
        entries.into_values().collect()
    }

    fn spot_without(&self, id: NodeId, victims: &Victims) -> Option<Spot<'a>> {
        let &(node, _) = self.nodes.get(&id)?;
        Some(Spot { id, node, room: self.round.room_after(id, node, victims.get(&id).as_slice()) })
    }

    fn spots_without(&self, victims: &Victims) -> Vec<Spot<'a>> {
        self.nodes.keys().filter_map(|&id| self.spot_without(id, victims)).collect()
    }

    /// Spares, dearest first, each of the `chosen` that the plots fit beside.
    fn without_bystanders(&self, demand: &Demand<'a>, plots: &[Plot], chosen: &[Victims]) -> Victims {
        let mut by_node = BTreeMap::<_, Vec<_>>::new();
        plots.iter().for_each(|plot| by_node.entry(plot.node).or_default().push(plot));
        let mut victims = union(chosen);
        for entry in chosen.iter().rev() {
            entry
                .iter()
                .for_each(|(&id, spared)| victims.entry(id).or_default().retain(|it| !spared.contains(it)));
            let still_fits = |id| {
                let plots = by_node.get(id);
                plots.is_none_or(|plots| {
                    self.spot_without(*id, &victims).is_some_and(|spot| fit(demand, spot, plots))
                })
            };
            if !entry.keys().all(still_fits) {
                entry.iter().for_each(|(&id, needed)| victims.entry(id).or_default().extend(needed));
            }
        }
        victims.retain(|_, tickets| !tickets.is_empty());
        victims
    }
}

fn fit<'a>(
    Demand { blueprint, .. }: &Demand<'a>,
    Spot { id, node, room }: Spot<'a>,
    plots: &[&Plot],
) -> bool {
    let mut site = blueprint.site(id, node, room);
    plots.iter().all(|plot| {
        let mut load = Load::default();
        plot.tasks.iter().all(|task| {
            blueprint
                .fit(&site, &load, task.group)
                .map(|()| blueprint.add(&mut site, &mut load, task.group))
                .is_ok()
        })
    })
}
