//! Gangs through the loss of a leader, an agent or a node.

use super::*;

/// Does `harm` while rank 0 waits at a barrier's second round and rank 1 has yet to come.
fn a_gang_rides_through(mut cluster: Cluster, harm: impl Fn(&mut Cluster)) {
    ["a", "b"].iter().for_each(|name| cluster.add_node(name, "--cpus 1"));
    let gate = cluster.gate();
    let script = format!(
        "set -e; muster register > before-$MUSTER_RANK; muster kv put key value; muster barrier
        if [ $MUSTER_RANK = 0 ]; then {ARRIVE}; else {gate}; echo late >> order; fi
        muster barrier; echo passed >> order; muster barrier --round 3
        muster register | cmp - before-$MUSTER_RANK; muster kv get key"
    );
    let job = cluster.submit("--gang --count 2", &script);
    cluster.until_lines("arrived", 1);
    harm(&mut cluster);
    gate.open();
    assert_eq!(job.succeeds().logs(), "valuevalue");
    assert_eq!(cluster.lines("order"), ["late", "passed", "passed"]);
}

#[test]
fn barriers_values_and_the_table_survive_the_leaders_death() {
    a_gang_rides_through(Cluster::of_three(), |cluster| {
        let leader = cluster.leader();
        cluster.servers[leader].kill();
    });
}

#[test]
fn they_survive_a_restart_of_every_agent() {
    a_gang_rides_through(Cluster::without_nodes(""), |cluster| {
        ["a", "b"].iter().for_each(|name| cluster.agent(name).crash_and_restart());
    });
}

#[test]
fn they_survive_a_restart_of_the_only_server_and_an_agent_at_once() {
    a_gang_rides_through(Cluster::without_nodes(""), |cluster| {
        cluster.server().kill();
        cluster.agent("a").stop();
        cluster.agent("a").start();
        cluster.server().start();
    });
}

/// Rank 0 tells the others in each round whether to go on. They use the client of the example.
#[test]
fn no_round_is_skipped_or_doubled_while_leaders_and_agents_die_under_a_busy_gang() {
    let mut cluster = Cluster::of_three();
    ["a", "b"].iter().for_each(|name| cluster.add_node(name, "--cpus 2"));
    cluster.write("gang.py", include_str!("../../../examples/parameter-server/gang.py"));
    let program = "import gang, itertools, os
member = gang.Gang()
for round in itertools.count():
    with open('rounds', 'a') as rounds:
        rounds.write(f'{round}\\n')
    if os.environ['RANK'] == '0':
        member.put(str(round), 'stop' if os.path.exists('stop') else 'go')
    member.barrier('step')
    if member.get(str(round)) == 'stop':
        break";
    cluster.write("busy.py", program);
    let job = cluster.submit("--gang --count 4", "python3 busy.py");
    let until_progress =
        |cluster: &Cluster| cluster.until_lines("rounds", cluster.lines("rounds").len() + 20);
    for name in ["a", "b", "a"] {
        until_progress(&cluster);
        cluster.agent(name).crash_and_restart();
        until_progress(&cluster);
        let leader = cluster.leader();
        cluster.servers[leader].crash_and_restart();
    }
    cluster.write("stop", "");
    job.succeeds();
    let rounds = cluster.lines("rounds");
    assert!(rounds.len().is_multiple_of(4));
    assert!(rounds.iter().enumerate().all(|(line, round)| *round == (line / 4).to_string()), "{rounds:?}");
}

#[test]
fn a_waiter_whose_round_was_passed_while_its_agent_was_dead_is_released() {
    let mut cluster = cluster_of("", &["a", "b"], 1);
    let gate = cluster.gate();
    let script = format!(
        "if [ $MUSTER_NODE = a ]; then {ARRIVE}; else {gate}; fi; muster barrier --round 1 && echo >> passed"
    );
    let job = cluster.submit("--gang --count 2", &script);
    cluster.until_lines("arrived", 1);
    cluster.agent("a").kill();
    gate.open();
    cluster.until_lines("passed", 1);
    cluster.agent("a").start();
    job.succeeds();
}

#[test]
fn a_gang_starts_though_an_agent_is_restarted_before_all_are_ready() {
    let mut cluster = two_nodes();
    cluster.agent("b").signal(Signal::STOP);
    let job = cluster.submit("--gang --count 2 --per-node 1", "muster barrier");
    until("the gang is placed", || gang_of(&job).attempt == 1);
    cluster.submit("--requires node=a", "true").succeeds();
    cluster.agent("a").crash_and_restart();
    cluster.agent("b").signal(Signal::CONT);
    assert_eq!(gang_of(job.succeeds()).attempt, 1);
}

#[test]
fn a_wait_times_out_while_there_is_no_leader() {
    let mut cluster = two_nodes();
    let gate = cluster.gate();
    let script = format!("echo >> started; {gate}; muster barrier --timeout 10ms 2> error; echo >> over");
    cluster.submit("--gang", &script);
    cluster.until_lines("started", 1);
    cluster.server().kill();
    gate.open();
    cluster.until_lines("over", 1);
    assert_contains(&cluster.lines("error").concat(), "no answer from the cluster's leader");
}

/// The stranded member is still waiting when its node returns, by when its gang has moved on.
#[test]
fn a_lost_node_is_named_to_the_waiters_and_its_member_counts_for_nothing_later() {
    let mut cluster = cluster_of("--node-timeout 3s", &["a", "b"], 1);
    let gate = cluster.gate();
    let script = format!(
        "case $MUSTER_ATTEMPT$MUSTER_NODE in
        1a) {ARRIVE}; muster barrier 2> told;;
        1b) trap '' TERM; echo $$ > stranded; {gate}; muster barrier 2> refused;;
        2a) muster barrier --timeout 0s; echo >> again; muster barrier; echo >> passed;;
        *) until [ -s refused ]; do sleep 0.1; done; [ ! -e passed ] && muster barrier;;
        esac"
    );
    let job = cluster.submit("--gang --count 2 --restarts 1", &script);
    let [stranded] = cluster.until_pids("stranded");
    cluster.until_lines("arrived", 1);
    cluster.agent("b").signal(Signal::STOP);
    cluster.add_node("c", "--cpus 1");
    cluster.until_lines("again", 1);
    assert_contains(&cluster.lines("told").concat(), "rank 1 (main, on node b) was lost: node b was silent");
    gate.open();
    cluster.agent("b").signal(Signal::CONT);
    stranded.until_dead();
    assert_contains(&cluster.lines("refused").concat(), &format!("attempt 1 of job {job} is over"));
    assert_eq!(gang_of(job.succeeds()).cause.unwrap().failure.attempt.state, AttemptState::Lost);
}

#[test]
fn a_dead_node_is_the_cause_though_its_peers_fail_before_it_is_declared_lost() {
    let mut cluster = cluster_of("--node-timeout 3s", &["a", "b"], 1);
    let gate = cluster.gate();
    let job = cluster.submit("--gang --count 2", &format!("echo >> started; {gate}; exit 1"));
    cluster.until_lines("started", 2);
    kill_node(&mut cluster, "b");
    gate.open();
    job.muster("wait").fails(1, "node b was silent");
}
