//! Clusters of several servers, each known by its place in [`Cluster::servers`].

use muster_model::api::{ServerRole, Status};

use super::{Cluster, Invocation, eventually, until};

impl Cluster {
    /// Three voting servers.
    pub fn of_three() -> Self {
        let mut cluster = Self::without_nodes("");
        cluster.add_server("");
        cluster.add_server("");
        cluster
    }

    /// Three voting servers, and a node `a` with two cpus.
    pub fn of_three_with_node() -> Self {
        let mut cluster = Self::of_three();
        cluster.add_node("a", "--cpus 2");
        cluster
    }

    /// Starts a server, and waits until it has joined.
    #[track_caller]
    pub fn add_server(&mut self, flags: &str) -> usize {
        self.add_server_by(self.sandbox.launcher(), flags)
    }

    #[track_caller]
    pub fn add_server_by(&mut self, launcher: Invocation, flags: &str) -> usize {
        self.start_server(launcher, &format!("--join {} {flags}", self.invite("server")))
    }

    /// `muster cluster remove`, for that server.
    pub fn removal_of(&self, server: usize) -> Invocation {
        self.muster(&format!("cluster remove {}", self.servers[server].address))
    }

    /// Removes a server. On a busy machine a voter may seem down, or an election may cut the answer off.
    #[track_caller]
    pub fn remove_server(&self, server: usize) {
        until("the server is removed", || {
            let mut removal = self.removal_of(server).spawn();
            removal.is_success() || removal.output().stderr.contains("may have removed it")
        });
    }

    pub fn leader(&self) -> usize {
        self.leader_in(&self.status())
    }

    /// The voters, with the leader first.
    #[track_caller]
    pub fn voters<const N: usize>(&self) -> [usize; N] {
        let status = self.status();
        let voters = status.servers.iter().filter(|server| server.role != ServerRole::NonVoter);
        let mut places = Vec::from_iter(voters.map(|server| self.place_of(&server.address)));
        places.sort_by_key(|&place| place != self.leader_in(&status));
        places.try_into().expect("there are that many voters")
    }

    #[track_caller]
    pub fn until_status(&self, what: &str, holds: impl Fn(&Status) -> bool) -> Status {
        eventually(what, || Some(self.status()).filter(&holds))
    }

    /// Waits until the cluster's members are these and no others, and each is up and lacks nothing.
    #[track_caller]
    pub fn until_in_step(&self, members: impl IntoIterator<Item = usize>) -> Status {
        let mut addresses = Vec::from_iter(members.into_iter().map(|place| &self.servers[place].address));
        addresses.sort();
        self.until_status("the servers are in step", |status| {
            status.servers.iter().map(|server| &server.address).eq(addresses.iter().copied())
                && status.servers.iter().all(|server| server.reachable && server.lag == 0)
        })
    }

    /// Makes one of three running voters the leader, by leaving it the longest log of a bare majority.
    #[track_caller]
    pub fn elect(&mut self, heir: usize) {
        until("the chosen server leads", || {
            let [leader, one, other] = self.voters();
            if leader == heir {
                return true;
            }
            let behind = if one == heir { other } else { one };
            self.servers[behind].kill();
            self.invite("agent");
            self.servers[leader].kill();
            self.servers[behind].start();
            self.status();
            self.servers[leader].start();
            false
        });
    }

    fn leader_in(&self, status: &Status) -> usize {
        self.place_of(&status.leader)
    }

    /// The latest, if one server has taken another's address over.
    fn place_of(&self, address: &muster_model::Address) -> usize {
        self.servers.iter().rposition(|server| server.address == *address).expect("the test started it")
    }
}
