//! Giving lanes their queues and their runners.

use std::io;

use muster_link::agent::{AgentLink, Backlog};
use muster_model::{
    AttemptState, Ending, LaneId,
    wire::{Finished, Uptime},
};

use super::{Pool, Slot, queue::Queue, tell};
use crate::{os::clock, porter::Porter, protocol::orders::Order};

impl Pool {
    /// Brings the runners up to date with `link`: its lease, and the tickets that may start.
    pub fn dispatch(&mut self, link: &mut AgentLink, porter: &Porter, now: Uptime) {
        if self.lease != link.lease() {
            self.lease = link.lease();
            let busy = self.runners.values().filter(|runner| runner.lane.is_some());
            busy.for_each(|runner| tell(runner, &Order::Lease(self.lease)));
        }
        let failed = |backlog: Backlog| Some((backlog.lane, self.staff(backlog, porter).err()?));
        for (lane, error) in Vec::from_iter(link.backlogs(now).filter_map(failed)) {
            self.fault(Some(lane), &error.to_string(), link);
        }
    }

    /// Takes back what is queued for `lane`. Then `link` knows exactly which of its tickets started.
    pub fn withdraw(&mut self, lane: LaneId, link: &mut AgentLink) {
        let Some(crew) = self.crews.get_mut(&lane) else { return };
        crew.queue = None;
        let members = crew.members.clone();
        if members.is_empty() {
            self.crews.remove(&lane);
        }
        for slot in members {
            self.catch_up(slot, link);
        }
    }

    /// Takes back everything that is queued.
    pub fn withdraw_all(&mut self, link: &mut AgentLink) {
        for lane in Vec::from_iter(self.crews.keys().copied()) {
            self.withdraw(lane, link);
        }
    }

    /// A runner could not be started. If that leaves `lane` with none, its first ticket is given
    /// up, so that the task can run elsewhere and its owner sees why.
    pub(super) fn fault(&mut self, lane: Option<LaneId>, cause: &str, link: &mut AgentLink) {
        let message = format!("cannot start a runner on node {}: {cause}", self.site.node);
        tracing::warn!(event = "runner_not_started", cause, "{message}");
        self.resting = true;
        let Some(lane) = lane.filter(|lane| self.members(*lane).is_empty()) else { return };
        self.withdraw(lane, link);
        let now = clock::now();
        let backlog = link.backlogs(now).find(|backlog| backlog.lane == lane);
        if let Some(task) = backlog.and_then(|backlog| backlog.tasks(0).next()) {
            let ending = Ending::unstarted(AttemptState::Lost, message);
            link.started(lane, task.ticket, task.job());
            link.finished(Finished { ticket: task.ticket, started: now, ending });
        }
    }

    fn staff(&mut self, backlog: Backlog, porter: &Porter) -> io::Result<()> {
        if self.resting && self.members(backlog.lane).is_empty() {
            return Ok(());
        }
        let offered = self.top_up(backlog, porter)?;
        let members = self.members(backlog.lane);
        let vacancies = (backlog.width as usize).saturating_sub(members.len());
        if vacancies == 0 || self.resting {
            return Ok(());
        }
        let about_to_pull = members.iter().filter(|slot| self.runners[slot].task.is_none()).count();
        (0..vacancies.min(offered.saturating_sub(about_to_pull))).try_for_each(|_| self.recruit(backlog.lane))
    }

    /// Returns how many tickets are on offer.
    fn top_up(&mut self, backlog: Backlog, porter: &Porter) -> io::Result<usize> {
        let queue = match &mut self.crews.entry(backlog.lane).or_default().queue {
            Some(queue) if !queue.is_used_up() => queue,
            other => {
                let first = backlog.tasks(0).next().filter(|_| self.site.switches_accounts);
                other.insert(Queue::new(first.map(|task| task.recipe().launch.account.clone()))?)
            }
        };
        queue.top_up(backlog, &self.epoch, porter)?;
        Ok(queue.offered() as usize)
    }

    fn recruit(&mut self, lane: LaneId) -> io::Result<()> {
        loop {
            let waiting = self.idle_runner_for(lane);
            let slot = waiting.map_or_else(|| self.start_runner(), Ok)?;
            let queue = self.crews[&lane].queue.as_ref().expect("it was just topped up");
            let runner = self.runners.get_mut(&slot).expect("it was just found");
            let Err(error) = runner.serve(lane, queue, self.lease) else {
                self.join(slot, lane);
                return Ok(());
            };
            self.bury(slot);
            // An idle runner may have died unnoticed, which says nothing about the node.
            if waiting.is_none() {
                return Err(error);
            }
        }
    }

    /// The warmest runner of the lane's account, or else one that has no account yet.
    fn idle_runner_for(&self, lane: LaneId) -> Option<Slot> {
        let with =
            |account| self.idle.iter().rev().copied().find(|slot| &self.runners[slot].account == account);
        with(&self.crews[&lane].queue.as_ref()?.account).or_else(|| with(&None))
    }

    fn members(&self, lane: LaneId) -> &[Slot] {
        self.crews.get(&lane).map_or(&[], |crew| &crew.members)
    }
}
