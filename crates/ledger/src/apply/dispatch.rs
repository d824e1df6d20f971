//! Giving a node replicas, after checking the scheduler's proposal again.

use muster_model::{Binding, GroupId, LaneId, Ticket, Tickets};

use super::tickets::NodeChange;
use crate::{
    Class, Dispatch, Draft, Effects, Intake, Job, Lane, Ledger, Party, Pick, Placement, TaskId, Want,
    account::Shift,
    lane::Held,
    trial::{Run, Stage},
};

/// One replica that fits.
struct Order {
    /// Its task's position, unless it is to be the group's next.
    position: Option<u32>,
    class: Class,
    is_buffered: bool,
    run: Run,
}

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
        let Some(orders) = self.check_dispatch(&proposal).filter(|orders| !orders.is_empty()) else { return };
        let one_in = self.track_record(node).checked_one_in();
        let draw = draw.filter(|_| one_in > 1 && self.state.jobs[&group.job].may_trust(group.number));
        if !node.is_host() {
            self.note_service(&orders[0].class, group);
        }
        self.change_node(node, effects, |change| {
            for order in orders {
                let is_drawn = |position| Some(lot(draw?, position).is_multiple_of(one_in.into()));
                change.grant_replica(group, order, is_drawn);
            }
        });
    }

    fn check_dispatch(&self, Dispatch { node: id, group, pick, .. }: &Dispatch) -> Option<Vec<Order>> {
        let job = self.job(group.job).filter(|job| (group.number as usize) < job.groups.len())?;
        let node = self.node(*id).filter(|_| job.dispatches(group.number) && job.held.is_none())?;
        let (class, wanted) = wanted(job, group.number, pick);
        let (mut intake, mut draft) = (Intake::of(self, *id, node, self.time()), Draft::new(self));
        let labels = class.terms.iter().flat_map(|terms| &terms.labels);
        let labels = Vec::from_iter(labels.map(|key| node.label(key).cloned().unwrap_or_default()));

        let mut orders = Vec::new();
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
            orders.push(Order { position: *position, class, is_buffered: place.is_buffered, run });
        }
        Some(orders)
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

impl NodeChange<'_> {
    /// If the node is trusted, `is_drawn` says whether a task is checked all the same.
    fn grant_replica(&mut self, group: GroupId, order: Order, is_drawn: impl Fn(u32) -> Option<bool>) {
        let Order { position, class, is_buffered, run } = order;
        let (task, earlier) = match position {
            Some(position) => (TaskId { group: group.number, position }, None),
            None => {
                let (task, earlier) = self.job(group.job).open_trial(group.number).expect("it was rechecked");
                (task, Some(earlier))
            }
        };
        let (account, ticket) = (class.account, Ticket(*self.tickets_made + 1));
        let lane = self.lane_for(class, is_buffered);
        self.job(group.job);
        let job = self.jobs.get_mut(&group.job).expect("it was rechecked");
        let attempt = job.revise_trial(task, &mut self.indexes.stock, |trial, _| {
            let is_drawn = earlier.and_then(|_| is_drawn(task.position));
            (trial.is_alone, trial.is_drawn) = (is_drawn.is_some(), is_drawn == Some(true));
            trial.numbered = earlier.unwrap_or(trial.numbered).saturating_add(1);
            trial.runs.push(Run { number: trial.numbered, ticket, ..run });
            trial.numbered
        });
        let allocations = u32::from(!is_buffered);
        self.hand_over(
            lane,
            Held { tickets: Tickets::one(ticket), group, position: task.position, attempt },
            allocations,
        );
        self.widen(lane, group, 1, allocations);
        if self.id.is_host() {
            let donated = &mut self.accounts.entry(account).or_default().donated;
            donated.shift(Shift::Gain(&self.node.lanes[&lane].each, 1), self.now);
        }
    }

    /// A host's lanes are shared by all tasks of one size, and a buffered one joins the shortest queue.
    fn lane_for(&mut self, class: Class, is_buffered: bool) -> LaneId {
        let is_mixed = self.id.is_host() && class.shape.request.cpus.0 > 0;
        let is_shared = |lane: &Lane| {
            let is_alike = if is_mixed { lane.each == class.shape.request } else { lane.class == class };
            is_alike && (is_buffered || lane.binding.is_empty())
        };
        let shared = self.node.lanes.iter().filter(|(_, lane)| is_shared(lane));
        if let Some((&id, _)) = shared.min_by_key(|(_, lane)| lane.queued()) {
            return id;
        }
        let binding = match self.node.binds(&class.shape) {
            true => self.node.take(&class.shape, 1, &mut self.node.room_with(Lane::width)).remove(0),
            false => Binding::default(),
        };
        self.open_lane(class, binding)
    }
}
