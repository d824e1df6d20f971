//! A service as its nodes and its users are told of it.

use std::collections::BTreeSet;

use muster_model::{
    Resources, Scope, Size, Ticket, Timestamp,
    api::{CRASH_LOOP, ServiceView, TaskName},
    service::{Brief, Peer, PeerNews, Stage},
};

use crate::{Job, Lane, Ledger, Phase, Process, TaskId};

impl Job {
    /// A task of a service as users name it.
    pub fn name_of(&self, task: TaskId) -> TaskName {
        TaskName { group: self.group_name(task.group).into(), index: task.position }
    }

    /// How it is doing, if it is a service.
    pub fn service_view(&self) -> Option<ServiceView> {
        let service = self.service.as_ref()?;
        let count =
            |is: &dyn Fn(&Process) -> bool| service.processes.values().filter(|it| is(it)).count() as u32;
        Some(ServiceView {
            version: service.version + 1,
            updating: service.is_updating(),
            update_stopped: service.setback.clone(),
            processes: service.processes.len() as u32,
            steady: count(&|process| process.stage == Stage::Steady),
            outdated: count(&|process| process.version != service.version),
            crash_looping: count(&Process::is_crash_looping),
            restarts: service.restarts,
        })
    }

    /// What is amiss with a service or under way in it, in words.
    pub(crate) fn service_reason(&self) -> Option<String> {
        let view = self.service_view()?;
        let looping = self.processes().find(|(_, process)| process.is_crash_looping()).map(|(_, process)| {
            let (task, others) = (self.name_of(process.members[0].task), view.crash_looping - 1);
            let more = if others > 0 { format!(", and {others} more are looping") } else { String::new() };
            format!(
                "{CRASH_LOOP}: the process of task {task} has ended {} times in a row{more}",
                process.crashes
            )
        });
        let updating = view.updating.then(|| {
            let waits = if self.tally.of(Phase::Ready) > 0 { ", and waits for room" } else { "" };
            let (version, left, all) = (view.version, view.outdated, view.processes);
            format!("it is being updated to version {version}, with {left} of {all} processes to go{waits}")
        });
        [looping, updating, view.update_stopped]
            .into_iter()
            .flatten()
            .reduce(|all, next| format!("{all}; {next}"))
    }

    /// What a node must know to run a process in `lane`.
    pub(crate) fn brief(&self, process: &Process, lane: &Lane, now: Timestamp) -> Brief {
        let spec = &self.recipe_of(process.version).spec;
        let groups = BTreeSet::from_iter(process.members.iter().map(|member| member.task.group));
        let groups = || groups.iter().map(|&group| &spec.groups.0[group as usize].1);
        // It may touch every region that it uses, whoever pays for them.
        let borrowed =
            groups().flat_map(|group| group.regions(Scope::Node)).filter(|it| !process.pays_for.contains(it));
        let borrowed = BTreeSet::from_iter(borrowed.map(|region| (&region.name, region.memory)));
        let memory = borrowed.iter().fold(lane.each.memory.0, |sum, (_, more)| sum.saturating_add(more.0));
        let is_limited = groups().all(|group| group.memory.is_some() || group.takes_whole_node());
        Brief {
            tasks: self.names_in(process),
            slot: process.slot,
            request: Resources { memory: Size(if is_limited { memory } else { 0 }), ..lane.each.clone() },
            time: process.deadline.map(|deadline| deadline - process.start),
            delay: process.start - now,
            port: process.endpoint.as_ref().map(|endpoint| endpoint.port),
            health: groups().next().and_then(|group| spec.health_of(group)).cloned(),
            steady: spec.steady_period(),
        }
    }

    fn names_in(&self, process: &Process) -> Vec<TaskName> {
        process.members.iter().map(|member| self.name_of(member.task)).collect()
    }
}

impl Ledger {
    /// A service's processes whose addresses are known.
    pub fn peers(&self, job: &Job) -> Vec<Peer> {
        job.processes().filter_map(|(_, process)| self.peer(job, process)).collect()
    }

    fn peer(&self, job: &Job, process: &Process) -> Option<Peer> {
        let (endpoint, node) = (process.endpoint.clone()?, self.node(process.node)?.name().into());
        Some(Peer { node, slot: process.slot, endpoint, tasks: job.names_in(process) })
    }

    /// News of these processes of a service, or of all.
    pub(crate) fn peer_news(&self, job: &Job, of: Option<&BTreeSet<Ticket>>) -> PeerNews {
        let news = |ticket| (ticket, job.process(ticket).and_then(|process| self.peer(job, process)));
        let changed = match of {
            Some(tickets) => tickets.iter().copied().map(news).collect(),
            None => {
                job.processes().map(|(ticket, _)| news(ticket)).filter(|(_, peer)| peer.is_some()).collect()
            }
        };
        let sizes = job.recipe.spec.groups.0.iter().map(|(name, group)| (name.clone(), group.tasks()));
        PeerNews { job: job.id, is_whole: of.is_none(), sizes: sizes.collect(), changed }
    }
}
