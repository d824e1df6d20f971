//! The API as a stranger's program reaches it: with `curl`, trusting the authority's PEM file.

use serde_json::Value;

use super::{Cluster, Invocation};

pub struct Http {
    curl: Invocation,
    origin: String,
}

impl Cluster {
    /// A caller with no credential.
    pub fn http(&self) -> Http {
        let curl = self.sandbox.tool("curl").words(r"--silent --show-error --write-out \n%{http_code}");
        let curl = curl.arg("--cacert").arg(self.server_data().join("muster.ca.pem"));
        Http { curl, origin: format!("https://{}", self.status().leader) }
    }
}

impl Http {
    pub fn bearing(self, token: &str) -> Self {
        self.header(&format!("Authorization: Bearer {token}"))
    }

    pub fn header(self, header: &str) -> Self {
        Self { curl: self.curl.args(["--header", header]), ..self }
    }

    /// Sends `METHOD PATH`, and returns the status and the body, which is null unless it is JSON.
    #[track_caller]
    pub fn call(&self, route: &str, body: &str) -> (u16, Value) {
        let (method, path) = route.split_once(' ').unwrap();
        let curl = self.curl.clone().args(["--request", method, "--data-binary", body]);
        let answer = curl.arg(format!("{}{path}", self.origin)).succeeds();
        let (body, status) = answer.rsplit_once('\n').unwrap();
        (status.parse().unwrap(), serde_json::from_str(body).unwrap_or_default())
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        let (status, body) = self.call(&format!("GET {path}"), "");
        assert_eq!(status, 200, "{body}");
        body
    }
}
