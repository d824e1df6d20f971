//! Who is served: a caller that has the key, at the printed address, and on behalf of no other site.
//!
//! The key is the first part of every path. A cookie would not do, since browsers send it to every
//! port of a host, and so to whatever other users run on this one.

use std::{net::SocketAddr, sync::Arc};

use axum::{
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, Uri},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use muster_client::random;
use muster_model::Digest;

/// On every answer. Scripts come only from the binary, and no string can become markup.
const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

const REFUSAL: &str = "Paste the whole address that `muster dashboard` printed into the address bar.\n";

pub struct Guard {
    /// As a browser writes it in `Host`.
    host: String,
    origin: String,
    key: String,
}

impl Guard {
    /// With a new key.
    pub fn new(address: SocketAddr) -> Self {
        let address = address.to_string();
        let host = address.strip_suffix(":80").unwrap_or(&address).to_owned();
        Self {
            origin: format!("http://{host}"),
            host,
            key: format!("{:032x}", u128::from_be_bytes(random())),
        }
    }

    pub fn url(&self) -> String {
        format!("{}/{}/", self.origin, self.key)
    }

    /// `Host` gives away a foreign name that was pointed at loopback, and the other two a foreign page.
    fn is_first_hand(&self, headers: &HeaderMap) -> bool {
        let is_only = |name, allowed: &[&str]| {
            headers.get_all(name).iter().all(|value| allowed.iter().any(|allowed| value == allowed))
        };
        headers.contains_key("host")
            && is_only("host", &[&self.host])
            && is_only("origin", &[&self.origin])
            && is_only("sec-fetch-site", &["same-origin", "none"])
    }

    /// What follows the key, if `uri` starts with it.
    fn past_key<'a>(&self, uri: &'a Uri) -> Option<&'a str> {
        let (key, rest) =
            uri.path_and_query()?.as_str().strip_prefix('/')?.split_at_checked(self.key.len())?;
        // By digest, so that the time taken tells nothing of how much was right.
        (Digest::of(key.as_bytes()) == Digest::of(self.key.as_bytes())).then_some(rest)
    }
}

/// Passes a request on without its key, or refuses it.
pub async fn admit(State(guard): State<Arc<Guard>>, mut request: Request, next: Next) -> Response {
    let rest = guard.past_key(request.uri()).filter(|_| guard.is_first_hand(request.headers()));
    let mut response = match rest.map(|rest| rest.parse().ok().filter(|_| rest.starts_with('/'))) {
        Some(Some(uri)) => {
            *request.uri_mut() = uri;
            next.run(request).await
        }
        // The pages' relative addresses need the closing slash.
        Some(None) => Redirect::to(&guard.url()).into_response(),
        None => (StatusCode::FORBIDDEN, REFUSAL).into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
