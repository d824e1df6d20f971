//! The protocol on the agent's socket, as a program speaks it.

use serde_json::{Value, json};

use super::*;

/// Sends all of standard input on one connection, closes its writing side, and prints the answers.
const CLIENT: &str = "
import os, socket, sys
agent = socket.socket(socket.AF_UNIX)
agent.connect('\\0' + os.environ['MUSTER_SOCKET'][1:])
agent.sendall(sys.stdin.buffer.read())
agent.shutdown(socket.SHUT_WR)
sys.stdout.write(agent.makefile().read())
";

#[test]
fn one_connection_carries_many_requests_and_outlives_bad_ones() {
    let cluster = two_nodes();
    let fault = |code| json!({ "error": code });
    let exchanges = [
        (r#"{"op": "barrier"}"#.into(), json!({"round": 1})),
        (
            r#"{"op": "barrier", "name": "default", "round": 2, "timeout": 60, "attempt": 1}"#.into(),
            json!({"round": 2}),
        ),
        (r#"{"op": "round"}"#.into(), json!({"round": 3})),
        (r#"{"op": "barrier", "attempt": 7}"#.into(), fault("stale")),
        (r#"{"op": "barrier", "rank": 99}"#.into(), fault("invalid")),
        (r#"{"op": "put", "key": "k"}"#.into(), fault("invalid")),
        ("{{{".into(), fault("invalid")),
        (format!(r#"{{"op": "put", "key": "k", "value": "{}"}}"#, "x".repeat(600_000)), fault("too_large")),
        (r#"{"op": "put", "key": "k", "value": {"base64": "/w=="}}"#.into(), json!({})),
        (r#"{"op": "put", "key": "k", "value": "other"}"#.into(), fault("conflict")),
        (r#"{"op": "get", "key": "k"}"#.into(), json!({"value": {"base64": "/w=="}})),
        (r#"{"op": "get", "key": "none", "timeout": 0.01}"#.into(), fault("timed_out")),
        (r#"{"op": "barrier"}"#.into(), json!({"round": 3})),
    ];
    cluster.write("client.py", CLIENT);
    cluster.write("requests", String::from_iter(exchanges.iter().map(|(request, _)| format!("{request}\n"))));
    let job = cluster.submit("--gang --count 3", "python3 client.py < requests");
    let logs = job.succeeds().logs();
    let answers = logs.lines().map(|line| {
        let answer: Value = serde_json::from_str(line).unwrap();
        answer.get("error").map_or(answer.clone(), |error| json!({ "error": error["code"] }))
    });
    let expected = exchanges.iter().map(|(_, answer)| answer.clone()).cycle().take(3 * exchanges.len());
    assert_eq!(Vec::from_iter(answers), Vec::from_iter(expected));
}
