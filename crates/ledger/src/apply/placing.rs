//! The scheduler's proposals, checked again: for some tasks, for a whole set, or for successors.

use std::{borrow::Cow, collections::BTreeMap};

use muster_model::{GroupId, LaneId, Ticket};

use crate::{Berth, Class, Dispatch, Draft, Effects, Ledger, Node, Pick, Placement, Scope};

impl Ledger {
    /// Places as many of the tasks as still fit.
    pub(super) fn place(&mut self, proposal: Placement, effects: &mut Effects) {
        let Some((class, node, wanted)) = self.parties(proposal).filter(|(class, ..)| class.gang.is_none())
        else {
            return;
        };
        let fits = node.is_open().then(|| self.room_for(proposal, &class, &Draft::new(self))).flatten();
        let tasks = fits.unwrap_or(0).min(wanted);
        if tasks > 0 {
            self.allocate(class, Placement { tasks, ..proposal }, effects);
        }
    }

    /// Places all of the tasks or none. Room that was `promised` to them may be on nodes being cleared.
    pub(super) fn place_all(
        &mut self,
        mut placements: Vec<Placement>,
        promised: bool,
        effects: &mut Effects,
    ) {
        // A gang's ranks follow its groups.
        placements.sort_by_key(|placement| placement.group);
        let Some(classes) = self.check_all(&placements, &mut Draft::new(self), promised) else { return };
        let first_ticket = Ticket(self.state.tickets_made + 1);
        if let Some(job) = self.state.jobs.get_mut(&placements[0].group.job) {
            let berth = |it: &Placement| Berth { group: it.group.number, node: it.node, members: it.tasks };
            job.embark(placements.iter().map(berth).collect(), first_ticket, &mut effects.orders);
        }
        for (class, placement) in classes.into_iter().zip(placements) {
            self.allocate(class, placement, effects);
        }
    }

    /// The class of each placement, if they are of one job and all fit on `draft` together.
    pub(super) fn check_all(
        &self,
        placements: &[Placement],
        draft: &mut Draft<'_>,
        promised: bool,
    ) -> Option<Vec<Class>> {
        let job = self.job(placements.first()?.group.job).filter(|job| job.service.is_none())?;
        let mut counts = BTreeMap::<GroupId, u32>::new();
        let check = |&placement: &Placement| {
            let (class, node, _) = self.parties(placement).filter(|_| placement.group.job == job.id)?;
            let count = counts.entry(placement.group).or_default();
            *count = count
                .checked_add(placement.tasks)
                .filter(|&all| all <= job.placeable(placement.group.number))?;
            let is_open = node.is_open() || (promised && node.closure() == Some(crate::Closure::Clearing));
            (is_open && placement.tasks <= self.room_for(placement, &class, draft)?).then_some(())?;
            draft.take(&class, placement.node, node, placement.tasks);
            Some(class)
        };
        let classes = placements.iter().map(check).collect::<Option<_>>()?;
        let has_enough = |number| {
            let placed = counts.get(&GroupId { job: job.id, number });
            placed.is_some_and(|&placed| placed >= job.group_spec(number).fewest_members())
        };
        (job.gang.is_none() || (0..job.groups.len() as u32).all(has_enough)).then_some(classes)
    }

    /// How many tasks the node of a placement has room for, within the limits and beside what is booked.
    pub(super) fn room_for(
        &self,
        Placement { node: id, group, .. }: Placement,
        class: &Class,
        draft: &Draft<'_>,
    ) -> Option<u32> {
        let (job, node) = (self.job(group.job)?, self.node(id).filter(|node| node.admits(class).is_ok())?);
        let mut room = Cow::Borrowed(draft.room(id, node));
        if let Some(booking) = self.seated_in(job, id) {
            if !job.may_be_evicted(group.number) {
                let stay = self.time()..job.gone_by(group.number, self.time());
                let (barred, drafted) =
                    (self.barred(booking, (id, node), stay), node.room.free.clone() - &room.free);
                room.to_mut().narrow(node.capacity(), &(barred + &drafted));
            }
            return node.holds(&class.shape, &room).ok();
        }
        if self.calendar().has(Scope::Node(id)) {
            draft.keep_booked((job, group.number), (id, node), self.time(), room.to_mut());
        }
        let allowed = draft.allowance(class.account, node.charge(&class.shape)).ok()?;
        Some(node.holds(&class.shape, &room).ok()?.min(allowed))
    }

    /// Queues as many of the tasks behind a lane as still wait.
    pub(super) fn enqueue(&mut self, lane: LaneId, proposal: Placement, effects: &mut Effects) {
        let Some((class, node, tasks)) = self.parties(proposal) else { return };
        let is_its_lane =
            node.lanes.get(&lane).is_some_and(|lane| lane.class == class && !lane.is_being_cleared());
        if is_its_lane
            && class.queueable
            && node.fit_ever(&class).is_ok()
            && node.is_open()
            && !node.is_overfull()
        {
            self.note_service(&class, proposal.group);
            self.change_node(proposal.node, effects, |change| change.grant(lane, proposal.group, tasks, 0));
        }
    }

    /// The class and the node of a proposal, and how many of its tasks wait, if any do.
    fn parties(&self, proposal: Placement) -> Option<(Class, &Node, u32)> {
        let (job, node) = (self.job(proposal.group.job)?, self.node(proposal.node)?);
        let tasks = proposal.tasks.min(job.placeable(proposal.group.number));
        (tasks > 0).then(|| (job.class(proposal.group.number), node, tasks))
    }

    fn allocate(&mut self, class: Class, Placement { node, group, tasks }: Placement, effects: &mut Effects) {
        if class.terms.is_some() {
            return self.give_out(Dispatch { node, group, pick: Pick::Fresh(tasks), draw: None }, effects);
        }
        self.note_service(&class, group);
        self.change_node(node, effects, |change| change.allocate(class, group, tasks));
    }

    pub(super) fn note_service(&mut self, class: &Class, group: GroupId) {
        if self.waiting().oldest(class.account) == Some(group) {
            self.state.accounts.entry(class.account).or_default().served = self.state.time;
        }
    }
}
