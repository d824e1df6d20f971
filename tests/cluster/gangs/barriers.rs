//! Barriers: reuse, roles, repeats, time-outs and misuse.

use super::*;

#[test]
fn nobody_passes_a_round_until_all_have_arrived_at_it() {
    let cluster = two_nodes();
    let job = cluster.submit(
        "--gang --count 4",
        "for round in 1 2 3 4 5; do echo $round >> rounds; muster barrier || exit; done",
    );
    job.succeeds();
    let rounds = cluster.lines("rounds");
    assert!(rounds.len() == 20 && rounds.is_sorted(), "{rounds:?}");
}

#[test]
fn a_roles_barrier_waits_for_its_members_only() {
    let job = "kind = 'gang'
        [groups.worker]
        count = 3
        command = 'muster barrier step --role worker && muster kv put done yes && muster barrier step'
        [groups.server]
        command = 'muster kv get done && muster barrier step'";
    assert_eq!(two_nodes().submit_file(job).succeeds().logs(), "yes");
}

#[test]
fn a_repeated_request_counts_once_and_leaks_into_no_later_round() {
    let cluster = two_nodes();
    let script = "if [ $MUSTER_RANK = 0 ]; then
            for try in 1 2 3; do muster barrier --timeout 0s && echo early; done
            muster kv put tried ''; muster kv get passed
            muster barrier --timeout 0s && echo late repeat
            muster barrier --round 1 && echo named repeat
            muster kv put repeated ''; muster kv get probed
        else
            muster kv get tried; muster barrier; muster kv put passed ''; muster kv get repeated
            muster barrier --timeout 0s && echo leaked; muster kv put probed ''
        fi";
    let job = cluster.submit("--gang --count 2 --per-node 1", script);
    assert_eq!(job.succeeds().logs(), "late repeat\nnamed repeat\n");
}

/// Rank 2 waits on another node, with a neighbour that does not come.
#[test]
fn a_time_out_lists_who_is_missing() {
    let cluster = two_nodes();
    let script = "case $MUSTER_RANK in
        0) muster kv get there; muster barrier load --timeout 100ms; echo status $?; muster kv put told '';;
        2) muster barrier load --timeout 0s 2> /dev/null; muster kv put there '';;
        esac; muster kv get told";
    let job = cluster.submit("--gang --count 4", script);
    assert_eq!(job.succeeds().logs(), "status 1\n");
    assert_contains(&stderr_of(&job), "barrier \"load\" timed out; missing: ranks 1, 3 (on nodes a, b)");
}

#[test]
fn a_member_that_exits_well_fails_those_who_wait_for_it_and_those_who_come_later() {
    let cluster = two_nodes();
    let gate = cluster.gate();
    let script = format!(
        "[ $MUSTER_RANK != 3 ] || exec {gate}; {ARRIVE}
        muster barrier; muster barrier later; muster register; muster kv put $MUSTER_RANK ''
        for rank in 0 1 2; do muster kv get $rank; done"
    );
    let job = cluster.submit("--gang --count 4", &script);
    cluster.until_lines("arrived", 3);
    gate.open();
    let errors = stderr_of(job.succeeds());
    assert_eq!(
        errors.matches("failed: rank 3 (main, on node b) ended without arriving").count(),
        9,
        "{errors}"
    );
}

#[test]
fn misuse_gets_a_clear_error_and_harms_nobody() {
    let cluster = two_nodes();
    cluster.muster("barrier").fails(2, "this process is in no job");
    for command in ["barrier", "register", "kv get key"] {
        cluster
            .muster(&format!("run -- muster {command}"))
            .fails(2, "only for the members of a running gang");
    }
    let cases = [
        ("muster barrier --role wroker", "there is no role \"wroker\": this gang has server, worker"),
        ("muster barrier --role server", "rank 0 does not hold the role server"),
        ("muster barrier --round 2", "is in round 1, not yet in 2"),
        ("muster barrier \"\"", "name cannot be empty"),
        ("muster barrier $(printf %0300d 1)", "name may have 256 bytes at most"),
        ("head -c 70000 /dev/zero | muster kv put big", "a value may have 64"),
    ];
    let script = String::from_iter(cases.map(|(command, _)| format!("{command}; echo $?; ")));
    let job = cluster.submit_file(&format!(
        "kind = 'gang'\ngroups.worker.command = '{script} muster barrier'\ngroups.server.command = 'muster barrier'"
    ));
    assert_eq!(job.succeeds().logs(), "2\n".repeat(cases.len()));
    let errors = stderr_of(&job);
    cases.iter().for_each(|(_, cause)| assert_contains(&errors, cause));
}
