//! Hollow agents: the shipped link over real TLS connections, with tasks that succeed unexecuted.

use std::{
    convert::Infallible,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use futures_util::{FutureExt, StreamExt, stream};
use muster_client::{Client, DEFAULT_CONNECT_TIMEOUT, Upgraded, frames};
use muster_link::agent::{AgentLink, Duty};
use muster_model::{
    AttemptState, Cpus, Ending, Invite, Resources, Size, VERSION,
    api::path::AGENT_LINK,
    wire::{Finished, Hello, ToAgent, ToLeader, Uptime},
};
use tokio::{
    io::{ReadHalf, WriteHalf},
    task::JoinSet,
    time::timeout,
};

use super::Cluster;
use crate::load::IN_FLIGHT;

const MEMORY_PER_CPU: Size = Size(4 << 30);

/// Agents that serve until this is dropped.
pub struct Fleet(JoinSet<Result<Infallible>>);

impl Fleet {
    /// Returns once the leader has welcomed them all.
    pub async fn join(cluster: &Cluster, agents: usize, cpus_each: u32) -> Result<Self> {
        let invite = cluster.invite("agent").await?.parse()?;
        let capacity = Resources { cpus: Cpus::ONE, memory: MEMORY_PER_CPU }.times(cpus_each);
        let joins = stream::iter(0..agents).map(|number| Agent::join(&invite, hello(number, capacity)));
        let (mut joins, mut serving) = (joins.buffer_unordered(IN_FLIGHT), JoinSet::new());
        while let Some(agent) = joins.next().await {
            serving.spawn(agent?.serve());
        }
        cluster.expect_connected(agents).await?;
        Ok(Self(serving))
    }

    /// Awaits `work`, unless an agent fails first. None dials again, since that would hide a fault.
    pub async fn during<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            done = work => done,
            Some(ended) = self.0.join_next() => match ended?.context("a hollow agent failed")? {},
        }
    }
}

struct Agent {
    link: AgentLink,
    reader: frames::Reader<ReadHalf<Upgraded>, ToAgent>,
    writer: frames::Writer<WriteHalf<Upgraded>, ToLeader>,
    booted: Instant,
}

impl Agent {
    async fn join(invite: &Invite, hello: Hello) -> Result<Self> {
        let (token, identity) =
            Client::redeem(invite, muster_model::api::Role::Agent, DEFAULT_CONNECT_TIMEOUT).await?;
        let (stream, _) = Client::new(identity.connection, token).upgrade(AGENT_LINK).await?;
        let (reading, writing) = tokio::io::split(stream);
        let (reader, writer) = (frames::reader(reading), frames::writer(writing));
        let mut agent = Self { link: AgentLink::default(), reader, writer, booted: Instant::now() };
        let greeting = agent.link.connected(hello, agent.now());
        agent.writer.send(&greeting).await?;
        let welcome =
            timeout(DEFAULT_CONNECT_TIMEOUT, agent.reader.next()).await.context("no welcome came")?;
        agent.handle(welcome?)?;
        Ok(agent)
    }

    async fn serve(mut self) -> Result<Infallible> {
        loop {
            self.listen().await?;
            let now = self.now();
            while let Some(task) = self.link.start_next(now) {
                let ending = Ending { exit_code: Some(0), ..Ending::bare(AttemptState::Succeeded) };
                self.link.finished(Finished { ticket: task.ticket, started: now, ending });
            }
            while let Some(message) = self.link.poll(now) {
                self.writer.queue(&message);
            }
            self.writer.flush().await?;
        }
    }

    /// Waits for a message or the next ping. Like a real agent, it takes in all that has arrived.
    async fn listen(&mut self) -> Result<()> {
        let due = self.link.deadline().context("the link is down")?;
        let pause = Duration::from_micros(due.0.saturating_sub(self.now().0));
        let mut arrived = timeout(pause, self.reader.next()).await.ok();
        while let Some(message) = arrived {
            self.handle(message?)?;
            arrived = self.reader.next().now_or_never();
        }
        Ok(())
    }

    fn handle(&mut self, message: ToAgent) -> Result<()> {
        match self.link.handle(message, self.now()) {
            Some(Duty::HangUp(refusal)) => bail!("{}", refusal.reason),
            // Nothing runs and nothing is written, so there is nothing to stop, read or delete.
            Some(Duty::Stop(_) | Duty::Limit(..) | Duty::Read(_) | Duty::Delete(_)) | None => Ok(()),
        }
    }

    fn now(&self) -> Uptime {
        Uptime(self.booted.elapsed().as_micros() as u64)
    }
}

fn hello(number: usize, capacity: Resources) -> Hello {
    Hello {
        name: format!("hollow-{number}"),
        capacity,
        journal: 1,
        switches_accounts: false,
        memory_cgroups: false,
        version: VERSION.into(),
    }
}
