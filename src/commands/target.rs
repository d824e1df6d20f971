//! Which cluster a command talks to.

use std::{path::PathBuf, time::Duration};

use clap::{Args, ValueHint};
use muster_client::{Client, ClusterFile, DEFAULT_CONNECT_TIMEOUT, Error};
use muster_model::Span;

#[derive(Args)]
#[command(next_help_heading = "Reaching a cluster")]
pub struct Target {
    /// The cluster file [default: the first of $MUSTER_CLUSTER_FILE, ./muster.cluster, the saved
    /// login and /etc/muster/muster.cluster]
    #[arg(long, global = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    cluster_file: Option<PathBuf>,
    /// How long to keep trying while no cluster answers [default: 10s]
    #[arg(long, global = true, value_name = "DURATION")]
    connect_timeout: Option<Span>,
}

impl Target {
    /// A client, which connects when it is first used.
    pub fn client(&self) -> Result<Client, Error> {
        Ok(Client::find(self.cluster_file.as_deref())?.with_connect_timeout(self.connect_timeout()))
    }

    pub fn cluster_file(&self) -> Result<ClusterFile, Error> {
        ClusterFile::find(self.cluster_file.as_deref())
    }

    pub fn connect_timeout(&self) -> Duration {
        self.connect_timeout.map_or(DEFAULT_CONNECT_TIMEOUT, Duration::from)
    }
}
