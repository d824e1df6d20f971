//! The HTTP API as others use it, and the document that describes it.

use std::{env, fs};

use serde_json::{Value, json};

use crate::harness::*;

fn document() -> Value {
    let cluster = Cluster::without_nodes("");
    cluster.http().bearing(&cluster.token()).get("/v1/openapi.json")
}

fn references(value: &Value) -> Vec<&str> {
    match value {
        Value::Object(fields) => {
            fields.values().flat_map(references).chain(fields.get("$ref").and_then(Value::as_str)).collect()
        }
        Value::Array(items) => items.iter().flat_map(references).collect(),
        _ => Vec::new(),
    }
}

#[test]
fn every_reference_in_the_openapi_document_resolves() {
    let document = document();
    let references = references(&document);
    assert!(references.contains(&"#/components/schemas/JobSpec"));
    for reference in references {
        assert!(document.pointer(&reference[1..]).is_some(), "{reference} leads nowhere");
    }
}

#[test]
fn the_checked_in_openapi_document_is_the_one_served() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/openapi.json");
    let served = document();
    if env::var_os("MUSTER_UPDATE_OPENAPI").is_some() {
        fs::write(file, format!("{served:#}\n")).unwrap();
    }
    let kept: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    assert!(kept == served, "docs/openapi.json is stale: run `MUSTER_UPDATE_OPENAPI=1 cargo test openapi`");
}

#[test]
fn a_job_submitted_with_curl_runs_once_for_its_key() {
    let cluster = Cluster::with_node("");
    let http = cluster.http().bearing(&cluster.token()).header("Idempotency-Key: once");
    let group = json!({ "command": "echo $MUSTER_TASK", "count": 2 });
    let job = json!({ "cwd": cluster.path(""), "groups": { "main": group } }).to_string();
    for _ in 0..2 {
        assert_eq!(http.call("POST /v1/jobs", &job), (200, json!({ "id": 1 })));
    }
    assert_eq!(http.get("/v1/jobs/1/wait")["state"], "succeeded");
    assert_eq!(http.get("/v1/jobs/1/tasks"), cluster.job(1).muster("tasks").json::<Value>());
    assert_eq!(cluster.job(1).logs(), "0\n1\n");
}

#[test]
fn the_server_checks_requests_itself_and_names_the_problem() {
    let cluster = Cluster::without_nodes("");
    let http = cluster.http().bearing(&cluster.token());
    for (route, body, status, cause) in [
        ("POST /v1/jobs", "{", 400, "line 1"),
        ("POST /v1/jobs", r#"{"groups": {"a": {"command": "x", "cpu": 1}}}"#, 400, "cpu"),
        ("POST /v1/jobs", r#"{"groups": {"a": {"command": "x", "after": ["a"]}}}"#, 400, "cycle"),
        ("POST /v1/jobs", r#"{"groups": {"a": {"command": "x", "each_line": "f"}}}"#, 400, "entries"),
        ("GET /v1/jobs?colour=red", "", 400, "colour"),
        ("GET /v1/jobs/seven", "", 400, "seven"),
        ("GET /v1/nowhere", "", 404, "no such route"),
    ] {
        let (answered, problem) = http.call(route, body);
        assert_eq!(answered, status, "{route} {body}");
        assert_contains(problem["message"].as_str().unwrap(), cause);
    }
    assert_eq!(cluster.jobs(), []);
}

#[test]
fn a_short_job_that_would_grow_huge_is_refused_and_a_long_input_is_not_sent_back() {
    let cluster = Cluster::without_nodes("");
    let http = cluster.http().bearing(&cluster.token());
    let job = |first: Value, others: usize, other: Value| {
        let groups = (0..others).map(|number| (format!("g{number}"), other.clone()));
        json!({ "groups": Value::from_iter(groups.chain([("first".into(), first)])) })
    };
    let gappy = json!({ "command": "x", "array": "0-14997:3,1-14998:6" });
    let maker = json!({ "command": "x", "outputs": Vec::from_iter((0..2_000).map(|it| it.to_string())) });
    for (job, cause) in [
        (job(gappy.clone(), 20, gappy), "100000 separate ranges"),
        (job(maker, 501, json!({ "command": "x", "after": ["first"] })), "pass 1000000 outputs"),
        (json!({ "groups": { "é".repeat(50_000): { "command": "x" } } }), "128 bytes at most"),
    ] {
        let (status, problem) = http.call("POST /v1/jobs", &job.to_string());
        let message = problem["message"].as_str().unwrap();
        assert!(status == 400 && message.len() < 5_000, "{status}, with {} bytes", message.len());
        assert_contains(message, cause);
    }
    assert_eq!(cluster.jobs(), []);
}

#[test]
fn a_caller_of_another_protocol_is_told_both_versions() {
    let cluster = Cluster::without_nodes("");
    let http = cluster.http().header("Muster-Protocol: 999").header("Muster-Version: 99.0.0");
    let (status, problem) = http.call("GET /v1/status", "");
    assert_eq!(status, 426);
    for version in ["99.0.0", env!("CARGO_PKG_VERSION")] {
        assert_contains(problem["message"].as_str().unwrap(), &format!("Muster {version}"));
    }
}
