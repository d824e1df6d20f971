//! What tasks write, and how it is read back.

use std::{collections::BTreeSet, fs};

use crate::harness::*;

#[test]
fn logs_come_in_task_order_from_several_nodes() {
    let mut cluster = Cluster::with_node("--cpus 2");
    cluster.add_node("b", "--cpus 2");
    let gate = cluster.gate();
    let script = format!("echo $MUSTER_TASK begins; echo >> started; {gate}; echo $MUSTER_TASK ends");
    let job = cluster.submit("--count 40", &script);
    cluster.until_lines("started", 4);
    gate.open();
    let expected = String::from_iter((0..40).map(|task| format!("{task} begins\n{task} ends\n")));
    assert_eq!(job.succeeds().logs(), expected);
    assert_eq!(BTreeSet::from_iter(job.attempts().into_iter().map(|attempt| attempt.node)).len(), 2);
}

#[test]
fn logs_select_a_group_a_task_an_attempt_and_a_stream() {
    let cluster = Cluster::with_node("");
    let command = "echo $MUSTER_GROUP$MUSTER_TASK.$MUSTER_ATTEMPT; echo oops >&2; [ $MUSTER_ATTEMPT = 2 ]";
    let group = format!("{{ count = 2, retries = 1, command = '{command}' }}");
    let job = cluster.submit_file(&format!("groups.y = {group}\ngroups.x = {group}"));
    assert_eq!(job.succeeds().logs(), "y0.2\ny1.2\nx0.2\nx1.2\n");
    assert_eq!(job.muster("logs --group x").succeeds(), "x0.2\nx1.2\n");
    assert_eq!(job.muster("logs --task 1 --attempt 1").succeeds(), "y1.1\nx1.1\n");
    assert_eq!(job.muster("logs --group x --task 0 --stderr").succeeds(), "oops\n");
    job.muster("logs --group z").fails(1, "no group \"z\"");
}

#[test]
fn following_shows_output_as_it_is_written_and_ends_with_the_job() {
    let cluster = Cluster::with_node("--cpus 1");
    let gate = cluster.gate();
    let job = cluster.submit("--count 2", &format!("echo before; {gate}; echo after"));
    let follower = job.muster("logs -f").spawn();
    follower.until_it_says("before");
    assert_eq!(job.logs(), "before\n");
    gate.open();
    assert_eq!(follower.exits(0).text(), "before\nafter\n".repeat(2));
}

#[test]
fn megabytes_of_all_256_byte_values_come_back_unchanged() {
    let cluster = Cluster::with_node("");
    let bytes = Vec::from_iter((0..=255).chain([7]).cycle().take(3 << 20));
    cluster.write("bytes", &bytes);
    let job = cluster.submit("", "cat bytes");
    assert!(job.succeeds().muster("logs").exits(0).stdout == bytes);
}

#[test]
fn output_can_go_to_files_or_nowhere() {
    let cluster = Cluster::with_node("");
    let job =
        cluster.submit("--array 5 --stdout out-{job}-{task}-{attempt} --stderr none", "echo a; echo b >&2");
    assert_eq!(job.succeeds().muster("logs --stderr").succeeds(), "");
    assert_eq!(cluster.lines(&format!("out-{job}-5-1")), ["a"]);
}

#[test]
fn output_past_the_cap_keeps_its_head_and_tail_and_says_what_was_dropped() {
    let cluster = Cluster::with_node("--output-limit 64K");
    let logs = cluster.submit("", "seq 100000").succeeds().logs();
    let written: usize = (1..=100_000).map(|number| format!("{number}\n").len()).sum();
    assert!(logs.starts_with("1\n2\n") && logs.ends_with("99999\n100000\n") && logs.len() < 65 << 10);
    assert_contains(&logs, &format!("{} bytes dropped", written - (64 << 10)));
}

#[test]
fn a_flood_of_output_stays_out_of_the_servers_files_and_holds_up_no_other_job() {
    let cluster = Cluster::with_node("--cpus 2 --output-limit 8M");
    let flood = cluster.submit("", "yes flood | head -c 16M; echo >> past-the-cap; exec yes");
    cluster.until_lines("past-the-cap", 1);
    assert_eq!(cluster.submit("", "echo heard").succeeds().logs(), "heard\n");
    flood.cancel();
    assert!(flood.ends(State::Cancelled).logs().starts_with("flood\nflood\n"));
    for file in files_under(cluster.server_data()) {
        let bytes = fs::read(&file).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains("flood\nflood"), "{file:?}");
    }
}

#[test]
fn output_on_a_dead_node_is_reported_missing_and_a_failures_stderr_outlives_it() {
    let mut cluster = Cluster::with_node("");
    let job = cluster.submit("", "echo result; echo last words >&2; false");
    job.ends(State::Failed);
    cluster.agent("a").kill();
    cluster.until_node("a", |node| !node.connected);
    cluster.muster("node remove a").succeeds();
    job.muster("logs").fails(1, "node a");
    assert_eq!(job.detail().failures[0].stderr_tail, "last words\n");
}

#[test]
fn run_shows_every_attempt_of_every_task() {
    let cluster = Cluster::with_node("--cpus 2");
    let run = cluster
        .muster("run --count 2 --retries 1")
        .script("echo $MUSTER_TASK.$MUSTER_ATTEMPT; [ $MUSTER_ATTEMPT = 2 ]");
    assert_eq!(run.succeeds(), "0.1\n0.2\n1.1\n1.2\n");
}

#[test]
fn a_retried_jobs_failures_keep_their_stderr_too() {
    let cluster = Cluster::with_node("--cpus 2");
    let job = cluster.submit("--count 6", "echo attempt $MUSTER_ATTEMPT >&2; exit 1");
    job.ends(State::Failed).muster("retry").succeeds();
    let tails = Vec::from_iter(
        job.ends(State::Failed).detail().failures.into_iter().map(|failure| failure.stderr_tail),
    );
    assert_eq!(tails, ["attempt 2\n"; 5]);
}
