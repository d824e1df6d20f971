//! Dependencies between groups, task by task, and between jobs.

use crate::harness::*;

#[test]
fn a_group_starts_only_after_every_task_of_the_one_it_follows() {
    let cluster = Cluster::with_node("--cpus 4");
    let gate = cluster.gate();
    let job = cluster.submit_file(&format!(
        r#"
        groups.sum = {{ after = ["parts"], command = "wc -l < parts" }}
        groups.parts = {{ count = 3, command = "[ $MUSTER_TASK != 0 ] || {gate}; echo >> parts" }}
        "#
    ));
    until("two parts have succeeded", || job.detail().summary.tasks.succeeded == 2);
    assert_eq!(job.task_states()[0], State::Pending);
    gate.open();
    assert_eq!(job.succeeds().logs(), "3\n");
}

#[test]
fn a_paired_task_waits_only_for_the_task_of_its_own_index() {
    let cluster = Cluster::with_node("--cpus 4");
    let gate = cluster.gate();
    let job = cluster.submit_file(&format!(
        r#"
        groups.first = {{ count = 2, command = "[ $MUSTER_TASK != 0 ] || {gate}" }}
        groups.second = {{ count = 2, after_each = ["first"], command = "echo $MUSTER_TASK >> order" }}
        "#
    ));
    assert_eq!(cluster.until_lines("order", 1), ["1"]);
    gate.open();
    job.succeeds();
    assert_eq!(cluster.lines("order"), ["1", "0"]);
}

#[test]
fn a_job_waits_for_the_job_it_follows_and_says_so() {
    let cluster = Cluster::with_node("--cpus 2");
    let gate = cluster.gate();
    let first = cluster.submit("", &format!("{gate}; echo made > result"));
    let second = cluster.submit(&format!("--after {first}"), "cat result");
    assert_eq!(second.detail().summary.reason, Some(format!("it waits for job {first}")));
    gate.open();
    assert_eq!(second.succeeds().logs(), "made\n");
    cluster.submit(&format!("--after {first}"), "true").succeeds();
}

#[test]
fn a_failure_cancels_what_depends_on_it_with_the_reason_and_retry_revives_it() {
    use State::{Cancelled, Failed, Succeeded};
    let cluster = Cluster::with_node("");
    let job = cluster.submit_file(
        r#"
        groups.fetch = { count = 2, command = "[ $MUSTER_TASK = 0 -o -e mended ]" }
        groups.parse = { count = 2, after_each = ["fetch"], command = "true" }
        groups.report = { after = ["parse"], command = "true" }
        "#,
    );
    assert_eq!(job.ends(Failed).task_states(), [Succeeded, Failed, Succeeded, Cancelled, Cancelled]);
    for task in &job.tasks()[3..] {
        assert_contains(task.reason.as_ref().unwrap(), "group fetch, which failed");
        assert_eq!(task.attempts, []);
    }
    cluster.write("mended", "");
    job.muster("retry").succeeds();
    assert_eq!(job.succeeds().task_states(), [Succeeded; 5]);
}

#[test]
fn a_failed_job_cancels_the_chain_of_jobs_after_it_with_the_reason() {
    let cluster = Cluster::with_node("");
    let gate = cluster.gate();
    let first = cluster.submit("", &format!("{gate}; false"));
    let second = cluster.submit(&format!("--after {first}"), "true");
    let third = cluster.submit(&format!("--after {second}"), "true");
    gate.open();
    for (job, cause) in [(&second, &first), (&third, &second)] {
        let reason = job.ends(State::Cancelled).detail().summary.reason;
        assert_eq!(reason, Some(format!("it depends on job {cause}, which did not succeed")));
        assert_eq!(job.attempts(), []);
    }
}
