//! One caller takes all that it can of a server, and the others' work goes on.

use std::{net::TcpStream, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response};
use hyper::body::Incoming;
use muster_client::Connection;
use muster_model::{Address, Token};

use crate::harness::*;

/// Leaves the server room for 64 connections.
const FEW_FILES: [&str; 2] = ["prlimit", "--nofile=128"];
const MORE_THAN_FIT: usize = 100;

/// Someone who opens connections and does as they please with them.
struct Caller {
    address: Address,
    token: Token,
}

impl Caller {
    fn of(cluster: &Cluster, terminal: &Terminal) -> Self {
        Self { address: cluster.servers[0].address.clone(), token: terminal.token().parse().unwrap() }
    }

    async fn connect(&self) -> Connection {
        Connection::to_server(&self.address, self.token.authority).await.unwrap()
    }

    /// The head of the answer, with the connection that its body is still on.
    async fn get(&self, path: &str) -> std::io::Result<(Response<Incoming>, Connection)> {
        let request = Request::get(path).header("authorization", format!("Bearer {}", self.token));
        let mut connection = self.connect().await;
        Ok((connection.send(request.body(Bytes::new().into()).unwrap()).await?, connection))
    }
}

fn crowdable() -> Cluster {
    let sandbox = Sandbox::new();
    let launcher = sandbox.launcher().under(FEW_FILES);
    let mut cluster = Cluster::found(sandbox, launcher, "");
    cluster.add_node("a", "");
    cluster
}

fn run<T>(work: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(async { tokio::time::timeout(Duration::from_secs(60), work).await.unwrap() })
}

#[test]
fn connections_that_show_no_token_make_way() {
    let cluster = crowdable();
    let stranger = Caller::of(&cluster, &cluster);
    run(async {
        let mut idle = Vec::new();
        for _ in 0..MORE_THAN_FIT / 2 {
            idle.push(stranger.connect().await);
        }
        // At 10 s for each handshake, these would keep a caller out for longer than it tries.
        let silent = |_| TcpStream::connect(stranger.address.to_string()).unwrap();
        let _silent = Vec::from_iter((0..2 * MORE_THAN_FIT).map(silent));
        cluster.submit("", "true").succeeds();
        assert!(!idle.iter().any(Connection::is_open));
    });
}

#[test]
fn a_user_who_holds_every_connection_keeps_only_a_share() {
    let cluster = crowdable();
    let ada = cluster.add_user("ada");
    let (path, ada) =
        (format!("/v1/jobs/{}/wait?timeout=300", ada.submit("--hold", "true")), Caller::of(&cluster, &ada));
    run(async {
        let (_, admins) = Caller::of(&cluster, &cluster).get("/v1/queues").await.unwrap();
        let (ada, mut waits) = (Arc::new(ada), tokio::task::JoinSet::new());
        for _ in 0..MORE_THAN_FIT {
            let (ada, path) = (ada.clone(), path.clone());
            waits.spawn(async move { ada.get(&path).await.is_ok() });
        }
        assert!(!waits.join_next().await.unwrap().unwrap(), "the first to end was cut off");
        cluster.submit("", "true").succeeds();
        assert!(admins.is_open());
        cluster.job(1).cancel();
        let answered = waits.join_all().await.into_iter().filter(|&is_answered| is_answered).count();
        assert!(answered >= 16, "{answered}");
    });
}
