//! A job's life: what runs, in which order, and how it is retried, cancelled and waited for.

use crate::harness::*;

#[test]
fn a_command_runs_once_and_its_attempt_is_recorded() {
    let cluster = Cluster::with_node("");
    let job = cluster.submit("--name greeting", "echo hello");
    assert_eq!(job.succeeds().logs(), "hello\n");
    assert_eq!(job.detail().summary.name, "greeting");
    let attempt = job.only_attempt();
    assert_eq!((&*attempt.node, attempt.state, attempt.exit_code), ("a", AttemptState::Succeeded, Some(0)));
    assert!(Some(attempt.started) <= attempt.finished);
}

#[test]
fn an_array_runs_each_of_its_indices() {
    let cluster = Cluster::with_node("");
    assert_eq!(cluster.submit("--array 1-7:3,20", "echo $MUSTER_TASK").succeeds().logs(), "1\n4\n7\n20\n");
    assert_eq!(cluster.submit("--count 3", "echo $MUSTER_TASK").succeeds().logs(), "0\n1\n2\n");
}

#[test]
fn each_line_of_a_file_becomes_a_task() {
    let cluster = Cluster::with_node("");
    cluster.write("inputs", "one two\r\n\n*\n$HOME");
    let job = cluster.submit("--each-line inputs", r#"echo "$MUSTER_TASK:$MUSTER_ENTRY""#);
    assert_eq!(job.succeeds().logs(), "0:one two\n1:*\n2:$HOME\n");
}

#[test]
fn an_array_of_ten_million_is_accepted_and_cancelled_whole() {
    let cluster = Cluster::without_nodes("");
    let job = cluster.submit("--count 10000000", "true");
    assert_eq!(job.detail().summary.tasks.pending, 10_000_000);
    job.cancel();
    assert_eq!(job.ends(State::Cancelled).detail().summary.tasks.cancelled, 10_000_000);
}

#[test]
fn higher_priorities_go_first_and_equal_ones_in_order_of_submission() {
    let mut cluster = Cluster::without_nodes("");
    let jobs = [("low", -1), ("first", 0), ("high", 5), ("second", 0)].map(|(name, priority)| {
        cluster.submit(&format!("--priority {priority}"), &format!("echo {name} >> order"))
    });
    cluster.add_node("a", "--cpus 1");
    cluster.muster("wait").args(jobs.map(|job| job.to_string())).succeeds();
    assert_eq!(cluster.lines("order"), ["high", "first", "second", "low"]);
}

#[test]
fn an_urgent_job_overtakes_an_array_that_is_under_way() {
    let cluster = Cluster::with_node("--cpus 1");
    let gate = cluster.gate();
    let array = cluster.submit("--count 50", &format!("echo array >> order; {gate}; sleep 0.02"));
    cluster.until_lines("order", 1);
    let urgent = cluster.submit("--priority 1", "echo urgent >> order");
    gate.open();
    urgent.succeeds();
    array.succeeds();
    assert_eq!(cluster.lines("order").last().unwrap(), "array");
}

#[test]
fn a_failed_task_is_retried_until_it_succeeds_or_its_retries_are_spent() {
    use AttemptState::{Failed, Succeeded};
    let cluster = Cluster::with_node("");
    let script = "[ $MUSTER_ATTEMPT = 3 ]";
    assert_eq!(
        cluster.submit("--retries 5", script).succeeds().attempt_states(),
        [Failed, Failed, Succeeded]
    );
    assert_eq!(cluster.submit("--retries 1", script).ends(State::Failed).attempt_states(), [Failed, Failed]);
}

#[test]
fn retry_reruns_only_what_failed() {
    let cluster = Cluster::with_node("--cpus 1");
    let job = cluster.submit("--count 3", "echo $MUSTER_TASK >> runs; [ $MUSTER_TASK != 1 -o -e mended ]");
    assert_eq!(job.ends(State::Failed).task_states(), [State::Succeeded, State::Failed, State::Succeeded]);
    cluster.write("mended", "");
    job.muster("retry").succeeds();
    job.succeeds();
    assert_eq!(cluster.lines("runs"), ["0", "1", "2", "1"]);
    job.muster("retry").fails(1, "no failed or cancelled task");
}

#[test]
fn cancelling_stops_running_tasks_and_starts_no_others() {
    let cluster = Cluster::with_node("--cpus 2");
    let job = cluster.submit("--count 10", "echo $$ >> pids; exec sleep 600");
    let pids: [Pid; 2] = cluster.until_pids("pids");
    job.cancel();
    assert_eq!(job.ends(State::Cancelled).task_states(), [State::Cancelled; 10]);
    assert_eq!(job.attempt_states(), [AttemptState::Cancelled; 2]);
    assert!(!pids.into_iter().any(Pid::is_alive));
    assert_eq!(cluster.lines("pids").len(), 2);
}

#[test]
fn wait_tells_success_failure_and_a_time_out_apart() {
    let cluster = Cluster::with_node("");
    let gate = cluster.gate();
    let [good, bad, slow] =
        ["true", "echo broken >&2; exit 7", &gate.to_string()].map(|script| cluster.submit("", script));
    good.muster("wait").exits(0);
    cluster.muster(&format!("wait {good} {bad}")).fails(1, "exit code 7 on a\n  | broken");
    slow.muster("wait --timeout 0.1s").exits(4);
    cluster.muster(&format!("wait {slow} 99")).fails(1, "there is no job 99");
    gate.open();
    slow.succeeds();
}

#[test]
fn submit_with_wait_prints_the_id_and_exits_as_wait_does() {
    let cluster = Cluster::with_node("");
    assert_eq!(cluster.muster("submit --wait -- true").succeeds(), "1\n");
    assert_eq!(cluster.muster("submit --wait -- false").exits(1).text(), "2\n");
}

#[test]
fn run_passes_on_a_lone_tasks_output_and_status() {
    let cluster = Cluster::with_node("");
    let output = cluster.muster("run").script("echo out; echo err >&2; exit 42").exits(42);
    assert_eq!(output.text(), "out\n");
    assert_contains(&output.stderr, "err\n");
    cluster.muster("run --count 2").script("exit 42").exits(1);
}

#[test]
fn interrupting_run_cancels_its_job() {
    let cluster = Cluster::with_node("");
    let run = cluster.muster("run").script("echo started; exec sleep 600").spawn();
    run.until_it_says("started");
    run.pid().signal(Signal::INT);
    run.exits(128 + Signal::TERM.as_raw());
    assert_eq!(cluster.job(1).state(), State::Cancelled);
}

#[test]
fn a_job_file_carries_a_script_with_placeholders_and_waits_for_its_time() {
    let mut cluster = Cluster::with_node("--cpus 2");
    cluster.write("log", "earlier\n");
    let file = "notes = { comment = 'again' }\n[groups.main]\ncommand = ['greet', 'you']\narray = '7'\n\
                script = 'echo $1 $PLACE'\ntask_env = { PLACE = '{node}/{task:3}' }\nstdout = 'log'\nappend = true\n\
                requires = { node = '!b|c' }";
    let job = cluster.job_from(cluster.muster("submit --not-before +3s -").input(file));
    cluster.server().crash_and_restart();
    assert_eq!(job.succeeds().detail().notes["comment"], "again");
    assert_eq!(cluster.lines("log"), ["earlier", "you a/007"]);

    let late = cluster.submit("--not-before +1h", "true");
    assert_contains(&late.why().reason, "may not start before");
    let follower = cluster.submit(&format!("--after-failure {late}"), "true");
    late.cancel();
    follower.succeeds();
    cluster
        .muster("submit -")
        .input(file.replace("'echo $1 $PLACE'", "\"#!/bin/sh\\r\\n\""))
        .fails(2, "CRLF");
}
