//! The agent's runners. This file follows what they do; [`staffing`] gives them work, [`lifecycle`]
//! starts and buries them, and [`adoption`] takes over those of an earlier agent.

mod adoption;
mod epoch;
mod handle;
mod lifecycle;
mod quarters;
mod queue;
mod remains;
mod staffing;

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixListener,
    },
    path::PathBuf,
};

use muster_link::agent::{AgentLink, Bookmark};
use muster_model::{
    Extent, GroupId, LaneId, Recipients, Signal, Size, Span, Stream, Ticket, Tickets,
    wire::{StepCall, Uptime},
};
use rustix::{
    buffer::spare_capacity,
    event::{Timespec, epoll},
};
use tokio::{
    io::{Interest, unix::AsyncFd},
    task::JoinSet,
};

use self::{
    epoch::Epoch,
    handle::{Handle, News},
    queue::Queue,
};
use crate::{
    confinement::Confinement, inventory::Runtimes, os::cgroup::Delegation, output::OutputStore,
    protocol::orders::Order,
};

/// A runner's number. The lowest free one is used, so that a job has few segment files.
type Slot = u32;

/// What all of a node's runners have in common.
#[derive(Debug)]
pub struct Site {
    pub node: String,
    /// Where the runners have their folders.
    pub folder: PathBuf,
    pub output: OutputStore,
    pub output_limit: Size,
    /// Whether each task runs as its owner.
    pub switches_accounts: bool,
    pub runtimes: Runtimes,
    pub confinement: Option<Confinement>,
}

/// What [`Pool::next_event`] saw.
#[derive(Debug)]
pub enum Event {
    /// These runners have rung, or died.
    Stirred(Vec<Slot>),
    /// Nothing is left of this runner.
    Buried(Slot),
}

/// The runners in one lane.
#[derive(Debug, Default)]
struct Crew {
    queue: Option<Queue>,
    /// Never more than the lane is wide, which is what keeps its tasks to that number.
    members: Vec<Slot>,
}

#[derive(Debug)]
pub struct Pool {
    site: Site,
    epoch: Epoch,
    gateway: UnixListener,
    cgroups: Option<Delegation>,
    /// The limit on open files from before the agent raised its own.
    open_files: Option<u64>,
    runners: BTreeMap<Slot, Handle>,
    crews: BTreeMap<LaneId, Crew>,
    /// The runners that wait for a lane, the longest waiting first.
    idle: Vec<Slot>,
    /// An epoll set of the runners' sockets, so that any number of bells is one wake-up.
    bells: AsyncFd<OwnedFd>,
    burials: JoinSet<Slot>,
    /// The runners that are being buried.
    dying: BTreeSet<Slot>,
    /// The slots of buried runners, whose journals are kept until the ledger has what they say.
    buried: BTreeMap<Slot, Bookmark>,
    /// After a fault of the node no runner joins a lane until the next [`Pool::tidy`].
    resting: bool,
    /// The lease that the runners were last told of.
    lease: Uptime,
}

impl Pool {
    /// Names the journals to the leader.
    pub fn journal(&self) -> u64 {
        self.epoch.journal
    }

    pub fn has_memory_cgroups(&self) -> bool {
        self.cgroups.as_ref().is_some_and(Delegation::has_memory)
    }

    /// The socket for processes inside jobs.
    pub fn gateway(&self) -> &UnixListener {
        &self.gateway
    }

    /// Whether any task may be running.
    pub fn is_busy(&self) -> bool {
        self.crews.values().any(|crew| !crew.members.is_empty())
    }

    /// Waits for something to [`Self::handle`]. Safe to cancel.
    pub async fn next_event(&mut self) -> Event {
        tokio::select! {
            slots = stirred(&self.bells, self.runners.len()) => Event::Stirred(slots),
            Some(Ok(slot)) = self.burials.join_next() => Event::Buried(slot),
        }
    }

    pub fn handle(&mut self, event: Event, link: &mut AgentLink) {
        match event {
            Event::Stirred(slots) => slots.into_iter().for_each(|slot| self.attend(slot, link)),
            Event::Buried(slot) => self.lay_to_rest(slot, link),
        }
    }

    /// Stops the tasks of `tickets`.
    pub fn stop(&self, tickets: &[Ticket], link: &AgentLink) {
        self.tell_each(tickets, |ticket| {
            Order::Stop(ticket, link.most_grace(ticket), link.stop_reason(ticket))
        });
    }

    /// Sets the time limit of those of `tickets` that are of `group`.
    pub fn limit(&self, tickets: &[Ticket], group: GroupId, limit: Option<Span>) {
        self.tell_each(tickets, |ticket| Order::Limit(ticket, group, limit));
    }

    /// Signals those of `tickets` that run.
    pub fn signal(&mut self, tickets: &[Tickets], signal: Signal, to: Recipients, link: &mut AgentLink) {
        self.catch_up_all(link);
        let running = self.runners.values().filter_map(Handle::ticket);
        let chosen = Vec::from_iter(running.filter(|&ticket| tickets.iter().any(|it| it.contains(ticket))));
        self.tell_each(&chosen, |ticket| Order::Signal(ticket, signal, to));
    }

    /// Gives a caller's connection to the runner of its task. Returns whether one is known.
    pub fn connect_step(&self, call: &StepCall, caller: impl AsFd) -> bool {
        let runner = self.runners.values().find(|runner| runner.ticket() == Some(call.ticket));
        runner.is_some_and(|runner| {
            runner.order(&Order::Step(call.ticket, call.key), &[caller.as_fd()]).is_ok()
        })
    }

    /// Learns what every runner has started, which they are in no hurry to say.
    pub fn catch_up_all(&mut self, link: &mut AgentLink) {
        for slot in Vec::from_iter(self.crews.values().flat_map(|crew| crew.members.iter().copied())) {
            self.catch_up(slot, link);
        }
    }

    /// Whether one of `pids` is a runner's.
    pub fn has_runner_among(&self, pids: &[i32]) -> bool {
        self.runners.values().filter_map(|runner| runner.pid).any(|pid| pids.contains(&pid))
    }

    /// Where the captured `stream` of a running ticket begins, if it has written any.
    pub fn output_start(&mut self, ticket: Ticket, stream: Stream, link: &mut AgentLink) -> Option<Extent> {
        let slot = *self.runners.iter().find(|(_, runner)| runner.ticket() == Some(ticket))?.0;
        self.catch_up(slot, link);
        let task = self.runners[&slot].task.as_ref().filter(|task| task.claim.ticket == ticket)?;
        task.output[stream as usize]
    }

    /// The ticket of the process that has these `ancestors`.
    pub fn ticket_beneath(&mut self, ancestors: &[i32], link: &mut AgentLink) -> Option<Ticket> {
        let is_ancestor = |runner: &Handle| runner.pid.is_some_and(|pid| ancestors.contains(&pid));
        let slot = *self.runners.iter().find(|(_, runner)| is_ancestor(runner))?.0;
        self.catch_up(slot, link);
        self.runners[&slot].ticket()
    }

    fn tell_each(&self, tickets: &[Ticket], order: impl Fn(Ticket) -> Order) {
        let tickets = BTreeSet::from_iter(tickets);
        for runner in self.runners.values() {
            if let Some(ticket) = runner.ticket().filter(|ticket| tickets.contains(ticket)) {
                tell(runner, &order(ticket));
            }
        }
    }

    fn attend(&mut self, slot: Slot, link: &mut AgentLink) {
        let is_alive = self.runners.get_mut(&slot).is_some_and(Handle::hear);
        self.catch_up(slot, link);
        if !is_alive {
            self.bury(slot);
        }
    }

    /// Reads a runner's journal, and moves the runner into or out of its crew to match. Returns
    /// whether the journal made sense.
    fn catch_up(&mut self, slot: Slot, link: &mut AgentLink) -> bool {
        let Some(runner) = self.runners.get_mut(&slot) else { return true };
        let (old_lane, mut news) = (runner.lane, News::default());
        let read = runner.catch_up(link, &self.epoch, &mut news);
        let new_lane = runner.lane;

        self.resting |= news.saw_fault;
        if let Some(queue) = old_lane.and_then(|lane| self.crews.get_mut(&lane)?.queue.as_mut()) {
            queue.taken(news.taken);
        }
        if new_lane != old_lane {
            self.leave(slot, old_lane);
            match new_lane {
                Some(lane) => self.join(slot, lane),
                None => self.stand_down(slot),
            }
        }
        if let Err(error) = &read {
            tracing::warn!(event = "runner_ended", slot, %error, "ending runner {slot}, whose journal makes no sense: {error}");
            self.bury(slot);
        }
        read.is_ok()
    }

    fn join(&mut self, slot: Slot, lane: LaneId) {
        self.idle.retain(|&idle| idle != slot);
        self.crews.entry(lane).or_default().members.push(slot);
    }

    fn leave(&mut self, slot: Slot, lane: Option<LaneId>) {
        let Some((lane, crew)) = lane.and_then(|lane| Some((lane, self.crews.get_mut(&lane)?))) else {
            return;
        };
        crew.members.retain(|&member| member != slot);
        if crew.members.is_empty() {
            self.crews.remove(&lane);
        }
    }
}

/// A runner that cannot be told is dead, which its socket is about to show, or else not running.
fn tell(runner: &Handle, order: &Order) {
    if let Err(error) = runner.order(order, &[]) {
        tracing::debug!("cannot reach a runner: {error}");
    }
}

/// Waits until some of the `runners` have a readable socket, and returns those.
async fn stirred(bells: &AsyncFd<OwnedFd>, runners: usize) -> Vec<Slot> {
    let look = |bells: &OwnedFd| {
        let mut events = Vec::with_capacity(runners + 1);
        epoll::wait(bells, spare_capacity(&mut events), Some(&Timespec::default()))?;
        let slots = Vec::from_iter(events.into_iter().map(|epoll::Event { data, .. }| data.u64() as Slot));
        if slots.is_empty() { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(slots) }
    };
    bells.async_io(Interest::READABLE, look).await.unwrap_or_default()
}
