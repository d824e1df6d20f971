//! Joining callers to steps. Each has a connection of its own, which the agent dials when the leader
//! asks and then only carries, so no step's bytes can hold the link up.

use std::{io, os::unix::net::UnixStream};

use muster_client::{Client, splice};
use muster_link::agent::AgentLink;
use muster_model::{
    Span,
    api::path::AGENT_ANSWER,
    wire::{StepCall, Uptime},
};
use tokio::task::JoinSet;

use crate::{os::clock, pool::Pool};

/// How long a call waits for its task to start. After that the caller asks the leader again.
const PATIENCE: Span = Span::seconds(1);

#[derive(Debug, Default)]
pub struct Calls {
    /// The runners' ends of connections whose tasks are not known to run yet.
    waiting: Vec<(StepCall, UnixStream, Uptime)>,
    carriers: JoinSet<io::Result<()>>,
}

impl Calls {
    /// Dials at once, so that the handshake overlaps the start of the task.
    pub fn answer(&mut self, call: StepCall, client: &Client, now: Uptime) {
        while self.carriers.try_join_next().is_some() {}
        match UnixStream::pair() {
            Ok((ours, theirs)) => {
                self.carriers.spawn(carry(call.number, ours, client.clone()));
                self.waiting.push((call, theirs, clock::after(now, PATIENCE)));
            }
            Err(error) => {
                tracing::warn!(event = "step_not_answered", "cannot answer a call for a step: {error}")
            }
        }
    }

    /// Hands the connections over whose tasks run.
    pub fn deliver(&mut self, pool: &Pool, link: &AgentLink, now: Uptime) {
        self.waiting.retain(|(call, socket, deadline)| {
            !pool.connect_step(call, socket) && now < *deadline && link.ending(call.ticket).is_none()
        });
    }
}

async fn carry(number: u64, shepherd: UnixStream, client: Client) -> io::Result<()> {
    shepherd.set_nonblocking(true)?;
    let shepherd = tokio::net::UnixStream::from_std(shepherd)?;
    let (leader, _) = client.upgrade(&format!("{AGENT_ANSWER}/{number}")).await.map_err(io::Error::other)?;
    splice(leader, shepherd).await;
    // Steps tend to follow each other, and the next need not wait for a handshake.
    client.warm_up().await;
    Ok(())
}
