//! Limits on a task's time and memory, and the record of what it used.

use muster_model::{Size, Span};

use crate::harness::*;

/// Holds 100 MiB for as long as what it is piped into does not read.
const HOG: &str = "dd if=/dev/zero bs=100M count=1 status=none";

#[test]
fn a_task_past_its_time_limit_is_timed_out_even_if_it_then_exits_with_zero() {
    let cluster = Cluster::with_node("");
    let job = cluster.submit("--time 0.5s", "trap 'exit 0' TERM; sleep 600 & wait");
    let attempt = job.ends(State::Failed).only_attempt();
    assert_eq!(attempt.state, AttemptState::TimedOut);
    assert_contains(&attempt.message.unwrap(), "time limit");
}

#[test]
fn a_time_limit_fires_with_the_server_and_the_agent_dead() {
    let mut cluster = Cluster::with_node("");
    let job = cluster.submit("--time 2s", "echo $$ > pid; exec sleep 600");
    let [task] = cluster.until_pids("pid");
    cluster.server().kill();
    cluster.agent("a").kill();
    task.until_dead();
    cluster.server().start();
    cluster.agent("a").start();
    assert_eq!(job.ends(State::Failed).attempt_states(), [AttemptState::TimedOut]);
}

#[test]
fn a_child_over_the_memory_limit_fails_a_task_that_exits_with_zero_and_blocks_what_follows() {
    let cluster = Cluster::with_node("");
    let job = cluster.submit_file(&format!(
        r#"
        groups.sample = {{ memory = "50M", command = "{HOG} > /dev/null; exit 0" }}
        groups.merge = {{ after = ["sample"], command = "true" }}
        "#
    ));
    assert_eq!(job.ends(State::Failed).task_states(), [State::Failed, State::Cancelled]);
    let attempt = job.only_attempt();
    assert_eq!(attempt.state, AttemptState::OutOfMemory);
    let peak = attempt.peak_memory.unwrap();
    assert_contains(&attempt.message.unwrap(), &format!("its peak was {peak}, and its limit is 50 MiB"));
}

#[test]
fn the_memory_limit_counts_all_of_a_tasks_processes_together() {
    let cluster = Cluster::with_node("");
    let job = cluster.submit("--memory 150M", &format!("{HOG} | sleep 600 & {HOG} | sleep 600"));
    assert_eq!(job.ends(State::Failed).attempt_states(), [AttemptState::OutOfMemory]);
}

#[test]
fn an_attempt_records_its_peak_memory() {
    let cluster = Cluster::with_node("");
    let job = cluster.submit("--memory 200M", &format!("{HOG} > /dev/null"));
    let peak = job.succeeds().only_attempt().peak_memory.unwrap();
    assert!((100..150).contains(&(peak.0 / Size::MIB.0)), "{peak}");
    assert_eq!(job.detail().peak_memory, peak);
}

#[test]
fn an_attempt_records_the_cpu_time_of_its_children_and_not_its_sleep() {
    let cluster = Cluster::with_node("--cpus 2");
    let busy = cluster.submit("", "(ulimit -t 1; while :; do :; done); true");
    let idle = cluster.submit("", "sleep 1");
    let cpu_time = |job: &Job| job.succeeds().only_attempt().cpu_time.unwrap();
    assert!((Span::millis(700)..Span::seconds(2)).contains(&cpu_time(&busy)), "{}", cpu_time(&busy));
    assert!(cpu_time(&idle) < Span::millis(300), "{}", cpu_time(&idle));
}
