//! A machine: an agent that comes and goes, and the tasks that really run there.

mod agent;
mod clock;
mod runners;

use muster_model::{
    Cpus, Resources, Size, Span, Timestamp,
    wire::{Hello, ToAgent},
};

use self::{agent::Agent, clock::Clock, runners::Runners};
use crate::{
    agenda::Event,
    dice::Dice,
    network::{ConnectionId, Frame},
    oracle,
    world::World,
};

/// What every machine offers at least, and so the most that a task may ask for.
pub const SMALLEST: Resources = Resources::new(Cpus(2_000), Size(2 << 30));

#[derive(Debug)]
pub enum MachineEvent {
    StartAgent,
    Frame(ConnectionId, Frame<ToAgent>),
    Alarm,
}

pub struct Machine {
    number: usize,
    boots: u64,
    clock: Clock,
    /// What it has had since it booted. Its agent may offer less.
    hardware: Resources,
    runners: Runners,
    agent: Option<Agent>,
    alarm: Option<Timestamp>,
}

fn some_hardware(world: &mut World) -> Resources {
    let size = world.dice.u64(1..=3);
    SMALLEST.map(|_, amount| amount * size)
}

impl Machine {
    pub fn new(number: usize, world: &mut World) -> Self {
        world.within(Span::seconds(1), Event::Machine(number, MachineEvent::StartAgent));
        let (clock, hardware) = (Clock::boot(world), some_hardware(world));
        Self { number, boots: 0, clock, hardware, runners: Runners::default(), agent: None, alarm: None }
    }

    pub fn number(&self) -> usize {
        self.number
    }

    pub fn connection(&self) -> Option<ConnectionId> {
        self.agent.as_ref()?.connection
    }

    pub fn is_at_rest(&self, now: Timestamp) -> bool {
        self.runners.are_idle()
            && self.agent.as_ref().is_some_and(|agent| agent.has_lease(self.clock.read(now)))
    }

    pub fn handle(&mut self, event: MachineEvent, world: &mut World) {
        match (event, &mut self.agent) {
            (MachineEvent::StartAgent, None) => self.start_agent(world),
            (MachineEvent::Frame(connection, frame), Some(agent)) if agent.connection == Some(connection) => {
                agent.unread.push_back(frame);
            }
            _ => {}
        }
        self.act(world);
    }

    pub fn crash_agent(&mut self, downtime: Span, world: &mut World) {
        if let Some(mut agent) = self.agent.take() {
            agent.hang_up(self.clock.read(world.now()), world);
            // Half are as quick as a supervisor's restart, and race with the old connection's last words.
            let downtime = if world.dice.bool() { downtime } else { world.dice.delay(downtime) };
            world.agenda.after(downtime, Event::Machine(self.number, MachineEvent::StartAgent));
        }
    }

    pub fn freeze_agent(&mut self, until: Timestamp) {
        if let Some(agent) = &mut self.agent {
            agent.frozen_until = self.clock.read(until);
        }
    }

    pub fn kill_a_runner(&mut self, world: &mut World) {
        self.runners.kill_one(self.clock.read(world.now()), world);
        self.act(world);
    }

    pub fn reboot(&mut self, downtime: Span, world: &mut World) {
        if let Some(connection) = self.connection().filter(|_| world.dice.bool()) {
            world.network.unplug(connection);
        }
        self.crash_agent(downtime, world);
        std::mem::take(&mut self.runners).power_off(world);
        self.boots += 1;
        (self.clock, self.hardware) = (Clock::boot(world), some_hardware(world));
    }

    fn name(&self) -> String {
        format!("node{}", self.number)
    }

    fn start_agent(&mut self, world: &mut World) {
        let hello = Hello {
            name: self.name(),
            capacity: if world.dice.one_in(4) { SMALLEST } else { self.hardware.clone() },
            journal: self.boots,
            switches_accounts: true,
            ..Hello::default()
        };
        self.agent = Some(Agent::start(self.number, hello, &mut self.runners, world));
    }

    fn act(&mut self, world: &mut World) {
        let now = self.clock.read(world.now());
        self.runners.reap(now, world);
        if let Some(agent) = &mut self.agent {
            agent.act(&mut self.runners, now, world);
        }
        if now < self.runners.lease {
            world.oracle.check_lease(&self.name());
        }
        oracle::check_load(&self.runners.load(), &self.hardware);
        self.set_alarm(world);
    }

    fn set_alarm(&mut self, world: &mut World) {
        self.alarm.take_if(|alarm| *alarm <= world.now());
        let deadlines = self.agent.as_ref().map(Agent::deadline).into_iter().chain(self.runners.next_end());
        let due = deadlines.min().map(|deadline| self.clock.when(deadline));
        if let Some(due) = due.filter(|&due| self.alarm.is_none_or(|alarm| due < alarm)) {
            self.alarm = Some(due);
            world.agenda.at(due, Event::Machine(self.number, MachineEvent::Alarm));
        }
    }
}
