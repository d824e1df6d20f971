//! What every request goes through: who is calling, which server should answer, and whether that
//! server's state is current.

use std::time::Duration;

use axum::{
    extract::Request,
    http::{HeaderMap, HeaderValue, Method, header::UPGRADE},
    response::{IntoResponse, Response},
};
use hyper::service::Service;
use muster_model::{
    Address, VERSION,
    api::{
        Problem, ProblemCode, header,
        path::{AGENT_LINK, SERVER_FILES},
    },
    wire::PROTOCOL,
};

use super::{
    Api,
    agents::party_behind,
    caller::{Caller, Tunnel},
    extract::Failure,
    monitoring::{self, METRICS_PATH},
};
use crate::{census::Visit, leader::no_leader, seats::Seat, turns::Party};

const DIRECTORY_PATH: &str = "/v1/cluster/directory";
/// How long a request waits out an election before the caller is told that there is no leader.
const ELECTION_HOLD: Duration = Duration::from_millis(500);

/// Where a connection's requests come from.
pub(crate) enum Origin<'a> {
    Network(&'a Visit, &'a Seat),
    Tunnel(Tunnel),
}

/// Whether any server that has caught up can answer. The rest takes the leader's links or its log.
fn is_plain_read(request: &Request) -> bool {
    let path = request.uri().path();
    request.method() == Method::GET
        && !request.headers().contains_key(UPGRADE)
        && !(path == "/v1/status" || path == "/v1/cluster/backup" || path.ends_with("/logs"))
}

impl Api {
    pub(super) async fn answer(&self, request: Request, origin: &Origin<'_>) -> Response {
        if let Some(health) = monitoring::health(&self.context, &request) {
            return health;
        }
        let seen = request.headers().get(header::SEEN).cloned();
        let mut is_known = self.holds_an_id(request.headers());
        let mut response = self
            .dispatch(request, origin, &mut is_known)
            .await
            .unwrap_or_else(|problem| Failure(problem).into_response());
        self.sign(response.headers_mut(), seen.filter(|_| is_known));
        response
    }

    /// Whether the caller has one of this cluster's ids, old or new, and so may learn where it is now.
    /// A removed server cannot go by credentials: it knows no new ones, and after a restart maybe none.
    fn holds_an_id(&self, headers: &HeaderMap) -> bool {
        let directory = self.context.directory.borrow();
        let both = directory.connection.lineage().zip(headers.get(header::LINEAGE));
        both.is_some_and(|((ours, _), theirs)| theirs == ours)
    }

    /// Sets `is_known` once the caller has shown a credential, which earns it the same.
    async fn dispatch(
        &self,
        mut request: Request,
        origin: &Origin<'_>,
        is_known: &mut bool,
    ) -> Result<Response, Problem> {
        let tunnel = if let Origin::Tunnel(tunnel) = origin { Some(*tunnel) } else { None };
        let caller_of =
            |headers: &HeaderMap| Caller::identify(&self.context.replica.read().ledger, headers, tunnel);
        if request.uri().path() == METRICS_PATH && request.method() == Method::GET {
            return monitoring::scrape(&self.context, caller_of(request.headers())?);
        }
        let identify = |request: &Request, is_known: &mut bool| {
            let caller = caller_of(request.headers())?;
            if let Caller::Scraper = caller {
                return Err(ProblemCode::Forbidden.because("a scraper's token is good only for /metrics"));
            }
            if let Origin::Network(visit, seat) = origin {
                visit.note(request.headers());
                seat.claim(|| party_behind(&self.context.replica.ledger(), caller, request.uri().path()));
            }
            *is_known = true;
            Ok::<_, Problem>(caller)
        };
        let at_first_sight = identify(&request, is_known);
        check_protocol(request.headers())?;
        if request.uri().path() == DIRECTORY_PATH && at_first_sight.is_ok() {
            return Ok(self.route(request).await);
        }

        // These are for one server in particular, whoever leads.
        if request.uri().path().starts_with(SERVER_FILES)
            && let Ok(caller @ Caller::Server(_)) = at_first_sight
        {
            request.extensions_mut().insert(caller);
            return Ok(self.route(request).await);
        }

        let (term, leader) = self.await_leader().await?;
        let context = &self.context;
        // A change needs no such care, as it cannot commit on a stale word. A refusal does.
        // Opening a link is a change: the agent is told nothing until its hello is committed.
        let is_read = request.method() == Method::GET && request.uri().path() != AGENT_LINK;
        let caller = match at_first_sight {
            Ok(caller) if !is_read => caller,
            _ => context.catch_up(&leader).await.and_then(|()| identify(&request, is_known))?,
        };
        let respond = async {
            if leader != context.address && !is_plain_read(&request) {
                return Box::pin(self.relay.pass_on(context, &leader, caller, request)).await;
            }
            let response = self.route_for(caller, request).await?;
            if !is_read && response.status().is_client_error() {
                context.catch_up(&leader).await?;
            }
            Ok(response)
        };
        // Whoever waits here for a job, or for a frozen leader, must not wait in vain.
        let mut directory = context.directory.subscribe();
        tokio::select! {
            biased;
            response = respond => response,
            _ = directory.wait_for(|now| now.term != term || now.leader.is_none()) => Err(no_leader()),
        }
    }

    async fn await_leader(&self) -> Result<(u64, Address), Problem> {
        let mut directory = self.context.directory.subscribe();
        // A removed server has nothing to wait for, and only forwards.
        let settled =
            directory.wait_for(|now| now.leader.is_some() || self.context.is_left_out_of(&now.connection));
        let Ok(Ok(now)) = tokio::time::timeout(ELECTION_HOLD, settled).await else { return Err(no_leader()) };
        let outside = || {
            ProblemCode::Unavailable
                .because(format!("the server at {} is not in the cluster", self.context.address))
        };
        Ok((now.term, now.leader.clone().ok_or_else(outside)?))
    }

    /// Answers within the caller's share of this server.
    async fn route_for(&self, caller: Caller, mut request: Request) -> Result<Response, Problem> {
        let (shares, party) = (&self.context.shares, || caller.party(&self.context.replica.ledger()));
        let _turn = match caller {
            Caller::Member(user) => shares.turn_for(Party::User(user.id), &request).await,
            _ => None,
        };
        request.extensions_mut().insert(caller);
        shares.see_off(party, self.route(request).await).await
    }

    async fn route(&self, request: Request) -> Response {
        let Ok(response) = self.router.call(request).await;
        response
    }

    /// Adds this server's version and, if the caller has `seen` another, its directory.
    fn sign(&self, headers: &mut HeaderMap, seen: Option<HeaderValue>) {
        headers.insert(header::VERSION, HeaderValue::from_static(VERSION));
        headers.insert(header::PROTOCOL, PROTOCOL.into());
        // A server that lags must not talk a client back into an old authority.
        if self.context.leader.borrow().is_some() {
            headers.insert(
                header::AUTHORITY,
                self.context.keyring.trusted().to_string().try_into().expect("hexadecimal"),
            );
        }
        let directory = self.context.directory.borrow();
        if seen.is_some_and(|seen| seen != directory.tag()) {
            let json = serde_json::to_vec(&*directory).expect("a directory has text keys");
            headers.insert(header::DIRECTORY, json.try_into().expect("addresses and ids are ASCII"));
        }
    }
}

fn check_protocol(headers: &HeaderMap) -> Result<(), Problem> {
    let text = |name| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
    match text(header::PROTOCOL) {
        Some(theirs) if theirs.parse() != Ok(PROTOCOL) => Err(ProblemCode::Incompatible.because(format!(
            "the server is Muster {VERSION} and speaks protocol {PROTOCOL}, but the caller is Muster {} and speaks \
             protocol {theirs}; upgrade the older one",
            text(header::VERSION).unwrap_or("of an unknown version".into()),
        ))),
        _ => Ok(()),
    }
}
