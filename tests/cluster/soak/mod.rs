//! Every kind of work on three servers and several agents, which are killed, frozen, cut off and
//! starved of disk meanwhile. `MUSTER_SOAK=30m` makes it long, and `MUSTER_SOAK_SEED` picks the faults.

mod havoc;
mod levels;
mod work;

use std::{
    env,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use muster_model::{Cpus, Span};

use self::{havoc::Havoc, levels::Levels, work::KINDS};
use crate::harness::*;

/// Longer than any outage but the one that is meant to lose a node.
const NODE_TIMEOUT: Duration = Duration::from_secs(12);
/// The cluster's own, and from `v` on volunteers'.
const AGENTS: [&str; 6] = ["a", "b", "c", "d", "v", "w"];

/// The cluster, with the levers of its faults.
struct Site {
    cluster: Cluster,
    network: Network,
    /// The servers' and then the agents'.
    hosts: Vec<Host>,
    /// The servers'.
    disks: Vec<SmallDisk>,
}

/// Stops the work when the faults end, also by a panic.
struct Closing<'a>(&'a AtomicBool);

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Site {
    fn build() -> Option<Self> {
        // Retention is short, so that history turns over many times.
        let flags = format!(
            "--node-timeout {} --keep-jobs 1000 --keep-unused 2m --quarantine-time 2s",
            NODE_TIMEOUT.as_secs()
        );
        let (mut cluster, mut network, servers) = Network::with_three_servers(&flags)?;
        let (mut hosts, mut disks) = (Vec::from(servers), Vec::new());
        for server in &mut cluster.servers {
            server.stop();
            let disk = SmallDisk::over(&cluster.sandbox, &server.data, "1g")?;
            server.start_with(|server| disk.runs(server));
            disks.push(disk);
        }
        cluster.muster("queue set default --notice 0s").succeeds();
        for name in AGENTS {
            let (invite, flags) = match name < "v" {
                true => (cluster.invite("agent"), "--cpus 4 --memory 4G --cache 8M"),
                false => (cluster.invite(&format!("volunteer {name}")), "--cpus 1 --buffer 5s --no-sandbox"),
            };
            let host = network.add_host();
            cluster.add_node_by(host.runs(cluster.sandbox.launcher()), &invite, name, flags);
            hosts.push(host);
        }
        Some(Self { cluster, network, hosts, disks })
    }

    /// Once all work has ended, nothing may be left of it.
    fn assert_at_rest(&mut self) {
        let cluster = &mut self.cluster;
        cluster.until_in_step(0..3);
        until("every job has finished", || cluster.muster("jobs --json").succeeds() == "[]\n");
        assert_eq!(cluster.muster("reservation list --json").succeeds(), "[]\n");
        for name in AGENTS {
            cluster.until_node(name, |node| node.connected && node.running == 0 && node.cpus_used == Cpus(0));
        }
        for name in AGENTS {
            cluster.agent(name).stop();
        }
        cluster.servers.iter_mut().for_each(|server| server.stop());
        let holds_namespace = |pid: &Pid| pid.arguments() == ["sleep", "1d"];
        until("no task or runner is left", || cluster.sandbox.processes().iter().all(holds_namespace));
        assert!(cluster.sandbox.cgroup.iter().all(|cgroup| cgroup.children().is_empty()));
    }
}

#[test]
fn nothing_is_lost_repeated_or_leaked_under_faults() {
    let length = Duration::from(env::var("MUSTER_SOAK").map_or(Span::seconds(10), |it| it.parse().unwrap()));
    let seed = env::var("MUSTER_SOAK_SEED").map_or(1, |it| it.parse().unwrap());
    let Some(mut site) = Site::build() else { return };
    let users = ["ada", "bob"].map(|name| site.cluster.add_user(name));
    let (is_over, mut levels, mut havoc) = (AtomicBool::new(false), Levels::default(), Havoc::new(seed));

    thread::scope(|scope| {
        let workers = Vec::from_iter(KINDS.iter().zip(users.iter().cycle()).map(|(kind, user)| {
            let is_over = &is_over;
            scope.spawn(move || kind.repeat(user, || is_over.load(Ordering::Relaxed)))
        }));
        let (closing, start) = (Closing(&is_over), Instant::now());
        while start.elapsed() < length && !workers.iter().any(|worker| worker.is_finished()) {
            havoc.strike(&mut site);
            levels.measure(&mut site);
        }
        drop(closing);
        for (kind, worker) in KINDS.iter().zip(workers) {
            println!("{}: {} rounds", kind.name, worker.join().expect("every round ended as it should"));
        }
    });
    println!("{havoc}\n{levels}");
    // A short run ends before history has filled up.
    if length >= Duration::from_secs(600) {
        levels.assert_levelled_off();
    }
    site.assert_at_rest();
}
