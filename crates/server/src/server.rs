//! Starting a server, founding a cluster, and stopping.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context as _, Result, anyhow};
use muster_client::{CLUSTER_FILE, ClusterFile, DataFolder, TOKEN_FILE, random, save_token};
use muster_ledger::{Command, Guest};
use muster_model::{Address, ConnectionString, Invite, Secret, Span, Token};
use openraft::{BasicNode, rt::WatchReceiver};
use tokio::{sync::watch, task::JoinSet};

use crate::{
    Config, api, authority::Certifier, context::Context, leader, listener, raft::Consensus,
    replica::SharedReplica, settings::Settings,
};

/// A running server.
pub struct Server {
    context: Arc<Context>,
    /// Each runs until the server fails.
    duties: JoinSet<Result<()>>,
    folder: DataFolder,
}

impl Server {
    /// Starts a server, and returns once it serves. In an empty folder, that founds a cluster.
    pub async fn start(config: Config) -> Result<Self> {
        let folder = DataFolder::open(&config.data, "server")?;
        let mut settings = Settings::load(folder.path(), &config)?;
        let socket = listener::bind(&settings.listen).await?;
        settings.listen = settings.listen.with_port(socket.local_addr()?.port());
        let address = settings.address()?;
        settings.save(folder.path())?;

        let replica = SharedReplica::open(folder.path())?;
        let consensus = Consensus::start(folder.path(), settings.id, replica.clone()).await?;
        let is_new = !consensus.raft.is_initialized().await?;
        let certifier = Certifier::open(folder.path(), address.clone(), is_new)?.into();
        if is_new {
            consensus.raft.initialize(BTreeMap::from([(settings.id, BasicNode::new(&address))])).await?;
        }
        let (leader, clients) = (watch::Sender::new(None), 0.into());
        let context = Arc::new(Context { settings, address, replica, consensus, certifier, leader, clients });

        let mut server = Self { context: context.clone(), duties: JoinSet::new(), folder };
        server.duties.spawn({
            let context = context.clone();
            async move { context.consensus.compact().await }
        });
        server.duties.spawn(leader::lead_when_elected(context.clone()));
        let mut office = context.leader.subscribe();
        tokio::select! {
            _ = office.wait_for(Option::is_some) => {}
            failure = server.failure() => return Err(failure),
        }
        server.found().await?;
        server.duties.spawn(listener::serve(socket, context));
        Ok(server)
    }

    /// Does whatever is left of founding the cluster. A crash at any point is mended by the next start.
    async fn found(&self) -> Result<()> {
        let (context, leader) = (&self.context, self.context.leader()?);
        if context.replica.read().ledger.access().users().next().is_none() {
            let token = Token { authority: context.certifier.fingerprint(), secret: Secret(random()) };
            save_token(&self.folder.path().join(TOKEN_FILE), &token)?;
            let account = account_name()?;
            leader
                .commit(Command::Found { admin: account.clone(), account, token: token.secret.digest() })
                .await?;
        }
        let addresses = vec![context.address.clone()];
        if context.connection().ok().is_none_or(|connection| connection.addresses() != addresses) {
            let id = format!("{:032x}", u128::from_be_bytes(random()));
            leader.commit(Command::SetConnection(ConnectionString::new("muster", &id, addresses)?)).await?;
        }
        Ok(ClusterFile::write(&self.folder.path().join(CLUSTER_FILE), &context.connection()?)?)
    }

    /// The address that others dial.
    pub fn address(&self) -> &Address {
        &self.context.address
    }

    /// An invite in the first admin's name, for an agent in this process.
    pub async fn agent_invite(&self) -> Result<Invite> {
        let admin = self
            .context
            .replica
            .read()
            .ledger
            .access()
            .users()
            .find(|(_, user)| user.admin)
            .map(|(id, _)| id);
        let issuer = admin.context("the cluster has no admin")?;
        Ok(api::make_invite(&self.context, issuer, Guest::Agent(Vec::new()), Span::seconds(60)).await?.invite)
    }

    /// Serves until `shutdown` resolves or the server fails.
    pub async fn run(mut self, shutdown: impl Future<Output = ()>) -> Result<()> {
        let result = tokio::select! {
            () = shutdown => Ok(()),
            failure = self.failure() => Err(failure),
        };
        self.duties.shutdown().await;
        self.context.consensus.stop().await;
        let replica = self.context.replica.clone();
        tokio::task::spawn_blocking(move || replica.close()).await?;
        result
    }

    async fn failure(&mut self) -> anyhow::Error {
        let ended = self.duties.join_next().await;
        let raft = self.context.consensus.raft.metrics().borrow_watched().running_state.clone();
        match (raft, ended) {
            (Err(fatal), _) => anyhow!("the server cannot go on: {fatal}"),
            (_, Some(Ok(Err(error)))) => error,
            _ => anyhow!("the server stopped unexpectedly"),
        }
    }
}

/// The Unix account that runs this process: its name, or its number if it has none.
fn account_name() -> Result<String> {
    let uid = nix::unistd::Uid::effective();
    Ok(nix::unistd::User::from_uid(uid)?.map_or_else(|| uid.to_string(), |user| user.name))
}
