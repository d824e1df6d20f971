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
    time::{Duration, Instant},
};

use muster_ledger::{Command, Presence, Reply};
use muster_link::leader::Liveness;
use muster_model::{NodeId, Span, api::Problem, wire::Uptime};
use openraft::rt::WatchReceiver;
use tokio::sync::mpsc;

pub(crate) use self::handle::{LeaderHandle, LinkId, no_leader};
use self::{
    agents::Links,
    handle::Event,
    proposals::{Deposed, Proposals, Purpose},
};
use crate::{
    context::Context,
    raft::{Backing, OUT_OF_TOUCH, Outcome},
};

/// Events that may wait for the leader. Past that, their senders wait.
const INBOX_EVENTS: usize = 4_096;
/// How often the leader looks for lost nodes and for history to purge.
const CHORES_INTERVAL: Duration = Duration::from_millis(250);

/// How often a leader whose majority is late looks whether it has answered.
const WAVERING_PAUSE: Duration = Duration::from_millis(5);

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

/// Leads whenever a majority is behind this server. Ends only if Raft does.
pub(crate) async fn lead_when_elected(context: Arc<Context>) -> anyhow::Result<()> {
    let consensus = &context.consensus;
    loop {
        // A majority's first answer shows only in the metrics that change with every entry.
        let mut metrics = consensus.raft.metrics();
        let mut role = consensus.raft.server_metrics();
        match consensus.backing() {
            (term, Backing::Firm) => {
                tokio::select! {
                    Err(Deposed) = Leader::lead(context.clone()) => {}
                    _ = role.wait_until(|now| now.vote.leader_id.term != term) => {}
                }
                context.leader.send_replace(None);
                context.refresh_directory();
                // Raft may refuse entries for a moment before its metrics say why.
                tokio::time::sleep(WAVERING_PAUSE).await;
            }
            _ if consensus.raft.is_leader() => metrics.changed().await?,
            _ => drop(role.wait_until(|now| now.state.is_leader()).await?),
        }
        if let Err(fatal) = &metrics.borrow_watched().running_state {
            anyhow::bail!("{fatal}");
        }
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
            let backing = leader.context.consensus.backing().1;
            match backing {
                Backing::Firm => leader.proposals.propose(leader.context.now()).await?,
                Backing::Wavering => {}
                Backing::None => return Err(Deposed),
            }
            // After that check, so that a leader that was frozen answers no ping on waking.
            leader.flush_links();
            tokio::select! {
                biased;
                _ = chores.tick() => leader.do_chores(),
                () = tokio::time::sleep(WAVERING_PAUSE), if backing == Backing::Wavering => {}
                applied = leader.proposals.next_applied() => leader.on_applied(applied?),
                Some(event) = inbox.recv(), if leader.proposals.has_room() => leader.on_event(event),
            }
            leader.drain(&mut inbox);
            leader.schedule();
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

    /// Time without a leader counts against no node: each gets a whole time-out from the last moment
    /// at which the old leader could still answer its pings.
    fn take_office(&mut self) {
        let now = Uptime(self.uptime().0 + Span::from(OUT_OF_TOUCH).0);
        for (id, _) in
            self.context.replica.read().ledger.nodes().filter(|(_, node)| node.presence != Presence::Lost)
        {
            self.liveness.heard(id, now);
        }
        self.context.leader.send_replace(Some(self.handle.clone()));
        self.context.refresh_directory();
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
        if self.context.replica.read().ledger.purge_is_due(&retention, self.context.now()) {
            self.proposals.push(&Command::Purge(retention), Purpose::Nothing);
        }
    }

    fn uptime(&self) -> Uptime {
        Uptime(Span::from(self.elected.elapsed()).0)
    }
}
