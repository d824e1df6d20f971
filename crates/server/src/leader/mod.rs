//! What only the leader does: log commands in batches, run the scheduler, and talk to agents.
//!
//! All of it is one task, which lives for one term. It sees every command's outcome in the order of
//! the log, so what it tells an agent is always a committed fact, told in that order.

mod agents;
mod handle;
mod proposals;

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use muster_ledger::{Command, Presence, Reply};
use muster_link::leader::Liveness;
use muster_model::{NodeId, Span, Timestamp, api::Problem, wire::Uptime};
use openraft::rt::WatchReceiver;
use tokio::sync::mpsc;

pub(crate) use self::handle::{LeaderHandle, LinkId, no_leader};
use self::{
    agents::Links,
    handle::Event,
    proposals::{Deposed, Proposals, Purpose},
};
use crate::{context::Context, raft::Outcome};

/// Events that may wait for the leader. Past that, their senders wait.
const INBOX_EVENTS: usize = 4_096;
/// How often the leader looks for lost nodes and for history to purge.
const CHORES_INTERVAL: Duration = Duration::from_millis(250);

struct Leader {
    context: Arc<Context>,
    handle: LeaderHandle,
    proposals: Proposals,
    links: Links,
    liveness: Liveness,
    /// The zero of [`Self::uptime`].
    elected: Instant,
    last_chores: Instant,
    /// The nodes changed since the last scheduling round, once anything at all has changed.
    changed: Option<BTreeSet<NodeId>>,
    /// The scheduler reads only what is applied, so it must wait for its last proposals.
    round_in_flight: bool,
}

/// Leads in each term that this server wins. Ends only if Raft does.
pub(crate) async fn lead_when_elected(context: Arc<Context>) -> anyhow::Result<()> {
    let raft = &context.consensus.raft;
    let mut metrics = raft.server_metrics();
    let term_led = || raft.as_leader().ok().map(|leader| leader.term());
    loop {
        let term = term_led();
        let term_ends = async {
            while term_led() == term {
                metrics.changed().await.ok()?;
            }
            Some(())
        };
        let goes_on = tokio::select! {
            goes_on = term_ends => goes_on.is_some(),
            Err(Deposed) = Leader::lead(context.clone()), if term.is_some() => true,
        };
        context.leader.send_replace(None);
        anyhow::ensure!(goes_on, "Raft has stopped");
        tokio::task::yield_now().await;
    }
}

impl Leader {
    async fn lead(context: Arc<Context>) -> Result<(), Deposed> {
        let (handle, mut inbox) = LeaderHandle::new(INBOX_EVENTS);
        let mut leader = Self {
            proposals: Proposals::new(context.consensus.raft.clone()),
            context,
            handle,
            links: Links::default(),
            liveness: Liveness::default(),
            elected: Instant::now(),
            last_chores: Instant::now(),
            changed: None,
            round_in_flight: false,
        };
        leader.proposals.push(&Command::Lead, Purpose::TakeOffice);
        let mut chores = tokio::time::interval(CHORES_INTERVAL);
        chores.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            leader.proposals.propose(leader.now()).await?;
            tokio::select! {
                biased;
                _ = chores.tick() => leader.do_chores(),
                applied = leader.proposals.next_applied() => leader.on_applied(applied?),
                Some(event) = inbox.recv(), if leader.proposals.has_room() => leader.on_event(event),
            }
            leader.drain(&mut inbox);
            leader.schedule();
            leader.flush_links();
        }
    }

    /// Takes all that is waiting, so that it shares one entry of the log.
    fn drain(&mut self, inbox: &mut mpsc::Receiver<Event>) {
        while self.proposals.has_room()
            && let Ok(event) = inbox.try_recv()
        {
            self.on_event(event);
        }
    }

    fn on_event(&mut self, event: Event) {
        match event {
            Event::Commit(command, reply) => self.proposals.push(&command, Purpose::Answer(reply)),
            Event::Hello(token, hello, newcomer) => self.on_hello(token, hello, newcomer),
            Event::Message(link, message) => self.on_message(link, message),
            Event::HungUp(link) => self.on_hung_up(link),
            Event::Read(node, read, reply) => self.links.ask_for_output(node, read, reply),
        }
    }

    fn on_applied(&mut self, (purposes, outcome): (Vec<Purpose>, Outcome)) {
        let mut orders = outcome.orders.into_iter();
        for (purpose, (reply, count)) in purposes.into_iter().zip(outcome.replies) {
            orders.by_ref().take(count).for_each(|(node, order)| self.pass_on(node, order));
            self.fulfil(purpose, reply);
        }
        self.changed.get_or_insert_default().extend(outcome.changed_nodes);
    }

    fn fulfil(&mut self, purpose: Purpose, reply: Result<Reply, Problem>) {
        match purpose {
            Purpose::Nothing => {}
            Purpose::TakeOffice => self.take_office(),
            Purpose::Answer(answer) => drop(answer.send(reply)),
            Purpose::EndRound => self.round_in_flight = false,
            Purpose::Welcome(newcomer) => self.welcome(newcomer, reply),
            Purpose::Acknowledge(link, report) => self.links.acknowledge(link, report),
            Purpose::Unlink(node) => self.links.remove(node),
        }
    }

    /// Time without a leader counts against no node: each gets a whole time-out from now.
    fn take_office(&mut self) {
        let now = self.uptime();
        for (id, _) in
            self.context.replica.read().ledger.nodes().filter(|(_, node)| node.presence != Presence::Lost)
        {
            self.liveness.heard(id, now);
        }
        self.context.leader.send_replace(Some(self.handle.clone()));
    }

    fn schedule(&mut self) {
        let Some(changed) = self.changed.take_if(|_| !self.round_in_flight) else { return };
        let mut commands = muster_scheduler::schedule(&self.context.replica.read().ledger, &changed);
        let Some(last) = commands.pop() else { return };
        commands.iter().for_each(|command| self.proposals.push(command, Purpose::Nothing));
        self.proposals.push(&last, Purpose::EndRound);
        self.round_in_flight = true;
    }

    fn do_chores(&mut self) {
        // Nor does time in which the leader was frozen, or too far behind to listen.
        let was_deaf = self.last_chores.elapsed() > 3 * CHORES_INTERVAL || !self.proposals.has_room();
        self.last_chores = Instant::now();
        if was_deaf {
            self.liveness.pardon_all(self.uptime());
            return;
        }
        while let Some(node) = self.liveness.pop_lost(self.uptime(), self.context.settings.node_timeout) {
            self.lose(node);
        }
        let retention = self.context.settings.retention();
        if self.context.replica.read().ledger.purge_is_due(&retention, self.now()) {
            self.proposals.push(&Command::Purge(retention), Purpose::Nothing);
        }
    }

    /// The time to stamp commands with.
    fn now(&self) -> Timestamp {
        SystemTime::now().into()
    }

    fn uptime(&self) -> Uptime {
        Uptime(Span::from(self.elected.elapsed()).0)
    }
}
