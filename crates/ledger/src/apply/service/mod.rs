//! Services: starting their processes, hearing of them, and keeping them running.

mod changes;
mod processes;
mod slots;

use std::collections::{BTreeMap, BTreeSet};

use muster_model::{
    JobId, NodeId, Order, Timestamp,
    api::Problem,
    codec::Shared,
    gang::check_host,
    limits,
    service::{Sign, Stage},
};

use self::processes::Opening;
use crate::{
    Blueprint, Deployment, Draft, Effects, Ledger, Node, Plot, Process, Record, TaskId, service::Fate,
};

impl Ledger {
    /// Does nothing unless all of the processes fit, once any victims have gone.
    pub(super) fn deploy(&mut self, deployment: Deployment, effects: &mut Effects) {
        let Deployment { job: id, plots, victims } = &deployment;
        let Some(job) = self.job(*id).filter(|job| job.service.is_some() && job.waits(0)) else { return };
        let is_whole = plots.iter().map(|plot| plot.tasks.len()).sum::<usize>() == job.placeable(0) as usize;
        if plots.is_empty() || !(is_whole || job.started.is_some()) {
            return;
        }
        if victims.is_empty() {
            return drop(self.start_plots(deployment.job, deployment.plots, false, effects));
        }
        let Some(victims) = self.check_victims(victims, crate::Job::may_be_evicted) else { return };
        let placements = deployment.placements();
        if Draft::without(self, &victims, &placements).take_plots(&Blueprint::of(job), plots, true).is_ok() {
            if let Some(service) =
                self.state.jobs.get_mut(&deployment.job).and_then(|job| job.service.as_mut())
            {
                service.promised = deployment.plots;
            }
            self.clear(deployment.job, victims, placements, effects);
        }
    }

    /// Starts what a service was promised, if it still waits and that still fits.
    pub(super) fn deploy_promised(&mut self, id: JobId, effects: &mut Effects) {
        let Some(service) = self.state.jobs.get_mut(&id).and_then(|job| job.service.as_mut()) else { return };
        let plots = std::mem::take(&mut service.promised);
        if self.job(id).is_some_and(|job| job.waits(0)) {
            drop(self.start_plots(id, plots, true, effects));
        }
    }

    fn start_plots(
        &mut self,
        id: JobId,
        plots: Vec<Plot>,
        kept: bool,
        effects: &mut Effects,
    ) -> Result<(), Problem> {
        let job = self.service(id)?;
        let charges = Draft::new(self).take_plots(&Blueprint::of(job), &plots, kept)?;
        let mut by_node = BTreeMap::<_, Vec<_>>::new();
        for (plot, charge) in plots.into_iter().zip(charges) {
            by_node.entry(plot.node).or_default().push(Opening::new(plot.tasks, charge));
        }
        by_node.into_iter().for_each(|(node, openings)| self.open_processes(id, node, openings, effects));
        Ok(())
    }

    fn open_processes(&mut self, id: JobId, node: NodeId, openings: Vec<Opening>, effects: &mut Effects) {
        if let Some(job) = self.job(id).filter(|_| self.indexes.tickets_held.get(&(id, node)) == 0) {
            effects.orders.push((node, Order::Peers(self.peer_news(job, None).into())));
        }
        self.change_node(node, effects, |change| {
            openings.into_iter().for_each(|it| change.open_process(id, it))
        });
    }

    /// Starts a process that has ended again in its place. If it no longer fits there, its tasks wait.
    fn restart(&mut self, id: JobId, ended: Process, since: Timestamp, effects: &mut Effects) {
        let Some((job, service)) = self.job(id).and_then(|job| Some((job, job.service.as_ref()?))) else {
            return;
        };
        let keeps_version =
            ended.fate != Some(Fate::Replaced) && service.other_versions.contains_key(&ended.version);
        let version = if keeps_version { ended.version } else { service.version };
        let staying = ended.members.iter().filter(|member| !member.is_leaving).map(|member| member.task);
        let tasks: Vec<TaskId> = staying.filter(|&task| job.has(task) && job.is_ready(task)).collect();
        let plot = Plot { node: ended.node, tasks };
        let blueprint = Blueprint::of_version(job, &job.recipe_of(version).spec);
        let charges = Draft::new(self).take_plots(&blueprint, std::slice::from_ref(&plot), true);
        if let Some(charge) = charges.ok().and_then(|mut charges| charges.pop()) {
            let opening = Opening::new(plot.tasks, charge).after(ended, since, version);
            self.open_processes(id, plot.node, vec![opening], effects);
        }
    }

    /// Ties up the loose ends of a change to a service.
    pub(super) fn tend(&mut self, id: JobId, effects: &mut Effects) {
        let Some(service) = self.state.jobs.get_mut(&id).and_then(|job| job.service.as_mut()) else { return };
        // Starting a process settles the job too, and that must not see it with the others missing.
        if std::mem::replace(&mut service.loose_ends.is_tending, true) {
            return;
        }
        let (failed_trial, restarts) =
            (service.loose_ends.failed_trial.take(), std::mem::take(&mut service.loose_ends.restarts));
        if let Some(why) = failed_trial {
            self.revise_service(id, |job| job.go_back(&why, &mut effects.orders));
        }
        for (mut ended, since) in restarts {
            if ended.is_on_trial && ended.crashes > 0 {
                (ended.fate, ended.crashes) = (Some(Fate::Replaced), 0);
            }
            self.restart(id, ended, since, effects);
        }
        let Some(job) = self.state.jobs.get_mut(&id) else { return };
        job.roll(&mut effects.orders);
        for environment in job.forget_versions() {
            self.indexes.environments.subtract(environment, 1);
            effects.records.extend(
                (!self.has_environment(&environment)).then_some(Record::PurgeEnvironment(environment)),
            );
        }
        self.spread_news(id, effects);
    }

    fn spread_news(&mut self, id: JobId, effects: &mut Effects) {
        let Some(service) = self.state.jobs.get_mut(&id).and_then(|job| job.service.as_mut()) else { return };
        let done = std::mem::take(&mut service.loose_ends);
        if let Some(job) =
            self.job(id).filter(|job| !job.cancelled && (done.is_resized || !done.moved.is_empty()))
        {
            let news = Shared::from(self.peer_news(job, Some(&done.moved)));
            effects.orders.extend(self.holders(id).map(|(node, _)| (node, Order::Peers(news.clone()))));
        }
    }

    /// What a node that has just connected must know of the services that it runs.
    pub(super) fn peers_for(&self, node: &Node) -> Vec<Order> {
        let jobs = BTreeSet::from_iter(node.processes().map(|(job, ..)| job));
        let news = |id| Some(Order::Peers(self.peer_news(self.job(id)?, None).into()));
        jobs.into_iter().filter_map(news).collect()
    }

    /// A node can speak only of its own processes.
    pub(super) fn hear_processes(&mut self, id: NodeId, signs: Vec<Sign>, effects: &mut Effects) {
        let Some(node) = self.node(id) else { return };
        let jobs = BTreeMap::from_iter(node.processes().map(|(job, ticket, _)| (ticket, job)));
        let (now, mut heard_of) = (self.time(), BTreeSet::new());
        for Sign { ticket, endpoint, mut stage } in signs {
            let is_sound =
                [&endpoint.host].into_iter().chain(&endpoint.host_from_afar).all(|it| check_host(it).is_ok());
            let Some(job) =
                jobs.get(&ticket).and_then(|job| self.state.jobs.get_mut(job)).filter(|_| is_sound)
            else {
                continue;
            };
            if let Stage::Unhealthy(why) = &mut stage {
                why.truncate(why.floor_char_boundary(limits::MESSAGE_BYTES));
            }
            job.hear_process(Sign { ticket, endpoint, stage }, now, &mut effects.orders);
            heard_of.insert(job.id);
        }
        heard_of.into_iter().for_each(|job| self.settle(job, effects));
    }
}
