//! Agents and servers that die while files are on their way.

use super::*;

#[test]
fn the_outputs_of_a_task_that_ended_with_no_agent_are_sent_by_the_next() {
    let mut cluster = Cluster::with_node("");
    let (gate, pids) = (cluster.gate(), cluster.path("pids"));
    cluster.write("in", noise(1, MEDIUM));
    let job = cluster
        .submit("--input in --output out", &format!("echo $$ >> {}; {gate}; cp in out", pids.display()));
    let [task] = cluster.until_pids("pids");
    cluster.agent("a").kill();
    gate.open();
    task.until_dead();
    cluster.agent("a").start();
    assert_copied(&job, 1, MEDIUM);
    assert_eq!(cluster.lines("pids").len(), 1);
    until("the scratch folder is gone", || scratch_folders(&cluster).is_empty());
}

#[test]
fn a_result_waits_for_the_servers_through_a_restart_of_its_agent() {
    let mut cluster = Cluster::with_node("");
    let (gate, pids) = (cluster.gate(), cluster.path("pids"));
    cluster.write("in", noise(1, MEDIUM));
    let job = cluster
        .submit("--input in --output out", &format!("echo $$ >> {}; {gate}; cp in out", pids.display()));
    let [task] = cluster.until_pids("pids");
    cluster.server().kill();
    gate.open();
    task.until_dead();
    cluster.agent("a").stop();
    cluster.agent("a").start();
    cluster.server().start();
    assert_copied(&job, 1, MEDIUM);
    assert_eq!(job.attempt_states(), [AttemptState::Succeeded]);
}

#[test]
fn an_upload_rides_through_the_leaders_death() {
    let mut cluster = Cluster::of_three_with_node();
    let (leader, length) = (cluster.leader(), 4 * LARGE);
    cluster.write("in", noise(1, length));
    let submit = cluster.muster("submit --input in --output out -- cp in out").spawn();
    until("the upload has begun", || !blocks(&cluster.servers[leader].data).is_empty());
    cluster.servers[leader].kill();
    assert_copied(&cluster.job(submit.exits(0).text().trim().parse().unwrap()), 1, length);
}

#[test]
fn a_cancelled_task_leaves_no_folder_and_no_outputs() {
    let cluster = Cluster::with_node("--cpus 1");
    let started = cluster.path("started");
    let job = cluster
        .submit("--count 3 --output out", &format!("touch out; echo >> {}; sleep 600", started.display()));
    cluster.until_lines("started", 1);
    job.cancel();
    job.ends(State::Cancelled).muster("fetch").fails(1, "only 0 of the 3 tasks");
    until("the scratch folders are gone", || scratch_folders(&cluster).is_empty());
}

#[test]
fn an_input_that_every_server_has_lost_fails_its_task_and_not_the_node() {
    let mut cluster = Cluster::without_nodes("");
    let job = copy(&cluster, "", 1, MEDIUM);
    blocks(cluster.server_data()).iter().for_each(|block| fs::write(block, "damaged").unwrap());
    cluster.add_node("a", "");
    job.muster("wait").fails(1, "cannot lay out the task's inputs on node a: no server has the block");
    assert_copied(&copy(&cluster, "", 1, MEDIUM), 1, MEDIUM);
}
