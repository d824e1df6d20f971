//! etcd: three members on loopback, with default settings.

mod client;
mod protobuf;

use std::{
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::Path,
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use futures_util::future::try_join_all;
use tempfile::TempDir;
use tokio::{task::JoinSet, time::interval};

use self::client::Client;
use crate::{
    load,
    machine::{self, Daemon},
};

pub const NAME: &str = "etcd";
const MEMBERS: usize = 3;
/// A write that was passed to a dead leader hangs for seconds, so another follows this soon.
const RETRY: Duration = Duration::from_millis(10);

pub struct Etcd {
    members: Vec<Member>,
    _folder: TempDir,
}

struct Member {
    daemon: Daemon,
    client: Client,
}

/// Where a member listens.
struct Ports {
    clients: SocketAddr,
    peers: SocketAddr,
}

impl Etcd {
    /// Returns once every member has taken a write.
    pub async fn start(program: &Path) -> Result<Self> {
        let (folder, ports) = (machine::scratch()?, free_ports()?);
        let daemons = (0..MEMBERS).map(|number| start_member(program, folder.path(), number, &ports));
        let mut members = Vec::new();
        for (mut daemon, ports) in daemons.collect::<Result<Vec<_>>>()?.into_iter().zip(&ports) {
            let serves = async || {
                let client = Client::connect(ports.clients).await?;
                client.put("ready", b"").await.map(|_| client)
            };
            members.push(Member { client: daemon.until(serves).await?, daemon });
        }
        Ok(Self { members, _folder: folder })
    }

    /// Puts a second, each of a new key, sent straight to the leader.
    pub async fn put_rate(&self, value: &[u8]) -> Result<f64> {
        let leader = &self.members[self.leader().await?].client;
        let before = leader.put("before", b"").await?;
        let served =
            load::apply(async |number| leader.put(&format!("job/{number}"), value).await.map(drop)).await?;
        let stored = leader.put("after", b"").await? - before - 1;
        ensure!(stored == served.requests, "etcd stored {stored} puts of {}", served.requests);
        Ok(served.per_second)
    }

    /// Hands over the leader's process, after which only the others are called.
    pub async fn take_leader(&mut self) -> Result<Daemon> {
        Ok(self.members.remove(self.leader().await?).daemon)
    }

    /// Tries the members in turn, without giving up on earlier tries, until one write is acknowledged.
    pub async fn write(&self) {
        let (mut tries, mut pace) = (JoinSet::new(), interval(RETRY));
        let mut clients = self.members.iter().map(|member| member.client.clone()).cycle();
        loop {
            tokio::select! {
                _ = pace.tick() => {
                    let client = clients.next().expect("a majority is left");
                    tries.spawn(async move { client.put("probe", b"").await });
                }
                Some(Ok(Ok(_))) = tries.join_next() => return,
            }
        }
    }

    pub async fn leader(&self) -> Result<usize> {
        let leads = try_join_all(self.members.iter().map(|member| member.client.is_leader())).await?;
        let Some(leader) = leads.iter().position(|&leads| leads) else { bail!("no etcd member leads") };
        Ok(leader)
    }
}

/// etcd must be told every member's port before any starts.
fn free_ports() -> Result<Vec<Ports>> {
    let mut held = Vec::new();
    let mut free_port = || {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.local_addr().inspect(|_| held.push(listener))
    };
    (0..MEMBERS).map(|_| Ok(Ports { clients: free_port()?, peers: free_port()? })).collect()
}

fn start_member(program: &Path, folder: &Path, number: usize, all: &[Ports]) -> Result<Daemon> {
    let Ports { clients, peers } = all[number];
    let cluster: Vec<_> =
        all.iter().enumerate().map(|(name, it)| format!("{name}=http://{}", it.peers)).collect();
    Daemon::start(machine::command(program, folder).args([
        format!("--name={number}"),
        format!("--listen-client-urls=http://{clients}"),
        format!("--advertise-client-urls=http://{clients}"),
        format!("--listen-peer-urls=http://{peers}"),
        format!("--initial-advertise-peer-urls=http://{peers}"),
        format!("--initial-cluster={}", cluster.join(",")),
    ]))
}
