//! Draining, resuming and removing nodes.

use muster_model::api::NodeState;

use crate::harness::*;

#[test]
fn a_drained_node_finishes_its_tasks_and_takes_no_more_until_it_is_resumed() {
    let mut cluster = Cluster::with_node("--cpus 2");
    let gate = cluster.gate();
    let running = cluster.submit("", &format!("echo >> started; {gate}"));
    cluster.until_lines("started", 1);
    cluster.muster("node drain a").succeeds();
    let held = cluster.submit("", "true");
    gate.open();
    running.succeeds();
    cluster.agent("a").crash_and_restart();
    assert_eq!(cluster.until_node("a", |node| node.connected).state, NodeState::Draining);
    assert_eq!(held.state(), State::Pending);
    cluster.muster("node resume a").succeeds();
    held.succeeds();
}

#[test]
fn removing_a_busy_node_needs_force_and_moves_its_task() {
    let mut cluster = Cluster::with_node("");
    let job = cluster.submit("", "echo $$ >> pids; [ $MUSTER_NODE = b ] || exec sleep 600");
    let [task] = cluster.until_pids("pids");
    cluster.add_node("b", "");
    cluster.muster("node remove a").fails(1, "--force");
    assert!(task.is_alive());
    cluster.muster("node remove a --force").succeeds();
    assert_eq!(job.succeeds().attempt_states(), [AttemptState::Lost, AttemptState::Succeeded]);
    task.until_dead();
}

#[test]
fn a_removed_node_exits_and_cannot_come_back() {
    let mut cluster = Cluster::with_node("");
    cluster.muster("node remove a").succeeds();
    assert_contains(&cluster.agent("a").exits(1), "removed");
    cluster.agent("a").command().fails(1, "revoked");
    assert_eq!(cluster.nodes(), []);
}

#[test]
fn a_second_agent_cannot_take_the_name_of_a_connected_node() {
    let cluster = Cluster::with_node("--cpus 3");
    let before = cluster.nodes();
    let namesake = cluster.sandbox.launcher().words("agent --data other --name a --join");
    namesake.arg(cluster.invite("agent")).spawn().until_it_says("another node is named a");
    assert_eq!(cluster.nodes(), before);
}
