//! Running work makes way for a guarantee, or for a higher priority in a queue that asks for that.

use muster_model::Span;

use crate::harness::{
    AttemptState::{Evicted, Running, Succeeded},
    *,
};

/// A first attempt notes why it got SIGUSR1 and carries on until it is killed. Later ones succeed.
const VICTIM: &str = r#"[ $MUSTER_ATTEMPT = 1 ] || exit 0
    trap 'cat "$MUSTER_REASON_FILE" >> reasons' USR1; echo >> ready; while :; do sleep 600 & wait; done"#;

#[test]
fn a_guarantee_evicts_just_enough_with_the_jobs_signal_and_grace_and_the_victim_runs_again() {
    let (cluster, [ada, bob]) = Cluster::shared("--cpus 2");
    cluster.muster("user set ada --guarantee cpus=1").succeeds();
    let victim = bob.submit("--count 2 --signal USR1 --grace 1s", VICTIM);
    bob.until_lines("ready", 2);
    let entitled = ada.submit("", "cat reasons");
    assert_eq!(entitled.succeeds().logs(), "evicted\n");

    until("the victim has run again", || victim.detail().summary.tasks.succeeded == 1);
    let mut tasks = victim.tasks();
    tasks.sort_by_key(|task| task.attempts.len());
    let states = tasks.iter().map(|task| Vec::from_iter(task.attempts.iter().map(|attempt| attempt.state)));
    assert_eq!(Vec::from_iter(states), [vec![Running], vec![Evicted, Succeeded]]);
    let waited = entitled.only_attempt().started - entitled.detail().summary.submitted;
    assert!(waited > Span::millis(900), "the grace was cut to {waited}");
}

#[test]
fn nothing_is_evicted_beyond_a_guarantee_or_in_vain_or_if_it_cannot_run_again() {
    let (cluster, [ada, bob]) = Cluster::shared("--cpus 3");
    let gate = cluster.gate();
    let [once, again] = ["--cpus 2 --no-rerun", ""].map(|flags| bob.submit(flags, &gate.to_string()));
    once.until_running(1);
    again.until_running(1);
    // The first has no right to evict, and the second would still not fit.
    let unentitled = bob.submit("--priority 9", "true");
    cluster.muster("user set ada --guarantee cpus=3").succeeds();
    let too_wide = ada.submit("--cpus 2", "true");
    for job in [&unentitled, &too_wide] {
        assert_contains(&job.why().reason, "no node has room");
    }
    gate.open();
    for job in [once, again, unentitled, too_wide] {
        assert_eq!(job.succeeds().attempt_states(), [Succeeded]);
    }
}

#[test]
fn the_victim_is_the_one_that_holds_what_is_missing() {
    let (cluster, [ada, bob]) = Cluster::shared("--cpus 4 --resource gpu=1");
    cluster.muster("user set ada --guarantee gpu=1").succeeds();
    let holder = bob.submit("--resource gpu=1 --signal USR1 --grace 0", VICTIM);
    let gate = cluster.gate();
    let bystander = bob.submit("--priority -1", &gate.to_string());
    bob.until_lines("ready", 1);
    bystander.until_running(1);
    assert_eq!(ada.submit("--resource gpu=1", "echo $CUDA_VISIBLE_DEVICES").succeeds().logs(), "0\n");
    assert_eq!(holder.succeeds().attempt_states(), [Evicted, Succeeded]);
    assert_eq!(bystander.attempt_states(), [Running]);
}

#[test]
fn priority_evicts_once_its_queue_asks_for_that_and_only_within_it() {
    let (cluster, [ada, bob]) = Cluster::shared("--cpus 2");
    cluster.muster("queue set urgent --share 0.5").succeeds();
    let gate = cluster.gate();
    let victim = bob.submit("--queue urgent --signal USR1 --grace 0.5s", VICTIM);
    let outsider = bob.submit("--priority -5", &gate.to_string());
    bob.until_lines("ready", 1);
    outsider.until_running(1);
    let urgent = ada.submit("--queue urgent --priority 1", "true");
    assert_contains(&urgent.why().reason, "no node has room");

    cluster.muster("queue set urgent --evict").succeeds();
    urgent.succeeds();
    assert_eq!(victim.succeeds().attempt_states(), [Evicted, Succeeded]);
    assert_eq!(cluster.lines("reasons"), ["evicted"]);
    assert_eq!(outsider.attempt_states(), [Running]);
}

#[test]
fn an_eviction_outlives_the_leader_that_began_it() {
    let mut cluster = Cluster::of_three();
    let [ada, bob] = ["ada", "bob"].map(|name| cluster.add_user(name));
    cluster.add_shared_node("a", "--cpus 1");
    cluster.muster("user set ada --guarantee cpus=1").succeeds();
    let checkpoint = cluster.gate();
    let script = format!(
        r#"echo victim >> order; [ $MUSTER_ATTEMPT = 1 ] || exit 0
        trap 'cat "$MUSTER_REASON_FILE" >> reasons; {checkpoint}; exit 0' TERM; echo >> ready; sleep 600 & wait"#
    );
    let victim = bob.submit("--grace 5m", &script);
    bob.until_lines("ready", 1);
    let entitled = ada.submit("", "echo entitled >> order");
    bob.until_lines("reasons", 1);

    let leader = cluster.leader();
    cluster.servers[leader].kill();
    cluster.until_node("a", |node| node.connected);
    assert_contains(&entitled.why().reason, "being evicted");
    checkpoint.open();
    assert_eq!(victim.succeeds().attempt_states(), [Evicted, Succeeded]);
    assert_eq!(cluster.lines("order"), ["victim", "entitled", "victim"]);
    assert_eq!(cluster.lines("reasons"), ["evicted"]);
}
