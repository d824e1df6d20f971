//! Passing a request on to the leader, with the caller's own credential, so that any server will do.

use std::sync::Arc;

use axum::{
    body::Body,
    extract::Request,
    http::{
        HeaderValue, StatusCode,
        header::{CONNECTION, EXPECT, TRANSFER_ENCODING, UPGRADE},
    },
    response::Response,
};
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use muster_client::{Connection, splice};
use muster_model::{
    Address,
    api::{Problem, ProblemCode, header},
    limits,
};
use parking_lot::Mutex;

use super::{agents::upgrade, caller::Caller, extract::read_body};
use crate::{context::Context, leader::no_leader};

/// Connections to the leader that are kept between requests.
const IDLE_CONNECTIONS: usize = 256;

#[derive(Clone, Default)]
pub(super) struct Relay(Arc<Mutex<Vec<(Address, Connection)>>>);

impl Relay {
    pub async fn pass_on(
        &self,
        context: &Context,
        leader: &Address,
        caller: Caller,
        request: Request,
    ) -> Result<Response, Problem> {
        let (mut head, body) = request.into_parts();
        // Agents must find the leader themselves, to notice when another is elected.
        let leaves_http = head.headers.contains_key(UPGRADE);
        if (leaves_http && !head.uri.path().ends_with("/attach"))
            || head.headers.insert(header::RELAYED, HeaderValue::from_static("1")).is_some()
        {
            return Err(ProblemCode::Unavailable.because(format!("the leader is at {leader}")));
        }
        let own_request = leaves_http.then(|| {
            let mut request = Request::new(Body::empty());
            *request.extensions_mut() = std::mem::take(&mut head.extensions);
            request
        });
        for own_hop in [CONNECTION, EXPECT, TRANSFER_ENCODING] {
            head.headers.remove(own_hop);
        }
        head.headers.extend(leaves_http.then(|| (CONNECTION, HeaderValue::from_static("upgrade"))));
        head.headers.remove(header::SEEN);
        let party = caller.party(&context.replica.ledger());
        let _room = context.shares.room_for(party, &body, 0).await;
        let request = Request::from_parts(head, Full::new(read_body(body, limits::JOB_BYTES).await?));

        let idle = std::iter::from_fn(|| self.0.lock().pop())
            .find(|(address, connection)| address == leader && connection.is_open());
        let mut connection = match idle {
            Some((_, connection)) => connection,
            None => {
                Connection::to_server(leader, context.keyring.trusted()).await.map_err(|_| no_leader())?
            }
        };
        let response = connection.send(request).await.map_err(|_| no_leader())?;
        if let Some(request) = own_request.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
            let far = TokioIo::new(hyper::upgrade::on(response).await.map_err(|_| no_leader())?);
            return upgrade(request, async move |near, _| splice(near, far).await)
                .map_err(|failure| failure.0);
        }
        // The connection goes back once the whole answer has passed through.
        let (idle, leader) = (self.0.clone(), leader.clone());
        let release = stream::once(async move {
            let mut idle = idle.lock();
            if idle.len() < IDLE_CONNECTIONS {
                idle.push((leader, connection));
            }
        });
        let (mut head, body) = response.into_parts();
        head.headers.remove(axum::http::header::CONTENT_LENGTH);
        let body = body.into_data_stream().chain(release.filter_map(async |()| None));
        Ok(Response::from_parts(head, Body::from_stream(body)))
    }
}
