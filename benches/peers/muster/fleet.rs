//! Any number of hollow agents, spread over processes so that none runs out of open files.

use std::{env, process::Stdio};

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::select_all;
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
    time::timeout,
};

use super::{
    Cluster,
    crew::{BROKEN, ORDERS_VARIABLE, Orders, WHOLE},
};
use crate::machine::{self, PATIENCE};

/// An agent has a connection to each of three servers, so a crew needs fewer files than a server does.
const AGENTS_PER_CREW: usize = 2_500;

/// Agents that serve until this is dropped.
pub struct Fleet(Vec<Crew>);

impl Fleet {
    /// For thousands of agents. Each takes two open files on a lone server, and one on each of several.
    pub const SERVERS: usize = 3;

    /// Returns once the leader has welcomed them all.
    pub async fn join(cluster: &Cluster, agents: usize, cpus_each: u32) -> Result<Self> {
        Self::join_as(cluster, |_| "agent".into(), agents, cpus_each).await
    }

    /// The same, where each crew is the hosts of one volunteer.
    pub async fn of_volunteers(cluster: &Cluster, hosts: usize, cpus_each: u32) -> Result<Self> {
        Self::join_as(cluster, |first| format!("volunteer v{first}"), hosts, cpus_each).await
    }

    async fn join_as(
        cluster: &Cluster,
        role: fn(usize) -> String,
        agents: usize,
        cpus_each: u32,
    ) -> Result<Self> {
        let mut fleet = Self(Vec::new());
        for first in (0..agents).step_by(AGENTS_PER_CREW) {
            let (invite, numbers) =
                (cluster.invite(&role(first)).await?, first..agents.min(first + AGENTS_PER_CREW));
            fleet.0.push(Crew::start(cluster, &Orders { invite, numbers, cpus_each })?);
        }
        fleet.await_all(WHOLE).await.context("not every hollow agent joined")?;
        cluster.expect_connected(agents).await?;
        Ok(fleet)
    }

    /// Awaits `work`, unless an agent fails or loses its link first.
    pub async fn during<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let news = select_all(self.0.iter_mut().map(|crew| Box::pin(crew.next_line())));
        tokio::select! {
            biased;
            (line, ..) = news => { line?; bail!("a hollow agent lost its link") }
            done = work => done,
        }
    }

    /// After the leader has failed, returns once the next has welcomed them all.
    pub async fn come_back(&mut self) -> Result<()> {
        self.await_all(BROKEN).await.context("the hollow agents did not miss the leader")?;
        self.await_all(WHOLE).await.context("not every hollow agent came back")
    }

    async fn await_all(&mut self, expected: &str) -> Result<()> {
        for crew in &mut self.0 {
            let line = timeout(PATIENCE, crew.next_line()).await??;
            ensure!(line == expected, "a crew said {line}, not {expected}");
        }
        Ok(())
    }
}

struct Crew {
    _process: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Crew {
    fn start(cluster: &Cluster, orders: &Orders) -> Result<Self> {
        let mut process = Command::from(machine::command(env::current_exe()?, cluster.path(".")))
            .env(ORDERS_VARIABLE, serde_json::to_string(orders)?)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let lines = BufReader::new(process.stdout.take().expect("it was piped")).lines();
        Ok(Self { _process: process, lines })
    }

    async fn next_line(&mut self) -> Result<String> {
        self.lines.next_line().await?.context("a hollow agent failed")
    }
}
