//! Commands on their way through the log, scheduling rounds, and chores.

use std::collections::{BTreeSet, VecDeque};

use muster_ledger::{Command, Presence, Reply, Retention};
use muster_model::{NodeId, Span, api::Problem, wire::Uptime};

use muster_scheduler::{Policy, QuarantineRules, Scheduler};

use crate::{Host, LinkId, Outcome, chatter::Chatter, links::Links, liveness::Liveness};

/// How often to call [`Leader::do_chores`].
pub const CHORES_INTERVAL: Span = Span::millis(250);

/// The settings that a leader goes by.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// How long a node may be silent before it is lost.
    pub node_timeout: Span,
    /// How long a leader may go on sending after its majority last answered.
    pub out_of_touch: Span,
    /// How much history is kept.
    pub retention: Retention,
    /// When nodes are quarantined.
    pub quarantine: QuarantineRules,
    /// A secret, from which spot checks are drawn.
    pub seed: muster_model::Digest,
}

/// The leader of one term.
///
/// After any number of events its driver calls [`Self::schedule`], proposes what was logged, and
/// then, unless it is [out of touch](Rules::out_of_touch), calls [`Self::flush`].
pub struct Leader<H: Host> {
    /// The server that it runs in.
    pub host: H,
    pub(crate) rules: Rules,
    pub(crate) links: Links<H::Connection>,
    pub(crate) liveness: Liveness,
    pub(crate) chatter: Chatter,
    /// The nodes whose loss is logged and not yet applied, oldest first.
    pub(crate) being_lost: VecDeque<NodeId>,
    /// One for each command that is logged and not yet applied, oldest first.
    purposes: VecDeque<Purpose<H>>,
    last_chores: Uptime,
    /// Present from when the ledger is up to date.
    scheduler: Option<Scheduler>,
    /// The nodes changed since the last scheduling round, once anything at all has changed.
    changed: Option<BTreeSet<NodeId>>,
    /// The scheduler reads only what is applied, so it must wait for its last proposals.
    round_in_flight: bool,
}

/// What is to be done once a command is applied.
pub(crate) enum Purpose<H: Host> {
    Nothing,
    TakeOffice,
    Answer(H::Caller),
    EndRound,
    EndLoss,
    Welcome(H::Newcomer),
    Acknowledge(LinkId, u64),
    /// The ledger now has the node as disconnected, so any link made meanwhile must go too.
    Unlink(NodeId),
}

impl<H: Host> Leader<H> {
    /// Begins a term, by logging its first command.
    pub fn new(host: H, rules: Rules) -> Self {
        let mut leader = Self {
            last_chores: host.uptime(),
            host,
            rules,
            links: Links::new(),
            liveness: Liveness::default(),
            chatter: Chatter::default(),
            being_lost: VecDeque::new(),
            purposes: VecDeque::new(),
            scheduler: None,
            changed: None,
            round_in_flight: false,
        };
        leader.log(&Command::Lead, Purpose::TakeOffice);
        leader
    }

    /// Logs a command, and answers `caller` once it is applied.
    pub fn commit(&mut self, command: &Command, caller: H::Caller) {
        self.log(command, Purpose::Answer(caller));
    }

    /// The oldest entry of this term that was still awaited has been applied.
    pub fn on_applied(&mut self, outcome: Outcome) {
        let mut orders = outcome.orders.into_iter();
        for (reply, count) in outcome.replies {
            orders.by_ref().take(count).for_each(|(node, order)| self.pass_on(node, order));
            let purpose = self.purposes.pop_front().expect("only what was logged is applied");
            self.fulfil(purpose, reply);
        }
        self.changed.get_or_insert_default().extend(outcome.changed_nodes);
    }

    /// Whether [`Self::schedule`] would run a round.
    pub fn is_round_due(&self) -> bool {
        self.scheduler.is_some() && self.changed.is_some() && !self.round_in_flight
    }

    /// Runs a scheduling round, if one is due.
    pub fn schedule(&mut self) {
        let Some(scheduler) = &mut self.scheduler else { return };
        let Some(changed) = self.changed.take_if(|_| !self.round_in_flight) else { return };
        let now = self.host.now();
        let mut commands = scheduler.schedule(&self.host.ledger(), now, &changed);
        let Some(last) = commands.pop() else { return };
        commands.iter().for_each(|command| self.log(command, Purpose::Nothing));
        self.log(&last, Purpose::EndRound);
        self.round_in_flight = true;
    }

    /// Looks for lost nodes, for jobs whose time has come, for history to purge, and for a round that time has made due.
    pub fn do_chores(&mut self) {
        let now = self.host.uptime();
        let pause = now.0 - std::mem::replace(&mut self.last_chores, now).0;
        // Time in which the leader was frozen, or too far behind to listen, counts against no node.
        if pause > 3 * CHORES_INTERVAL.0 || !self.host.is_listening() {
            self.liveness.pardon_all(now);
            return;
        }
        self.chatter.forget_paid(now);
        while let Some(node) = self.liveness.pop_lost(now, self.rules.node_timeout) {
            self.lose(node);
        }
        if self.scheduler.as_ref().and_then(Scheduler::wake_at).is_some_and(|due| due <= self.host.now()) {
            self.changed.get_or_insert_default();
        }
        if self.host.ledger().wake_is_due(self.host.now()) {
            self.log(&Command::Wake, Purpose::Nothing);
        }
        if self.host.ledger().purge_is_due(&self.rules.retention, self.host.now()) {
            self.log(&Command::Purge(self.rules.retention), Purpose::Nothing);
        }
    }

    pub(crate) fn log(&mut self, command: &Command, purpose: Purpose<H>) {
        self.host.log(command);
        self.purposes.push_back(purpose);
    }

    fn fulfil(&mut self, purpose: Purpose<H>, reply: Result<Reply, Problem>) {
        match purpose {
            Purpose::Nothing => {}
            Purpose::TakeOffice => self.take_office(),
            Purpose::Answer(caller) => self.host.answer(caller, reply),
            Purpose::EndRound => self.round_in_flight = false,
            Purpose::EndLoss => drop(self.being_lost.pop_front()),
            Purpose::Welcome(newcomer) => self.on_registered(newcomer, reply),
            Purpose::Acknowledge(link, report) => self.acknowledge(link, report),
            Purpose::Unlink(node) => self.unlink(node),
        }
    }

    /// Time without a leader counts against no node: each gets a whole time-out from the last moment
    /// at which the old leader could still answer its pings.
    fn take_office(&mut self) {
        let last_pong = Uptime(self.host.uptime().0 + self.rules.out_of_touch.0);
        for (id, _) in self.host.ledger().all_nodes().filter(|(_, node)| node.presence != Presence::Lost) {
            self.liveness.heard(id, last_pong);
        }
        let scheduler = Scheduler::new(&self.host.ledger(), Policy::Fair, self.rules.quarantine);
        self.scheduler.insert(scheduler).draw_from(self.rules.seed);
        self.host.took_office();
    }
}
