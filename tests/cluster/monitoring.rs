//! Metrics, health and structured logs, with Prometheus's own programs where they are installed.

use std::{collections::BTreeSet, fs, net::TcpListener};

use serde_json::Value;

use crate::harness::*;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/contrib/prometheus");

/// `curl` for a path on one server, which trusts the certificate that `muster` prints.
fn curl(cluster: &Cluster, server: usize, path: &str) -> Invocation {
    if !cluster.path("muster.ca.pem").exists() {
        cluster.write("muster.ca.pem", cluster.muster("cluster certificate").succeeds());
    }
    let curl = cluster.sandbox.tool("curl").words("--silent --show-error --cacert muster.ca.pem");
    curl.arg(format!("https://{}{path}", cluster.servers[server].address))
}

fn scrape(cluster: &Cluster, server: usize, token: &str) -> String {
    curl(cluster, server, "/metrics").args(["--oauth2-bearer", token.trim_end()]).succeeds()
}

fn value(page: &str, series: &str) -> Option<f64> {
    page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

#[test]
fn the_metrics_say_what_the_cluster_does() {
    let cluster = Cluster::with_node("--cpus 2 --memory 1G --resource licence=3");
    let token = cluster.muster("token scraper prometheus").succeeds();
    cluster.submit("--count 5 --name private", "exit $((MUSTER_TASK % 2))").ends(State::Failed);
    cluster.submit("--count 1000000 --resource licence=1", "sleep 600").until_running(2);
    let page = scrape(&cluster, 0, &token);
    for (series, expected) in [
        ("muster_is_leader", 1.0),
        (r#"muster_attempts_total{outcome="succeeded"}"#, 3.0),
        (r#"muster_attempts_total{outcome="failed"}"#, 2.0),
        (r#"muster_attempts_total{outcome="lost"}"#, 0.0),
        ("muster_evictions_total", 0.0),
        (r#"muster_tasks{queue="default",state="pending"}"#, 999_998.0),
        (r#"muster_jobs{queue="default",state="running"}"#, 1.0),
        (r#"muster_nodes{kind="own",state="ready"}"#, 1.0),
        (r#"muster_capacity{resource="memory"}"#, 1_073_741_824.0),
        (r#"muster_allocated{queue="default",resource="cpus"}"#, 2.0),
        (r#"muster_allocated{queue="default",resource="licence"}"#, 2.0),
    ] {
        assert_eq!(value(&page, series), Some(expected), "{series} in:\n{page}");
    }
    for latency in ["log_sync", "raft_commit", "scheduler_round"] {
        assert!(value(&page, &format!("muster_{latency}_seconds_sum")) > Some(0.0), "{latency}");
    }
    assert!(!page.contains("private"));
}

#[test]
fn every_server_answers_for_itself_even_with_no_leader() {
    let mut cluster = Cluster::of_three();
    let token = cluster.muster("token scraper prometheus").succeeds();
    let [leader, follower, other] = cluster.voters();
    cluster.until_in_step([leader, follower, other]);
    let health = curl(&cluster, follower, "/health").arg("--include");
    until("the follower is well", || health.succeeds().starts_with("HTTP/1.1 200"));
    assert!(!health.succeeds().to_lowercase().contains("muster"));
    let page = eventually("the follower knows the token", || {
        Some(scrape(&cluster, follower, &token)).filter(|page| page.contains("muster_is_leader"))
    });
    assert_eq!(value(&page, "muster_raft_voters"), Some(3.0));
    assert_eq!(page.contains("muster_nodes"), value(&page, "muster_is_leader") == Some(1.0));

    cluster.servers[leader].kill();
    cluster.servers[other].kill();
    until("the follower is unwell", || health.succeeds().starts_with("HTTP/1.1 503"));
    until("it has no leader", || value(&scrape(&cluster, follower, &token), "muster_is_leader") == Some(0.0));
}

#[test]
fn a_revoked_scraper_reads_no_more() {
    let cluster = Cluster::without_nodes("");
    let issued: muster_model::api::IssuedToken = cluster.muster("token scraper prometheus").json();
    let http = cluster.http().bearing(&issued.token.to_string());
    assert_eq!(http.call("GET /metrics", "").0, 200);
    assert_contains(&cluster.muster("tokens").succeeds(), "prometheus");
    cluster.muster(&format!("token revoke {}", issued.id)).succeeds();
    assert_eq!(http.call("GET /metrics", "").0, 401);
}

#[test]
fn promtool_accepts_the_metrics_and_the_alerts() {
    if on_path("promtool").is_none() {
        return skip("promtool");
    }
    let cluster = Cluster::of_three_with_node();
    let promtool = cluster.sandbox.tool("promtool").folder(EXAMPLES);
    promtool.clone().words("check rules alerts.yml").succeeds();
    promtool.clone().words("test rules alerts.test.yml").succeeds();
    let page = eventually("a leader is scraped", || {
        Some(scrape(&cluster, cluster.leader(), &cluster.token()))
            .filter(|page| page.contains("muster_nodes"))
    });
    promtool.words("check metrics").input(page.clone()).succeeds();

    let names = |text: &str| {
        let words = text.split(|it: char| !it.is_ascii_lowercase() && it != '_');
        BTreeSet::from_iter(words.filter(|word| word.starts_with("muster_")).map(String::from))
    };
    let (served, used) =
        (names(&page), names(&fs::read_to_string(format!("{EXAMPLES}/alerts.yml")).unwrap()));
    assert!(used.is_subset(&served), "{:?} are not served", used.difference(&served));
    let manual = include_str!("../../docs/monitoring.md");
    for name in page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        assert_contains(manual, &format!("`{name}`"));
    }
}

#[test]
fn prometheus_scrapes_with_the_example_settings_through_a_rotation() {
    if on_path("prometheus").is_none() {
        return skip("prometheus");
    }
    let cluster = Cluster::with_node("--cpus 3");
    cluster.write("muster.token", cluster.muster("token scraper prometheus").succeeds());
    cluster.write("muster.ca.pem", cluster.muster("cluster certificate").succeeds());
    cluster.muster("cluster rotate-authority").succeeds();
    let example = |file: &str| fs::read_to_string(format!("{EXAMPLES}/{file}")).unwrap();
    let settings =
        example("prometheus.yml").replace("127.0.0.1:7700", &cluster.servers[0].address.to_string());
    cluster.write("prometheus.yml", settings.replace("15s", "1s"));
    cluster.write("alerts.yml", example("alerts.yml"));

    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let flags =
        format!("--config.file=prometheus.yml --storage.tsdb.path=series --web.listen-address={address}");
    let prometheus = cluster.sandbox.tool("prometheus").words(&flags).spawn();
    prometheus.until_it_says("ready to receive");
    let query = cluster.sandbox.tool("curl").words("--silent --data-urlencode");
    let query =
        query.arg(r#"query=muster_capacity{resource="cpus"}"#).arg(format!("http://{address}/api/v1/query"));
    until("Prometheus has the node's cpus", || {
        serde_json::from_str::<Value>(&query.succeeds()).unwrap()["data"]["result"][0]["value"][1] == "3"
    });
}

#[test]
fn a_json_log_has_one_object_to_a_line_with_the_facts_as_fields() {
    let mut cluster = Cluster::with_node("--log-format json --cpus 2");
    let lines =
        |log: &str| Vec::from_iter(log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    cluster.agent("a").process().until_it_says("is connected");
    cluster.muster("node remove a").succeeds();
    let log = lines(&cluster.agent("a").exits(1));

    assert!(
        log.iter()
            .all(|line| ["timestamp", "level", "event", "message"].iter().all(|key| line[key].is_string()))
    );
    let connected = log.iter().find(|line| line["event"] == "connected").unwrap();
    assert_eq!((&connected["node"], &connected["cpus"]), (&"a".into(), &"2".into()));
    assert_eq!(
        (&log[log.len() - 1]["event"], &log[log.len() - 1]["level"]),
        (&"fatal".into(), &"ERROR".into())
    );
}
