//! Giving a node replicas, after checking the scheduler's proposal again.

use muster_model::Ticket;

use super::tickets::Replica;
use crate::{
    Class, Dispatch, Draft, Effects, Intake, Job, Ledger, Party, Pick, Placement, TaskId, Want,
    trial::{Run, Stage},
};

/// A number as good as random, for one task, from the draw of its command.
fn lot(draw: u64, position: u32) -> u64 {
    let mix = |it: u64, shift: u32, odd: u64| (it ^ (it >> shift)).wrapping_mul(odd);
    let mixed = mix(mix(draw ^ u64::from(position), 30, 0xBF58_476D_1CE4_E5B9), 27, 0x94D0_49BB_1331_11EB);
    mixed ^ (mixed >> 31)
}

impl Ledger {
    /// Grants those of the replicas that are still wanted and still fit.
    pub(super) fn give_out(&mut self, proposal: Dispatch, effects: &mut Effects) {
        let Dispatch { node, group, draw, .. } = proposal;
        let Some(replicas) = self.check_dispatch(&proposal).filter(|replicas| !replicas.is_empty()) else {
            return;
        };
        let one_in = self.track_record(node).checked_one_in();
        let draw = draw.filter(|_| one_in > 1 && self.state.jobs[&group.job].may_trust(group.number));
        if !node.is_host() {
            self.note_service(&replicas[0].class, group);
        }
        self.change_node(node, effects, |change| {
            for replica in replicas {
                let is_drawn = |position| Some(lot(draw?, position).is_multiple_of(one_in.into()));
                change.grant_replica(group, replica, is_drawn);
            }
        });
    }

    fn check_dispatch(&self, Dispatch { node: id, group, pick, .. }: &Dispatch) -> Option<Vec<Replica>> {
        let job = self.job(group.job).filter(|job| (group.number as usize) < job.groups.len())?;
        let node = self.node(*id).filter(|_| job.dispatches(group.number) && job.held.is_none())?;
        let (class, wanted) = wanted(job, group.number, pick);
        let (mut intake, mut draft) = (Intake::of(self, *id, node, self.time()), Draft::new(self));
        let labels = class.terms.iter().flat_map(|terms| &terms.labels);
        let labels = Vec::from_iter(labels.map(|key| node.label(key).cloned().unwrap_or_default()));

        let mut replicas = Vec::new();
        for (position, want, compares) in &wanted {
            let Ok(place) = intake.fit(*group, &class, want) else { continue };
            let class = Class { shape: place.shape.clone(), ..class.clone() };
            if !id.is_host() {
                self.room_for(Placement { node: *id, group: *group, tasks: 1 }, &class, &draft)?;
                draft.take(&class, *id, node, 1);
            }
            intake.take(&place);
            let run = Run {
                number: 0,
                node: *id,
                party: Party::of(*id, node),
                ticket: Ticket(0),
                stage: Stage::Out,
                sent: self.time(),
                due: place.within.map(|within| self.time() + within),
                is_running: false,
                labels: labels.clone(),
                version: place.version.map(|version| version.number),
                compares: *compares,
            };
            replicas.push(Replica { position: *position, class, is_buffered: place.is_buffered, run });
        }
        Some(replicas)
    }
}

/// A task's position unless it is fresh, what it asks, and the results to compare if it is about that.
type Wanted = (Option<u32>, Want, Option<(u32, u32)>);

/// The class of what is picked, and as much of that as is still wanted.
fn wanted(job: &Job, group: u32, pick: &Pick) -> (Class, Vec<Wanted>) {
    let rules = job.group_spec(group).rules();
    let trials = |positions: &Vec<u32>| {
        let positions = std::collections::BTreeSet::from_iter(positions.iter().copied());
        positions
            .into_iter()
            .filter_map(move |position| Some((position, job.trial(TaskId { group, position })?)))
    };
    match pick {
        Pick::Fresh(tasks) => {
            let tasks = job.fresh(group).min(*tasks).min(muster_model::limits::TASKS_PER_HOST);
            (job.class(group), vec![(None, Want::ANY.clone(), None); tasks as usize])
        }
        Pick::Replicas(positions) => {
            let wants =
                trials(positions).filter_map(|(at, trial)| Some((Some(at), trial.want(&rules)?, None)));
            (job.class(group), wants.collect())
        }
        Pick::Comparisons(positions) => {
            let pairs = trials(positions).filter_map(|(at, trial)| Some((at, trial.next_pair(&rules)?)));
            (
                job.comparison_class(group),
                pairs.map(|(at, it)| (Some(at), Want::ANY.clone(), Some(it))).collect(),
            )
        }
    }
}
