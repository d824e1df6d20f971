//! Starting runners, retiring them, and clearing up after them.

use std::{io, os::fd::AsFd, time::Duration};

use muster_link::agent::AgentLink;
use muster_model::{OsText, Span};
use rustix::event::epoll::{self, EventData, EventFlags};

use super::{Pool, Slot, handle::Handle, quarters::Quarters};
use crate::{gateway, os::clock, protocol::orders::Setup};

/// How long a surplus runner is kept.
const IDLE_LIFE: Span = Span::seconds(30);
/// How long an agent that is stopping waits for its idle runners to be gone.
const FAREWELL: Duration = Duration::from_secs(2);

impl Pool {
    /// The chores that are in no hurry. Call this about once a second.
    pub fn tidy(&mut self) {
        self.resting = false;
        // One runner that can serve any account is kept warm, so that a lone job waits for no start.
        let spare = self.idle.iter().rev().copied().find(|slot| self.runners[slot].account.is_none());
        for slot in self.idle.clone() {
            if Some(slot) != spare && clock::since(self.runners[&slot].last_active) > IDLE_LIFE {
                self.bury(slot);
            }
        }
        if spare.is_none()
            && let Err(error) = self.start_runner()
        {
            tracing::debug!("cannot start a spare runner: {error}");
        }
    }

    /// Ends the idle runners. The others see their tasks through, for the next agent to adopt.
    pub async fn close(mut self, link: &mut AgentLink) {
        self.withdraw_all(link);
        while let Some(&slot) = self.idle.last() {
            self.bury(slot);
        }
        let deadline = tokio::time::Instant::now() + FAREWELL;
        while let Ok(Some(Ok(slot))) = tokio::time::timeout_at(deadline, self.burials.join_next()).await {
            // A task that died with its runner is left in the journal, for the next agent to report.
            self.lay_to_rest(slot, link);
        }
        self.delete_recorded_journals(link);
    }

    /// Starts a runner, which is idle.
    pub(super) fn start_runner(&mut self) -> io::Result<Slot> {
        let is_free = |slot: &Slot| !self.runners.contains_key(slot) && !self.buried.contains_key(slot);
        let slot = (0..).find(is_free).expect("there are fewer runners than numbers");
        let quarters = Quarters::of(&self.site.folder, slot);
        let cgroup = self.cgroups.as_ref().map(|cgroups| cgroups.child(slot));
        quarters.create(cgroup.as_ref())?;
        let setup = Setup {
            node: self.site.node.clone(),
            slot,
            journal: quarters.journal().into_os_string().into(),
            output: self.site.output.0.clone().into_os_string().into(),
            output_limit: self.site.output_limit,
            gateway: gateway::address(&self.gateway)?,
            mark: self.epoch.mark(slot),
            cgroup: cgroup.as_ref().map(OsText::from),
            open_files: self.open_files,
            runtimes: self.site.runtimes.clone(),
            confinement: self.site.confinement.clone(),
            reason_file: quarters.create_reason_file(self.site.switches_accounts)?.into_os_string().into(),
        };
        self.enrol(slot, Handle::start(quarters, &setup, self.gateway.as_fd())?)?;
        self.idle.push(slot);
        Ok(slot)
    }

    pub(super) fn enrol(&mut self, slot: Slot, runner: Handle) -> io::Result<()> {
        let watch = |socket| epoll::add(&self.bells, socket, EventData::new_u64(slot.into()), EventFlags::IN);
        let watched = runner.socket.as_ref().map_or(Ok(()), watch);
        self.runners.insert(slot, runner);
        Ok(watched.inspect_err(|_| self.bury(slot))?)
    }

    /// A runner has left its lane.
    pub(super) fn stand_down(&mut self, slot: Slot) {
        let is_reusable = self.runners[&slot].is_reusable() && self.site.confinement.is_none();
        if is_reusable { self.idle.push(slot) } else { self.bury(slot) }
    }

    /// Begins to clear away a runner, dead or alive. It keeps its place in its lane until that is done.
    pub(super) fn bury(&mut self, slot: Slot) {
        let Some(runner) = self.runners.get_mut(&slot).filter(|_| self.dying.insert(slot)) else { return };
        self.idle.retain(|&idle| idle != slot);
        if let Some(socket) = &runner.socket {
            // Closing alone is not enough while a process that is being started has a copy.
            let _ = epoll::delete(&self.bells, socket);
        }
        let remains = runner.release(self.epoch.mark(slot));
        self.burials.spawn(async move {
            remains.clear().await;
            slot
        });
    }

    /// Nothing is left of a runner, so its task can be reported.
    pub(super) fn lay_to_rest(&mut self, slot: Slot, link: &mut AgentLink) {
        self.catch_up(slot, link);
        self.dying.remove(&slot);
        let Some(runner) = self.runners.remove(&slot) else { return };
        self.leave(slot, runner.lane);

        runner.quarters.remove_reason_file();
        let last_words = runner.quarters.last_words();
        let cause = last_words.as_deref().unwrap_or("it was killed");
        let message = format!("the task's runner on node {} died: {cause}", self.site.node);
        if let Some(loss) = runner.loss(message) {
            self.resting |= last_words.is_some();
            link.finished(loss);
        } else if last_words.is_some() || (runner.lane.is_some() && !runner.came_up) {
            self.fault(runner.lane, cause, link);
        }
        self.buried.insert(slot, link.bookmark());
    }

    /// Deletes the journals of buried runners, once the ledger has all that they say.
    pub fn delete_recorded_journals(&mut self, link: &AgentLink) {
        for (slot, _) in self.buried.extract_if(.., |_, bookmark| link.is_recorded(*bookmark)) {
            Quarters::of(&self.site.folder, slot).remove();
        }
    }
}
