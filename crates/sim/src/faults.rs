//! What goes wrong during the storm.

use fastrand::Rng;
use muster_model::Span;

use crate::{agenda::Event, cluster::Cluster, dice::Dice, machine::Machine, world::World};

const LONGEST_LULL: Span = Span::seconds(4);

#[derive(Clone, Copy, Debug)]
enum Fault {
    Depose,
    FreezeLeader,
    CrashServer,
    StallLog,
    /// The leader and a machine end up together on the small side of a partition.
    Split,
    CutOff,
    StallConnection,
    ResetConnection,
    FreezeAgent,
    CrashAgent,
    KillRunner,
    Reboot,
}

/// The kinds of fault that one run suffers.
pub struct Faults(Vec<Fault>);

impl Faults {
    /// Leaves some kinds out, since one kind can hide another: no node is lost while leaders keep changing.
    pub fn new(dice: &mut Rng) -> Self {
        use Fault::*;
        let servers = [Depose, FreezeLeader, CrashServer, StallLog];
        let network = [Split, CutOff, StallConnection, ResetConnection];
        let machines = [FreezeAgent, CrashAgent, KillRunner, Reboot];
        Self(servers.into_iter().chain(network).chain(machines).filter(|_| dice.bool()).collect())
    }

    /// Strikes once, and plans the next time.
    pub fn strike(&self, cluster: &mut Cluster, machines: &mut [Machine], world: &mut World) {
        let Some(&fault) = world.dice.choice(&self.0) else { return };
        let victim = world.dice.usize(..machines.len());
        // About as often shorter than the time-out as longer.
        let lasts = world.dice.span(Span(cluster.node_timeout().0 * 5 / 2));
        world.note((fault, victim, lasts));
        fault.inflict(cluster, &mut machines[victim], lasts, world);
        world.within(LONGEST_LULL, Event::Fault);
    }
}

impl Fault {
    fn inflict(self, cluster: &mut Cluster, machine: &mut Machine, lasts: Span, world: &mut World) {
        let until = world.now() + lasts;
        match (self, machine.connection()) {
            (Self::Depose, _) => cluster.depose(world),
            (Self::FreezeLeader, _) => cluster.freeze_leader(until, world),
            (Self::CrashServer, _) => cluster.crash_a_server(lasts, world),
            (Self::StallLog, _) => cluster.stall_log(until),
            (Self::Split, _) => {
                cluster.depose(world);
                world.network.bar(machine.number(), until + lasts);
            }
            (Self::CutOff, Some(connection)) => {
                world.network.sever(connection);
                world.network.bar(machine.number(), until + lasts);
            }
            (Self::StallConnection, Some(connection)) => world.network.stall(connection, until),
            (Self::ResetConnection, Some(connection)) => world.network.reset(connection, &mut world.agenda),
            (Self::CutOff | Self::StallConnection | Self::ResetConnection, None) => {}
            (Self::FreezeAgent, _) => machine.freeze_agent(until),
            (Self::CrashAgent, _) => machine.crash_agent(lasts, world),
            (Self::KillRunner, _) => machine.kill_a_runner(world),
            (Self::Reboot, _) => machine.reboot(lasts, world),
        }
    }
}
