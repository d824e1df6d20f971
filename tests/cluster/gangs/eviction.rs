//! A gang makes way for a guarantee.

use super::*;
use crate::harness::AttemptState::{Evicted, Succeeded};

/// Nodes `a` and `b`, of one cpu each, and two users. The first is guaranteed one cpu.
fn contested() -> (Cluster, [Terminal; 2]) {
    let (mut cluster, users) = Cluster::shared("--cpus 1");
    cluster.add_shared_node("b", "--cpus 1");
    cluster.muster("user set ada --guarantee cpus=1").succeeds();
    (cluster, users)
}

fn assert_ran_again_for_free(job: &Job) {
    let gang = gang_of(job.succeeds());
    assert_eq!((gang.attempt, gang.restarts), (2, 0));
    for task in job.tasks() {
        assert_eq!(Vec::from_iter(task.attempts.iter().map(|attempt| attempt.state)), [Evicted, Succeeded]);
    }
}

#[test]
fn all_members_make_way_for_one_task_and_can_meet_to_save_their_work() {
    let (_cluster, [ada, bob]) = contested();
    let script = "[ $MUSTER_ATTEMPT = 1 ] || exec muster barrier saved --round 1
        trap 'muster barrier saved && echo >> saved; exit 0' TERM
        echo >> ready; while :; do sleep 600 & wait; done";
    let gang = bob.submit("--gang --count 2 --grace 1m", script);
    bob.until_lines("ready", 2);
    ada.submit("", "true").succeeds();
    assert_eq!(bob.lines("saved").len(), 2);
    assert_ran_again_for_free(&gang);
}

/// The member on `b` hears of the eviction late, and by then has failed for want of its peer.
#[test]
fn a_member_that_fails_because_its_peer_is_being_evicted_does_not_fail_the_job() {
    let (mut cluster, [ada, bob]) = contested();
    let gate = cluster.gate();
    let script = format!(
        "case $MUSTER_ATTEMPT$MUSTER_NODE in
        1a) trap 'echo >> stopping' TERM; echo >> ready; until [ -e leave ]; do sleep 0.1; done;;
        1b) echo $$ > peer; {gate}; exit 1;;
        esac"
    );
    let gang = bob.submit("--gang --count 2 --grace 1m", &script);
    let [peer] = bob.until_pids("peer");
    bob.until_lines("ready", 1);
    cluster.agent("b").kill();
    let entitled = ada.submit("--requires node=a", "true");
    bob.until_lines("stopping", 1);
    gate.open();
    peer.until_dead();
    cluster.agent("b").start();
    until("its end is recorded", || gang.detail().summary.tasks.running == 1);
    bob.write("leave", "");
    entitled.succeeds();
    assert_ran_again_for_free(&gang);
}
