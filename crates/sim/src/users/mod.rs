//! The people who use the cluster. They repeat each request, under one key, until it is answered.

mod founding;
mod wish;
mod workload;

use std::collections::BTreeMap;

use muster_ledger::{Command, Hold, Job, Reply};
use muster_model::{Digest, JobId, Span, api::Problem};

pub use self::{
    founding::{agent_token, founding},
    wish::Wish,
};
use crate::{agenda::Event, cluster::TermEvent, dice::Dice, program::Program, world::World};

const LONGEST_THOUGHT: Span = Span::seconds(8);
/// Longer than a user's patience, so that a request can be overtaken by its repeat.
const LONGEST_TRANSIT: Span = Span::seconds(1);
const PATIENCE: Span = Span::millis(400);
const MESSAGES_PER_LOSS: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestId(u64);

#[derive(Debug)]
pub enum UserEvent {
    /// Someone thinks of something to ask.
    Whim,
    Repeat(RequestId),
    Answer(RequestId, Result<Reply, Problem>),
}

#[derive(Default)]
pub struct Users {
    unanswered: BTreeMap<RequestId, Wish>,
    requests_made: u64,
    jobs: Vec<JobId>,
}

impl RequestId {
    fn key(self) -> Digest {
        Digest::of(&self.0.to_be_bytes())
    }
}

/// Sends a leader's answer on its way.
pub fn answer(request: RequestId, reply: Result<Reply, Problem>, world: &mut World) {
    if let Ok(Reply::Job(job)) = reply {
        world.oracle.acknowledged(request.key(), job);
    }
    post(Event::User(UserEvent::Answer(request, reply)), world);
}

fn post(arrival: Event, world: &mut World) {
    if !world.dice.one_in(MESSAGES_PER_LOSS) {
        world.within(LONGEST_TRANSIT, arrival);
    }
}

fn is_endless(job: &Job) -> bool {
    job.recipe.spec.groups.0.iter().any(|(_, group)| group.command == Program::ENDLESS.command())
}

impl Users {
    pub fn handle(&mut self, event: UserEvent, world: &mut World) {
        match event {
            UserEvent::Whim => {
                self.ask(Wish::any(&self.jobs, world.oracle.ledger(), &mut world.dice), world);
                world.within(LONGEST_THOUGHT, Event::User(UserEvent::Whim));
            }
            UserEvent::Repeat(request) => self.send(request, world),
            UserEvent::Answer(_, Ok(Reply::Outdated)) => {}
            UserEvent::Answer(request, reply) => {
                if let (Some(_), Ok(Reply::Job(job))) = (self.unanswered.remove(&request), reply) {
                    self.jobs.push(job);
                }
            }
        }
    }

    /// Undoes what would rightly keep work from finishing: drained nodes, and held and endless jobs.
    pub fn clear_the_way(&mut self, world: &mut World) {
        let ledger = world.oracle.ledger();
        let drained = ledger.nodes().filter(|(_, node)| node.draining).map(|(id, _)| Wish::Drain(id, false));
        let endless = ledger.jobs(..).filter(|job| is_endless(job)).map(|job| Wish::Cancel(job.id));
        let held = ledger.jobs(..).filter(|job| job.held.is_some());
        let held = held.map(|job| Wish::Decree(Command::Release(Some(vec![job.id]), Hold::Owner)));
        Vec::from_iter(drained.chain(endless).chain(held)).into_iter().for_each(|wish| self.ask(wish, world));
    }

    pub fn are_answered(&self) -> bool {
        self.unanswered.is_empty()
    }

    fn ask(&mut self, wish: Wish, world: &mut World) {
        self.requests_made += 1;
        let request = RequestId(self.requests_made);
        self.unanswered.insert(request, wish);
        self.send(request, world);
    }

    fn send(&self, request: RequestId, world: &mut World) {
        let Some(wish) = self.unanswered.get(&request) else { return };
        if let Some(leader) = world.network.discover() {
            post(leader.event(TermEvent::Request(request, wish.clone())), world);
        }
        world.agenda.after(PATIENCE, Event::User(UserEvent::Repeat(request)));
    }
}
