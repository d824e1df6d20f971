//! Starting a server, and stopping it.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context as _, Result, anyhow};
use muster_client::{DataFolder, TOKEN_FILE, random, read_token, save_token};
use muster_ledger::{Command, Guest};
use muster_model::{Address, ConnectionString, Invite, Secret, Span, Token, api::Directory};
use openraft::rt::WatchReceiver;
use tokio::{net::TcpListener, sync::watch, task::JoinSet};

use crate::{
    Config, api,
    cluster::{
        changes, directory,
        joining::{self, SERVER_TOKEN_FILE},
        neighbours,
    },
    context::Context,
    keys::Keyring,
    leader, listener,
    peer::Dialer,
    preparation::{Storage, known_cluster, prepare},
    raft::{Consensus, Member},
    settings::{Settings, Standing},
    store::{self, Store},
    trend,
};

/// A running server.
pub struct Server {
    context: Arc<Context>,
    /// Each runs until the server fails.
    duties: JoinSet<Result<()>>,
    _folder: DataFolder,
}

impl Server {
    /// Starts a server. In an empty folder, that founds a cluster unless it is to join or restore one.
    /// It returns once the server is a member, and if it is the only voter, once it leads.
    pub async fn start(config: Config) -> Result<Self> {
        let folder = DataFolder::open(&config.data, "server")?;
        let mut settings = Settings::load(folder.path(), &config)?;
        let socket = listener::bind(&settings.listen).await?;
        settings.listen = settings.listen.with_port(socket.local_addr()?.port());
        let storage = prepare(folder.path(), &config, &mut settings).await?;
        let context = Arc::new(assemble(&folder, settings, storage).await?);

        let mut server = Self { context: context.clone(), duties: JoinSet::new(), _folder: folder };
        server.begin_duties(socket);
        let settled = tokio::select! {
            settled = settle_in(&context) => settled,
            failure = server.failure() => Err(failure),
        };
        if let Err(error) = settled {
            server.stop().await;
            return Err(error);
        }
        server.duties.spawn(directory::keep_current(context.clone()));
        server.duties.spawn(joining::keep_seat(context.clone()));
        server.duties.spawn(trend::record(context.clone()));
        let (cluster, address) = (context.connection(), &context.address);
        tracing::info!(event = "serving", %cluster, %address, version = muster_model::VERSION, "serving {cluster} at {address}");
        Ok(server)
    }

    fn begin_duties(&mut self, socket: TcpListener) {
        let context = || self.context.clone();
        let (compacting, pacing) = (context(), context());
        self.duties.spawn(async move { compacting.consensus.compact().await });
        self.duties.spawn(async move { pacing.consensus.pace_elections().await });
        self.duties.spawn(leader::lead_when_elected(context()));
        self.duties.spawn(listener::serve(socket, context()));
        self.duties.spawn(neighbours::keep_in_touch(context()));
        self.duties.spawn(changes::steward(context()));
        self.duties.spawn(store::keep_copies(context()));
        self.duties.spawn(store::keep_sweeping(context()));
    }

    /// The address that others dial.
    pub fn address(&self) -> &Address {
        &self.context.address
    }

    /// The connection string, as far as this server knows.
    pub fn connection(&self) -> ConnectionString {
        self.context.connection()
    }

    /// An invite in the first admin's name, for an agent in this process. This server must lead.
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

    /// Serves until `shutdown` resolves or the server fails. A leader hands over before it stops.
    pub async fn run(mut self, shutdown: impl Future<Output = ()>) -> Result<()> {
        let result = tokio::select! {
            () = shutdown => Ok(()),
            failure = self.failure() => Err(failure),
        };
        self.context.hand_over().await;
        self.stop().await;
        result
    }

    async fn stop(mut self) {
        self.duties.shutdown().await;
        self.context.consensus.stop().await;
        let replica = self.context.replica.clone();
        let _ = tokio::task::spawn_blocking(move || replica.close()).await;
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

async fn assemble(
    folder: &DataFolder,
    settings: Settings,
    Storage { keys, replica, log }: Storage,
) -> Result<Context> {
    let (folder, address) = (folder.path(), settings.address()?);
    let keyring = Arc::new(Keyring::new(folder, address.clone(), keys)?);
    let known =
        known_cluster(folder).map(|file| file.connection).or_else(|| replica.read().ledger.connection());
    // Until the ledger tells, generation 0 of a new lineage: what founding a cluster starts from.
    let lineage = format!("{:024x}", u128::from_be_bytes(random()) >> 32);
    let connection =
        known.map_or_else(|| ConnectionString::of_generation(&lineage, 0, vec![address.clone()]), Ok)?;
    let dialer = Dialer::new(keyring.clone());
    Ok(Context {
        store: Store::open(folder, &settings)?,
        consensus: Consensus::start(settings.id, log, replica.clone(), dialer.clone()).await?,
        folder: folder.into(),
        settings,
        address,
        replica,
        keyring,
        dialer,
        is_replaced: false.into(),
        switchboard: Default::default(),
        leader: watch::Sender::new(None),
        directory: watch::Sender::new(Directory::of(connection)),
        neighbours: Default::default(),
        census: Default::default(),
        shares: Default::default(),
        trends: Default::default(),
        meters: Default::default(),
        read_channels: Default::default(),
        changing: Default::default(),
        booking: Default::default(),
        suspecting: Default::default(),
        receiving_snapshot: Default::default(),
    })
}

/// Takes the server from wherever it stands to being a member.
async fn settle_in(context: &Context) -> Result<()> {
    let (raft, standing) = (&context.consensus.raft, context.settings.standing);
    if standing == Standing::Founding && !raft.is_initialized().await? {
        raft.initialize(BTreeMap::from([(context.settings.id, Member { address: context.address.clone() })]))
            .await?;
    }
    // Not `is_sole_voter`: just after a start, nothing in the log is known to be committed.
    let votes_alone =
        context.consensus.members().iter().all(|(&id, seat)| seat.votes == (id == context.settings.id));
    if standing == Standing::Joining {
        context.take_seat().await.context("cannot join the cluster")?;
    } else if standing == Standing::Founding || votes_alone {
        context.leader.subscribe().wait_for(Option::is_some).await?;
        found(context).await?;
        if context.has_moved() {
            context.announce_move().await?;
        }
    }
    context.settings.clone().advance(&context.folder, Standing::Member)?;
    context.refresh_directory();
    Ok(context.write_cluster_file()?)
}

/// Makes whatever a lone server lacks: the first admin in a new cluster, and its own token in a new
/// or restored one. Each secret is saved before it is logged, so none is ever known only to the log.
async fn found(context: &Context) -> Result<()> {
    let new_token = |file| {
        let token = Token { authority: context.keyring.trusted(), secret: Secret(random()) };
        save_token(&context.folder.join(file), &token).map(|()| token.secret.digest())
    };
    if context.replica.read().ledger.connection().is_none() {
        let lineage = context
            .connection()
            .lineage()
            .context("the cluster file in the data folder is not Muster's")?
            .0
            .into();
        let account = account_name()?;
        context
            .commit(Command::Found {
                admin: account.clone(),
                account,
                token: new_token(TOKEN_FILE)?,
                lineage,
            })
            .await?;
    }
    let own = read_token(&context.folder.join(SERVER_TOKEN_FILE)).ok();
    if own.is_none_or(|own| context.replica.read().ledger.access().credential(&own.secret.digest()).is_none())
    {
        context.commit(Command::AdmitFounder(new_token(SERVER_TOKEN_FILE)?, context.settings.id)).await?;
    }
    Ok(())
}

/// The Unix account that runs this process: its name, or its number if it has none.
fn account_name() -> Result<String> {
    let uid = nix::unistd::Uid::effective();
    Ok(nix::unistd::User::from_uid(uid)?.map_or_else(|| uid.to_string(), |user| user.name))
}
