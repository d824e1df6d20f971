//! What scripts and people rely on in the command's output.

use serde_json::{Value, json};

use crate::harness::*;

/// Asserts that `actual` has at least the fields and elements of `expected`, with those values.
#[track_caller]
fn assert_includes(actual: &Value, expected: Value) {
    match expected {
        Value::Object(fields) => fields.into_iter().for_each(|(key, it)| assert_includes(&actual[key], it)),
        Value::Array(items) => {
            items.into_iter().zip(0..).for_each(|(it, at)| assert_includes(&actual[at], it))
        }
        expected => assert_eq!(*actual, expected),
    }
}

#[test]
fn json_has_the_documented_names_and_units() {
    let cluster = Cluster::with_node("--cpus 2.5 --memory 1G");
    let job = cluster.submit("--name sweep --array 4 --time 90s", "exit 3");
    let counts = json!({ "pending": 0, "running": 0, "succeeded": 0, "failed": 1, "cancelled": 0 });
    let summary = json!({ "id": 1, "name": "sweep", "kind": "batch", "state": "failed", "tasks": counts });
    let detail = job.ends(State::Failed).muster("job").json();
    assert_includes(&cluster.muster("jobs --all").json(), json!([summary]));
    assert_includes(&detail, summary);
    assert_eq!(detail["groups"][0]["time"].as_f64(), Some(90.0));

    let tasks = job.muster("tasks").json();
    let attempt = json!({ "node": "a", "state": "failed", "exit_code": 3 });
    assert_includes(
        &tasks,
        json!([{ "group": "main", "index": 4, "state": "failed", "attempts": [attempt] }]),
    );
    for time in ["started", "finished"] {
        let time: jiff::Timestamp = tasks[0]["attempts"][0][time].as_str().unwrap().parse().unwrap();
        assert!(jiff::Timestamp::now().duration_since(time).abs() < jiff::SignedDuration::from_hours(1));
    }

    let node = json!({ "name": "a", "state": "ready", "cpus": 2.5, "memory": 1 << 30 });
    assert_includes(&cluster.muster("nodes").json(), json!([node]));
    let connection = cluster.muster("cluster check").succeeds();
    let (connection, address) = (connection.trim_end(), connection.trim_end().split_once('@').unwrap().1);
    let status = cluster.muster("status").json();
    let servers = json!([{ "address": address, "role": "leader" }]);
    assert_includes(&status, json!({ "connection": connection, "leader": address, "servers": servers }));
    assert!(status["clients"].is_object());
}

#[test]
fn jobs_lists_finished_ones_only_when_asked() {
    let cluster = Cluster::with_node("--cpus 1");
    cluster.submit("", "true").succeeds();
    assert_eq!(cluster.muster("jobs").json::<Value>(), json!([]));
    let waiting = cluster.submit("--cpus 2", "true");
    assert_includes(&cluster.muster("jobs").json(), json!([{ "id": waiting.id, "state": "pending" }]));
    assert_eq!(cluster.jobs().len(), 2);
}

#[test]
fn tables_are_plain_text_that_no_name_or_output_can_put_escapes_in() {
    let cluster = Cluster::with_node("");
    let escape = "\u{1b}[2J\u{9b}\u{7}";
    let job = cluster.submit(&format!("--name evil{escape}"), &format!("echo '{escape}' >&2; false"));
    job.ends(State::Failed);
    for (words, status, shown) in [
        ("jobs --all", 0, "evil"),
        ("job 1", 0, "evil"),
        ("tasks 1", 0, "failed"),
        ("wait 1", 1, "failed"),
        ("nodes", 0, "ready"),
        ("status", 0, "leader"),
        ("users", 0, "admin"),
        ("tokens", 0, "agent"),
    ] {
        let output = cluster.muster(words).exits(status);
        let text = output.text() + &output.stderr;
        assert_contains(&text, shown);
        assert!(!text.contains(|it: char| it.is_control() && it != '\n'), "`{words}` printed {text:?}");
    }
    assert_eq!(cluster.jobs()[0].name, format!("evil{escape}"));
}

#[test]
fn a_closed_pipe_on_stdout_is_no_error() {
    let cluster = Cluster::with_node("");
    cluster.submit("", "echo output").succeeds();
    let commands = ["jobs --all", "job 1", "tasks 1 --json", "logs 1", "nodes", "status", "submit -- true"];
    for words in commands.into_iter().chain(["completions bash", "--help"]) {
        assert_eq!(cluster.muster(words).spawn_unread().exits(0).stderr, "", "{words}");
    }
}

#[test]
fn help_has_examples() {
    let sandbox = Sandbox::new();
    let help = sandbox.terminal("ada").muster("submit --help").succeeds();
    assert_contains(&help, "Examples:\n  muster submit");
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    let sandbox = Sandbox::new();
    for shell in ["zsh", "fish"] {
        assert_contains(&sandbox.terminal("ada").muster("completions").arg(shell).succeeds(), "each-line");
    }
    let complete = r#"
        source <(muster completions bash)
        COMP_WORDS=(muster submit --each) COMP_CWORD=2
        _muster muster --each submit
        echo "${COMPREPLY[@]}"
    "#;
    assert_eq!(sandbox.tool("bash").args(["-c", complete]).succeeds(), "--each-line\n");
}
