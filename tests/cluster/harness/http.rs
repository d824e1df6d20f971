//! The API as a stranger's program reaches it: with `curl`, trusting the authority's PEM file.

use serde_json::Value;

use super::{Cluster, Invocation, Process, Server, eventually};

pub struct Http {
    curl: Invocation,
    origin: String,
}

impl Cluster {
    /// A caller of the leader, with no credential.
    pub fn http(&self) -> Http {
        self.caller_of(&self.servers[self.leader()])
    }

    /// The admin, calling that one server and no other.
    pub fn admin_at(&self, server: usize) -> Http {
        self.caller_of(&self.servers[server]).bearing(&self.token())
    }

    fn caller_of(&self, server: &Server) -> Http {
        let curl = self.sandbox.tool("curl").words(r"--silent --show-error --write-out \n%{http_code}");
        let curl = curl.arg("--cacert").arg(server.data.join("muster.ca.pem"));
        Http { curl, origin: format!("https://{}", server.address) }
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

    /// Sends the same request so many times, on one connection.
    pub fn repeat(&self, route: &str, body: &str, times: usize) {
        let (method, path) = route.split_once(' ').unwrap();
        let curl = self.curl.clone().args(["--fail", "--request", method, "--data-binary", body]);
        curl.args(vec![format!("{}{path}", self.origin); times]).succeeds();
    }

    /// Starts a request whose answer keeps coming.
    pub fn follow(&self, path: &str) -> Process {
        self.curl.clone().arg("--no-buffer").arg(format!("{}{path}", self.origin)).spawn()
    }

    /// Repeats a call while the server knows no leader, as during an election, and returns its answer.
    #[track_caller]
    pub fn insist(&self, route: &str, body: &str) -> Value {
        let (status, body) =
            eventually("the server has a leader", || Some(self.call(route, body)).filter(|it| it.0 != 503));
        assert_eq!(status, 200, "{body}");
        body
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.insist(&format!("GET {path}"), "")
    }
}
