//! One request, in a form that can be sent again.

use std::{
    fs::File,
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use http::{Method, Request, header, request};
use http_body_util::Full;
use muster_model::{VERSION, api, wire::PROTOCOL};
use serde::Serialize;

use crate::{random, tls};

/// A request that is safe to send more than once.
#[derive(Debug)]
pub(crate) struct Call<'a> {
    pub method: Method,
    path: String,
    body: Bytes,
    key: Option<String>,
    /// Whether the connection is to leave HTTP.
    pub upgrade: bool,
    /// Whether it goes to the leader itself, and not to a server that would pass it on.
    pub direct: bool,
    /// How long the server is asked to hold it.
    pub hold: Duration,
    /// Where the answer's body goes, if not to memory.
    pub file: Option<&'a File>,
    /// Whether an answer that is not JSON is left for the caller to read.
    pub streams: bool,
}

/// Users' text as it may stand in a path or a header.
pub(crate) fn escape(text: &str) -> String {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string()
}

impl<'a> Call<'a> {
    pub fn new(method: Method, path: impl Into<String>) -> Self {
        let (path, body, hold) = (path.into(), Bytes::new(), Duration::ZERO);
        Self {
            method,
            path,
            body,
            key: None,
            upgrade: false,
            direct: false,
            hold,
            file: None,
            streams: false,
        }
    }

    pub fn upgrade(path: &str) -> Self {
        Self { upgrade: true, ..Self::new(Method::GET, path).direct() }
    }

    pub fn query(mut self, query: &impl Serialize) -> Self {
        self.path.push('?');
        self.path += &serde_urlencoded::to_string(query).expect("queries are flat");
        self
    }

    pub fn json(self, body: &impl Serialize) -> Self {
        Self { body: serde_json::to_vec(body).expect("bodies have text keys").into(), ..self }
    }

    pub fn body(self, body: Bytes) -> Self {
        Self { body, ..self }
    }

    /// Makes a repeat return the first answer. `key` is the user's, or else one is made.
    pub fn once(self, key: Option<&str>) -> Self {
        static NEXT: LazyLock<(u128, AtomicU64)> =
            LazyLock::new(|| (u128::from_be_bytes(random()), 0.into()));
        let made = || format!("{:x}-{}", NEXT.0, NEXT.1.fetch_add(1, Ordering::Relaxed));
        Self { key: Some(key.map_or_else(made, escape)), ..self }
    }

    pub fn held(self, hold: Duration) -> Self {
        Self { hold, ..self }
    }

    pub fn direct(self) -> Self {
        Self { direct: true, ..self }
    }

    pub fn into_file(self, file: &'a File) -> Self {
        Self { file: Some(file), ..self }
    }

    /// The request, with whatever headers `request` has already.
    pub fn request(&self, request: request::Builder) -> Request<Full<Bytes>> {
        let mut request = request
            .method(&self.method)
            .uri(&self.path)
            .header(header::HOST, tls::SERVER_NAME)
            .header(api::header::VERSION, VERSION)
            .header(api::header::PROTOCOL, PROTOCOL);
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
