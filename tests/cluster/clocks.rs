//! Wall clocks that are wrong, or that jump.

use std::time::SystemTime;

use muster_model::Timestamp;
use muster_shim::{CLOCK_VARIABLE, Clock};

use crate::harness::*;

/// A clock that is right until it is set, and a launcher that goes by it.
fn settable_clock(sandbox: &Sandbox) -> (Clock, Invocation) {
    let clock = Clock::at(sandbox.folder("clock").join("offset"));
    let launcher = sandbox.launcher().shimmed(CLOCK_VARIABLE, clock.file());
    (clock, launcher)
}

/// Runs a job, and asserts that it is recorded at the true time, give or take a minute.
#[track_caller]
fn assert_a_job_gets_true_times(cluster: &Cluster) {
    let job = cluster.submit("", "true");
    let (attempt, job) = (job.succeeds().only_attempt(), job.detail().summary);
    let now = Timestamp::from(SystemTime::now());
    for time in [job.submitted, attempt.started, attempt.finished.unwrap(), job.finished.unwrap()] {
        assert!(time.0.abs_diff(now.0) < 60_000_000, "{time} is far from {now}");
    }
}

#[test]
fn an_agent_whose_clock_is_a_day_off_works_with_a_warning() {
    for days in [1, -1] {
        let mut cluster = Cluster::without_nodes("");
        let (clock, launcher) = settable_clock(&cluster.sandbox);
        clock.set_days_ahead(days).unwrap();
        cluster.add_node_by(launcher, &cluster.invite("agent"), "a", "");
        cluster.agent("a").process().until_it_says("off the cluster's");
        assert_a_job_gets_true_times(&cluster);
    }
}

#[test]
fn a_step_of_the_servers_and_the_agents_clock_changes_no_lease_or_limit() {
    let sandbox = Sandbox::new();
    let (clock, launcher) = settable_clock(&sandbox);
    let mut cluster = Cluster::found(sandbox, launcher.clone(), "");
    cluster.add_node_by(launcher, &cluster.invite("agent"), "a", "--cpus 2");
    let gate = cluster.gate();
    let patient = cluster.submit("--fence --time 1h", &format!("echo >> runs; {gate}"));
    for (runs, days) in [(2, 1), (3, -1)] {
        let limited = cluster.submit("--time 1s", "echo >> runs; sleep 600");
        cluster.until_lines("runs", runs);
        clock.set_days_ahead(days).unwrap();
        assert_eq!(limited.ends(State::Failed).attempt_states(), [AttemptState::TimedOut]);
    }
    gate.open();
    assert_eq!(patient.succeeds().attempt_states(), [AttemptState::Succeeded]);
}

#[test]
fn a_new_leader_with_a_wrong_clock_is_warned_of_and_does_not_move_the_ledgers_time() {
    let mut cluster = Cluster::with_node("");
    cluster.add_server("");
    let (clock, launcher) = settable_clock(&cluster.sandbox);
    clock.set_days_ahead(1).unwrap();
    let wrong = cluster.add_server_by(launcher, "");
    let invite = cluster.invite("user ada --expires 1h");
    cluster.elect(wrong);
    assert_a_job_gets_true_times(&cluster);
    cluster.sandbox.terminal("ada").muster("login").arg(invite).succeeds();
    let warning = format!("the clock of the server at {} is", cluster.servers[wrong].address);
    cluster.until_status("it is warned of", |status| status.warnings.iter().any(|it| it.contains(&warning)));
}

#[test]
fn voters_and_non_voters_renew_their_certificates_by_themselves() {
    let sandbox = Sandbox::new();
    let (clock, launcher) = settable_clock(&sandbox);
    let mut cluster = Cluster::found(sandbox, launcher.clone(), "");
    cluster.add_server_by(launcher.clone(), "");
    cluster.add_server_by(launcher, "--no-vote");
    clock.set_days_ahead(100).unwrap();
    // The leader calls each server anew for a status, which takes a valid certificate at both ends.
    let status = cluster.muster("status").shimmed(CLOCK_VARIABLE, clock.file());
    until("all three are reached, long after their first certificates expired", || {
        status.succeeds().contains("3 of 3 reachable")
    });
    cluster.muster("status").fails(1, "is this machine's clock right?");
}
