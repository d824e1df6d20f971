//! The servers, and who leads them.

mod log;
mod office;
mod replica;
mod server;
mod term;

use muster_leader::{QuarantineRules, Rules};
use muster_ledger::{Command, Retention};
use muster_model::{Span, Timestamp};

use self::{log::Log, server::Server, term::Term};
pub use self::{
    replica::Replica,
    term::{TermEvent, TermId},
};
use crate::{agenda::Event, dice::Dice, world::World};

/// The longest are like a time with no majority.
const LONGEST_ELECTION: Span = Span::seconds(4);
const LEADER_LAG: Span = Span::millis(5);
const FOLLOWER_LAG: Span = Span::seconds(5);

#[derive(Debug)]
pub enum ClusterEvent {
    Elect,
    /// A majority has the term's oldest entry in flight.
    Commit(TermId),
    CatchUp(usize),
    Restart(usize),
    Term(TermId, Box<TermEvent>),
}

pub struct Cluster {
    servers: Vec<Server>,
    log: Log,
    rules: Rules,
    terms: u64,
}

impl Cluster {
    pub fn new(founding: &[Command], world: &mut World) -> Self {
        let dice = &mut world.dice;
        let jobs = if dice.one_in(3) { 3 } else { u32::MAX };
        let rules = Rules {
            seed: Default::default(),
            node_timeout: Span::millis(dice.u64(1_000..3_000)),
            out_of_touch: Span::seconds(1),
            retention: Retention { age: Span::seconds(86_400), jobs, attempts: u64::MAX },
            quarantine: QuarantineRules {
                length: Span::seconds(dice.u64(..10)),
                ..QuarantineRules::default()
            },
        };
        let servers = (0..2 * dice.usize(..3) + 1).map(|_| Server::new()).collect();
        world.agenda.after(Span(0), Event::Cluster(ClusterEvent::Elect));
        Self { servers, log: Log::founded(founding, world), rules, terms: 0 }
    }

    pub fn node_timeout(&self) -> Span {
        self.rules.node_timeout
    }

    pub fn handle(&mut self, event: ClusterEvent, world: &mut World) {
        match event {
            ClusterEvent::Elect => self.elect(world),
            ClusterEvent::Commit(term) => self.log.commit_next(term, world),
            ClusterEvent::CatchUp(number) => self.catch_up(number, world),
            ClusterEvent::Restart(number) => self.restart(number, world),
            ClusterEvent::Term(id, event) => self.pass_to_term(id, *event, world),
        }
        self.plan_catch_ups(world);
    }

    /// The majority turns away from the leader, which may carry on for as long as the rules allow.
    pub fn depose(&mut self, world: &mut World) {
        let longest = self.rules.out_of_touch;
        if let Some(term) = self.backed_term() {
            let unaware = if world.dice.bool() { longest } else { world.dice.delay(longest) };
            term.ends = Some(world.now() + unaware);
            self.log.withdraw_backing(world);
            world.within(LONGEST_ELECTION, Event::Cluster(ClusterEvent::Elect));
        }
    }

    pub fn freeze_leader(&mut self, until: Timestamp, world: &mut World) {
        if let Some(term) = self.backed_term() {
            term.frozen_until = until;
        }
        if self.servers.len() > 1 {
            self.depose(world);
        }
    }

    pub fn crash_a_server(&mut self, downtime: Span, world: &mut World) {
        let Some(number) = self.choose(world, |server| server.is_up) else { return };
        if self.log.backed().is_some_and(|id| self.servers[number].leads(id)) {
            self.depose(world);
        }
        self.servers[number].crash(world);
        world.agenda.after(downtime, Event::Cluster(ClusterEvent::Restart(number)));
    }

    pub fn stall_log(&mut self, until: Timestamp) {
        self.log.stall(until);
    }

    pub fn is_at_rest(&self) -> bool {
        self.servers.iter().all(|server| server.is_up && !server.is_behind(&self.log))
    }

    /// Ledgers are compared whenever they move. Histories only grow, so once at rest is enough.
    pub fn check_histories(&self) {
        for pair in self.servers.windows(2) {
            let [one, other] = [0, 1].map(|at| pair[at].replica.borrow());
            assert_eq!(one.history, other.history, "replicas have the same history");
        }
    }

    fn elect(&mut self, world: &mut World) {
        let Some(number) = self.choose(world, |server| server.is_up && server.term.is_none()) else {
            return world.within(LONGEST_ELECTION, Event::Cluster(ClusterEvent::Elect));
        };
        self.terms += 1;
        self.log.back(TermId(self.terms));
        self.servers[number].lead(TermId(self.terms), self.rules, world);
        // Whatever it had planned as a follower may be far off.
        self.servers[number].catch_up_is_planned = false;
    }

    fn catch_up(&mut self, number: usize, world: &mut World) {
        let server = &mut self.servers[number];
        server.catch_up_is_planned = false;
        if server.is_up {
            server.catch_up(&self.log, world);
        }
    }

    /// A server starts from its own snapshot, or is sent another's.
    fn restart(&mut self, number: usize, world: &mut World) {
        let source = if world.dice.bool() { number } else { world.dice.usize(..self.servers.len()) };
        let snapshot = self.servers[source].snapshot.clone();
        self.servers[number].restart(snapshot, &self.log, world);
    }

    fn pass_to_term(&mut self, id: TermId, event: TermEvent, world: &mut World) {
        let Some(server) = self.servers.iter_mut().find(|server| server.leads(id)) else { return };
        if server.term.as_mut().is_some_and(|term| term.handle(event, &mut self.log, world).is_break()) {
            server.step_down(world);
        }
    }

    fn plan_catch_ups(&mut self, world: &mut World) {
        for (number, server) in self.servers.iter_mut().enumerate() {
            if server.is_up && !server.catch_up_is_planned && server.next_entry(&self.log).is_some() {
                server.catch_up_is_planned = true;
                let lag = if server.term.is_some() { LEADER_LAG } else { FOLLOWER_LAG };
                world.within(lag, Event::Cluster(ClusterEvent::CatchUp(number)));
            }
        }
    }

    fn backed_term(&mut self) -> Option<&mut Term> {
        let id = self.log.backed()?;
        self.servers.iter_mut().find(|server| server.leads(id))?.term.as_mut()
    }

    fn choose(&self, world: &mut World, is_fit: impl Fn(&Server) -> bool) -> Option<usize> {
        world.dice.choice(Vec::from_iter((0..self.servers.len()).filter(|&at| is_fit(&self.servers[at]))))
    }
}
