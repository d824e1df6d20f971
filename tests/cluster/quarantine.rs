//! Nodes that fail tasks or keep dropping out are closed for a while.

use std::fs;

use muster_model::api::NodeState;

use crate::harness::*;

fn assert_none_is_quarantined(cluster: &Cluster) {
    let nodes = cluster.nodes();
    assert!(nodes.iter().all(|node| node.state == NodeState::Ready), "{nodes:?}");
}

fn drop_out(cluster: &mut Cluster, name: &str) {
    cluster.agent(name).kill();
    cluster.until_node(name, |node| !node.connected);
    cluster.agent(name).start();
    cluster.until_node(name, |node| node.connected);
}

/// A node `broken` that has not mounted the shared disk, then `healthy` others, and flags for a job that needs the disk.
fn with_broken_node(healthy: u32) -> Option<(Cluster, String)> {
    let mut cluster = Cluster::without_nodes("");
    let disk = cluster.sandbox.folder("shared-disk");
    let script = r#"mount -t tmpfs none "$0" && exec "$@""#;
    let without_disk = ["unshare", "--mount", "sh", "-c", script, disk.to_str().unwrap()];
    if !cluster.sandbox.tool("true").under(without_disk).spawn().is_success() {
        skip("root, to make a mount namespace");
        return None;
    }
    let project = disk.join("secret-project");
    fs::create_dir(&project).unwrap();
    let invite = cluster.invite("agent");
    cluster.add_node_by(cluster.sandbox.launcher().under(without_disk), &invite, "broken", "--cpus 1");
    (0..healthy).for_each(|number| cluster.add_node(&format!("n{number}"), "--cpus 1"));
    Some((cluster, format!("--cwd {}", project.display())))
}

#[test]
fn a_broken_node_does_not_eat_a_backlog_of_single_tasks() {
    let Some((cluster, on_disk)) = with_broken_node(2) else { return };
    let submit = |_| cluster.submit(&format!("--hold {on_disk}"), "sleep 0.1").to_string();
    let jobs = Vec::from_iter((0..24).map(submit));
    cluster.muster("release").args(&jobs).succeeds();
    cluster.muster("wait").args(&jobs).succeeds();
    cluster.until_node("broken", |node| node.state == NodeState::Quarantined);
}

#[test]
fn one_node_of_ten_that_fails_every_launch_costs_no_retry_and_is_quarantined() {
    let Some((cluster, on_disk)) = with_broken_node(9) else { return };
    let job = cluster.submit(&format!("--count 200 {on_disk}"), "sleep 0.05");
    assert!(job.succeeds().attempts().iter().any(|attempt| attempt.node == "broken"));
    let node = cluster.until_node("broken", |node| node.state == NodeState::Quarantined);
    assert_contains(&node.reason.unwrap(), "succeeded elsewhere");
    assert_contains(&node.fault.unwrap(), "secret-project");
    assert_contains(&cluster.muster("status").succeeds(), "9 ready, 1 quarantined");
    let seen_by_others = cluster.add_user("ada").muster("nodes --json").succeeds();
    assert!(seen_by_others.contains("succeeded elsewhere") && !seen_by_others.contains("secret-project"));

    let later = cluster.submit("--count 50", "true");
    assert!(later.succeeds().attempts().iter().all(|attempt| attempt.node != "broken"));
    cluster.muster("node resume broken").succeeds();
    assert_none_is_quarantined(&cluster);
    cluster.submit("--requires node=broken", "true").succeeds();
}

#[test]
fn a_job_that_fails_everywhere_quarantines_nothing() {
    let mut cluster = Cluster::with_node("--cpus 1");
    ["b", "c"].into_iter().for_each(|name| cluster.add_node(name, "--cpus 1"));
    for (flags, script) in [("--cwd /no/such/folder", "true"), ("", "false")] {
        let job = cluster.submit(&format!("--count 20 --retries 1 {flags}"), script);
        assert_eq!(job.ends(State::Failed).detail().summary.tasks.failed, 20);
        assert_none_is_quarantined(&cluster);
    }
    for _ in 0..6 {
        let attempts = cluster.submit("--cwd /no/such/folder", "true").ends(State::Failed).attempts();
        assert!(attempts.len() == 2 && attempts[0].node != attempts[1].node, "{attempts:?}");
    }
    cluster.submit("--count 20", "true").succeeds();
    assert_none_is_quarantined(&cluster);
}

#[test]
fn a_node_that_keeps_dropping_out_is_quarantined_until_work_has_nowhere_else_to_go() {
    let mut cluster = Cluster::without_nodes("--quarantine-after 2");
    // The rule is remembered.
    cluster.server().crash_and_restart();
    ["flaky", "steady"].into_iter().for_each(|name| cluster.add_node(name, "--cpus 1"));
    drop_out(&mut cluster, "flaky");
    assert_none_is_quarantined(&cluster);
    drop_out(&mut cluster, "flaky");
    let node = cluster.until_node("flaky", |node| node.state == NodeState::Quarantined);
    assert!(node.quarantined_until.is_some());
    assert_contains(&cluster.muster("nodes").succeeds(), "it dropped out 2 times within 5m");

    let gate = cluster.gate();
    assert_eq!(cluster.submit("", &gate.to_string()).until_running(1).only_attempt().node, "steady");
    assert_eq!(cluster.nodes()[0].state, NodeState::Quarantined);
    assert_eq!(cluster.submit("", "true").succeeds().only_attempt().node, "flaky");
}

#[test]
fn a_quarantine_ends_by_itself() {
    let mut cluster = Cluster::without_nodes("--quarantine-after 1 --quarantine-time 3s");
    cluster.add_node("a", "");
    cluster.agent("a").kill();
    cluster.until_node("a", |node| node.state == NodeState::Quarantined);
    cluster.until_node("a", |node| node.state == NodeState::Ready && node.reason.is_none());
}

#[test]
fn a_quarantine_of_no_length_turns_it_off() {
    let mut cluster = Cluster::without_nodes("--quarantine-after 1 --quarantine-time 0");
    cluster.add_node("a", "");
    drop_out(&mut cluster, "a");
    assert_none_is_quarantined(&cluster);
}

#[test]
fn rules_that_could_never_apply_are_refused() {
    let sandbox = Sandbox::new();
    let server = sandbox.launcher().words("server --listen 127.0.0.1:0 --data").arg(sandbox.folder("data"));
    for (flags, cause) in [
        ("--quarantine-after 0", "from 1 to 16"),
        ("--quarantine-after 17", "from 1 to 16"),
        ("--quarantine-window 0", "more than 0"),
    ] {
        server.clone().words(flags).fails(2, cause);
    }
}
