//! The shipped ledger and scheduler in virtual time, with nodes that never fail and obey at once.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use muster_ledger::{Booking, Command, Effects, Guest, Ledger, Record, Reply, Submission};
use muster_model::{
    Assignment, AttemptState, Digest, Ending, JobId, JobSpec, LaneId, NodeId, Order, OsText, Span,
    StopReason, Ticket, Tickets, Timestamp, UserId,
    api::Problem,
    limits,
    wire::{Finished, Hello, Uptime},
};
use muster_scheduler::{Admission, Policy, QuarantineRules, Request, Scheduler};

use crate::Conduct;

/// A scheduler that proposes for this many rounds at one instant is going round in circles.
const ROUNDS_AT_ONCE: usize = 100_000;

/// A cluster to try a policy on.
#[derive(Debug)]
pub struct Rig {
    /// The cluster's state.
    pub ledger: Ledger,
    /// What has left the ledger since this was last emptied.
    pub records: Vec<Record>,
    /// Whether to check every invariant after every command.
    pub audits: bool,
    /// Whether an attempt that is stopped takes all of its grace to end.
    pub is_stubborn: bool,
    /// What each node that is not honest makes of its tasks.
    pub conduct: BTreeMap<NodeId, Conduct>,
    /// The version of its app that each running ticket was granted with.
    versions: BTreeMap<Ticket, u32>,
    now: Timestamp,
    scheduler: Scheduler,
    changed: BTreeSet<NodeId>,
    /// How long the tasks of each unfinished job take.
    lengths: BTreeMap<JobId, Span>,
    /// What nodes have yet to act on.
    orders: Vec<(NodeId, Order)>,
    lanes: BTreeMap<LaneId, Lane>,
    /// Running attempts by when they end.
    endings: BTreeMap<(Timestamp, NodeId, Ticket), Run>,
    /// Tickets that nodes have yet to say that they have given back.
    returned: BTreeMap<NodeId, Vec<Tickets>>,
    secrets_made: u64,
}

#[derive(Debug, Default)]
struct Lane {
    width: u32,
    running: u32,
    waiting: VecDeque<(Ticket, Span, AttemptState)>,
}

#[derive(Clone, Copy, Debug)]
struct Run {
    lane: LaneId,
    started: Timestamp,
    state: AttemptState,
}

impl Rig {
    /// The user who founded the cluster.
    pub const ADMIN: UserId = UserId(0);
    const AGENTS_PASS: Digest = Digest([0xA6; 16]);

    /// A cluster with no nodes, at `now`.
    pub fn new(policy: Policy, quarantine: QuarantineRules, now: Timestamp) -> Result<Self, Problem> {
        let (ledger, records, changed, lengths, orders, lanes, endings, returned) = Default::default();
        let scheduler = Scheduler::new(&ledger, policy, quarantine);
        let mut rig = Self {
            ledger,
            records,
            audits: false,
            is_stubborn: false,
            conduct: BTreeMap::new(),
            versions: BTreeMap::new(),
            now,
            scheduler,
            changed,
            lengths,
            orders,
            lanes,
            endings,
            returned,
            secrets_made: 0,
        };
        let (admin, token) = (String::from("admin"), rig.secret());
        rig.apply(Command::Found { account: admin.clone(), admin, token, lineage: "rig".into() })?;
        rig.invite(Self::AGENTS_PASS, Guest::Agent(Vec::new()), Span(u64::MAX))?;
        Ok(rig)
    }

    /// The time.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// Adds a user.
    pub fn add_user(&mut self, name: &str) -> Result<UserId, Problem> {
        let pass = self.secret();
        self.invite(pass, Guest::User { name: name.into(), account: None, admin: false }, Span(0))?;
        self.ledger.access().user_named(name)
    }

    /// Adds a node that takes everyone's jobs.
    pub fn add_node(&mut self, hello: Hello) -> Result<NodeId, Problem> {
        let (token, name) = (self.secret(), hello.name.clone());
        self.apply(Command::Redeem { pass: Self::AGENTS_PASS, token })?;
        self.apply(Command::Register(token, Hello { switches_accounts: true, ..hello }.into()))?;
        self.ledger.node_named(&name)
    }

    /// Adds a host of the volunteer of that name.
    pub fn add_host(&mut self, owner: &str, mut hello: Hello) -> Result<NodeId, Problem> {
        let (pass, token, name) = (self.secret(), self.secret(), hello.name.clone());
        hello.wishes.get_or_insert_default().volunteer = true;
        self.invite(pass, Guest::Volunteer(owner.into()), Span(1))?;
        self.apply(Command::Redeem { pass, token })?;
        self.apply(Command::Register(token, hello.into()))?;
        self.ledger.node_named(&name)
    }

    /// Has spot checks drawn from `seed`.
    pub fn draw_from(&mut self, seed: Digest) {
        self.scheduler.draw_from(seed);
    }

    /// Has the oldest attempt that a node runs end now.
    pub fn hurry(&mut self, node: NodeId) {
        self.obey_all();
        let oldest = self.endings.keys().filter(|key| key.1 == node).min_by_key(|key| key.2).copied();
        let ((.., ticket), run) =
            oldest.and_then(|key| self.endings.remove_entry(&key)).expect("it runs one");
        self.endings.insert((self.now, node, ticket), run);
    }

    /// The versions of their apps that a node was told to run its attempts with, oldest first.
    pub fn versions_on(&self, node: NodeId) -> Vec<u32> {
        let tickets = BTreeSet::from_iter(self.endings.keys().filter(|key| key.1 == node).map(|key| key.2));
        tickets.iter().filter_map(|ticket| self.versions.get(ticket).copied()).collect()
    }

    /// Submits a job whose tasks succeed after `length`, unless their time limit comes first.
    pub fn submit(&mut self, owner: UserId, spec: JobSpec, length: Span) -> Result<JobId, Problem> {
        let (environment, environment_bytes) = (Digest::default(), Some(OsText::default()));
        let submission = Submission { owner, key: None, spec, environment, environment_bytes };
        let Reply::Job(id) = self.apply(Command::Submit(submission.into()))? else {
            unreachable!("the environment was given")
        };
        self.lengths.insert(id, length);
        Ok(id)
    }

    /// Has a reservation planned, and books it.
    pub fn reserve(&mut self, request: &Request) -> Result<Booking, Problem> {
        let Admission { booking, command } = muster_scheduler::admit(&self.ledger, request, self.now)?;
        let reply = command.map(|command| self.apply(command)).transpose()?;
        assert_ne!(reply, Some(Reply::Outdated), "nothing has changed since it was planned");
        Ok(booking)
    }

    /// Applies one command. Nothing is scheduled until [`Self::settle`].
    pub fn apply(&mut self, command: Command) -> Result<Reply, Problem> {
        let mut effects = Effects::default();
        let reply = self.ledger.apply(self.now, command, &mut effects);
        if self.audits {
            self.ledger.audit();
        }
        self.changed.extend(effects.changed_nodes);
        self.orders.append(&mut effects.orders);
        for record in &effects.records {
            if let Record::Archive(job, _) = record {
                self.lengths.remove(&job.id);
            }
        }
        self.records.append(&mut effects.records);
        reply
    }

    /// Reports what has ended, and schedules until nothing more happens at this instant.
    ///
    /// # Panics
    /// If the scheduler does not come to rest.
    pub fn settle(&mut self) {
        for _ in 0..ROUNDS_AT_ONCE {
            self.report();
            if !self.round() {
                return;
            }
        }
        panic!("the scheduler does not come to rest")
    }

    /// Runs one round, and returns whether it proposed anything.
    pub fn round(&mut self) -> bool {
        let commands = self.scheduler.schedule(&self.ledger, self.now, &std::mem::take(&mut self.changed));
        let has_proposed = !commands.is_empty();
        commands.into_iter().for_each(|command| drop(self.apply(command)));
        has_proposed
    }

    /// When something next happens by itself.
    pub fn next_event(&self) -> Option<Timestamp> {
        self.next_ending().into_iter().chain(self.scheduler.wake_at()).min()
    }

    /// When a running attempt next ends.
    pub fn next_ending(&self) -> Option<Timestamp> {
        self.endings.keys().next().map(|&(time, ..)| time)
    }

    /// Plays all that happens before `time`, and moves the clock there. What ends at that very
    /// time is left for [`Self::settle`], to be seen together with whatever else comes then.
    pub fn run_until(&mut self, time: Timestamp) {
        self.obey_all();
        while let Some(next) = self.next_event().filter(|&next| next < time) {
            self.now = next.max(self.now + Span(1));
            self.settle();
        }
        self.skip_to(time);
    }

    /// Moves the clock to `time` with no round in between, as for a leader that is kept busy.
    pub fn skip_to(&mut self, time: Timestamp) {
        self.obey_all();
        self.now = self.now.max(time);
    }

    fn secret(&mut self) -> Digest {
        self.secrets_made += 1;
        Digest(u128::from(self.secrets_made).to_be_bytes())
    }

    fn invite(&mut self, pass: Digest, guest: Guest, lifetime: Span) -> Result<Reply, Problem> {
        self.apply(Command::Invite { issuer: Self::ADMIN, pass, guest, lifetime })
    }

    fn obey_all(&mut self) {
        std::mem::take(&mut self.orders).into_iter().for_each(|(node, order)| self.obey(node, order));
    }

    fn obey(&mut self, node: NodeId, order: Order) {
        match order {
            Order::Run(assignment) => self.enqueue(node, &assignment),
            Order::Recall(tickets) => self.give_back(node, &tickets),
            Order::Stop(tickets, reason) => {
                self.give_back(node, &tickets);
                let is_named = |ticket| tickets.iter().any(|tickets| tickets.contains(ticket));
                let stopped = self.endings.extract_if(.., |&(_, _, ticket), _| is_named(ticket));
                for ((end, _, ticket), run) in stopped.collect::<Vec<_>>() {
                    let end = end.min(self.now + self.lingering(node, ticket, reason));
                    self.endings.insert((end, node, ticket), Run { state: AttemptState::Cancelled, ..run });
                }
            }
            Order::Dismiss(refusal) if node.is_host() && !refusal.permanent => {}
            Order::Dismiss(_) => self.endings.retain(|&(_, on, _), _| on != node),
            _ => {}
        }
    }

    /// How long an attempt takes to stop.
    fn lingering(&self, node: NodeId, ticket: Ticket, reason: StopReason) -> Span {
        let lanes =
            self.ledger.node(node).filter(|_| self.is_stubborn).into_iter().flat_map(|it| it.lanes.values());
        let group =
            lanes.flat_map(|lane| lane.running()).find(|it| it.ticket() == ticket).map(|it| it.group());
        let grace = group.and_then(|it| Some(self.ledger.job(it.job)?.group_spec(it.number).grace_period()));
        let most =
            if reason == StopReason::Overstayed { limits::OVERSTAY_GRACE } else { limits::EVICTION_GRACE };
        grace.unwrap_or_default().min(most)
    }

    fn enqueue(
        &mut self,
        node: NodeId,
        Assignment { lane: id, width, tickets, group, recipe, errand, .. }: &Assignment,
    ) {
        self.versions.extend(errand.as_ref().and_then(|it| Some((tickets.first, it.build.as_ref()?.0))));
        let length = self.lengths.get(&group.job).copied().unwrap_or_default();
        let (length, state) = match recipe.spec.groups.0[group.number as usize].1.time {
            Some(limit) if limit < length => (limit, AttemptState::TimedOut),
            _ => (length, AttemptState::Succeeded),
        };
        let lane = self.lanes.entry(*id).or_default();
        lane.width = *width;
        lane.waiting.extend(tickets.iter().map(|ticket| (ticket, length, state)));
        self.start(node, *id);
    }

    fn start(&mut self, node: NodeId, id: LaneId) {
        let Some(lane) = self.lanes.get_mut(&id) else { return };
        while lane.running < lane.width
            && let Some((ticket, length, state)) = lane.waiting.pop_front()
        {
            lane.running += 1;
            self.endings
                .insert((self.now + length, node, ticket), Run { lane: id, started: self.now, state });
        }
        if lane.running == 0 {
            self.lanes.remove(&id);
        }
    }

    fn give_back(&mut self, node: NodeId, tickets: &[Tickets]) {
        let returned = self.returned.entry(node).or_default();
        for lane in self.lanes.values_mut() {
            lane.waiting.retain(|&(ticket, ..)| {
                let is_named = tickets.iter().any(|tickets| tickets.contains(ticket));
                returned.extend(is_named.then_some(Tickets::one(ticket)));
                !is_named
            });
        }
    }

    /// Has the nodes act on their orders, and report what has ended or been given back.
    pub fn report(&mut self) {
        self.obey_all();
        let mut ended = BTreeMap::<NodeId, Vec<Finished>>::new();
        while let Some(entry) = self.endings.first_entry().filter(|entry| entry.key().0 <= self.now) {
            let ((end, node, ticket), Run { lane, started, state }) = entry.remove_entry();
            let ending = Ending { ran: end - started, ..Ending::bare(state) };
            let mut result = Finished { ticket, started: Uptime(started.0), ending };
            let upload = self.conduct.get(&node).and_then(|it| it.shape(&self.ledger, node, &mut result));
            upload.into_iter().for_each(|upload| drop(self.apply(upload)));
            ended.entry(node).or_default().push(result);
            self.versions.remove(&ticket);
            self.lanes.entry(lane).and_modify(|lane| lane.running -= 1);
            self.start(node, lane);
        }
        for &node in self.returned.keys() {
            ended.entry(node).or_default();
        }
        for (node, finished) in ended {
            let returned = self.returned.remove(&node).unwrap_or_default();
            drop(self.apply(Command::Report { node, clock_offset: 0, finished, returned }));
        }
        if !self.orders.is_empty() {
            self.report();
        }
    }
}
