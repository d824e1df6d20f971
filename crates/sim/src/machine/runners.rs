//! What outlives an agent but not a reboot: the running tasks, their lease, and the journal.

use std::collections::BTreeMap;

use muster_link::agent::{AgentLink, Bookmark, Task};
use muster_model::{
    AttemptState, Ending, GroupId, Resources, Span, Ticket,
    wire::{Finished, Uptime},
};

use crate::{Probe, dice::Dice, program::Program, world::World};

#[derive(Default)]
pub struct Runners {
    /// The last that an agent told them of.
    pub lease: Uptime,
    running: BTreeMap<Ticket, Process>,
    /// The journal's results, kept until the ledger has them.
    ended: Vec<Ended>,
}

struct Process {
    task: Task,
    started: Uptime,
    limit: Option<Span>,
    /// When and how it will end if nothing more happens to it, its limit aside.
    fate: (Uptime, AttemptState),
}

struct Ended {
    task: Task,
    result: Finished,
    /// Present once the current agent has read it.
    bookmark: Option<Bookmark>,
}

impl Process {
    fn end_by(&mut self, time: Uptime, state: AttemptState) {
        if time < self.fate.0 {
            self.fate = (time, state);
        }
    }

    fn limited_fate(&self) -> (Uptime, AttemptState) {
        let deadline = self.limit.map(|limit| Uptime(self.started.0 + limit.0));
        deadline.filter(|&time| time < self.fate.0).map_or(self.fate, |time| (time, AttemptState::TimedOut))
    }

    fn ends(&self, lease: Uptime) -> Uptime {
        let (time, _) = self.limited_fate();
        if self.task.recipe().launch.fence { time.min(lease) } else { time }
    }
}

impl Runners {
    pub fn start(&mut self, task: Task, now: Uptime, world: &mut World) {
        world.note(("start", task.ticket));
        world.oracle.started(&task);
        let launch = &task.recipe().launch;
        let (takes, state) = Program::parse(&launch.argv).run(&mut world.dice);
        let limit = launch.time;
        let process = Process { task, started: now, limit, fate: (Uptime(now.0 + takes.0), state) };
        self.running.insert(process.task.ticket, process);
    }

    /// A task may use any part of its grace period.
    pub fn stop(&mut self, ticket: Ticket, now: Uptime, world: &mut World) {
        if let Some(process) = self.running.get_mut(&ticket) {
            let lingers = world.dice.delay(process.task.recipe().launch.grace);
            process.end_by(Uptime(now.0 + lingers.0), AttemptState::Cancelled);
        }
    }

    pub fn limit(&mut self, ticket: Ticket, group: GroupId, limit: Option<Span>) {
        if let Some(process) =
            self.running.get_mut(&ticket).filter(|it| it.task.recipe().launch.group == group)
        {
            process.limit = limit;
        }
    }

    pub fn kill_one(&mut self, now: Uptime, world: &mut World) {
        if let Some(process) = world.dice.choice(self.running.values_mut()) {
            process.end_by(now, AttemptState::Lost);
        }
    }

    pub fn power_off(self, world: &mut World) {
        self.running.into_keys().for_each(|ticket| world.oracle.ended(ticket, AttemptState::Lost));
    }

    /// Journals the tasks whose end has come.
    pub fn reap(&mut self, now: Uptime, world: &mut World) {
        let over = self.running.extract_if(.., |_, process| process.ends(self.lease) <= now);
        for (ticket, process) in over {
            let (fate, Process { task, started, .. }) = (process.limited_fate(), process);
            let is_fenced = now < fate.0;
            let state = if is_fenced { AttemptState::Lost } else { fate.1 };
            world.note(("end", ticket, state));
            world.oracle.reach_if(is_fenced, Probe::TaskFenced);
            world.oracle.ended(ticket, state);
            let ending = Ending { ran: Span(now.0 - started.0), ..Ending::bare(state) };
            self.ended.push(Ended { task, result: Finished { ticket, started, ending }, bookmark: None });
        }
    }

    /// Tells a new agent's link of every start in the journal.
    pub fn introduce(&mut self, link: &mut AgentLink, world: &mut World) {
        world.oracle.reach_if(!self.running.is_empty(), Probe::TaskAdopted);
        self.ended.iter_mut().for_each(|ended| ended.bookmark = None);
        let running = self.running.values().map(|process| &process.task);
        for task in running.chain(self.ended.iter().map(|ended| &ended.task)) {
            link.started(task.lane(), task.ticket, task.job());
        }
    }

    /// Tells `link` of new results, and forgets those that the ledger has.
    pub fn report(&mut self, link: &mut AgentLink) {
        self.ended.retain_mut(|ended| {
            let bookmark = ended.bookmark.get_or_insert_with(|| {
                link.finished(ended.result.clone());
                link.bookmark()
            });
            !link.is_recorded(*bookmark)
        });
    }

    pub fn next_end(&self) -> Option<Uptime> {
        self.running.values().map(|process| process.ends(self.lease)).min()
    }

    pub fn load(&self) -> Resources {
        let requests = self.running.values().map(|process| &process.task.recipe().launch.request);
        requests.fold(Resources::default(), |sum, request| sum + request)
    }

    pub fn are_idle(&self) -> bool {
        self.running.is_empty() && self.ended.is_empty()
    }
}
