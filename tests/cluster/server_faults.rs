//! Losing the server stops no task and repeats none.

use std::{fs, thread, time::Duration};

use serde_json::Value;

use crate::harness::*;

#[test]
fn after_an_outage_longer_than_the_node_timeout_agents_return_and_no_task_restarts() {
    let node_timeout = Duration::from_secs(3);
    let mut cluster = Cluster::without_nodes(&format!("--node-timeout {}", node_timeout.as_secs()));
    cluster.add_node("a", "--cpus 2");
    let gates = [cluster.gate(), cluster.gate()];
    let [ends_during, ends_after] =
        gates.each_ref().map(|gate| cluster.submit("", &format!("echo >> runs; {gate}")));
    cluster.until_lines("runs", 2);
    cluster.server().kill();
    gates[0].open();
    thread::sleep(node_timeout + Duration::from_secs(1));
    cluster.server().start();
    assert_eq!(ends_during.succeeds().attempt_states(), [AttemptState::Succeeded]);
    gates[1].open();
    assert_eq!(ends_after.succeeds().attempt_states(), [AttemptState::Succeeded]);
    assert_eq!(cluster.lines("runs").len(), 2);
}

#[test]
fn every_task_of_a_fast_array_runs_once_however_often_the_server_is_killed() {
    const TASKS: usize = 1_500;
    let mut cluster = Cluster::with_node("--cpus 4");
    let run =
        cluster.muster(&format!("run --count {TASKS}")).script("echo $MUSTER_TASK >> runs; echo").spawn();
    for progress in (1..TASKS).step_by(200) {
        cluster.until_lines("runs", progress);
        cluster.server().crash_and_restart();
    }
    assert_eq!(run.exits(0).text(), "\n".repeat(TASKS));
    cluster.assert_each_ran_once("runs", TASKS);
}

#[test]
fn a_submission_whose_reply_died_with_the_server_makes_one_job() {
    let mut cluster = Cluster::without_nodes("");
    cluster.server().kill();
    cluster.server().start_with(|server| server.shimmed(muster_shim::SYNC_DELAY_VARIABLE, "500"));
    let submit = cluster.muster("submit --name unanswered -- true").spawn();
    until("the job is in the log, waiting for its sync", || {
        let holds_job = |file| String::from_utf8_lossy(&fs::read(file).unwrap()).contains("unanswered");
        files_under(&cluster.server_data().join("log")).into_iter().any(holds_job)
    });
    cluster.server().crash_and_restart();
    assert_eq!(submit.exits(0).text(), "1\n");
    assert_eq!(cluster.jobs().len(), 1);
}

#[test]
fn a_key_finds_the_same_job_after_it_has_finished_and_the_server_has_crashed() {
    let mut cluster = Cluster::with_node("");
    let first = cluster.submit("--key nightly", "echo >> runs");
    first.succeeds();
    cluster.server().crash_and_restart();
    assert_eq!(cluster.submit("--key nightly", "echo >> runs").succeeds().id, first.id);
    assert_eq!(cluster.lines("runs").len(), 1);
    assert_ne!(cluster.submit("--key weekly", "true").id, first.id);
}

#[test]
fn a_restarted_server_shows_exactly_what_it_showed_before() {
    let mut cluster = Cluster::with_node("--cpus 2");
    cluster.add_user("ada");
    let failed = cluster.submit("--count 5 --retries 1", "echo why >&2; [ $MUSTER_TASK != 3 ]");
    let doomed = cluster.submit(&format!("--after {}", failed.ends(State::Failed)), "true");
    let waiting = cluster.submit("--cpus 64", "true");
    cluster.muster("node drain a").succeeds();
    let everything = |cluster: &Cluster| -> Vec<Value> {
        cluster.until_node("a", |node| node.connected);
        let of_jobs = [&failed, &doomed, &waiting].map(|job| [job.muster("job"), job.muster("tasks")]);
        let of_cluster = ["nodes", "users", "tokens"].map(|listing| cluster.muster(listing));
        let mut shown: Vec<Value> =
            of_jobs.into_iter().flatten().chain(of_cluster).map(Invocation::json).collect();
        // The one figure that decays as time passes.
        for row in shown.iter_mut().filter_map(Value::as_array_mut).flatten() {
            row.as_object_mut().unwrap().remove("usage_share");
        }
        shown
    };
    let before = everything(&cluster);
    for end in [Daemon::kill, Daemon::stop] {
        end(cluster.server());
        cluster.server().start();
        assert_eq!(everything(&cluster), before);
    }
}

#[test]
fn with_no_server_a_command_gives_up_with_status_three() {
    let mut cluster = Cluster::without_nodes("");
    cluster.server().kill();
    cluster.muster("jobs --connect-timeout 0.2s").fails(3, "no cluster answered");
}
