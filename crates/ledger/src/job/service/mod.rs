//! What a service has beyond its groups, and how its tasks enter and leave processes.

mod telling;
mod versions;

use std::collections::{BTreeMap, BTreeSet};

use minicbor::{Decode, Encode};
use muster_model::{
    AttemptState, Ending, NodeId, Order, Recipe, Ticket, Tickets, Timestamp,
    api::State,
    codec::Shared,
    limits,
    service::{Sign, Stage},
};

use super::{Attempt, Cause, Job, Phase};
use crate::{Member, Plot, Process, TaskId, service::Fate};

type Orders = Vec<(NodeId, Order)>;

/// What a service has beyond its groups.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Service {
    #[n(0)]
    pub(crate) processes: BTreeMap<Ticket, Process>,
    /// The version of the job's recipe, from 0.
    #[n(1)]
    pub(crate) version: u32,
    #[n(2)]
    latest_version: u32,
    /// The other versions that a process runs, or that may be gone back to.
    #[n(3)]
    pub(crate) other_versions: BTreeMap<u32, Shared<Recipe>>,
    /// While an update is on trial, the version to go back to.
    #[n(4)]
    fallback: Option<u32>,
    /// Why the last update was stopped.
    #[n(5)]
    setback: Option<String>,
    #[n(6)]
    restarts: u64,
    /// What is to start once the evictions for it have ended.
    #[n(7)]
    pub(crate) promised: Vec<Plot>,
    /// What the command being applied has left to do. Empty between commands.
    #[cbor(skip)]
    pub(crate) loose_ends: LooseEnds,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct LooseEnds {
    /// Processes that have ended and are to start again in their places, with when they got those.
    pub restarts: Vec<(Process, Timestamp)>,
    /// Why the update on trial must stop.
    pub failed_trial: Option<String>,
    /// Processes whose address has come or gone.
    pub moved: BTreeSet<Ticket>,
    pub is_resized: bool,
    /// Whether they are being tied up.
    pub is_tending: bool,
}

impl Service {
    /// Has a process stopped, unless a weightier fate awaits it already.
    pub(crate) fn doom(&mut self, ticket: Ticket, fate: Fate, orders: &mut Orders) {
        let Some(process) = self.processes.get_mut(&ticket) else { return };
        if process.fate.is_none() {
            orders.push((process.node, Order::Stop(vec![Tickets::one(ticket)], fate.reason())));
        }
        process.fate = process.fate.max(Some(fate));
    }

    /// Takes the tasks that `leave` out of their processes.
    pub(crate) fn dismiss(&mut self, leaves: impl Fn(TaskId) -> bool, orders: &mut Orders) {
        let mut fates = Vec::new();
        for (&ticket, process) in &mut self.processes {
            process.members.iter_mut().for_each(|member| member.is_leaving |= leaves(member.task));
            match process.members.iter().filter(|member| member.is_leaving).count() {
                0 => {}
                all if all == process.members.len() => fates.push((ticket, Fate::Removed)),
                _ => fates.push((ticket, Fate::Replaced)),
            }
        }
        fates.into_iter().for_each(|(ticket, fate)| self.doom(ticket, fate, orders));
    }

    /// An evicted service waits again only once all of it has gone.
    pub(super) fn is_being_evicted(&self) -> bool {
        self.processes.values().next().is_some_and(|process| process.fate == Some(Fate::Evicted))
    }
}

impl Job {
    /// A service's processes.
    pub fn processes(&self) -> impl Iterator<Item = (Ticket, &Process)> {
        self.service.iter().flat_map(|service| &service.processes).map(|(&ticket, process)| (ticket, process))
    }

    /// One of them.
    pub fn process(&self, ticket: Ticket) -> Option<&Process> {
        self.service.as_ref()?.processes.get(&ticket)
    }

    /// A group's tasks that wait for a node.
    pub fn ready_tasks(&self, group: u32) -> impl Iterator<Item = TaskId> {
        let runs =
            self.groups[group as usize].runs(0..u32::MAX).filter(|(_, task)| task.phase == Phase::Ready);
        runs.flat_map(|(run, _)| run).map(move |position| TaskId { group, position })
    }

    /// Whether a task has had an attempt.
    pub fn has_run(&self, task: TaskId) -> bool {
        self.groups[task.group as usize].tasks.get(task.position).attempts > 0
    }

    pub(crate) fn has(&self, task: TaskId) -> bool {
        (task.group as usize) < self.groups.len() && task.position < self.group_spec(task.group).tasks()
    }

    pub(crate) fn is_ready(&self, task: TaskId) -> bool {
        self.groups[task.group as usize].tasks.get(task.position).phase == Phase::Ready
    }

    /// A service that has been scaled to nothing has not finished.
    pub(super) fn service_state(&self) -> State {
        let is_over = self.tally.unfinished() == 0;
        match self.started {
            _ if is_over && (self.cancelled || self.let_down_by.is_some()) => State::Cancelled,
            _ if is_over && self.tally.of(Phase::Failed) > 0 => State::Failed,
            Some(_) => State::Running,
            None => State::Pending,
        }
    }

    /// Grants a ready task.
    pub(crate) fn enlist(&mut self, task: TaskId) -> Member {
        let state = self.groups[task.group as usize].tasks.get(task.position);
        self.set(task.group, task.position..task.position + 1, state.to(Phase::Granted));
        Member { task, attempt: state.attempts + 1, is_leaving: false }
    }

    /// Adds a process, whose tasks have been enlisted.
    pub(crate) fn begin_process(&mut self, ticket: Ticket, process: Process, now: Timestamp) {
        if !process.is_resting() {
            process.members.iter().for_each(|member| self.occupy(member.task.group, now));
        }
        if let Some(service) = &mut self.service {
            service.loose_ends.moved.extend(process.endpoint.is_some().then_some(ticket));
            service.processes.insert(ticket, process);
        }
    }

    /// Takes in what a node says of one of its processes.
    pub(crate) fn hear_process(
        &mut self,
        Sign { ticket, endpoint, stage }: Sign,
        now: Timestamp,
        orders: &mut Orders,
    ) {
        let Some(service) = &mut self.service else { return };
        let Some(process) = service.processes.get_mut(&ticket) else { return };
        if process.endpoint.as_ref() != Some(&endpoint) {
            process.endpoint = Some(endpoint);
            service.loose_ends.moved.insert(ticket);
        }
        let awoken =
            if process.is_resting() && stage > Stage::Waiting { process.members.clone() } else { Vec::new() };
        if stage > process.stage {
            process.stage = stage;
        }
        if matches!(process.stage, Stage::Unhealthy(_)) {
            service.doom(ticket, Fate::Unhealthy, orders);
        }
        awoken.into_iter().for_each(|member| self.occupy(member.task.group, now));
    }

    /// Removes a process, and returns it with its tasks' attempts if it had an `ending`. If it is to start
    /// again in the place that it has held `since` then, that is left as a loose end.
    pub(crate) fn end_process(
        &mut self,
        ticket: Ticket,
        since: Timestamp,
        ending: Option<(Timestamp, Ending)>,
    ) -> Option<(Process, Vec<(u32, Attempt)>)> {
        let process = self.service.as_mut()?.processes.remove(&ticket)?;
        let ending =
            ending.filter(|(_, ending)| !(process.is_resting() && ending.state == AttemptState::Lost));
        let ending = ending.map(|(started, ending)| (started, explained(&process, ending)));
        let mut attempts = Vec::new();
        for (at, &Member { task, attempt: number, .. }) in process.members.iter().enumerate() {
            if !process.is_resting() {
                self.vacate(task.group);
            }
            self.let_go(task, ending.as_ref().map(|(_, ending)| ending.state));
            attempts.extend(ending.clone().map(|(started, ending)| {
                let (position, node, packed) = (task.position, process.node, process.packed(at));
                (task.group, Attempt { position, number, node, started, ending, packed, judgement: None })
            }));
        }
        if let Some((_, ending)) = &ending {
            self.attempts += attempts.len() as u64;
            self.cpu_time.0 = self.cpu_time.0.saturating_add(ending.cpu_time.0);
            self.peak_memory = self.peak_memory.max(ending.peak_memory);
        }
        self.service.as_mut()?.loose_ends.moved.insert(ticket);
        self.follow_up(process.clone(), since, attempts.first());
        Some((process, attempts))
    }

    fn let_go(&mut self, task: TaskId, ended: Option<AttemptState>) {
        let mut state = self.groups[task.group as usize].tasks.get(task.position);
        state.attempts += u32::from(ended.is_some());
        state.phase = match ended {
            _ if self.cancelled => Phase::Cancelled(Cause::Request),
            _ if !self.has(task) => Phase::Cancelled(Cause::ScaledDown),
            Some(AttemptState::TimedOut) => Phase::Failed,
            _ => Phase::Ready,
        };
        self.set(task.group, task.position..task.position + 1, state);
    }

    /// Counts a crash, and decides whether a process that has ended starts again in its place.
    fn follow_up(&mut self, mut process: Process, since: Timestamp, first: Option<&(u32, Attempt)>) {
        use AttemptState::{Failed, OutOfMemory, Succeeded};
        let crash =
            first.filter(|(_, attempt)| matches!(attempt.ending.state, Succeeded | Failed | OutOfMemory));
        let crash = crash.filter(|_| !self.cancelled && process.fate <= Some(Fate::Unhealthy));
        let name = self.name_of(process.members[0].task);
        let Some(service) = &mut self.service else { return };
        if let Some(failure @ (_, Attempt { ending, .. })) = crash {
            process.note_crash(ending.ran);
            service.restarts += 1;
            if process.is_on_trial {
                let how = if process.fate.is_some() { "failed its health check" } else { "ended by itself" };
                service.loose_ends.failed_trial = Some(format!("the process of task {name} {how}"));
            }
            self.failures.retain(|(group, it)| (*group, it.position) != (failure.0, failure.1.position));
            self.failures.drain(..(self.failures.len() + 1).saturating_sub(limits::FAILURES_KEPT));
            self.failures.push(failure.clone());
        } else if process.fate == Some(Fate::Replaced) {
            process.crashes = 0;
        } else {
            return;
        }
        service.loose_ends.restarts.push((process, since));
    }
}

/// A node knows only that it stopped a process, and the ledger knows why.
fn explained(process: &Process, ending: Ending) -> Ending {
    match (process.fate, &process.stage) {
        _ if ending.state != AttemptState::Cancelled => ending,
        (Some(Fate::Unhealthy), Stage::Unhealthy(why)) => Ending { state: AttemptState::Failed, ..ending }
            .because(format!("it failed its health check: {why}")),
        (Some(Fate::Replaced), _) => ending.because("it was replaced, as the service had changed"),
        (Some(Fate::Removed), _) => ending.because("it was taken off its node"),
        _ => ending,
    }
}
