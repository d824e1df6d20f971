//! Machines that are network namespaces, joined by a router that can be told to lose packets.
//!
//! No namespace has a name or a link to the real network, and each ends with the process that holds it.

use super::{Cluster, Invocation, Sandbox, process::Process, skip};

const PORT: u16 = 7700;
/// Where the router keeps its faults, ahead of its routes.
const FAULTS: &str = "priority 100";

pub struct Network {
    shell: Invocation,
    router: Namespace,
    /// Every machine, for as long as the network lasts.
    machines: Vec<Namespace>,
}

/// A machine on the network.
pub struct Host {
    subnet: String,
    entrance: [String; 3],
    shell: Invocation,
}

struct Namespace(Process);

impl Namespace {
    fn new(shell: &Invocation) -> Self {
        let holder =
            shell.clone().under(["unshare", "--net"]).arg("ip link set lo up; echo made; exec sleep 1d");
        let holder = holder.spawn();
        holder.until_it_says("made");
        Self(holder)
    }

    fn entrance(&self) -> [String; 3] {
        ["nsenter".into(), "--net".into(), format!("--target={}", self.0.pid().0)]
    }
}

impl Network {
    /// Moves all that `sandbox` starts from now on into a network with only loopback, which lasts as
    /// long as the process returned. Fails if this account cannot make one.
    pub fn only_loopback(sandbox: &mut Sandbox) -> Option<Process> {
        let shell = sandbox.tool("sh").arg("-ec");
        let can = shell.clone().arg("unshare --net ip link set lo up").spawn().is_success();
        let namespace = can.then(|| Namespace::new(&shell))?;
        sandbox.run_everything_under(namespace.entrance());
        Some(namespace.0)
    }

    /// Three servers with `flags`, each on the host of the same place. All else is on a fourth host.
    /// Says that the test is skipped if this account cannot make namespaces.
    pub fn with_three_servers(flags: &str) -> Option<(Cluster, Self, [Host; 3])> {
        let mut sandbox = Sandbox::new();
        let shell = sandbox.tool("sh").arg("-ec");
        let probe = shell.clone().arg("unshare --net ip link add name one type veth peer name other");
        if !probe.spawn().is_success() {
            skip("root and iproute2, to make network namespaces");
            return None;
        }
        let mut network = Self { router: Namespace::new(&shell), shell, machines: Vec::new() };
        network.at_router("echo 1 > /proc/sys/net/ipv4/ip_forward");
        sandbox.run_everything_under(network.add_host().entrance);

        let hosts = [(); 3].map(|()| network.add_host());
        let flags = |host: &Host| format!("--listen {}:{PORT} {flags}", host.ip());
        let launcher = hosts[0].runs(sandbox.launcher());
        let mut cluster = Cluster::found(sandbox, launcher, &flags(&hosts[0]));
        for host in &hosts[1..] {
            cluster.add_server_by(host.runs(cluster.sandbox.launcher()), &flags(host));
        }
        Some((cluster, network, hosts))
    }

    /// A sandbox in which nothing has any network but a loopback of its own, or else the test is skipped.
    pub fn of_loopback() -> Option<(Sandbox, Self)> {
        let mut sandbox = Sandbox::new();
        let shell = sandbox.tool("sh").arg("-ec");
        if !shell.clone().arg("unshare --net ip link set lo up").spawn().is_success() {
            skip("root and iproute2, to make a network namespace");
            return None;
        }
        let network = Self { router: Namespace::new(&shell), shell, machines: Vec::new() };
        sandbox.run_everything_under(network.router.entrance());
        Some((sandbox, network))
    }

    pub fn add_host(&mut self) -> Host {
        let (machine, number) = (Namespace::new(&self.shell), self.machines.len());
        let (subnet, entrance) = (format!("10.0.{number}"), machine.entrance());
        self.at_router(&format!(
            "ip link add name port{number} type veth peer name eth0 netns {}
             ip address add {subnet}.1/24 dev port{number}
             ip link set port{number} up",
            machine.0.pid().0
        ));
        self.machines.push(machine);
        let host = Host { subnet, shell: self.shell.clone().under(&entrance), entrance };
        host.take_address(2);
        host
    }

    /// Silently loses every packet that goes from one to the other.
    pub fn drop_packets(&self, from: &Host, to: &Host) {
        self.lose(&format!("from {} to {}", from.ip(), to.ip()));
    }

    /// Silently loses what one sends on connections that it opens, and not its answers to the other.
    pub fn drop_calls(&self, from: &Host, to: &Host) {
        self.lose(&format!("from {} to {} ipproto tcp sport {}-65534", from.ip(), to.ip(), PORT + 1));
    }

    /// Lets nothing reach a host but the answers of servers that it has called.
    pub fn block_inbound(&self, host: &Host) {
        self.at_router(&format!(
            "ip rule add priority 50 to {} ipproto tcp sport {PORT} lookup main",
            host.ip()
        ));
        self.lose(&format!("to {}", host.ip()));
    }

    /// Cuts these hosts off from all others, though not from each other.
    pub fn isolate(&self, hosts: &[&Host]) {
        let pairs = hosts.iter().flat_map(|from| hosts.iter().map(move |to| (from.ip(), to.ip())));
        for (from, to) in pairs.filter(|(from, to)| from != to) {
            self.at_router(&format!("ip rule add priority 50 from {from} to {to} lookup main"));
        }
        for host in hosts {
            self.lose(&format!("from {}", host.ip()));
            self.lose(&format!("to {}", host.ip()));
        }
    }

    /// Stops losing packets.
    pub fn heal(&self) {
        self.at_router(&format!("ip rule flush {FAULTS}"));
    }

    fn lose(&self, packets: &str) {
        self.at_router(&format!("ip rule add {FAULTS} {packets} blackhole"));
    }

    fn at_router(&self, script: &str) {
        self.shell.clone().under(self.router.entrance()).arg(script).succeeds();
    }
}

impl Host {
    pub fn runs(&self, command: Invocation) -> Invocation {
        command.under(&self.entrance)
    }

    /// Gives up its address for the one that ends in `last`, which the router's faults do not name.
    pub fn take_address(&self, last: u8) {
        self.configure(&format!(
            "ip address flush dev eth0
             ip address add {subnet}.{last}/24 dev eth0
             ip link set eth0 up
             ip route add default via {subnet}.1",
            subnet = self.subnet
        ));
    }

    /// Resets its connections with `other` and refuses new ones, as a firewall may. It does so by
    /// answering in the other's place, where nothing listens.
    pub fn refuse(&self, other: &Host) {
        self.configure("echo 1 > /proc/sys/net/ipv4/conf/eth0/accept_local");
        self.configure(&format!("ip route add local {} dev lo", other.ip()));
    }

    pub fn stop_refusing(&self, other: &Host) {
        self.configure(&format!("ip route del local {} dev lo", other.ip()));
    }

    fn ip(&self) -> String {
        format!("{}.2", self.subnet)
    }

    fn configure(&self, script: &str) {
        self.shell.clone().arg(script).succeeds();
    }
}
