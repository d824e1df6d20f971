//! The task that drives a [`Leader`] for one term: its inbox, its timers, and Raft.

mod handle;
mod office;
mod proposals;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use muster_leader::{CHORES_INTERVAL, Leader, Rules};
use muster_ledger::Command;
use muster_model::api::EventKind;
use openraft::rt::WatchReceiver;
use tokio::sync::{mpsc, oneshot};

pub(crate) use self::handle::{LeaderHandle, no_leader};
use self::{handle::Event, office::Office, proposals::Deposed};
use crate::{
    context::Context,
    raft::{Backing, OUT_OF_TOUCH},
};

/// Events that may wait for the leader. Past that, their senders wait.
const INBOX_EVENTS: usize = 4_096;
/// How often a leader whose majority is late looks whether it has answered.
const WAVERING_PAUSE: Duration = Duration::from_millis(5);

/// Leads whenever a majority is behind this server. Ends only if Raft does.
pub(crate) async fn lead_when_elected(context: Arc<Context>) -> anyhow::Result<()> {
    let consensus = &context.consensus;
    // A majority's first answer shows only in the metrics that change with every entry.
    let mut metrics = consensus.raft.metrics();
    loop {
        let mut role = consensus.raft.server_metrics();
        match context.backing() {
            (term, Backing::Firm) => {
                tokio::select! {
                    Err(Deposed) = lead(context.clone()) => {}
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

async fn lead(context: Arc<Context>) -> Result<(), Deposed> {
    let (handle, mut inbox) = LeaderHandle::new(INBOX_EVENTS);
    let rules = Rules {
        node_timeout: context.settings.node_timeout,
        out_of_touch: OUT_OF_TOUCH.into(),
        retention: context.settings.retention(),
        quarantine: context.settings.quarantine(),
        seed: muster_model::Digest(muster_client::random()),
    };
    let mut leader = Leader::new(Office::new(context.clone(), handle), rules);
    leader.commit(&Command::about_server(&context.address, EventKind::Elected), oneshot::channel().0);
    let mut chores = tokio::time::interval(CHORES_INTERVAL.into());
    chores.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        let backing = context.backing().1;
        match backing {
            Backing::Firm => leader.host.proposals.propose(context.now()).await?,
            Backing::Wavering => {}
            Backing::None => return Err(Deposed),
        }
        // After that check, so that a leader that was frozen answers no ping on waking.
        leader.flush();
        tokio::select! {
            biased;
            _ = chores.tick() => leader.do_chores(),
            () = tokio::time::sleep(WAVERING_PAUSE), if backing == Backing::Wavering => {}
            applied = leader.host.proposals.next_applied() => {
                let (outcome, proposed) = applied?;
                context.meters.commits.note(proposed);
                context.meters.note_applied(&outcome);
                leader.on_applied(outcome);
            }
            Some(event) = inbox.recv(), if leader.host.proposals.has_room() => on_event(&mut leader, event),
        }
        drain(&mut leader, &mut inbox);
        if leader.is_round_due() {
            let start = Instant::now();
            leader.schedule();
            context.meters.rounds.note(start);
        }
    }
}

/// Takes all that is waiting, so that it shares one entry of the log.
fn drain(leader: &mut Leader<Office>, inbox: &mut mpsc::Receiver<Event>) {
    while leader.host.proposals.has_room()
        && let Ok(event) = inbox.try_recv()
    {
        on_event(leader, event);
    }
}

fn on_event(leader: &mut Leader<Office>, event: Event) {
    match event {
        Event::Commit(command, caller) => leader.commit(&command, caller),
        Event::Hello(token, hello, newcomer) => leader.on_hello(token, hello, newcomer),
        Event::Message(link, message) => leader.on_message(link, message),
        Event::Tell(node, message, reply) => drop(reply.send(leader.tell(node, message))),
        Event::HungUp(link) => leader.on_hung_up(link),
        Event::Read(node, read, reply) => leader.read_output(node, |connection| connection.note(read, reply)),
    }
}
