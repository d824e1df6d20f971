//! The faults. They come one after another, and each is mended before the next.

use std::{collections::BTreeMap, fmt, thread, time::Duration};

use super::{AGENTS, NODE_TIMEOUT, Site};
use crate::harness::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    KillServer,
    KillTwoServers,
    FreezeServer,
    IsolateServer,
    DeafenServer,
    FillDisk,
    KillAgent,
    FreezeAgent,
    IsolateAgent,
    LoseAgent,
}

use Fault::*;

/// A fault comes as often as it stands here.
const DECK: [Fault; 16] = [
    KillServer,
    KillServer,
    KillServer,
    KillTwoServers,
    FreezeServer,
    FreezeServer,
    IsolateServer,
    IsolateServer,
    DeafenServer,
    FillDisk,
    KillAgent,
    KillAgent,
    KillAgent,
    FreezeAgent,
    IsolateAgent,
    LoseAgent,
];

pub struct Havoc {
    dice: fastrand::Rng,
    dealt: BTreeMap<Fault, u32>,
}

impl Havoc {
    pub fn new(seed: u64) -> Self {
        Self { dice: fastrand::Rng::with_seed(seed), dealt: BTreeMap::new() }
    }

    /// Deals a fault, lets it last, mends it, and waits until the cluster is whole.
    pub fn strike(&mut self, site: &mut Site) {
        let fault = self.dice.choice(DECK).unwrap();
        *self.dealt.entry(fault).or_default() += 1;
        let outage = Duration::from_millis(self.dice.u64(100..3_000));
        let server = if self.dice.bool() { site.cluster.leader() } else { self.dice.usize(0..3) };
        // The first server and the first agent are never killed, so that a leak in them would show.
        let (mortal, agent) = (server.max(1), self.dice.usize(0..AGENTS.len()));
        match fault {
            KillServer => kill_servers(site, &[mortal], outage),
            KillTwoServers => kill_servers(site, &[1, 2], outage),
            FreezeServer => freeze(&mut site.cluster.servers[server], outage),
            IsolateServer => isolate(site, server, outage),
            DeafenServer => {
                let others = site.hosts.iter().enumerate().filter(|(place, _)| *place != server);
                others.for_each(|(_, other)| site.network.drop_packets(other, &site.hosts[server]));
                thread::sleep(outage);
                site.network.heal();
            }
            FillDisk => {
                site.disks[server].fill();
                thread::sleep(3 * outage);
                site.disks[server].free();
            }
            KillAgent => {
                let agent = site.cluster.agent(AGENTS[agent.max(1)]);
                agent.kill();
                thread::sleep(outage);
                agent.start();
            }
            FreezeAgent => freeze(site.cluster.agent(AGENTS[agent]), outage),
            IsolateAgent => isolate(site, 3 + agent, outage),
            LoseAgent => isolate(site, 3 + agent, NODE_TIMEOUT + outage),
        }
        site.cluster.until_status("every server is back", |status| status.may_fail == 1);
        until("every agent is back", || site.cluster.nodes().iter().all(|node| node.connected));
        thread::sleep(Duration::from_millis(self.dice.u64(0..3_000)));
    }
}

fn kill_servers(site: &mut Site, servers: &[usize], outage: Duration) {
    servers.iter().for_each(|&server| site.cluster.servers[server].kill());
    thread::sleep(outage);
    for &server in servers {
        site.cluster.servers[server].start_with(|command| site.disks[server].runs(command));
    }
}

fn freeze(daemon: &mut Daemon, outage: Duration) {
    daemon.signal(Signal::STOP);
    thread::sleep(outage);
    daemon.signal(Signal::CONT);
}

fn isolate(site: &Site, host: usize, outage: Duration) {
    site.network.isolate(&[&site.hosts[host]]);
    thread::sleep(outage);
    site.network.heal();
}

impl fmt::Display for Havoc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "faults: {:?}", self.dealt)
    }
}
