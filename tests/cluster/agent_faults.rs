//! Tasks carry on while their agent is dead, and the next agent takes them over.

use crate::harness::*;

#[test]
fn tasks_keep_their_pids_and_output_through_a_crash_and_a_clean_restart_of_the_agent() {
    let mut cluster = Cluster::with_node("--cpus 2");
    let gate = cluster.gate();
    let job = cluster.submit("--count 2", &format!("echo before; echo $$ >> pids; {gate}; echo after"));
    let tasks: [Pid; 2] = cluster.until_pids("pids");
    for end in [Daemon::kill, Daemon::stop] {
        end(cluster.agent("a"));
        cluster.until_node("a", |node| !node.connected);
        cluster.agent("a").start();
        assert_eq!(cluster.until_node("a", |node| node.connected).running, 2);
        assert!(tasks.into_iter().all(Pid::is_alive));
    }
    gate.open();
    assert_eq!(job.succeeds().logs(), "before\nafter\n".repeat(2));
    assert_eq!(job.attempt_states(), [AttemptState::Succeeded; 2]);
}

#[test]
fn a_task_that_ended_while_the_agent_was_dead_reports_its_true_status() {
    let mut cluster = Cluster::with_node("");
    let gate = cluster.gate();
    let job = cluster.submit("", &format!("echo $$ > pid; {gate}; echo unattended; exit 7"));
    let [task] = cluster.until_pids("pid");
    let runner = task.parent();
    cluster.agent("a").kill();
    gate.open();
    runner.until_dead();
    cluster.agent("a").start();
    assert_eq!(job.ends(State::Failed).only_attempt().exit_code, Some(7));
    assert_eq!(job.logs(), "unattended\n");
}

#[test]
fn a_job_cancelled_while_the_agent_was_dead_stops_when_it_returns() {
    let mut cluster = Cluster::with_node("");
    let job = cluster.submit("", "echo $$ > pid; exec sleep 600");
    let [task] = cluster.until_pids("pid");
    cluster.agent("a").kill();
    job.cancel();
    cluster.agent("a").start();
    job.ends(State::Cancelled);
    assert!(!task.is_alive());
}

#[test]
fn a_task_whose_runner_died_with_the_agent_is_killed_and_run_again() {
    let mut cluster = Cluster::with_node("");
    let job = cluster.submit("", "echo $$ >> pids; [ $MUSTER_ATTEMPT = 2 ] || exec sleep 600");
    let [task] = cluster.until_pids("pids");
    cluster.agent("a").kill();
    task.parent().signal(Signal::KILL);
    cluster.agent("a").start();
    assert_eq!(job.succeeds().attempt_states(), [AttemptState::Lost, AttemptState::Succeeded]);
    assert!(!task.is_alive());
}

#[test]
fn every_task_of_a_fast_array_runs_once_however_often_the_agent_is_killed() {
    const TASKS: usize = 3_000;
    let mut cluster = Cluster::with_node("--cpus 4");
    let job = cluster.submit(&format!("--count {TASKS}"), "echo $MUSTER_TASK >> runs; echo $MUSTER_TASK");
    for progress in (1..TASKS).step_by(100) {
        cluster.until_lines("runs", progress);
        cluster.agent("a").crash_and_restart();
    }
    job.succeeds();
    cluster.assert_each_ran_once("runs", TASKS);
    assert_eq!(job.attempts().len(), TASKS);
    assert_eq!(job.logs(), String::from_iter((0..TASKS).map(|task| format!("{task}\n"))));
}
