//! A server and an agent in one process.

use anyhow::Context;
use muster_agent::Agent;
use muster_client::{CLUSTER_FILE, ClusterFile};
use muster_server::Server;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::flags::NodeFlags;

/// The agent's data folder, inside the server's.
pub const AGENT_FOLDER: &str = "agent";

/// A whole cluster on this machine.
pub struct Machine {
    pub server: Server,
    pub agent: Agent,
}

impl Machine {
    /// Starts both, inviting the agent if it is new.
    pub async fn start(config: muster_server::Config, node: NodeFlags) -> anyhow::Result<Self> {
        let agent_data = config.data.join(AGENT_FOLDER);
        let server = Server::start(config).await?;
        let join = if muster_agent::has_joined(&agent_data) {
            // The server may have moved, and nothing is left at the old address to say so.
            ClusterFile::write(&agent_data.join(CLUSTER_FILE), &server.connection())?;
            None
        } else {
            Some(server.agent_invite().await?)
        };
        let agent = Agent::start(node.into_config(agent_data, join)).await?;
        Ok(Self { server, agent })
    }

    /// Serves until `work` is done, the server fails, or the agent fails and `on_agent_failure` passes
    /// the error on. The agent stops first, so that it does not see its server vanish.
    pub async fn serve_during<T>(
        self,
        work: impl Future<Output = T>,
        on_agent_failure: impl FnOnce(anyhow::Error) -> anyhow::Result<()> + Send + 'static,
    ) -> anyhow::Result<T> {
        let Self { server, agent } = self;
        let (stop_agent, stop_server) = (CancellationToken::new(), CancellationToken::new());
        let server = server.run(stop_server.clone().cancelled_owned());
        let server = tokio::spawn(then_cancel(server, stop_agent.clone().drop_guard()));
        let stop = stop_agent.clone();
        let agent = async move {
            agent.run(stop.cancelled()).await.or_else(on_agent_failure)?;
            stop.cancelled().await;
            Ok(())
        };
        let agent = tokio::spawn(then_cancel(agent, stop_server.drop_guard()));
        let done = stop_agent.run_until_cancelled(work).await;
        stop_agent.cancel();
        let (server, agent) = tokio::try_join!(server, agent)?;
        server.and(agent)?;
        done.context("the cluster stopped by itself")
    }
}

async fn then_cancel<T>(daemon: impl Future<Output = T>, _other: DropGuard) -> T {
    daemon.await
}
