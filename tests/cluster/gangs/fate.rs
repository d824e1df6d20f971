//! One member's end decides for all: failures, restarts, elastic sizes and `ends_with`.

use super::*;

/// Rank 1 is killed. Ranks 0 and 2 wait for it, and rank 3 is busy and ignores the signal.
#[test]
fn when_a_rank_dies_its_waiting_peers_are_told_which_and_all_are_stopped() {
    let cluster = two_nodes();
    let script = format!(
        "case $MUSTER_RANK in
        0) {ARRIVE}; muster barrier;;
        1) echo last words >&2; echo $$ > victim; exec sleep 600;;
        2) muster kv get never;;
        3) trap '' TERM; echo $$ > deaf;;
        esac; echo heard; sleep 600"
    );
    let job = cluster.submit("--gang --count 4 --grace 1s", &script);
    let [[victim], [deaf]] = ["victim", "deaf"].map(|file| cluster.until_pids(file));
    cluster.until_lines("arrived", 1);
    victim.signal(Signal::KILL);
    job.muster("wait").fails(1, "rank 1 exited with status 137");
    assert!(!deaf.is_alive());
    assert_eq!(job.muster("logs --task 0").succeeds(), "heard\n");
    assert_contains(
        &stderr_of(&job),
        "barrier \"default\" failed: rank 1 (main, on node a) exited with status 137",
    );
    assert_eq!(job.task_states(), [State::Cancelled, State::Failed, State::Cancelled, State::Cancelled]);
    let cause = gang_of(&job).cause.unwrap();
    assert_eq!((cause.rank, &*cause.failure.stderr_tail), (1, "last words\n"));
}

#[test]
fn the_first_cause_is_shown_and_not_the_failures_that_follow_from_it() {
    let cluster = two_nodes();
    let job =
        cluster.submit("--gang --count 4", "muster barrier; [ $MUSTER_RANK != 2 ] || exit 3; muster barrier");
    let page = job.ends(State::Failed).muster("job").succeeds();
    assert_contains(&page, "task main/2 failed with exit code 3 on b");
    assert_contains(&page, "ranks 2, 3: main on b");
    assert_eq!(gang_of(&job).cause.unwrap().rank, 2);
}

#[test]
fn a_restart_is_a_new_attempt_away_from_the_bad_node_with_nothing_left_of_the_old() {
    let cluster = cluster_of("", &["a", "b", "c"], 1);
    let script = "muster kv put attempt $MUSTER_ATTEMPT && muster barrier --round 1 || exit
        if [ $MUSTER_ATTEMPT = 1 ]; then [ $MUSTER_RANK = 0 ] || exit 3; sleep 600; fi
        MUSTER_ATTEMPT=1 muster barrier; muster barrier --round 2 && echo $TORCHELASTIC_RESTART_COUNT";
    let job = cluster.submit("--gang --count 2 --restarts 2", script);
    assert_eq!(job.succeeds().logs(), "1\n1\n");
    assert_contains(&stderr_of(&job), "this request is of attempt 1, and the gang is in attempt 2");
    let gang = gang_of(&job);
    let bad = gang.cause.unwrap().failure.attempt.node;
    assert_eq!((gang.attempt, gang.restarts), (2, 1));
    assert!(gang.members.iter().all(|member| member.node != bad));
    let page = job.muster("job").succeeds();
    assert_contains(&page, "2, with 2 members; 1 of 2 restarts used");
    assert_contains(&page, "what brought attempt 1 down:\ntask main/1 failed with exit code 3");
}

#[test]
fn a_gang_fails_once_its_restarts_are_spent_and_can_be_retried() {
    let cluster = two_nodes();
    let job = cluster.submit("--gang --count 3 --restarts 1", "muster barrier && [ $MUSTER_ATTEMPT = 4 ]");
    assert_eq!(gang_of(job.ends(State::Failed)).attempt, 2);
    job.muster("retry").succeeds();
    assert_eq!(gang_of(job.succeeds()).attempt, 4);
}

#[test]
fn an_elastic_gang_starts_and_restarts_with_as_many_as_fit() {
    let mut cluster = cluster_of("--node-timeout 3s", &["a", "b"], 2);
    let script =
        "echo $MUSTER_RANK/$MUSTER_SIZE; muster barrier; echo >> started; [ $MUSTER_SIZE = 2 ] || sleep 600";
    let job = cluster.submit("--gang --count 6 --min-count 2 --restarts 1", script);
    cluster.until_lines("started", 4);
    kill_node(&mut cluster, "b");
    assert_eq!(job.succeeds().logs(), "0/2\n1/2\n");
    assert_eq!(
        job.task_states(),
        [[State::Succeeded; 2], [State::Cancelled; 2], [State::Cancelled; 2]].concat()
    );
}

#[test]
fn servers_hear_of_the_last_barrier_and_are_then_stopped_when_the_workers_end() {
    let job = "kind = 'gang'
        ends_with = 'worker'
        [groups.server]
        count = 2
        command = 'muster barrier last && echo released && sleep 600'
        [groups.worker]
        count = 2
        command = 'exec muster barrier last'";
    let cluster = two_nodes();
    let job = cluster.submit_file(job);
    assert_eq!(job.succeeds().logs(), "released\nreleased\n");
    assert_eq!(job.task_states(), [[State::Cancelled; 2], [State::Succeeded; 2]].concat());
}

#[test]
fn a_member_that_cannot_start_brings_the_rest_down() {
    let cluster = two_nodes();
    let job = cluster
        .submit_file("kind = 'gang'\ngroups.good.command = 'sleep 600'\ngroups.bad.command = ['nonesuch']");
    job.muster("wait").fails(1, "rank 1 exited with status 127");
}

#[test]
fn a_cancelled_gang_can_still_meet_to_save_its_work() {
    let cluster = two_nodes();
    let script =
        "trap 'muster barrier saved && echo saved; exit' TERM; echo >> started; while :; do sleep 0.1; done";
    let job = cluster.submit("--gang --count 2 --per-node 1 --grace 1m", script);
    cluster.until_lines("started", 2);
    job.cancel();
    assert_eq!(job.ends(State::Cancelled).logs(), "saved\nsaved\n");
}
