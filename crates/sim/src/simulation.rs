//! One run: the storm, the calm, and the verdict.

use std::{collections::BTreeSet, fmt};

use muster_model::Span;

use crate::{
    Probe,
    agenda::Event,
    cluster::Cluster,
    faults::Faults,
    machine::Machine,
    users::{self, UserEvent, Users},
    world::World,
};

const STORM: Span = Span::seconds(15);
/// How often the calm is looked at, and how many times before work counts as stuck.
const GLANCE: Span = Span::seconds(1);
const GLANCES: u32 = 1_000;

struct Simulation<'a> {
    world: World<'a>,
    cluster: Cluster,
    machines: Vec<Machine>,
    users: Users,
    /// Absent in the calm.
    faults: Option<Faults>,
}

/// Runs the simulation that `seed` stands for, and returns the rare paths that it took. `trace` gets
/// a line for everything that happens, and the same lines for the same seed.
///
/// # Panics
/// If Muster breaks a promise.
pub fn run(seed: u64, mut trace: impl FnMut(fmt::Arguments)) -> BTreeSet<Probe> {
    let mut simulation = Simulation::new(World::new(seed, &mut trace));
    simulation.run_for(STORM);
    simulation.calm_down();
    simulation.cluster.check_histories();
    simulation.world.oracle.conclude()
}

impl<'a> Simulation<'a> {
    fn new(mut world: World<'a>) -> Self {
        let machines = Vec::from_iter((0..world.dice.usize(2..=5)).map(|at| Machine::new(at, &mut world)));
        let cluster = Cluster::new(&users::founding(machines.len()), &mut world);
        let faults = Some(Faults::new(&mut world.dice));
        world.within(GLANCE, Event::Fault);
        world.within(GLANCE, Event::User(UserEvent::Whim));
        Self { world, cluster, machines, users: Users::default(), faults }
    }

    fn run_for(&mut self, span: Span) {
        let end = self.world.now() + span;
        while let Some(event) = self.world.agenda.advance(end) {
            self.world.note(&event);
            self.handle(event);
        }
    }

    fn handle(&mut self, event: Event) {
        let Self { world, cluster, machines, users, faults } = self;
        match (event, faults) {
            (Event::Cluster(event), _) => cluster.handle(event, world),
            (Event::Machine(number, event), _) => machines[number].handle(event, world),
            (Event::Fault | Event::User(UserEvent::Whim), None) => {}
            (Event::Fault, Some(faults)) => faults.strike(cluster, machines, world),
            (Event::User(event), _) => users.handle(event, world),
        }
    }

    fn calm_down(&mut self) {
        self.faults = None;
        for _ in 0..GLANCES {
            self.users.clear_the_way(&mut self.world);
            self.run_for(GLANCE);
            if self.unsettled().is_none() {
                return;
            }
        }
        panic!("long after the last fault, {:?}: {:#?}", self.unsettled(), self.world.oracle.ledger());
    }

    fn unsettled(&self) -> Option<&'static str> {
        let ledger = self.world.oracle.ledger();
        let conditions = [
            (self.users.are_answered(), "a request has no answer"),
            (ledger.jobs(..).next().is_none(), "a job is unfinished"),
            (ledger.nodes().all(|(_, node)| node.is_open()), "a node takes no work"),
            (
                self.machines.iter().all(|machine| machine.is_at_rest(self.world.now())),
                "a machine is busy or out of touch",
            ),
            (self.cluster.is_at_rest(), "a server is behind"),
        ];
        conditions.into_iter().find_map(|(holds, otherwise)| (!holds).then_some(otherwise))
    }
}
