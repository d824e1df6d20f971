//! The commands that stay in the foreground and are the cluster.

mod flags;
mod machine;
mod up;

pub mod embedded;

use std::path::PathBuf;

use clap::{Args, ValueHint};
use muster_agent::Agent;
use muster_server::{Config, Server};

use self::flags::{ServerFlags, StayFlags};
pub use self::{flags::NodeFlags, up::UpArgs};
use crate::{
    exit::{BadInput, DONE, Outcome},
    invite,
    logging::LogFlags,
    process::{StopSignals, allow_many_connections},
    show,
};

#[derive(Args)]
pub struct ServerArgs {
    /// The folder for the cluster's state, created if need be
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    data: PathBuf,
    /// An invite from `muster invite server`, or - to read it from stdin; needed the first time only
    #[arg(long, value_name = "INVITE")]
    join: Option<String>,
    /// Join without a vote: take clients' connections, serve reads and pass changes on
    #[arg(long)]
    no_vote: bool,
    /// Fill an empty folder from a backup, or from the data folder of a stopped server
    #[arg(long, value_name = "FILE", conflicts_with_all = ["join", "no_vote"], value_hint = ValueHint::AnyPath)]
    restore: Option<PathBuf>,
    #[command(flatten)]
    server: ServerFlags,
    #[command(flatten)]
    pub log: LogFlags,
}

#[derive(Args)]
pub struct AgentArgs {
    /// The folder for the node's token and its tasks' output, created if need be
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    data: PathBuf,
    /// An invite from `muster invite agent`, or - to read it from stdin; needed the first time only
    #[arg(long, value_name = "INVITE")]
    join: Option<String>,
    #[command(flatten)]
    node: NodeFlags,
    #[command(flatten)]
    stay: StayFlags,
    #[command(flatten)]
    pub log: LogFlags,
}

impl ServerArgs {
    pub async fn run(self) -> Outcome {
        let join = self.join.as_deref().map(invite::read).transpose()?;
        let config = Config {
            join,
            no_vote: self.no_vote,
            restore: self.restore,
            ..self.server.into_config(self.data)
        };
        allow_many_connections();
        let mut stop = StopSignals::catch()?;
        // Catching up with a cluster may take long enough for someone to give up.
        let server = tokio::select! {
            server = Server::start(config) => server?,
            () = stop.next() => return DONE,
        };
        server.run(stop.first()).await?;
        DONE
    }
}

impl AgentArgs {
    pub async fn run(self) -> Outcome {
        let join = self.join.as_deref().map(invite::read).transpose()?;
        if join.is_none() && !muster_agent::has_joined(&self.data) {
            let folder = show::path(&self.data);
            let fault =
                format!("{folder} has joined no cluster: give --join an invite from `muster invite agent`");
            return Err(BadInput(fault).into());
        }
        let mut stop = StopSignals::catch()?;
        let config =
            muster_agent::Config { stay: self.stay.into(), ..self.node.into_config(self.data, join) };
        // Joining waits for a server, which may take long enough for someone to give up.
        let agent = tokio::select! {
            agent = Agent::start(config) => agent?,
            () = stop.next() => return DONE,
        };
        agent.run(stop.first()).await?;
        DONE
    }
}
