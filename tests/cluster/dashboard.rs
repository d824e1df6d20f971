//! Whom `muster dashboard` serves. What its pages do is tested in a browser, in `tests/browser`.

use crate::harness::*;

/// A dashboard that runs until this is dropped.
struct Dashboard {
    _daemon: Box<dyn Send>,
    curl: Invocation,
    origin: String,
    key: String,
}

impl Dashboard {
    fn start(cluster: &Cluster) -> Self {
        let process = cluster.muster("dashboard").spawn();
        let url = eventually("it prints its address", || {
            Some(process.output().text()).filter(|it| it.ends_with('\n'))
        });
        let (origin, key) = url.trim_end().trim_end_matches('/').rsplit_once('/').unwrap();
        let curl = cluster.sandbox.tool("curl").words("--silent --show-error --include --path-as-is");
        Self { _daemon: Box::new(process), curl, origin: origin.into(), key: key.into() }
    }

    /// The whole answer to `METHOD PATH`, in which `KEY` stands for the key.
    fn call(&self, route: &str, headers: &[&str]) -> String {
        let (method, path) = route.split_once(' ').unwrap();
        let curl = self.curl.clone().args(["--request", method]);
        let curl = curl.args(headers.iter().flat_map(|header| ["--header", header]));
        curl.arg(format!("{}{}", self.origin, path.replace("KEY", &self.key))).succeeds()
    }
}

#[test]
fn nothing_is_served_without_the_key_or_to_another_site_or_name() {
    let cluster = Cluster::without_nodes("");
    let job = cluster.submit("", "true");
    let (dashboard, other) = (Dashboard::start(&cluster), Dashboard::start(&cluster));
    assert!(dashboard.origin.starts_with("http://127.0.0.1:") && dashboard.key.len() == 32);
    let is_refused = |route: &str, headers: &[&str]| {
        let answer = dashboard.call(route, headers);
        assert!(answer.starts_with("HTTP/1.1 403") && !answer.contains(&dashboard.key), "{answer}");
        assert!(answer.ends_with("into the address bar.\n"), "{answer}");
    };

    let port = dashboard.origin.rsplit_once(':').unwrap().1;
    let strangers = [
        "Origin: http://stranger.invalid".into(),
        "Origin: null".into(),
        format!("Origin: {}", other.origin),
        format!("Host: stranger.invalid:{port}"),
        format!("Host: localhost:{port}"),
        "Host:".into(),
        "Sec-Fetch-Site: same-site".into(),
        "Sec-Fetch-Site: cross-site".into(),
    ];
    for route in ["GET /KEY/", "GET /KEY/main.js", "GET /KEY/v1/jobs", "POST /KEY/v1/jobs/1/cancel"] {
        for key in ["".into(), format!("/{}", other.key), format!("/{}", &dashboard.key[..31])] {
            is_refused(&route.replace("/KEY", &key), &[]);
        }
        strangers.iter().for_each(|header| is_refused(route, &[header]));
    }
    assert_eq!(job.state(), State::Pending);

    let own = format!("Origin: {}", dashboard.origin);
    assert_contains(&dashboard.call("POST /KEY/v1/jobs/1/cancel", &[&own]), r#""state":"cancelled""#);
    assert_contains(
        &dashboard.call("GET /KEY", &[]),
        &format!("location: {}/{}/", dashboard.origin, dashboard.key),
    );
    let page = dashboard.call("GET /KEY/", &[]);
    for part in ["HTTP/1.1 200", "default-src 'none'", "referrer-policy: no-referrer", "<title>Muster"] {
        assert_contains(&page, part);
    }
    assert!(!page.contains("set-cookie"), "other ports of this host would be sent it");
}

#[test]
fn the_key_opens_only_what_the_pages_use() {
    let cluster = Cluster::without_nodes("");
    let dashboard = Dashboard::start(&cluster);
    for route in [
        "POST /KEY/v1/invites",
        "POST /KEY/v1/jobs",
        "GET /KEY/v1/cluster/backup",
        "GET /KEY/v1/jobs/../tokens",
    ] {
        assert_contains(&dashboard.call(route, &[]), "does not pass this call on");
    }
    for route in ["GET /KEY/../mod.rs", "GET /KEY//etc/passwd", "GET /KEY/local/submit"] {
        assert_contains(&dashboard.call(route, &[]), "HTTP/1.1 404");
    }
}

#[test]
fn it_listens_on_loopback_only() {
    let sandbox = Sandbox::new();
    let dashboard = |address| sandbox.terminal("ada").muster("dashboard --listen").arg(address);
    dashboard("0.0.0.0:0").fails(2, "loopback only");
    dashboard("7780").fails(2, "such as 127.0.0.1:7780");
}
