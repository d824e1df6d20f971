//! A handle on a cluster, which repeats each request until a leader has answered it.

use std::{
    env,
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use http::{Method, Request, Response, header};
use http_body_util::Full;
use hyper_util::rt::TokioIo;
use muster_model::{
    ConnectionString, Invite, Secret, Token, VERSION,
    api::{self, Identity, LoginRequest, Problem, ProblemCode},
    wire::PROTOCOL,
};
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::{Instant, timeout_at};

use crate::{
    Backoff, CLUSTER_FILE, ClusterFile, Error, SOCKET_VARIABLE, TOKEN_FILE, Upgraded,
    connection::{Connection, Miss},
    credential::Credential,
    random,
    route::Route,
    save_token, tls,
};

/// How long a request is repeated while no leader answers.
pub const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a server that has taken the connection may work on a request.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);

/// A handle on a cluster. Clones share its connections, and may be used at the same time.
#[derive(Clone, Debug)]
pub struct Client {
    route: Arc<Route>,
    idle: Arc<Mutex<Vec<Connection>>>,
    connect_timeout: Duration,
}

/// A request that is safe to send more than once.
#[derive(Debug)]
pub(crate) struct Call {
    method: Method,
    path: String,
    body: Bytes,
    key: Option<String>,
    upgrade: bool,
    /// How long the server is asked to hold the request.
    hold: Duration,
}

impl Call {
    pub fn new(method: Method, path: impl Into<String>) -> Self {
        Self {
            method,
            path: path.into(),
            body: Bytes::new(),
            key: None,
            upgrade: false,
            hold: Duration::ZERO,
        }
    }

    pub fn query(mut self, query: &impl Serialize) -> Self {
        self.path.push('?');
        self.path += &serde_urlencoded::to_string(query).expect("queries are flat");
        self
    }

    pub fn json(self, body: &impl Serialize) -> Self {
        Self { body: serde_json::to_vec(body).expect("bodies have text keys").into(), ..self }
    }

    /// Makes a repeat return the first answer. `key` is the user's, or else one is made.
    pub fn once(self, key: Option<&str>) -> Self {
        let made = || format!("{:032x}", u128::from_be_bytes(random()));
        Self { key: Some(key.map_or_else(made, escape)), ..self }
    }

    pub fn held(self, hold: Duration) -> Self {
        Self { hold, ..self }
    }

    fn request(&self, token: Option<Token>) -> Request<Full<Bytes>> {
        let mut request = Request::builder()
            .method(&self.method)
            .uri(&self.path)
            .header(header::HOST, tls::SERVER_NAME)
            .header(api::header::VERSION, VERSION)
            .header(api::header::PROTOCOL, PROTOCOL);
        if let Some(token) = token {
            request = request.header(header::AUTHORIZATION, format!("Bearer {token}"));
        }
        if let Some(key) = &self.key {
            request = request.header(api::header::KEY, key);
        }
        if !self.body.is_empty() {
            request = request.header(header::CONTENT_TYPE, "application/json");
        }
        if self.upgrade {
            request = request
                .header(header::CONNECTION, "upgrade")
                .header(header::UPGRADE, api::header::UPGRADE_TO);
        }
        request.body(Full::new(self.body.clone())).expect("users' text is escaped")
    }
}

/// Users' text as it may stand in a path or a header.
pub(crate) fn escape(text: &str) -> String {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string()
}

impl Client {
    /// A client for whoever runs this process: through the agent inside a job, unless a cluster
    /// file is named, and otherwise by the look-up order of the cluster file and the token.
    pub fn find(cluster_file: Option<&Path>) -> Result<Self, Error> {
        if ClusterFile::named(cluster_file).is_none()
            && let Some(socket) = env::var_os(SOCKET_VARIABLE).filter(|socket| !socket.is_empty())
        {
            return Ok(Self::by(Route::Agent(socket)));
        }
        let file = ClusterFile::find(cluster_file)?;
        Ok(Self::to_servers(file.connection.clone(), Credential::find(&file)?))
    }

    /// A client with the cluster file and the token in `folder`, whatever the environment says.
    pub fn in_folder(folder: &Path) -> Result<Self, Error> {
        let file = ClusterFile::read(&folder.join(CLUSTER_FILE))?;
        Ok(Self::to_servers(file.connection, Credential::read(folder.join(TOKEN_FILE))?))
    }

    /// A client that uses no files.
    pub fn new(connection: ConnectionString, token: Token) -> Self {
        Self::to_servers(connection, Credential { token, file: None })
    }

    fn to_servers(connection: ConnectionString, credential: Credential) -> Self {
        Self::by(Route::Servers { connection, credential: credential.into() })
    }

    fn by(route: Route) -> Self {
        Self { route: route.into(), idle: Arc::default(), connect_timeout: DEFAULT_CONNECT_TIMEOUT }
    }

    /// The same client, repeating each request for this long while no leader answers.
    pub fn with_connect_timeout(self, connect_timeout: Duration) -> Self {
        Self { connect_timeout, ..self }
    }

    /// Exchanges an invite for a token.
    pub async fn redeem(
        invite: &Invite,
        agent: bool,
        connect_timeout: Duration,
    ) -> Result<(Token, Identity), Error> {
        let guest = Self::new(invite.connection.clone(), invite.pass).with_connect_timeout(connect_timeout);
        let token = Token { authority: invite.pass.authority, secret: Secret(random()) };
        let identity =
            guest.fetch(Call::new(Method::POST, "/v1/login").json(&LoginRequest { token, agent })).await?;
        let authority = guest.route.token().map_or(token.authority, |pass| pass.authority);
        Ok((Token { authority, ..token }, identity))
    }

    /// Saves a token and its cluster file in `folder`.
    pub fn save(folder: &Path, connection: &ConnectionString, token: &Token) -> Result<(), Error> {
        std::fs::create_dir_all(folder).map_err(Error::file("create", folder))?;
        // The cluster file comes last, so that whoever finds it finds the token too.
        save_token(&folder.join(TOKEN_FILE), token)?;
        ClusterFile::write(&folder.join(CLUSTER_FILE), connection)
    }

    /// Exchanges an invite for a token, and saves it with the cluster file in `folder`.
    pub async fn join(invite: &Invite, folder: &Path, agent: bool) -> Result<Identity, Error> {
        let (token, identity) = Self::redeem(invite, agent, DEFAULT_CONNECT_TIMEOUT).await?;
        Self::save(folder, &identity.connection, &token)?;
        Ok(identity)
    }

    /// Asks the leader to turn a connection over to whatever `path` serves.
    pub async fn upgrade(&self, path: &str) -> Result<Upgraded, Error> {
        let answer = self.send(&Call { upgrade: true, ..Call::new(Method::GET, path) }).await?;
        let upgraded = hyper::upgrade::on(answer).await;
        upgraded
            .map(TokioIo::new)
            .map_err(|error| Error::Unreachable { waited: Duration::ZERO.into(), cause: error.to_string() })
    }

    /// Makes a call whose answer is JSON.
    pub(crate) async fn fetch<T: DeserializeOwned>(&self, call: Call) -> Result<T, Error> {
        let answer = self.send(&call).await?;
        serde_json::from_slice(answer.body()).map_err(|fault| {
            ProblemCode::Incompatible.because(format!("the server's answer makes no sense: {fault}")).into()
        })
    }

    /// Makes a call, again and again if need be, until it succeeds or is refused for good.
    pub(crate) async fn send(&self, call: &Call) -> Result<Response<Bytes>, Error> {
        let mut backoff = Backoff::new(Duration::from_millis(10), Duration::from_millis(500));
        let mut deadline = Instant::now() + self.connect_timeout;
        let mut cause = "the connection timed out".to_string();
        while let Ok(connection) = timeout_at(deadline, self.connection()).await {
            let sent = Instant::now();
            let tried = match connection {
                Ok(connection) => self.try_on(connection, call).await,
                Err(miss) => Err(miss),
            };
            match tried {
                Ok(answer) => return Ok(answer),
                Err(Miss::Lasting(error)) => return Err(error),
                Err(Miss::Passing(miss)) => cause = miss,
            }
            // The time that a server held the request, as asked, was not spent looking for one.
            deadline += sent.elapsed().min(call.hold);
            if timeout_at(deadline, backoff.pause()).await.is_err() {
                break;
            }
        }
        Err(Error::Unreachable { waited: self.connect_timeout.into(), cause })
    }

    async fn connection(&self) -> Result<Connection, Miss> {
        let idle = std::iter::from_fn(|| self.idle.lock().expect("no panic").pop()).find(Connection::is_open);
        match idle {
            Some(connection) => Ok(connection),
            None => self.route.connect().await,
        }
    }

    async fn try_on(&self, mut connection: Connection, call: &Call) -> Result<Response<Bytes>, Miss> {
        let token = self.route.token();
        let answer =
            tokio::time::timeout(call.hold + ANSWER_TIMEOUT, connection.exchange(call.request(token)))
                .await
                .map_err(|_| Miss::Passing("the server took the request and did not answer".into()))??;
        let announced =
            answer.headers().get(api::header::AUTHORITY).and_then(|text| text.to_str().ok()?.parse().ok());
        if let Some(authority) =
            announced.filter(|&authority| token.is_some_and(|token| token.authority != authority))
        {
            self.route.pin(authority);
        }
        let status = answer.status();
        if status.is_success() {
            self.idle.lock().expect("no panic").push(connection);
        } else if !status.is_informational() {
            let problem = serde_json::from_slice(answer.body())
                .unwrap_or_else(|_| ProblemCode::Internal.because(format!("the server answered {status}")));
            return Err(match problem {
                Problem { code: ProblemCode::Unavailable, message } => Miss::Passing(message),
                problem => Miss::Lasting(problem.into()),
            });
        }
        Ok(answer)
    }
}
