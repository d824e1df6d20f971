//! Assigning and freeing one task, one slot or a whole node. Each checks everything before it changes anything.

use muster_model::{
    JobId, NodeId, Ticket,
    api::{Problem, ProblemCode},
};

use super::processes::Opening;
use crate::{Blueprint, Draft, Effects, Ledger, Load, Node, Plot, SlotChange, TaskId, service::Fate};

fn refuse<T>(node: &Node, fault: impl std::fmt::Display) -> Result<T, Problem> {
    Err(ProblemCode::Conflict.because(format!("node {}: {fault}", node.name())))
}

impl Ledger {
    pub(in crate::apply) fn change_slots(
        &mut self,
        id: NodeId,
        change: SlotChange,
        effects: &mut Effects,
    ) -> Result<(), Problem> {
        match change {
            SlotChange::Assign(slot, job, tasks) => self.assign(id, slot, job, tasks, effects),
            SlotChange::AssignTask(slot, job, task) => self.assign_task(id, slot, job, task, effects),
            SlotChange::Free(slot) => self.free_slot(id, slot, effects),
            SlotChange::FreeTask(job, task) => self.free_task(id, job, task, effects),
            SlotChange::FreeAll => self.known_node(id).map(drop).map(|()| self.free_node(id, effects)),
        }
    }

    fn assign(
        &mut self,
        id: NodeId,
        slot: Option<u32>,
        job: JobId,
        tasks: Vec<TaskId>,
        effects: &mut Effects,
    ) -> Result<(), Problem> {
        let node = self.open_node(id, false)?;
        match slot {
            _ if node.room.slots == 0 => return refuse(node, "no slot is free"),
            Some(slot) if slot >= node.hello.slots => {
                return refuse(node, format!("there is no slot {slot}"));
            }
            Some(slot) if !node.is_free(slot) => return refuse(node, format!("slot {slot} is not free")),
            _ => {}
        }
        let service = self.service(job)?;
        if service.recipe.spec.worker.is_none() {
            return Err(ProblemCode::Invalid.because(format!("job {job} has no workers")));
        }
        let plot = Plot { node: id, tasks };
        let charges =
            Draft::new(self).take_plots(&Blueprint::of(service), std::slice::from_ref(&plot), false)?;
        let mut opening = Opening::new(plot.tasks, charges.into_iter().next().unwrap_or_default());
        opening.slot = slot;
        self.open_processes(job, id, vec![opening], effects);
        Ok(())
    }

    fn assign_task(
        &mut self,
        id: NodeId,
        slot: u32,
        job: JobId,
        task: TaskId,
        effects: &mut Effects,
    ) -> Result<(), Problem> {
        let node = self.open_node(id, false)?;
        let ticket = match node.worker_in(slot) {
            None => return self.assign(id, Some(slot), job, vec![task], effects),
            Some((user, _)) if user != job => {
                return refuse(node, format!("slot {slot} is used by job {user}"));
            }
            Some((_, ticket)) => ticket,
        };
        let service = self.service(job)?;
        let Some(worker) = service.process(ticket).filter(|worker| worker.fate <= Some(Fate::Replaced))
        else {
            return refuse(node, format!("slot {slot} is being freed"));
        };
        let (blueprint, mut load) =
            (Blueprint::of_version(service, &service.recipe_of(worker.version).spec), Load::default());
        worker.members.iter().for_each(|member| blueprint.load(&mut load, member.task.group));
        let charge = blueprint.admit(&mut blueprint.site(id, node, node.room.clone()), &mut load, &[task])?;
        Draft::new(self).check_limits(&blueprint, &charge.amount)?;
        self.change_node(id, effects, |change| change.join_process(job, ticket, task, charge));
        Ok(())
    }

    fn free_slot(&mut self, id: NodeId, slot: u32, effects: &mut Effects) -> Result<(), Problem> {
        let node = self.known_node(id)?;
        match node.worker_in(slot) {
            Some((job, ticket)) => self.remove_process(job, ticket, effects),
            None if slot >= node.hello.slots => return refuse(node, format!("there is no slot {slot}")),
            None => return refuse(node, format!("slot {slot} is already free")),
        }
        Ok(())
    }

    fn free_task(
        &mut self,
        id: NodeId,
        job: JobId,
        task: TaskId,
        effects: &mut Effects,
    ) -> Result<(), Problem> {
        let node = self.known_node(id)?;
        let here = self.job(job).into_iter().flat_map(|job| job.processes()).filter(|(_, it)| it.node == id);
        let mut members = here.flat_map(|(_, process)| &process.members).peekable();
        if members.peek().is_none() {
            return refuse(node, format!("job {job} has nothing here"));
        }
        if !members.any(|member| member.task == task) {
            return refuse(node, "that task is not here");
        }
        drop(members);
        if let Some(service) = self.state.jobs.get_mut(&job).and_then(|job| job.service.as_mut()) {
            service.dismiss(|other| other == task, &mut effects.orders);
        }
        Ok(())
    }

    /// Stops every service's processes on a node, so that their tasks are placed anew.
    pub(in crate::apply) fn free_node(&mut self, id: NodeId, effects: &mut Effects) {
        let processes =
            self.node(id).into_iter().flat_map(Node::processes).map(|(job, ticket, _)| (job, ticket));
        for (job, ticket) in processes.collect::<Vec<_>>() {
            self.remove_process(job, ticket, effects);
        }
    }

    fn remove_process(&mut self, job: JobId, ticket: Ticket, effects: &mut Effects) {
        if let Some(service) = self.state.jobs.get_mut(&job).and_then(|job| job.service.as_mut()) {
            service.doom(ticket, Fate::Removed, &mut effects.orders);
        }
    }
}
