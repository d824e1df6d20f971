//! Requeueing tasks, and cancelling some of them.

use crate::harness::{
    AttemptState::{Cancelled, Requeued, Succeeded},
    *,
};

#[test]
fn a_task_that_requeues_itself_hears_so_and_runs_again_whatever_its_status() {
    let cluster = Cluster::with_node("--cpus 2");
    let script = r#"case $MUSTER_TASK.$MUSTER_ATTEMPT in
        1.[123]) trap : TERM; muster requeue $MUSTER_JOB --task 1 && echo >> heard;;&
        1.1) exit 255;;
        1.3) trap 'cat $MUSTER_REASON_FILE >> reasons; exit' TERM; sleep 600 & wait;;
        esac"#;
    let job = cluster.job_from(cluster.muster("submit --count 2 -- bash -c").arg(script));
    let follower = cluster.submit(&format!("--after {job}"), "true");
    assert_eq!(job.succeeds().attempt_states(), [Succeeded, Requeued, Requeued, Requeued, Succeeded]);
    assert_eq!((cluster.lines("heard").len(), cluster.lines("reasons")), (3, vec!["requeued".into()]));
    follower.succeeds();
    job.muster("requeue").fails(1, "has finished");
    cluster.submit("--no-rerun", "sleep 600").muster("requeue").fails(1, "rerun = false");
}

#[test]
fn a_requeued_gang_starts_again_as_one_and_shows_no_task_as_finished() {
    let mut cluster = Cluster::with_node("--cpus 1");
    cluster.add_node("b", "--cpus 1");
    let gate = cluster.gate();
    let script = format!(
        "[ $MUSTER_ATTEMPT = 1 ] || exit 0; [ $MUSTER_RANK = 0 ] || trap '' TERM; echo >> ready; {gate}"
    );
    let job = cluster.submit("--gang --count 2 --grace 10m", &script);
    cluster.until_lines("ready", 2);
    job.muster("requeue").succeeds();
    job.until_running(1);
    assert_eq!((job.state(), job.task_states()), (State::Running, vec![State::Pending, State::Running]));
    gate.open();
    assert_eq!(job.succeeds().attempt_states(), [Requeued, Succeeded, Requeued, Succeeded]);
    job.muster("cancel --task 0").succeeds();
}

#[test]
fn single_tasks_are_cancelled_with_what_follows_them_also_while_their_node_is_away() {
    let mut cluster = Cluster::with_node("--cpus 2");
    let gate = cluster.gate();
    let job = cluster.submit_file(&format!(
        "groups.a = {{ command = 'echo >> ready; {gate}', array = '1-5', retries = 3 }}\n\
         groups.b = {{ command = 'true', array = '1-5', after_each = ['a'] }}"
    ));
    cluster.until_lines("ready", 2);
    job.muster("cancel --task 2").fails(2, "several groups");
    job.muster("cancel --group a --task 9").fails(1, "has no task 9");
    cluster.agent("a").kill();
    job.muster("cancel --group a --task 2,4-5").succeeds();
    cluster.agent("a").start();
    until("the running one has stopped", || job.attempt_states().contains(&Cancelled));
    gate.open();
    let fates = [State::Succeeded, State::Cancelled, State::Succeeded, State::Cancelled, State::Cancelled];
    assert_eq!(job.ends(State::Cancelled).task_states(), fates.repeat(2));
    job.muster("retry").succeeds();
    job.succeeds();
}

#[test]
fn a_few_bytes_cannot_cut_a_pipeline_into_millions_of_pieces() {
    let cluster = Cluster::without_nodes("");
    let job = cluster.submit_file(
        "groups.a = { command = 'true', count = 200000 }\n\
         groups.b = { command = 'true', count = 200000, after_each = ['a'] }",
    );
    job.muster("cancel --group a --task 0-119999:2").fails(2, "100000 separate ranges");
    job.muster("cancel --group a --task 0-119999").succeeds();
}
