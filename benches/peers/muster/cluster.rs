//! Starting, growing and breaking a cluster.

use std::{ffi::OsStr, path::PathBuf, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use muster_client::{CLUSTER_FILE, Client, TOKEN_FILE, read_token};
use muster_model::Address;
use muster_shim::SYNC_DELAY_VARIABLE;
use tempfile::TempDir;
use tokio::net::TcpStream;

use crate::machine::{self, CPUS, Daemon, Finished};

const ANY_PORT: &str = "--listen=127.0.0.1:0";
/// The first server's data folder, inside the cluster's own.
const FOUNDER: &str = "server-0";

/// Its fields are dropped in order: the agents before their servers, and both before their data.
pub struct Cluster {
    pub client: Client,
    agents: Vec<Daemon>,
    servers: Vec<(Address, Daemon)>,
    folder: TempDir,
}

impl Cluster {
    /// That many voting servers, and no agent.
    pub async fn start(servers: usize) -> Result<Self> {
        let mut cluster = Self::found(&[]).await?;
        for _ in 1..servers {
            cluster.add_server().await?;
        }
        Ok(cluster)
    }

    /// That many voting servers, and one agent.
    pub async fn with_agent(servers: usize) -> Result<Self> {
        let mut cluster = Self::start(servers).await?;
        cluster.add_agent(CPUS as u32).await?;
        Ok(cluster)
    }

    pub async fn add_agent(&mut self, cpus: u32) -> Result<()> {
        let (name, invite) = (format!("agent-{}", self.agents.len()), self.invite("agent").await?);
        let arguments =
            ["agent", "--data", &name, "--name", &name, &format!("--cpus={cpus}"), "--join", &invite];
        let mut agent = Daemon::start(muster(&self.folder).args(arguments))?;
        agent.until(async || self.expect_connected(self.agents.len() + 1).await).await?;
        self.agents.push(agent);
        Ok(())
    }

    /// One server, each of whose syncs takes `delay` longer.
    pub async fn with_slow_syncs(delay: Duration) -> Result<Self> {
        let (shim, millis) = (muster_shim::library()?, delay.as_millis().to_string());
        Self::found(&[("LD_PRELOAD", shim.as_ref()), (SYNC_DELAY_VARIABLE, millis.as_ref())]).await
    }

    async fn found(variables: &[(&str, &OsStr)]) -> Result<Self> {
        let folder = machine::scratch()?;
        let mut server =
            Daemon::start(server(&folder, FOUNDER).arg(ANY_PORT).envs(variables.iter().copied()))?;
        let client = server.until(async || Ok(Client::in_folder(&folder.path().join(FOUNDER))?)).await?;
        let address = client.status().await?.leader;
        let mut cluster = Self { client, agents: Vec::new(), servers: vec![(address, server)], folder };
        cluster.log_in().await?;
        Ok(cluster)
    }

    async fn add_server(&mut self) -> Result<()> {
        let (data, invite) = (format!("server-{}", self.servers.len()), self.invite("server").await?);
        let mut server = Daemon::start(server(&self.folder, &data).args([ANY_PORT, "--join", &invite]))?;
        let votes = async || {
            let voters = self.client.status().await?.connection;
            let is_new = |voter: &&Address| self.servers.iter().all(|(known, _)| known != *voter);
            voters.addresses().iter().find(is_new).cloned().context("the new server does not vote")
        };
        let address = server.until(votes).await?;
        self.servers.push((address, server));
        self.log_in().await
    }

    /// Gives the client and the command line an up-to-date cluster file, as a user would have.
    async fn log_in(&mut self) -> Result<()> {
        let token = read_token(&self.path(FOUNDER).join(TOKEN_FILE))?;
        Client::save(self.folder.path(), &self.client.status().await?.connection, &token)?;
        self.client = Client::in_folder(self.folder.path())?;
        Ok(())
    }

    /// Runs the `muster` command against this cluster, in its folder.
    pub async fn run(&self, arguments: &[&str]) -> Result<Finished> {
        let mut command = muster(&self.folder);
        command.arg("--cluster-file").arg(self.path(CLUSTER_FILE));
        machine::run(command, arguments).await
    }

    /// The same, with the command's peak memory.
    pub async fn run_measured(&self, arguments: &[&str]) -> Result<(Finished, f64)> {
        let mut command = muster(&self.folder);
        command.arg("--cluster-file").arg(self.path(CLUSTER_FILE));
        machine::run_measured(command, arguments).await
    }

    /// The peak memory of the first server, and of the first agent.
    pub fn peak_resident_bytes(&self) -> Result<[f64; 2]> {
        Ok([self.servers[0].1.peak_resident_bytes()?, self.agents[0].peak_resident_bytes()?])
    }

    /// Starts `muster dashboard`, and returns it with its URL.
    pub async fn dashboard(&self) -> Result<(Daemon, String)> {
        let mut command = muster(&self.folder);
        let mut daemon =
            Daemon::start(command.arg("--cluster-file").arg(self.path(CLUSTER_FILE)).arg("dashboard"))?;
        let url = daemon.until_it_prints("http://").await?;
        Ok((daemon, url))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub async fn invite(&self, role: &str) -> Result<String> {
        Ok(self
            .run(&Vec::from_iter(["invite"].into_iter().chain(role.split(' '))))
            .await?
            .stdout
            .trim()
            .into())
    }

    pub async fn expect_connected(&self, agents: usize) -> Result<()> {
        let connected = self.client.nodes().await?.iter().filter(|node| node.connected).count();
        ensure!(connected == agents, "{connected} agents of {agents} are connected");
        Ok(())
    }

    /// The first server's memory.
    pub fn resident_bytes(&self) -> Result<f64> {
        self.servers[0].1.resident_bytes()
    }

    /// Kills the first server and starts it again. Returns once it listens, which may be before it answers.
    pub async fn crash_and_restart(&mut self) -> Result<()> {
        let (address, daemon) = &mut self.servers[0];
        daemon.kill()?;
        *daemon = Daemon::start(&mut server(&self.folder, FOUNDER))?;
        // Left to the client, its pauses between tries would count as the server's time.
        daemon.until(async || Ok(TcpStream::connect((address.host(), address.port())).await?)).await?;
        self.client = Client::in_folder(self.folder.path())?;
        Ok(())
    }

    /// The leader's place among the servers that have not been taken.
    pub async fn leader(&self) -> Result<usize> {
        let leader = self.client.status().await?.leader;
        self.servers.iter().position(|(address, _)| *address == leader).context("no known server leads")
    }

    pub async fn leader_process(&self) -> Result<&Daemon> {
        Ok(&self.servers[self.leader().await?].1)
    }

    /// How often a server that has not been taken declared a node lost. Only the logs tell, since a
    /// node that comes back is no longer shown as lost.
    pub fn losses(&self) -> Result<usize> {
        self.servers.iter().map(|(_, daemon)| Ok(daemon.log()?.matches(" is lost").count())).sum()
    }

    /// Hands over the leader's process. The client is not told.
    pub async fn take_leader(&mut self) -> Result<Daemon> {
        Ok(self.servers.remove(self.leader().await?).1)
    }

    /// Raft's term, which every election raises.
    pub async fn term(&self) -> Result<u64> {
        let status: serde_json::Value = self.run(&["status", "--json"]).await?.stdout.parse()?;
        status["term"].as_u64().context("the status has no term")
    }
}

fn muster(folder: &TempDir) -> Command {
    machine::command(env!("CARGO_BIN_EXE_muster"), folder)
}

fn server(folder: &TempDir, data: &str) -> Command {
    let mut command = muster(folder);
    command.args(["server", "--data", data]);
    command
}
