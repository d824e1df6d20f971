//! Nodes that fall silent under a running task.

use muster_model::api::NodeState;

use crate::harness::*;

/// Starts a task that never ends on node `a` and succeeds elsewhere, and freezes `a`'s agent.
fn strand_a_task(flags: &str) -> (Cluster, Job, Pid) {
    let mut cluster = Cluster::without_nodes("--node-timeout 3s");
    cluster.add_node("a", "");
    let job = cluster.submit(flags, "echo $$ >> pids; echo $MUSTER_NODE; [ $MUSTER_NODE != a ] || sleep 600");
    let [task] = cluster.until_pids("pids");
    cluster.agent("a").signal(Signal::STOP);
    (cluster, job, task)
}

#[test]
fn a_lost_nodes_task_runs_elsewhere_and_is_stopped_there_when_the_node_returns() {
    let (mut cluster, job, stranded) = strand_a_task("");
    cluster.add_node("b", "");
    assert_eq!(job.succeeds().logs(), "b\n");
    assert_eq!(cluster.nodes()[0].state, NodeState::Lost);
    assert!(stranded.is_alive());
    cluster.agent("a").signal(Signal::CONT);
    stranded.until_dead();
    cluster.until_node("a", |node| node.state == NodeState::Ready && node.running == 0);
    assert_eq!(job.attempt_states(), [AttemptState::Lost, AttemptState::Succeeded]);
}

#[test]
fn a_result_that_comes_after_the_task_was_rerun_is_not_recorded() {
    let (mut cluster, job, stranded) = strand_a_task("");
    stranded.signal(Signal::KILL);
    cluster.add_node("b", "");
    let recorded = job.succeeds().tasks();
    cluster.muster("node drain b").succeeds();
    cluster.agent("a").signal(Signal::CONT);
    // Once the node has reported on a later task, it has said all that it will of the old one.
    assert_eq!(cluster.submit("", "true").succeeds().only_attempt().node, "a");
    assert_eq!(job.tasks(), recorded);
}

#[test]
fn a_task_that_may_not_be_rerun_fails_with_its_node() {
    let (mut cluster, job, _) = strand_a_task("--no-rerun");
    cluster.add_node("b", "");
    job.muster("wait").fails(1, "node a was silent");
    assert_eq!(job.attempt_states(), [AttemptState::Lost]);
    assert_eq!(cluster.lines("pids").len(), 1);
}

#[test]
fn a_fenced_task_is_dead_by_the_time_that_it_has_run_elsewhere() {
    let (mut cluster, job, stranded) = strand_a_task("--fence");
    cluster.add_node("b", "");
    job.succeeds();
    assert!(!stranded.is_alive());
}

#[test]
fn removing_a_node_does_not_let_its_fenced_task_run_twice_at_once() {
    let (mut cluster, job, stranded) = strand_a_task("--fence");
    cluster.muster("node remove a --force").succeeds();
    cluster.add_node("b", "");
    job.succeeds();
    assert!(!stranded.is_alive());
    assert_eq!(cluster.nodes().len(), 1);
}

#[test]
fn a_returning_node_does_not_wait_out_a_long_grace_for_a_task_that_it_has_lost() {
    let mut cluster = Cluster::without_nodes("--node-timeout 3s");
    cluster.add_node("a", "");
    let job = cluster
        .submit("--grace 1h", "[ $MUSTER_ATTEMPT != 1 ] || { trap '' TERM; echo $$ >> pids; sleep 600; }");
    let [stubborn] = cluster.until_pids("pids");
    cluster.agent("a").signal(Signal::STOP);
    cluster.until_node("a", |node| node.state == NodeState::Lost);
    cluster.agent("a").signal(Signal::CONT);
    job.succeeds();
    assert!(!stubborn.is_alive());
}

#[test]
fn a_namesake_does_not_take_the_place_of_a_node_that_is_only_restarting() {
    let mut cluster = Cluster::with_node("");
    let job = cluster.submit("", "echo kept");
    job.succeeds();
    cluster.agent("a").stop();
    cluster.until_node("a", |node| !node.connected);
    let join = format!("agent --data namesake --name a --join {}", cluster.invite("agent"));
    let namesake = cluster.sandbox.launcher().words(&join).spawn();
    namesake.until_it_says("another node is named a");
    cluster.agent("a").start();
    assert_eq!(job.logs(), "kept\n");
}
