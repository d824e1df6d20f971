//! A handle on a cluster, which repeats each request until a leader has answered it.

use std::{env, net::IpAddr, path::Path, sync::Arc, time::Duration};

use http::Method;
use muster_model::{
    Address, ConnectionString, Invite, Secret, Token,
    api::{Identity, LoginRequest, ProblemCode, Role},
};
use serde::de::DeserializeOwned;
use tokio::{sync::watch, time::Instant};

use crate::{
    Backoff, CLUSTER_FILE, ClusterFile, Error, SOCKET_VARIABLE, TOKEN_FILE, Upgraded,
    call::Call,
    credential::Credential,
    discovery::Discovery,
    random,
    route::{Answer, Miss, Route, Target, Way},
    save_token,
};

/// How long a request is repeated while no leader answers.
pub const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The pauses between rounds in which every server failed.
const PAUSES: (Duration, Duration) = (Duration::from_millis(10), Duration::from_millis(500));

/// A handle on a cluster. Clones share its connections, and may be used at the same time.
#[derive(Clone, Debug)]
pub struct Client {
    route: watch::Sender<Arc<Route>>,
    connect_timeout: Duration,
}

/// What has gone wrong with one call so far.
#[derive(Default)]
struct Misses {
    /// The most telling cause. A server's own word, such as that there is no majority, beats silence.
    cause: Option<(u8, String)>,
    any_trusted: bool,
    /// Whether a try may have taken effect unseen.
    any_sent: bool,
}

impl Client {
    /// A client for whoever runs this process: through the agent inside a job, unless a cluster
    /// file is named, and otherwise by the look-up order of the cluster file and the token.
    pub fn find(cluster_file: Option<&Path>) -> Result<Self, Error> {
        if ClusterFile::named(cluster_file).is_none()
            && let Some(socket) = env::var_os(SOCKET_VARIABLE).filter(|socket| !socket.is_empty())
        {
            return Ok(Self::by(Way::Agent(socket)));
        }
        let file = ClusterFile::find(cluster_file)?;
        let credential = Credential::find(&file)?;
        Ok(Self::by(Way::Servers(Discovery::from_file(file, credential).cached())))
    }

    /// A client with the cluster file and the token in `folder`, whatever the environment says.
    pub fn in_folder(folder: &Path) -> Result<Self, Error> {
        let file = ClusterFile::read(&folder.join(CLUSTER_FILE))?;
        Ok(Self::by(Way::Servers(Discovery::from_file(file, Credential::read(folder.join(TOKEN_FILE))?))))
    }

    /// A client that uses no files.
    pub fn new(connection: ConnectionString, token: Token) -> Self {
        Self::by(Way::Servers(Discovery::new(connection, Credential { token, file: None })))
    }

    fn by(way: Way) -> Self {
        Self { route: watch::Sender::new(Route::new(way).into()), connect_timeout: DEFAULT_CONNECT_TIMEOUT }
    }

    /// The same client, repeating each request for this long while no leader answers.
    pub fn with_connect_timeout(self, connect_timeout: Duration) -> Self {
        Self { connect_timeout, ..self }
    }

    /// Turns this client and its clones to the cluster of `other`, with its credential. Calls under
    /// way are dropped and made again there.
    pub fn switch_to(&self, other: &Self) {
        let route = other.route.borrow().clone();
        self.route.send_replace(route);
    }

    /// Exchanges an invite for a token, as a user, an agent or a server.
    pub async fn redeem(
        invite: &Invite,
        role: Role,
        connect_timeout: Duration,
    ) -> Result<(Token, Identity), Error> {
        let guest = Self::new(invite.connection.clone(), invite.pass).with_connect_timeout(connect_timeout);
        let mut token = Token { authority: invite.pass.authority, secret: Secret(random()) };
        let identity =
            guest.fetch(Call::new(Method::POST, "/v1/login").json(&LoginRequest { token, role })).await?;
        if let Way::Servers(discovery) = &guest.route.borrow().way {
            token.authority = discovery.authority();
        }
        Ok((token, identity))
    }

    /// Saves a token and its cluster file in `folder`.
    pub fn save(folder: &Path, connection: &ConnectionString, token: &Token) -> Result<(), Error> {
        std::fs::create_dir_all(folder).map_err(Error::file("create", folder))?;
        // The cluster file comes last, so that whoever finds it finds the token too.
        save_token(&folder.join(TOKEN_FILE), token)?;
        ClusterFile::write(&folder.join(CLUSTER_FILE), connection)
    }

    /// Asks the leader to turn a connection over to whatever `path` serves. With it comes a future
    /// that resolves once another server leads, which a frozen or cut-off leader would never tell.
    pub async fn upgrade(
        &self,
        path: &str,
    ) -> Result<(Upgraded, impl Future<Output = ()> + Send + use<>), Error> {
        self.upgrade_by(Call::upgrade(path)).await
    }

    /// Leaves a connection to the leader ready for the next call, if it can.
    pub async fn warm_up(&self) {
        let _ = self.send(&Call::new(Method::GET, "/v1/cluster/directory").direct()).await;
    }

    pub(crate) async fn upgrade_by(
        &self,
        call: Call<'static>,
    ) -> Result<(Upgraded, impl Future<Output = ()> + Send + use<>), Error> {
        let (answer, route, target) = self.persist(&call).await?;
        let stream = answer
            .upgraded
            .ok_or_else(|| ProblemCode::Incompatible.because("the server did not switch protocols"))?;
        let target = route.as_of_now(target);
        Ok((stream, async move { route.overtaken(&target).await }))
    }

    /// This machine's address on the connection of the last [`Self::upgrade`], and what was dialled.
    pub fn route_to_leader(&self) -> Option<(IpAddr, Address)> {
        self.route.borrow().last_upgrade.lock().clone()
    }

    /// Makes a call whose answer is JSON.
    pub(crate) async fn fetch<T: DeserializeOwned>(&self, call: Call<'_>) -> Result<T, Error> {
        serde_json::from_slice(&self.send(&call).await?.body).map_err(|fault| {
            ProblemCode::Incompatible.because(format!("the server's answer makes no sense: {fault}")).into()
        })
    }

    pub(crate) async fn send(&self, call: &Call<'_>) -> Result<Answer, Error> {
        Ok(self.persist(call).await?.0)
    }

    /// Makes a call, again and again if need be, until it succeeds or is refused for good.
    async fn persist(&self, call: &Call<'_>) -> Result<(Answer, Arc<Route>, Target), Error> {
        let mut routes = self.route.subscribe();
        let mut backoff = Backoff::new(PAUSES.0, PAUSES.1);
        let start = Instant::now();
        let mut deadline = start + self.connect_timeout;
        let mut misses = Misses::default();
        loop {
            let route = routes.borrow_and_update().clone();
            let (target, began) = (route.target(call, start.elapsed()), Instant::now());
            let miss = tokio::select! {
                biased;
                tried = route.attempt(&target, call, deadline) => match tried {
                    Ok(answer) => return Ok((answer, route, target)),
                    Err(miss) => miss,
                },
                _ = routes.changed() => Miss::Unanswered("the client was switched to another cluster".into()),
            };
            if miss.was_at_work(began.elapsed()) {
                // The time that a server held the request, as asked, was not spent looking for one.
                deadline += began.elapsed().min(call.hold);
            }
            let round_is_over = route.fail(&target, call, &miss);
            misses.add(miss, call)?;
            if round_is_over && misses.any_trusted {
                tokio::select! {
                    () = backoff.pause() => {}
                    () = route.news(&target) => {}
                    () = tokio::time::sleep_until(deadline) => {}
                }
            }
            if (round_is_over && !misses.any_trusted) || Instant::now() >= deadline {
                return Err(misses.give_up(self.connect_timeout));
            }
        }
    }
}

impl Misses {
    /// Returns the error, if the miss was final.
    fn add(&mut self, miss: Miss, call: &Call<'_>) -> Result<(), Error> {
        self.any_trusted |= !matches!(miss, Miss::Untrusted(_));
        let was_sent = self.any_sent;
        self.any_sent |= matches!(miss, Miss::Unanswered(_) | Miss::Declined(_));
        let (weight, cause) = match miss {
            Miss::Final(Error::Refused(mut problem))
                if was_sent && call.method == Method::DELETE && problem.code == ProblemCode::NotFound =>
            {
                problem.message +=
                    "; an earlier try of this request, cut short by a change of leader, may have removed it";
                return Err(problem.into());
            }
            Miss::Final(error) => return Err(error),
            Miss::Unreached(cause) | Miss::Unanswered(cause) => (0, cause),
            Miss::Untrusted(cause) => (1, cause),
            Miss::Declined(cause) => (2, cause),
        };
        if self.cause.as_ref().is_none_or(|(old, _)| *old <= weight) {
            self.cause = Some((weight, cause));
        }
        Ok(())
    }

    fn give_up(self, waited: Duration) -> Error {
        let cause = self.cause.map(|(_, cause)| cause).unwrap_or_default();
        if self.any_trusted {
            Error::Unreachable { waited: waited.into(), cause }
        } else {
            Error::Untrusted(cause)
        }
    }
}
