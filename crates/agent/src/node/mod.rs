//! The agent's one loop, which joins the link to the pool.

mod contact;
mod leaving;
mod start;

use std::{pin::pin, time::Duration};

use anyhow::{Context, anyhow};
use muster_client::{Client, DataFolder};
use muster_link::agent::AgentLink;
use muster_model::{
    Resources, Span, printable,
    wire::{Hello, Refusal, ToLeader, Uptime},
};
use tokio::{sync::mpsc, task::JoinSet, time::Instant};

use crate::{
    calls::Calls,
    departure::Departure,
    gang::{Members, Question},
    gateway::{self, Inquiry},
    inventory::{self, Watch},
    os::clock,
    output::OutputStore,
    pool::Pool,
    porter::Porter,
    reads::Reads,
    service::Keeper,
    settings,
    uplink::{self, Connection},
};

const TIDY_INTERVAL: Span = Span::seconds(1);
/// Messages from the leader, or inquiries, that may wait for the loop.
const INBOX: usize = 256;

/// One node of a cluster.
#[derive(Debug)]
pub struct Agent {
    hello: Hello,
    client: Client,
    link: AgentLink,
    pool: Pool,
    members: Members,
    keeper: Keeper,
    porter: Porter,
    gpus: Option<Watch>,
    output: OutputStore,
    reads: Reads,
    calls: Calls,
    connection: Option<Connection>,
    last_refusal: Option<Refusal>,
    next_tidy: Uptime,
    departure: Option<Departure>,
    /// The upload of captured output that comes before it.
    packing: JoinSet<()>,
    folder: DataFolder,
}

/// Why an agent cannot go on.
enum Fatal {
    /// The cluster has shut the node out, so nobody wants its tasks.
    Expelled(String),
    /// The cluster speaks another protocol. The tasks run on, for an upgraded agent to adopt.
    Incompatible(String),
    /// It is time to leave, and the cluster has not let the node go.
    Overdue,
}

impl Agent {
    /// The node, as the leader is told of it.
    pub fn description(&self) -> &Hello {
        &self.hello
    }

    /// What the node offers, its devices included.
    pub fn capacity(&self) -> Resources {
        self.hello.offered()
    }

    /// Runs the node until `shutdown`. Its tasks keep running after that.
    ///
    /// It fails if the cluster speaks another protocol, or has shut the node out for good. In that
    /// last case it stops its tasks first.
    pub async fn run(mut self, shutdown: impl Future<Output = ()>) -> anyhow::Result<()> {
        let (event_sender, events) = mpsc::channel(INBOX);
        let (inquiry_sender, inquiries) = mpsc::channel(INBOX);
        let (question_sender, questions) = mpsc::channel(INBOX);
        let mut background = JoinSet::new();
        background.spawn(gateway::serve(
            self.pool.gateway(),
            self.client.clone(),
            inquiry_sender,
            question_sender,
        )?);
        background.spawn(uplink::maintain(self.client.clone(), event_sender));

        let mut shutdown = pin!(self.halt(shutdown));
        let fatal = tokio::select! {
            biased;
            () = &mut shutdown => None,
            fatal = self.work(events, inquiries, questions) => Some(fatal),
        };
        background.shutdown().await;
        if let Some(Fatal::Expelled(_) | Fatal::Overdue) = fatal {
            tokio::select! {
                () = shutdown => {}
                () = self.stop_all_tasks() => {}
            }
        }
        self.pool.withdraw_all(&mut self.link);
        self.porter.close(&mut self.link, matches!(fatal, Some(Fatal::Expelled(_) | Fatal::Overdue))).await;
        self.pool.close(&mut self.link).await;
        match fatal {
            None => Ok(()),
            Some(Fatal::Expelled(_)) if self.departure.as_ref().is_some_and(Departure::has_asked) => {
                tracing::info!(event = "left", node = self.hello.name, "the node has left the cluster");
                settings::forget_cluster(self.folder.path()).context("cannot remove the node's token")
            }
            Some(Fatal::Overdue) => Err(anyhow!(
                "it is time to leave, and the cluster has not let the node go; it will count as lost"
            )),
            Some(Fatal::Expelled(why)) => {
                Err(anyhow!("the cluster has shut this node out: {}", printable(&why)))
            }
            Some(Fatal::Incompatible(why)) => Err(anyhow!("{}", printable(&why))),
        }
    }

    async fn work(
        &mut self,
        mut events: mpsc::Receiver<uplink::Event>,
        mut inquiries: mpsc::Receiver<Inquiry>,
        mut questions: mpsc::Receiver<Question>,
    ) -> Fatal {
        let mut alarm = pin!(tokio::time::sleep(Duration::ZERO));
        let mut alarm_set_for = Uptime(0);
        let (mut arrived, mut asked) = (Vec::new(), Vec::new());
        loop {
            tokio::select! {
                1.. = events.recv_many(&mut arrived, INBOX) => {
                    if let Err(fatal) = arrived.drain(..).try_for_each(|event| self.on_uplink(event)) {
                        return fatal;
                    }
                }
                event = self.pool.next_event() => self.pool.handle(event, &mut self.link),
                Some(done) = self.reads.next_done() => {
                    let answer = done.answer(&mut self.pool, &mut self.link);
                    self.send(answer);
                }
                Some(Inquiry { ancestors, answer }) = inquiries.recv() => {
                    let _ = answer.send(self.pool.ticket_beneath(&ancestors, &mut self.link));
                }
                1.. = questions.recv_many(&mut asked, INBOX) => {
                    asked.drain(..).for_each(|asked| self.members.ask(asked, &mut self.link, clock::now()));
                }
                Some((ticket, stage)) = self.keeper.next_verdict() => self.link.services.advance(ticket, stage),
                Some((ticket, arrival)) = self.porter.next_arrival() => self.porter.receive(ticket, arrival, &mut self.link),
                Some(_) = self.packing.join_next() => self.departure.iter_mut().for_each(|it| it.packed(clock::now())),
                () = &mut alarm => self.on_alarm(),
            }
            if let Err(fatal) = self.see_to_departure() {
                return fatal;
            }
            self.act();
            let deadline = self
                .link
                .deadline()
                .into_iter()
                .chain(self.members.deadline(&self.link))
                .chain(self.keeper.deadline(&self.link))
                .chain(self.departure.as_ref().map(Departure::deadline))
                .fold(self.next_tidy, Uptime::min);
            if deadline != alarm_set_for || alarm.is_elapsed() {
                alarm_set_for = deadline;
                alarm.as_mut().reset(Instant::now() + clock::until(deadline));
            }
        }
    }

    /// Starts what may start, and sends what is to be said.
    fn act(&mut self) {
        self.members.serve(&mut self.link, clock::now());
        self.keeper.serve(&mut self.link, &mut self.members, clock::now());
        self.porter.serve(&mut self.link, clock::now());
        self.pool.dispatch(&mut self.link, &self.porter, clock::now());
        self.calls.deliver(&self.pool, &self.link, clock::now());
        while let Some(message) = self.link.poll(clock::now()) {
            self.send(message);
        }
        self.pool.delete_recorded_journals(&self.link);
    }

    fn send(&self, message: ToLeader) {
        if let Some(connection) = &self.connection {
            connection.send(message);
        }
    }

    fn on_alarm(&mut self) {
        let now = clock::now();
        if self.link.is_unanswered(now) {
            tracing::warn!(event = "leader_silent", "the leader has stopped answering");
            self.hang_up();
        }
        self.pool.stop(&self.members.due_stops(now), &self.link);
        if now >= self.next_tidy {
            self.next_tidy = clock::after(now, TIDY_INTERVAL);
            self.pool.tidy();
            self.porter.tidy(&mut self.link);
            self.members.forget_the_departed(&mut self.link);
            self.look_at_gpus();
        }
    }

    fn look_at_gpus(&mut self) {
        let devices = self.gpus.as_mut().and_then(|gpus| gpus.look(&self.link, &self.pool));
        if let Some(devices) = devices.filter(|devices| *devices != self.hello.devices) {
            inventory::announce(&self.hello.devices, &devices);
            self.link.devices_changed(devices.clone());
            self.hello.devices = devices;
        }
    }

    async fn stop_all_tasks(&mut self) {
        self.pool.withdraw_all(&mut self.link);
        self.pool.stop(&self.link.abandon(), &self.link);
        while self.pool.is_busy() {
            let event = self.pool.next_event().await;
            self.pool.handle(event, &mut self.link);
        }
    }
}
