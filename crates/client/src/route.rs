//! One try at a call: to a server, or inside a job to the node's agent.

use std::{
    ffi::OsString,
    fmt,
    fs::File,
    io::{self, Seek, Write},
    net::IpAddr,
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, Request};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper_util::rt::TokioIo;
use muster_model::{
    Address,
    api::{Problem, ProblemCode},
    limits,
};
use parking_lot::Mutex;
use rustls::CertificateError;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::{Connection, Error, Upgraded, call::Call, discovery::Discovery, forward::is_json};

/// How long one server may take to connect, before the next is tried.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a server may work on a request, beyond the time that it is asked to hold it.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
/// The same for a request that only waits, and for a relay, whose place another server can take.
const BRIEF_ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
/// A try that takes longer starts the watch for a new leader, in case this one is frozen or cut off.
const PROMPT: Duration = Duration::from_millis(100);
/// How long an upgrade goes by what polls say, before it allows that they may have died unnoticed.
const POLLS_TRUSTED_FOR: Duration = Duration::from_secs(5);

/// The way to one cluster, with the connections that are open along it.
#[derive(Debug)]
pub(crate) struct Route {
    pub way: Way,
    idle: Mutex<Vec<(Option<Address>, Connection)>>,
    /// This end of the last connection that left HTTP, and the server that it went to.
    pub last_upgrade: Mutex<Option<(IpAddr, Address)>>,
}

#[derive(Debug)]
pub(crate) enum Way {
    Servers(Discovery),
    /// The socket of the agent that runs this process's job.
    Agent(OsString),
}

/// Whom one try goes to.
#[derive(Debug)]
pub(crate) struct Target {
    /// Absent for the agent.
    address: Option<Address>,
    is_relay: bool,
    /// The term in which it was chosen.
    term: u64,
    /// Whether a poll's word on the server is taken instead of dialling it.
    trusts_polls: bool,
}

/// Why one try came to nothing.
#[derive(Debug)]
pub(crate) enum Miss {
    /// The request was not sent.
    Unreached(String),
    /// It was not, because the server is not of this cluster.
    Untrusted(String),
    /// It was sent, and no answer came.
    Unanswered(String),
    /// The server cannot serve just now.
    Declined(String),
    /// No other try would do better.
    Final(Error),
}

/// A successful answer.
#[derive(Debug)]
pub(crate) struct Answer {
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The connection, if it has left HTTP.
    pub upgraded: Option<Upgraded>,
    /// The body and its connection, if the call streams.
    pub unread: Option<(Incoming, Connection)>,
}

impl Miss {
    /// Whether a server had the request in hand for the time that this try `took`. One that declines
    /// within a couple of seconds was itself only waiting for a leader.
    pub fn was_at_work(&self, took: Duration) -> bool {
        matches!(self, Self::Unanswered(_))
            || (matches!(self, Self::Declined(_)) && took > Duration::from_secs(2))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.address {
            Some(address) => address.fmt(f),
            None => f.write_str("the node's agent"),
        }
    }
}

impl Route {
    pub fn new(way: Way) -> Self {
        Self { way, idle: Mutex::default(), last_upgrade: Mutex::default() }
    }

    /// Whom to try next, for a call that has taken `so_far`.
    pub fn target(&self, call: &Call<'_>, so_far: Duration) -> Target {
        let Way::Servers(discovery) = &self.way else {
            return Target { address: None, is_relay: false, term: 0, trusts_polls: false };
        };
        let (address, is_relay, term) = discovery.target(call.direct);
        Target {
            address: Some(address),
            is_relay,
            term,
            trusts_polls: call.upgrade && call.direct && so_far < POLLS_TRUSTED_FOR,
        }
    }

    /// The same target, with the term that its answer has taught.
    pub fn as_of_now(&self, target: Target) -> Target {
        let directory = self.server(&target).map(|(discovery, _)| discovery.directory());
        let taught = directory.filter(|directory| directory.leader == target.address);
        Target { term: taught.map_or(target.term, |directory| directory.term), ..target }
    }

    fn server<'a>(&'a self, target: &'a Target) -> Option<(&'a Discovery, &'a Address)> {
        let Way::Servers(discovery) = &self.way else { return None };
        Some((discovery, target.address.as_ref()?))
    }

    /// Resolves once another server is known to have been elected since `target` was chosen.
    pub async fn overtaken(&self, target: &Target) {
        match self.server(target) {
            Some((discovery, address)) => discovery.elected_since(target.term, address).await,
            None => std::future::pending().await,
        }
    }

    /// Notes that a try failed, and says whether every server has now had its turn.
    pub fn fail(&self, target: &Target, call: &Call<'_>, miss: &Miss) -> bool {
        let answered = match miss {
            Miss::Final(_) => return false,
            miss => matches!(miss, Miss::Declined(_)),
        };
        self.idle.lock().retain(|(address, _)| *address != target.address);
        self.server(target).is_none_or(|(discovery, address)| {
            discovery.fail(address, target.term, answered, call.direct).is_some()
        })
    }

    /// Resolves when there is reason to try again at once.
    pub async fn news(&self, target: &Target) {
        let Some((discovery, _)) = self.server(target) else { return std::future::pending().await };
        tokio::select! {
            () = discovery.changed() => {}
            () = self.overtaken(target) => {}
        }
    }

    /// Tries a call once. Connecting must be done by `deadline`.
    pub async fn attempt(&self, target: &Target, call: &Call<'_>, deadline: Instant) -> Result<Answer, Miss> {
        let overtaken = async {
            sleep(PROMPT).await;
            self.overtaken(target).await;
        };
        tokio::select! {
            biased;
            tried = async { self.exchange(self.connect(target, deadline).await?, target, call).await } => tried,
            () = overtaken => Err(Miss::Unanswered(format!("{target}: another server was elected"))),
        }
    }

    async fn connect(&self, target: &Target, deadline: Instant) -> Result<Connection, Miss> {
        let is_usable =
            |(address, connection): &(_, Connection)| *address == target.address && connection.is_open();
        // Connections to other servers are dropped on the way, as the client has moved on from them.
        if let Some((_, connection)) = std::iter::from_fn(|| self.idle.lock().pop()).find(is_usable) {
            return Ok(connection);
        }
        if let Some(connection) = self.connection_from_poll(target).await? {
            return Ok(connection);
        }
        let connect = async {
            match (&self.way, &target.address) {
                (Way::Servers(discovery), Some(address)) => {
                    Connection::to_server(address, discovery.authority()).await
                }
                (Way::Agent(socket), _) => Connection::to_agent(socket).await,
                (Way::Servers(_), None) => unreachable!("a route makes its own targets"),
            }
        };
        // Boxed, or every call would carry and copy the state of a handshake that it seldom makes.
        let connected = timeout_at(deadline.min(Instant::now() + CONNECT_TIMEOUT), Box::pin(connect)).await;
        connected
            .unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
            .map_err(|error| explain(target, &error))
    }

    /// When a leader fails, a whole fleet looks for the next at once. Were each agent to dial the
    /// voters in turn, their handshakes would hold up the very answers that it waits for.
    async fn connection_from_poll(&self, target: &Target) -> Result<Option<Connection>, Miss> {
        let Some((discovery, address)) = self.server(target) else { return Ok(None) };
        if target.trusts_polls {
            if discovery.is_following(address) {
                return Err(Miss::Declined(format!("the server at {target} does not lead")));
            }
            let _ = timeout(POLLS_TRUSTED_FOR, Box::pin(discovery.confirmed(address))).await;
        }
        Ok(discovery.take_spare(address))
    }

    async fn exchange(
        &self,
        mut connection: Connection,
        target: &Target,
        call: &Call<'_>,
    ) -> Result<Answer, Miss> {
        let unanswered = |error: io::Error| Miss::Unanswered(format!("{target}: {error}"));
        let patience = call.hold
            + if target.is_relay || !call.hold.is_zero() { BRIEF_ANSWER_TIMEOUT } else { ANSWER_TIMEOUT };
        let request = call
            .request(self.server(target).map_or_else(Request::builder, |(discovery, _)| discovery.headers()));
        let (mut head, mut body) =
            within(patience, connection.send(request)).await.map_err(unanswered)?.into_parts();
        if let Some((discovery, address)) = self.server(target) {
            discovery.observe(address, &head.headers);
        }
        if let Some(upgrade) = head.extensions.remove::<hyper::upgrade::OnUpgrade>() {
            let upgraded = within(patience, async { upgrade.await.map_err(io::Error::other) })
                .await
                .map_err(unanswered)?;
            *self.last_upgrade.lock() = connection.local.zip(target.address.clone());
            return Ok(Answer {
                headers: head.headers,
                body: Bytes::new(),
                upgraded: Some(TokioIo::new(upgraded)),
                unread: None,
            });
        }
        if call.streams && head.status.is_success() && !body.is_end_stream() && !is_json(&head.headers) {
            let unread = Some((body, connection));
            return Ok(Answer { headers: head.headers, body: Bytes::new(), upgraded: None, unread });
        }

        let mut bytes = Vec::with_capacity(body.size_hint().lower().min(limits::BLOCK_BYTES) as usize);
        let file = call.file.filter(|_| head.status.is_success());
        let unwritable = |error| Miss::Final(Error::Setup(format!("cannot write the file: {error}")));
        file.map_or(Ok(()), start_over).map_err(unwritable)?;
        while let Some(chunk) = within(patience, next_chunk(&mut body)).await.map_err(unanswered)? {
            match file {
                Some(mut file) => file.write_all(&chunk).map_err(unwritable)?,
                None => bytes.extend_from_slice(&chunk),
            }
        }
        if !head.status.is_success() {
            let unexplained =
                |_| ProblemCode::Internal.because(format!("the server answered {}", head.status));
            return Err(match serde_json::from_slice(&bytes).unwrap_or_else(unexplained) {
                Problem { code: ProblemCode::Unavailable, message } => Miss::Declined(message),
                problem => Miss::Final(problem.into()),
            });
        }
        self.idle.lock().push((target.address.clone(), connection));
        Ok(Answer { headers: head.headers, body: bytes.into(), upgraded: None, unread: None })
    }
}

async fn within<T>(patience: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout(patience, work).await.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
}

async fn next_chunk(body: &mut Incoming) -> io::Result<Option<Bytes>> {
    let frame = body.frame().await.transpose().map_err(io::Error::other)?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

fn start_over(mut file: &File) -> io::Result<()> {
    file.set_len(0).and_then(|()| file.rewind())
}

fn explain(target: &Target, error: &io::Error) -> Miss {
    let Some(rustls::Error::InvalidCertificate(fault)) =
        error.get_ref().and_then(|inner| inner.downcast_ref())
    else {
        return Miss::Unreached(format!("{target}: {error}"));
    };
    Miss::Untrusted(match fault {
        CertificateError::ExpiredContext { .. } | CertificateError::NotValidYetContext { .. } => {
            format!("the certificate of {target} is not valid now; is this machine's clock right? ({fault})")
        }
        _ => format!(
            "the server at {target} is not of the cluster that this credential is for: it does not match the \
             fingerprint of the certificate authority, so nothing was sent to it"
        ),
    })
}
