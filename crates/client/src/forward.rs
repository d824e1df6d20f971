//! Requests that another program made, sent with this client's credential and its care.

use std::{io, time::Duration};

use bytes::Bytes;
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use http::{HeaderMap, Method, Request, header::CONTENT_TYPE};
use http_body_util::BodyExt;
use muster_model::{Span, api::header};

use crate::{
    Client, Error,
    call::Call,
    calls::{FOLLOW_HOLD, WHY_HOLD},
};

/// A successful answer to a forwarded request.
pub struct Forwarded {
    /// Its headers, as the server sent them.
    pub headers: HeaderMap,
    /// Its body. JSON and pages of output have arrived whole; anything else comes as it is read.
    pub body: BoxStream<'static, io::Result<Bytes>>,
}

impl Client {
    /// Sends `request` until a leader has answered it. Of its headers only the key is kept, and a
    /// change that has none gets one, so that a repeat after a failover is harmless.
    pub async fn forward(&self, request: Request<Bytes>) -> Result<Forwarded, Error> {
        let (head, body) = request.into_parts();
        let (path, query) = (head.uri.path(), head.uri.query().unwrap_or_default());
        let target = head.uri.path_and_query().map_or(path, |whole| whole.as_str());
        let mut call = Call::new(head.method.clone(), target).body(body).held(hold_of(path, query));
        if head.method != Method::GET {
            let key = head.headers.get(header::KEY);
            let key = key.map(|key| percent_encoding::percent_decode(key.as_bytes()).decode_utf8_lossy());
            call = call.once(key.as_deref());
        }
        call.direct = path.starts_with("/v1/cluster/");
        call.streams = !path.ends_with("/logs");
        let answer = self.send(&call).await?;
        let body = match answer.unread {
            // The connection must outlive the body, so the closure holds it.
            Some((body, connection)) => (body.into_data_stream())
                .map_err(move |error| (io::Error::other(error), &connection).0)
                .boxed(),
            None => stream::iter([Ok(answer.body)]).boxed(),
        };
        Ok(Forwarded { headers: answer.headers, body })
    }
}

/// How long a server may hold a request on purpose.
fn hold_of(path: &str, query: &str) -> Duration {
    let pairs: Vec<(String, String)> = serde_urlencoded::from_str(query).unwrap_or_default();
    let timeout = pairs.iter().find(|(name, _)| name == "timeout" || name == "wait");
    match (timeout.and_then(|(_, span)| span.parse::<Span>().ok()), path.rsplit('/').next()) {
        (Some(timeout), _) => timeout.into(),
        (None, Some("wait" | "logs" | "events")) => FOLLOW_HOLD,
        (None, Some("why")) => WHY_HOLD,
        (None, _) => Duration::ZERO,
    }
}

/// Whether an answer with these headers is worth reading to its end before any of it is passed on.
pub(crate) fn is_json(headers: &HeaderMap) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|kind| kind == "application/json")
}
