//! A gang's output, by rank and across attempts.

use super::*;

/// It has two members and fails, and then three, the last of which has had no first attempt.
fn growing_gang(cluster: &mut Cluster, start: impl FnOnce(&Cluster, &str)) {
    let gate = cluster.gate();
    let script = format!(
        "echo $MUSTER_GROUP $MUSTER_ATTEMPT; muster barrier; echo >> started; {gate}; [ $MUSTER_SIZE = 3 ]"
    );
    let job = format!(
        "kind = 'gang'\nrestarts = 1
        groups.worker = {{ count = 2, min_count = 1, command = '{script}' }}
        groups.server.command = '{script}'"
    );
    start(cluster, &job);
    cluster.until_lines("started", 2);
    cluster.add_node("b", "--cpus 3");
    gate.open();
}

#[test]
fn logs_show_one_attempt_with_the_ranks_that_it_had() {
    let mut cluster = Cluster::with_node("--cpus 2");
    growing_gang(&mut cluster, |cluster, job| drop(cluster.submit_file(job)));
    let job = cluster.job(1);
    assert_eq!(job.succeeds().logs(), "worker 2\nworker 2\nserver 2\n");
    let logs = |flags| job.muster(&format!("logs --ranks {flags}")).succeeds();
    assert_eq!(logs(""), "[0] worker 2\n[1] worker 2\n[2] server 2\n");
    assert_eq!(logs("--attempt 1"), "[0] worker 1\n[1] server 1\n");
    assert_eq!(logs("--group server"), "[2] server 2\n");
    job.muster("logs --ranks --group none").fails(1, "has no group");
    cluster.submit("", "true").muster("logs --ranks").fails(2, "is not a gang");
}

#[test]
fn run_shows_every_attempt_of_every_member() {
    for (flags, mut expected) in [
        ("", vec!["worker 1", "worker 2", "worker 2", "server 1", "server 2"]),
        ("--ranks", vec!["[0] worker 1", "[1] server 1", "[0] worker 2", "[1] worker 2", "[2] server 2"]),
    ] {
        let (mut cluster, mut run) = (Cluster::with_node("--cpus 2"), None);
        growing_gang(&mut cluster, |cluster, job| {
            run = Some(cluster.muster("run -").words(flags).input(job).spawn())
        });
        let output = run.unwrap().exits(0);
        let text = output.text();
        let mut lines = Vec::from_iter(text.lines());
        [&mut lines, &mut expected].into_iter().for_each(|lines| lines.sort());
        assert_eq!(lines, expected);
        assert_contains(&output.stderr, "restarted after rank");
    }
}

#[test]
fn followed_with_ranks_all_members_are_seen_while_they_run() {
    let cluster = two_nodes();
    let gate = cluster.gate();
    let job = cluster.submit("--gang --count 4", &format!("echo running; {gate}; printf unended"));
    let follower = job.muster("logs --ranks --follow").spawn();
    (0..4).for_each(|rank| follower.until_it_says(&format!("[{rank}] running\n")));
    gate.open();
    assert_contains(&follower.exits(0).text(), "[3] unended\n");
}
