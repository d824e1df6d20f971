//! The signal that a task is stopped with, its warning, and how it learns the reason.

use crate::harness::*;

/// Notes the reason for each SIGUSR1, and otherwise lives on until it is killed.
const LISTENER: &str = r#"trap 'cat "$MUSTER_REASON_FILE" >> reasons' USR1; echo >> ready
    while :; do sleep 600 & wait; done"#;

fn submit_listener(terminal: &Terminal, keys: &str) -> Job {
    terminal.submit_file(&format!("[groups.main]\ncommand = '''{LISTENER}'''\nsignal = 'USR1'\n{keys}"))
}

#[test]
fn a_task_is_warned_of_its_time_limit_and_then_stopped_with_the_same_signal() {
    let cluster = Cluster::with_node("");
    let job = submit_listener(&cluster, "time = '4s'\nwarn = '2s'\ngrace = '2s'");
    let attempt = job.ends(State::Failed).only_attempt();
    assert_eq!(cluster.lines("reasons"), ["time_warning", "timed_out"]);
    assert_eq!((attempt.state, attempt.exit_code), (AttemptState::TimedOut, Some(128 + 9)));
}

#[test]
fn a_task_that_ends_on_its_warning_keeps_its_own_status() {
    let cluster = Cluster::with_node("--cpus 2");
    let job = cluster.submit_file(
        r#"
        groups.ready = { command = "trap 'exit 0' TERM; sleep 600 & wait", time = "10m", warn = "598s" }
        groups.unready = { command = ["sleep", "600"], time = "10m", warn = "599s" }
        "#,
    );
    assert_eq!(job.ends(State::Failed).attempt_states(), [AttemptState::Succeeded, AttemptState::Failed]);
    assert_contains(job.attempts()[1].message.as_ref().unwrap(), "warning of its time limit");
}

#[test]
fn every_task_of_a_cancelled_job_gets_its_signal_and_the_next_finds_no_reason() {
    let mut cluster = Cluster::with_node("--cpus 2");
    cluster.add_node("b", "--cpus 1");
    let job = submit_listener(&cluster, "count = 3\ngrace = '2s'");
    cluster.until_lines("ready", 3);
    cluster.agent("b").crash_and_restart();
    job.cancel();
    assert_eq!(cluster.until_lines("reasons", 3), ["cancelled"; 3]);
    until("the tasks are gone", || job.attempt_states() == [AttemptState::Cancelled; 3]);
    assert_eq!(cluster.submit("--count 3", r#"cat "$MUSTER_REASON_FILE""#).succeeds().logs(), "");
}

#[test]
fn another_account_can_read_its_reason_and_cannot_write_it() {
    let cluster = Cluster::with_node("");
    if cluster.account() != "root" {
        return skip("root");
    }
    let ada = cluster.add_user_with_account("ada", "nobody");
    let job = submit_listener(&ada, "grace = '2s'");
    ada.until_lines("ready", 1);
    job.cancel();
    assert_eq!(ada.until_lines("reasons", 1), ["cancelled"]);
    ada.submit("", r#"test -r "$MUSTER_REASON_FILE" -a ! -w "$MUSTER_REASON_FILE""#).succeeds();
}

#[test]
fn a_task_inherits_no_signal_handling_and_no_descriptor_from_the_agent() {
    let mut cluster = Cluster::without_nodes("");
    let untidy = ["sh", "-c", r#"trap '' USR1 HUP QUIT; exec "$@" 7< /dev/null"#, "sh"];
    cluster.add_node_by(cluster.sandbox.launcher().under(untidy), &cluster.invite("agent"), "a", "");
    let masks = cluster.job_from(cluster.muster("submit -- grep -E ^Sig(Blk|Ign) /proc/self/status"));
    assert_eq!(masks.succeeds().logs(), format!("SigBlk:\t{0:016}\nSigIgn:\t{0:016}\n", 0));
    assert_eq!(cluster.submit("", "ls /proc/$$/fd; true").succeeds().logs(), "0\n1\n2\n");
}
