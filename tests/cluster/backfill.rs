//! Wide jobs are not starved by narrow ones, and do not idle the cluster while they wait.

use crate::harness::*;

/// Of three lengths, so that a node never happens to be empty.
const NARROW_WORK: &str = "sleep 0.$(( (MUSTER_JOB + MUSTER_TASK) % 3 + 2 ))";

/// Keeps more of `streamer`'s narrow work waiting than the node can take, until a wide job of `owner`'s runs.
fn wide_job_starts(streamer: &Terminal, owner: &Terminal, limit: &str) {
    let backlog = || streamer.jobs().iter().map(|job| job.tasks.pending).sum::<u64>();
    let top_up = || {
        while backlog() < 24 {
            streamer.submit(&format!("--count 8 {limit}"), NARROW_WORK);
        }
    };
    top_up();
    let gate = owner.gate();
    let wide = owner.submit(&format!("--cpus 4 {limit}"), &gate.to_string());
    until("the wide job runs", || {
        top_up();
        wide.state() == State::Running
    });
    assert!(backlog() > 0);
    gate.open();
    wide.succeeds();
    streamer.job(streamer.jobs().last().unwrap().id.0).succeeds();
}

#[test]
fn a_wide_job_starts_under_its_owners_endless_stream_of_narrow_ones() {
    for limit in ["", "--time 1m"] {
        let (_cluster, [ada, _]) = Cluster::shared("--cpus 4");
        wide_job_starts(&ada, &ada, limit);
    }
}

#[test]
fn a_wide_job_starts_under_the_endless_stream_of_a_user_who_has_used_less() {
    for limit in ["", "--time 1m"] {
        let (_cluster, [ada, bob]) = Cluster::shared("--cpus 4");
        bob.submit(&format!("--cpus 4 {limit}"), "sleep 1").succeeds();
        wide_job_starts(&ada, &bob, limit);
    }
}

#[test]
fn only_work_that_ends_in_time_passes_a_wide_job() {
    let cluster = Cluster::with_node("--cpus 4");
    let gate = cluster.gate();
    cluster.submit("--time 1h", &gate.to_string()).until_running(1);
    let wide = cluster.submit("--cpus 4 --time 1h --priority 1", "echo wide >> order");
    let long = cluster.submit("--time 2h", "echo long >> order");
    cluster.submit("--count 6 --time 10m", "true").succeeds();
    assert_eq!([wide.state(), long.state()], [State::Pending; 2]);
    assert_contains(&long.why().reason, &format!("room is kept for job {wide}"));
    gate.open();
    long.succeeds();
    assert_eq!(cluster.lines("order"), ["wide", "long"]);
}

#[test]
fn without_time_limits_work_goes_on_where_the_wide_job_could_never_run() {
    let mut cluster = Cluster::with_node("--cpus 4");
    let gate = cluster.gate();
    cluster.submit("", &gate.to_string()).until_running(1);
    cluster.add_node("small", "--cpus 2");
    let wide = cluster.submit("--cpus 4", "true");
    let narrow = cluster.submit("--count 10", "true");
    assert!(narrow.succeeds().attempts().iter().all(|attempt| attempt.node == "small"));
    assert_eq!(wide.state(), State::Pending);
    gate.open();
    wide.succeeds();
}
