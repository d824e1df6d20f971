//! `muster proxy`: the proxy of one program, on a socket in a folder that only its user can enter.

use std::{
    fs::{File, Permissions},
    os::{fd::AsRawFd, unix::fs::PermissionsExt},
    path::Path,
    time::Duration,
};

use anyhow::Context;
use clap::Args;
use muster_client::{CLUSTER_FILE, Client};
use muster_model::OsText;
use rustix::process::{Pid, getppid};
use serde::Serialize;
use tokio::net::UnixListener;
use tracing::Level;

use super::{Failure, api, local, tether::Tether};
use crate::{
    commands::Target,
    daemon::{NodeFlags, embedded},
    exit::{self, DONE, Outcome},
    process::{StopSignals, allow_many_connections, as_client, as_daemon},
    show::{self, Format, Pipe},
};

const SOCKET: &str = "socket";
/// How often to look whether the parent is there. A pipe would not tell, as its forks hold that open.
const PARENT_POLL: Duration = Duration::from_millis(200);

#[derive(Args)]
pub struct ProxyArgs {
    /// Bring along a cluster on this machine, and remove it at the end
    #[arg(long)]
    embedded: bool,
    #[command(flatten)]
    node: NodeFlags,
}

/// The line on stdout that says that the proxy serves.
#[derive(Serialize)]
struct Greeting {
    socket: OsText,
    /// That of an embedded cluster.
    cluster_file: Option<OsText>,
}

impl ProxyArgs {
    pub fn run(self, target: &Target) -> Outcome {
        let parent = getppid();
        let outcome = match self.embedded {
            true => as_daemon(Level::WARN, || async {
                let signals = StopSignals::catch()?;
                embedded::with_cluster_of(self.node, async |client, folder| {
                    embedded::await_node(client).await?;
                    serve(client, Some(&folder.join(CLUSTER_FILE)), parent, signals).await
                })
                .await
            }),
            false => as_client(|| async {
                allow_many_connections();
                serve(&target.client()?, None, parent, StopSignals::catch()?).await
            }),
        };
        // The parent reads this in place of the greeting.
        outcome.or_else(|error| {
            Format { json: true }.print(&Failure::from(error).0, String::new)?;
            Ok(exit::FAILED.into())
        })
    }
}

async fn serve(
    client: &Client,
    cluster_file: Option<&Path>,
    parent: Option<Pid>,
    stop: StopSignals,
) -> Outcome {
    let folder = tempfile::Builder::new()
        .prefix("muster-proxy-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir()
        .context("cannot make a folder for the proxy's socket")?;
    // By way of a descriptor, since a socket's path may have only 107 bytes.
    let handle = File::open(folder.path())?;
    let listener = UnixListener::bind(format!("/proc/self/fd/{}/{SOCKET}", handle.as_raw_fd()))
        .with_context(|| format!("cannot make a socket in {}", show::path(folder.path())))?;
    let text = |path: &Path| OsText::from(path.as_os_str().to_owned());
    let greeting =
        Greeting { socket: text(&folder.path().join(SOCKET)), cluster_file: cluster_file.map(text) };
    if show::print(serde_json::to_string(&greeting)? + "\n")? == Pipe::Closed {
        return DONE;
    }
    let tether = Tether::new(client.clone());
    let routes = api(client.clone()).merge(local::routes(client.clone(), tether.clone()));
    tokio::select! {
        served = axum::serve(listener, routes).into_future() => served?,
        () = orphaned(parent) => {}
        () = stop.first() => {}
    }
    drop(folder);
    tether.cancel_all().await;
    DONE
}

async fn orphaned(parent: Option<Pid>) {
    while getppid() == parent {
        tokio::time::sleep(PARENT_POLL).await;
    }
}
