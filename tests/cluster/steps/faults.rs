//! A step carries on through the loss of whatever lies between it and its caller.

use super::standing;
use crate::harness::*;

const LINES: usize = 400_000;

/// Echoes its input, but waits at the gate halfway through.
fn echo_with_pause(gate: impl std::fmt::Display) -> String {
    format!("dd bs=1000 count=1000 iflag=fullblock status=none; echo >> halfway; {gate}; cat; exit 3")
}

fn numbers() -> String {
    (0..LINES).map(|number| format!("{number}\n")).collect()
}

#[test]
fn no_byte_is_lost_or_repeated_when_the_leader_dies_and_the_agent_restarts() {
    let mut cluster = Cluster::of_three_with_node();
    let (job, gate) = (standing(&cluster, ""), cluster.gate());
    let step = job.muster("exec").script(&echo_with_pause(&gate)).input(numbers()).spawn();
    cluster.until_lines("halfway", 1);
    let leader = cluster.leader();
    cluster.servers[leader].kill();
    gate.open();
    cluster.agent("a").crash_and_restart();
    assert!(step.exits(3).text() == numbers());
    assert_eq!(cluster.lines("halfway").len(), 1);
}

#[test]
fn a_step_leaves_a_frozen_leader_behind_and_is_not_ended_by_its_waking() {
    let mut cluster = Cluster::of_three_with_node();
    let (job, first, second) = (standing(&cluster, ""), cluster.gate(), cluster.gate());
    let step =
        job.muster("exec").script(&format!("echo one; {first}; echo two; {second}; echo three")).spawn();
    step.until_it_says("one\n");
    let leader = cluster.leader();
    cluster.servers[leader].signal(Signal::STOP);
    first.open();
    step.until_it_says("two\n");
    cluster.servers[leader].signal(Signal::CONT);
    job.muster("exec").script("sleep 3").succeeds();
    second.open();
    assert_eq!(step.exits(0).text(), "one\ntwo\nthree\n");
}

#[test]
fn a_step_that_a_job_started_outlasts_its_callers_agent_and_a_time_with_no_server() {
    let mut cluster = Cluster::with_node("--cpus 1");
    let (far, gate) = (standing(&cluster, ""), cluster.gate());
    cluster.add_node("b", "--cpus 1");
    cluster.write("numbers", numbers());
    let script =
        format!("muster exec {far} -- sh -c '{}' < numbers > echoed; echo $?", echo_with_pause(&gate));
    let caller = cluster.submit("", &script);
    cluster.until_lines("halfway", 1);
    cluster.agent("b").kill();
    // Longer than a caller has that was seen to hang up, and measured by a step on the same node.
    far.muster("exec").script("sleep 3").succeeds();
    cluster.server().kill();
    gate.open();
    cluster.agent("b").start();
    cluster.server().start();
    assert_eq!(caller.succeeds().logs(), "3\n");
    assert!(std::fs::read_to_string(cluster.path("echoed")).unwrap() == numbers());
}

#[test]
fn a_step_goes_through_a_relay_and_outlasts_it() {
    let mut cluster = Cluster::with_node("");
    let relay = cluster.add_server("--no-vote");
    let (job, gate) = (standing(&cluster, ""), cluster.gate());
    let address = [cluster.servers[relay].address.clone()];
    until("a step dials only the non-voter", || {
        cluster.dialled_by(&format!("exec {job} -- true")) == address
    });

    let doomed = job.muster("exec").script("echo $$ >> pids; exec sleep 600").spawn();
    let [pid] = cluster.until_pids("pids");
    drop(doomed);
    pid.until_dead();

    let step = job.muster("exec").script(&echo_with_pause(&gate)).input(numbers()).spawn();
    cluster.until_lines("halfway", 1);
    cluster.servers[relay].kill();
    gate.open();
    assert!(step.exits(3).text() == numbers());
}

#[test]
fn a_caller_hears_that_its_steps_node_is_lost() {
    let mut cluster = Cluster::without_nodes("--node-timeout 3s");
    cluster.add_node("a", "");
    let job = standing(&cluster, "");
    let step = job.muster("exec").script("echo begun; sleep 600").spawn();
    step.until_it_says("begun");
    cluster.agent("a").kill();
    assert_contains(&step.exits(1).stderr, "was lost: node a");
}

#[test]
fn an_allocation_that_nobody_comes_for_is_released() {
    let mut cluster = Cluster::without_nodes("--node-timeout 6s");
    cluster.add_node("a", "");
    let job = cluster.submit_file("groups.main = { bare = 'attended', rerun = false }");
    assert_contains(&job.ends(State::Failed).only_attempt().message.unwrap(), "never came");
}
