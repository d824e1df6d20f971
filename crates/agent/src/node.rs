//! The agent's one loop, which joins the link to the pool.

mod leaving;

use std::{
    pin::pin,
    time::{Duration, SystemTime},
};

use anyhow::{Context, anyhow};
use muster_client::{Client, DataFolder, Error};
use muster_link::agent::{AgentLink, Duty};
use muster_model::{
    Resources, Span, Timestamp,
    api::ProblemCode,
    printable,
    wire::{Hello, Refusal, ToAgent, ToLeader, Uptime},
};
use tokio::{
    sync::mpsc,
    task::{JoinSet, spawn_blocking},
    time::Instant,
};

use crate::{
    calls::Calls,
    confinement::{self, Confinement},
    departure::Departure,
    gang::{Host, Members, Question},
    gateway::{self, Inquiry},
    inventory::{self, Gpus, Runtimes, Watch},
    os::{clock, create_private_folder},
    output::OutputStore,
    pool::{Pool, Site},
    porter::{Porter, Space},
    reads::Reads,
    service::{Assignments, Keeper},
    settings::{self, Config, Settings},
    uplink::{self, Connection},
};

const TIDY_INTERVAL: Span = Span::seconds(1);
/// Messages from the leader, or inquiries, that may wait for the loop.
const INBOX: usize = 256;
/// A clock that is further off is worth a warning, though nothing here depends on it.
const TOLERATED_SKEW: Span = Span::seconds(60);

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
    /// Locks the data folder, joins the cluster if need be, and adopts the runners of an earlier
    /// agent. It does not wait for a leader.
    pub async fn start(config: Config) -> anyhow::Result<Self> {
        let departure = Departure::plan(config.stay, clock::now());
        let folder = DataFolder::open(&config.data, "agent")?;
        let settings = Settings::resolve(&config, folder.path())?;
        let (taken, mut settings) = spawn_blocking(move || (inventory::take(&settings), settings)).await?;
        let (hello, gpus) = taken.map_err(|fault| Error::Setup(fault.0))?;
        let client = settings::join(config.join.as_ref(), folder.path(), &mut settings).await?;
        settings.remember(folder.path())?;
        let shown = folder.path().display().to_string();
        let assembled = spawn_blocking(move || Self::assemble(folder, settings, hello, gpus, client)).await?;
        Ok(Self { departure, ..assembled.with_context(|| format!("cannot set up the agent in {shown}"))? })
    }

    fn assemble(
        folder: DataFolder,
        settings: Settings,
        mut hello: Hello,
        gpus: Gpus,
        client: Client,
    ) -> anyhow::Result<Self> {
        let switches_accounts = rustix::process::geteuid().is_root();
        let output = OutputStore(folder.path().join("output"));
        create_private_folder(&output.0)?;
        let mut link = AgentLink::default();
        output.jobs().into_iter().for_each(|job| link.keep_output(job));
        let space = Space::find(folder.path(), &settings, switches_accounts)?;
        hello.capacity.disk = space.disk;
        let confinement = Confinement::of(&settings, &mut hello, folder.path())?;
        let runtimes = Runtimes::find(&settings, switches_accounts)?;
        hello.labels.extend(runtimes.labels());
        let site = Site {
            node: settings.name.clone(),
            folder: folder.path().join("runners"),
            output: output.clone(),
            output_limit: confinement
                .iter()
                .map(Confinement::output_limit)
                .fold(settings.output_limit(), Ord::min),
            switches_accounts,
            runtimes,
            confinement,
        };
        let porter = Porter::open(folder.path(), space, client.clone(), &site, &mut link)?;
        let pool = Pool::open(site, &mut link)?;
        let gpus = gpus.watch(&hello.devices)?;
        let memory_cgroups = pool.has_memory_cgroups();
        let wishes = Some(settings.wishes.clone().into());
        let hello = Hello { journal: pool.journal(), switches_accounts, memory_cgroups, wishes, ..hello };
        let keeper = Keeper::new(Assignments::open(folder.path(), switches_accounts)?);
        let mut agent = Self {
            hello,
            client,
            link,
            pool,
            members: Members::new(Host::new(settings.host)),
            keeper,
            porter,
            gpus,
            reads: Reads::new(output.clone(), switches_accounts),
            output,
            calls: Calls::default(),
            connection: None,
            last_refusal: None,
            next_tidy: clock::after(clock::now(), TIDY_INTERVAL),
            departure: None,
            packing: JoinSet::new(),
            folder,
        };
        agent.look_at_gpus();
        Ok(agent)
    }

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

    fn on_uplink(&mut self, event: uplink::Event) -> Result<(), Fatal> {
        match event {
            uplink::Event::Opened(connection) => {
                self.members.host.set_route(self.client.route_to_leader());
                self.hello.tenure = self.departure.as_mut().map(|it| it.tenure(clock::now()));
                connection.send(self.link.connected(self.hello.clone(), clock::now()));
                self.connection = Some(connection);
            }
            uplink::Event::Message(message) if self.connection.is_some() => return self.on_message(message),
            uplink::Event::Message(_) => {}
            uplink::Event::Closed => self.hang_up(),
            uplink::Event::Rejected(problem) if problem.code == ProblemCode::Incompatible => {
                return Err(Fatal::Incompatible(problem.message));
            }
            uplink::Event::Rejected(problem) => return Err(Fatal::Expelled(problem.message)),
        }
        Ok(())
    }

    fn on_message(&mut self, mut message: ToAgent) -> Result<(), Fatal> {
        if self.hello.wishes().volunteer && !confinement::impose(&mut message) {
            return Ok(());
        }
        if let ToAgent::Welcome(welcome) = &message {
            tracing::info!(event = "connected", node = self.hello.name, cpus = %self.hello.capacity.cpus, memory = self.hello.capacity.memory.0, "node {} is connected, with {}", self.hello.name, self.capacity());
            self.last_refusal = None;
            warn_of_skew(welcome.time);
            self.departure.iter_mut().for_each(|departure| departure.note_work(clock::now()));
            self.keeper.keep_only(|ticket| welcome.open.iter().any(|open| open.contains(ticket)));
        }
        if let ToAgent::Idle(reason) = &message {
            tracing::info!(event = "no_work", "this host has no work: {}", printable(reason));
        }
        if matches!(message, ToAgent::Gang(..)) {
            self.members.forget_the_departed(&mut self.link);
        }
        for lane in self.link.disturbed_by(&message) {
            self.pool.withdraw(lane, &mut self.link);
        }
        match self.link.handle(message, clock::now()) {
            None => {}
            Some(Duty::Stop(tickets)) => {
                self.pool.stop(&self.members.spare(tickets, &self.link, clock::now()), &self.link);
            }
            Some(Duty::Limit(tickets, group, limit)) => self.pool.limit(&tickets, group, limit),
            Some(Duty::Read(read)) => self.reads.begin(read, &mut self.pool, &self.porter, &mut self.link),
            Some(Duty::Delete(jobs)) => {
                let output = self.output.clone();
                spawn_blocking(move || output.delete(&jobs));
            }
            Some(Duty::Signal(tickets, signal, to)) => self.pool.signal(&tickets, signal, to, &mut self.link),
            Some(Duty::Call(call)) => {
                self.pool.catch_up_all(&mut self.link);
                self.calls.answer(call, &self.client, clock::now());
            }
            Some(Duty::HangUp(refusal)) => return self.on_refusal(refusal),
        }
        Ok(())
    }

    fn on_refusal(&mut self, refusal: Refusal) -> Result<(), Fatal> {
        self.hang_up();
        if refusal.permanent {
            return Err(Fatal::Expelled(refusal.reason));
        }
        if self.last_refusal.as_ref() != Some(&refusal) {
            tracing::warn!(event = "refused", "{}; trying again", printable(&refusal.reason));
        }
        self.last_refusal = Some(refusal);
        Ok(())
    }

    fn hang_up(&mut self) {
        self.connection = None;
        self.link.disconnected();
        self.reads.forget();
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

fn warn_of_skew(cluster_time: Timestamp) {
    let skew = Span(Timestamp::from(SystemTime::now()).0.abs_diff(cluster_time.0));
    if skew > TOLERATED_SKEW {
        tracing::warn!(
            event = "clock_skew",
            seconds = Duration::from(skew).as_secs(),
            "this machine's clock is {skew} off the cluster's; limits and leases are not affected"
        );
    }
}
