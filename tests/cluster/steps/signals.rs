//! Signals for a task's first process, for its steps or for all, on request and as warnings.

use crate::harness::*;

/// The script, a child of it and a step each note their name, the signal and its reason.
const LISTENERS: &str = r#"
    export LISTEN='for s in USR1 USR2 URG; do trap "echo $0 $s \$(cat $MUSTER_REASON_FILE) >> heard" $s; done
        echo >> ready; while :; do sleep 600 & wait; done'
    sh -c "$LISTEN" child &
    muster exec $MUSTER_JOB --task $MUSTER_TASK -- sh -c "$LISTEN" step &
    exec sh -c "$LISTEN" main"#;

fn heard(terminal: &Terminal, count: usize) -> Vec<String> {
    let mut lines = terminal.until_lines("heard", count);
    lines.sort();
    lines
}

#[test]
fn a_signal_reaches_those_that_it_is_for_and_no_others() {
    let cluster = Cluster::with_node("--cpus 2");
    let job = cluster.submit("--grace 1s", LISTENERS);
    cluster.until_lines("ready", 3);
    job.muster("signal --to main").arg("USR1").succeeds();
    cluster.until_lines("heard", 1);
    job.muster("signal --to steps").arg("SIGUSR2").succeeds();
    cluster.until_lines("heard", 2);
    job.muster("signal").arg("urg").succeeds();
    assert_eq!(heard(&cluster, 5), ["child URG", "main URG", "main USR1", "step URG", "step USR2"]);
    assert_eq!(job.state(), State::Running);
}

/// The step leaves an orphan to its shepherd once the first signals have gone out, which is also how the
/// runner sees a step that starts at that moment.
#[test]
fn a_process_that_a_step_gains_during_a_cancel_is_asked_to_stop() {
    let cluster = Cluster::with_node("");
    let step =
        r#"trap 'trap - TERM; sleep 600 & exit' TERM; echo >> ready; while :; do sleep 600 & wait; done"#;
    let job = cluster.submit("--grace 1h", "exec sleep 600");
    let _caller = job.muster("exec --wait").script(step).spawn();
    cluster.until_lines("ready", 1);
    job.cancel();
    job.ends(State::Cancelled);
}

#[test]
fn only_the_chosen_tasks_are_signalled() {
    let cluster = Cluster::with_node("--cpus 3");
    let gate = cluster.gate();
    let job = cluster.submit("--array 1-3", &format!("echo >> ready; exec {gate}"));
    cluster.until_lines("ready", 3);
    job.muster("signal --task 2").arg("KILL").succeeds();
    until("one has died", || job.detail().summary.tasks.failed == 1);
    job.muster("signal --task 2").arg("KILL").fails(1, "is running");
    gate.open();
    assert_eq!(job.ends(State::Failed).task_states(), [State::Succeeded, State::Failed, State::Succeeded]);
}

#[test]
fn a_warning_has_its_own_signal_and_goes_to_the_steps_alone() {
    let cluster = Cluster::with_node("");
    let job = cluster.submit("--time 1h --warn 2m --warn-signal USR2 --warn-to steps --grace 1s", LISTENERS);
    cluster.until_lines("ready", 3);
    // That makes the warning overdue, so it comes once the task has had time to prepare.
    job.muster("change --time 1m").succeeds();
    assert_eq!(heard(&cluster, 1), ["step USR2 time_warning"]);
    assert_eq!(job.state(), State::Running);
}

#[test]
fn an_evicted_task_is_warned_before_it_is_asked_to_stop() {
    let (cluster, [ada, bob]) = Cluster::shared("--cpus 1");
    cluster.muster("user set ada --guarantee cpus=1").succeeds();
    let script = r#"[ $MUSTER_ATTEMPT = 1 ] || exit 0; sleep 600 & child=$!
        trap 'kill -0 $child && cat $MUSTER_REASON_FILE >> heard; exit 255' USR2; echo >> ready; wait"#;
    let victim = bob.submit("--warn-signal USR2 --warn-to main --grace 4s", script);
    bob.until_lines("ready", 1);
    assert_eq!(ada.submit("", "cat heard").succeeds().logs(), "evicted\n");
    assert_eq!(victim.succeeds().attempt_states(), [AttemptState::Evicted, AttemptState::Succeeded]);
}
