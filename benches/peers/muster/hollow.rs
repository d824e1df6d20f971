//! A hollow agent: the shipped client, uplink and link, with tasks that succeed unexecuted.

use std::{
    convert::Infallible,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use muster_client::{Client, DEFAULT_CONNECT_TIMEOUT};
use muster_link::agent::{AgentLink, Duty};
use muster_model::{
    AttemptState, Cpus, Ending, Invite, Resources, Size, VERSION,
    api::Role,
    gang::Endpoints,
    wire::{Finished, Hello, ToAgent, Uptime},
};
use tokio::{sync::mpsc, time::timeout};

use super::{
    hollow_members::Members,
    uplink::{self, Connection, Event},
};

const MEMORY_PER_CPU: Size = Size(4 << 30);
const WAITING_EVENTS: usize = 256;

/// A change in whether the leader has an agent on a link.
pub enum Presence {
    Welcomed,
    Dropped,
}

pub struct Agent {
    hello: Hello,
    link: AgentLink,
    members: Members,
    events: mpsc::Receiver<Event>,
    connection: Option<Connection>,
    is_welcomed: bool,
    presence: mpsc::UnboundedSender<Presence>,
    booted: Instant,
}

impl Agent {
    /// Gets a token of its own, and returns once the leader has welcomed it.
    pub async fn join(
        invite: &Invite,
        number: usize,
        cpus: u32,
        presence: mpsc::UnboundedSender<Presence>,
    ) -> Result<Self> {
        let (token, identity) = Client::redeem(invite, Role::Agent, DEFAULT_CONNECT_TIMEOUT).await?;
        let (sender, events) = mpsc::channel(WAITING_EVENTS);
        tokio::spawn(uplink::maintain(Client::new(identity.connection, token), sender));
        let mut agent = Self {
            hello: hello(
                number,
                Resources::new(Cpus::ONE, MEMORY_PER_CPU).map(|_, each| each * u64::from(cpus)),
            ),
            link: AgentLink::default(),
            members: Members::default(),
            events,
            connection: None,
            is_welcomed: false,
            presence,
            booted: Instant::now(),
        };
        agent.hello.wishes.get_or_insert_default().volunteer = identity.role == Role::Volunteer;
        while !agent.is_welcomed {
            agent.step().await?;
        }
        Ok(agent)
    }

    pub async fn serve(mut self) -> Result<Infallible> {
        loop {
            self.step().await?;
        }
    }

    async fn step(&mut self) -> Result<()> {
        self.listen().await?;
        let now = self.now();
        if self.link.is_unanswered(now) {
            self.hang_up();
        }
        self.link.find_endpoints(now, |_, ports| {
            Ok(Endpoints { host: self.hello.name.clone(), host_from_afar: None, ports: vec![0; ports] })
        });
        self.members.advance(&mut self.link, now)?;
        while let Some(task) = self.link.start_next(now) {
            if task.rank().is_some() {
                Members::start(task.ticket, &mut self.link, now);
                continue;
            }
            let ending = Ending { exit_code: Some(0), ..Ending::bare(AttemptState::Succeeded) };
            self.link.finished(Finished { ticket: task.ticket, started: now, ending });
        }
        while let Some((connection, message)) = self.connection.as_ref().zip(self.link.poll(now)) {
            connection.send(message);
        }
        Ok(())
    }

    /// Waits for an event or the next ping. Like a real agent, it takes in all that has arrived.
    async fn listen(&mut self) -> Result<()> {
        let until = |due: Uptime| Duration::from_micros(due.0.saturating_sub(self.now().0));
        let pause = self.link.deadline().map_or(Duration::MAX, until);
        let mut arrived = Vec::new();
        if timeout(pause, self.events.recv_many(&mut arrived, WAITING_EVENTS)).await == Ok(0) {
            bail!("the uplink has stopped");
        }
        arrived.into_iter().try_for_each(|event| self.on_uplink(event))
    }

    fn on_uplink(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Opened(connection) => {
                connection.send(self.link.connected(self.hello.clone(), self.now()));
                self.connection = Some(connection);
            }
            Event::Message(message) if self.connection.is_some() => return self.on_message(message),
            Event::Message(_) => {}
            Event::Closed => self.hang_up(),
            Event::Rejected(problem) => bail!("{}", problem.message),
        }
        Ok(())
    }

    fn on_message(&mut self, message: ToAgent) -> Result<()> {
        if matches!(message, ToAgent::Welcome(_)) {
            self.is_welcomed = true;
            let _ = self.presence.send(Presence::Welcomed);
        }
        match self.link.handle(message, self.now()) {
            Some(Duty::HangUp(refusal)) if refusal.permanent => bail!("{}", refusal.reason),
            Some(Duty::HangUp(_)) => self.hang_up(),
            // Nothing runs and nothing is written, so there is nothing to stop, read or delete.
            Some(_) | None => {}
        }
        Ok(())
    }

    fn hang_up(&mut self) {
        self.connection = None;
        self.link.disconnected();
        if std::mem::take(&mut self.is_welcomed) {
            let _ = self.presence.send(Presence::Dropped);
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
        version: VERSION.into(),
        ..Hello::default()
    }
}
