//! The agent's connection to the leader, dialled again whenever it ends.

use std::{io, time::Duration};

use muster_client::{Backoff, Client, Error, Upgraded, frames};
use muster_model::{
    api::{Problem, ProblemCode, path::AGENT_LINK},
    wire::{ToAgent, ToLeader},
};
use tokio::{
    io::{ReadHalf, WriteHalf},
    sync::{mpsc, oneshot},
    time::Instant,
};

const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub enum Event {
    Opened(Connection),
    Message(ToAgent),
    Closed,
    /// Dialling again cannot help. This is the last event.
    Rejected(Problem),
}

/// The sending side of a connection, which is closed when this is dropped.
#[derive(Debug)]
pub struct Connection {
    /// What waits here is bounded by the tickets and reads that the leader has sent.
    outgoing: mpsc::UnboundedSender<ToLeader>,
    _hang_up: oneshot::Sender<()>,
}

impl Connection {
    pub fn send(&self, message: ToLeader) {
        // If the connection has ended, `Closed` is on its way.
        let _ = self.outgoing.send(message);
    }
}

/// Keeps a connection up, for as long as anyone takes the `events`.
pub async fn maintain(client: Client, events: mpsc::Sender<Event>) {
    let mut backoff = Backoff::new(SHORTEST_PAUSE, LONGEST_PAUSE);
    let mut last_complaint = String::new();
    while !events.is_closed() {
        let complaint = match client.upgrade(AGENT_LINK).await {
            Ok((stream, overtaken)) => {
                let opened = Instant::now();
                let cause = tokio::select! {
                    cause = converse(stream, &events) => cause,
                    () = overtaken => io::Error::other("another server was elected"),
                };
                let _ = events.send(Event::Closed).await;
                if opened.elapsed() > LONGEST_PAUSE {
                    backoff.reset();
                    last_complaint.clear();
                }
                format!("the connection to the leader has ended: {cause}")
            }
            Err(Error::Refused(problem))
                if matches!(problem.code, ProblemCode::Unauthenticated | ProblemCode::Incompatible) =>
            {
                let _ = events.send(Event::Rejected(problem)).await;
                return;
            }
            Err(error) => format!("cannot reach the leader: {error}"),
        };
        if complaint != last_complaint {
            tracing::warn!(event = "disconnected", "{complaint}");
            last_complaint = complaint;
        }
        backoff.pause().await;
    }
}

/// Carries messages both ways, and returns why it stopped.
async fn converse(stream: Upgraded, events: &mpsc::Sender<Event>) -> io::Error {
    let (reading, writing) = tokio::io::split(stream);
    let (outgoing, queued) = mpsc::unbounded_channel();
    let (_hang_up, hung_up) = oneshot::channel();
    let _ = events.send(Event::Opened(Connection { outgoing, _hang_up })).await;
    tokio::select! {
        Err(error) = receive(reading, events) => error,
        Err(error) = transmit(writing, queued) => error,
        _ = hung_up => io::Error::other("the agent hung up"),
    }
}

async fn receive(stream: ReadHalf<Upgraded>, events: &mpsc::Sender<Event>) -> io::Result<()> {
    let mut reader = frames::reader(stream);
    while events.send(Event::Message(reader.next().await?)).await.is_ok() {}
    Ok(())
}

async fn transmit(
    stream: WriteHalf<Upgraded>,
    mut queued: mpsc::UnboundedReceiver<ToLeader>,
) -> io::Result<()> {
    let mut writer = frames::writer(stream);
    let mut batch = Vec::new();
    while queued.recv_many(&mut batch, 16).await > 0 {
        batch.drain(..).for_each(|message| writer.queue(&message));
        writer.flush().await?;
    }
    Ok(())
}
