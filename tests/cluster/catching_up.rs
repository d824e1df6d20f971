//! A server that has fallen far behind, or whose files are damaged, gets it all from its peers.

use std::fs;

use serde_json::Value;

use crate::harness::*;

/// Runs a job that leaves attempts and a failure's stderr in the history.
fn make_history(cluster: &Cluster) -> Job {
    let job = cluster.submit("--name memorable --count 3 --retries 1", "echo why >&2; [ $MUSTER_TASK != 1 ]");
    job.ends(State::Failed);
    job
}

fn record_of(job: &Job) -> [Value; 2] {
    ["job", "tasks"].map(|command| job.muster(command).json())
}

/// Writes so much that the servers that are up drop the start of their logs.
fn outgrow_the_log(cluster: &Cluster) {
    let padded = cluster.muster("submit --cpus 64 -- true").args(vec!["x".repeat(100_000); 8]);
    (0..16).for_each(|_| cluster.job_from(padded.clone()).cancel());
}

#[test]
fn a_lagging_follower_and_a_newcomer_get_a_snapshot_with_its_history_and_can_lead() {
    let mut cluster = Cluster::of_three_with_node();
    let [_, laggard, _] = cluster.voters();
    cluster.servers[laggard].kill();
    let job = make_history(&cluster);
    let record = record_of(&job);
    outgrow_the_log(&cluster);
    let jobs = cluster.jobs();

    cluster.servers[laggard].start();
    let newcomer = cluster.add_server("--no-vote");
    for server in [laggard, newcomer] {
        cluster.servers[server].process().until_it_says("catching up from the leader's snapshot");
    }
    assert_eq!(cluster.admin_at(newcomer).get(&format!("/v1/jobs/{job}/tasks")), record[1]);
    cluster.remove_server(newcomer);
    cluster.until_in_step(0..3);
    cluster.servers[laggard].crash_and_restart();
    cluster.elect(laggard);
    assert_eq!((record_of(&job), cluster.jobs()), (record, jobs));
    job.muster("retry").succeeds();
    assert_eq!(job.ends(State::Failed).tasks()[1].attempts.len(), 4);
}

/// Kills a server, does `harm` to its files, and asserts that it says `complaint` and is mended.
fn is_mended_after(harm: impl FnOnce(&Daemon), complaint: &str) {
    let mut cluster = Cluster::of_three_with_node();
    let job = make_history(&cluster);
    let (record, victim) = (record_of(&job), cluster.leader());
    cluster.servers[victim].kill();
    harm(&cluster.servers[victim]);
    cluster.servers[victim].start();
    cluster.servers[victim].process().until_it_says("INFO serving");
    assert_contains(&cluster.servers[victim].log(), complaint);
    assert_eq!(cluster.until_in_step(0..3).may_fail, 1);
    cluster.elect(victim);
    assert_eq!(record_of(&job), record);
}

#[test]
fn damage_in_the_middle_of_the_log_is_named_and_mended_from_a_peer() {
    let zero_a_job = |server: &Daemon| {
        let segment = files_under(&server.data.join("log")).pop().unwrap();
        let mut bytes = fs::read(&segment).unwrap();
        let damage = offset_of("memorable", &bytes);
        bytes[damage..damage + 4].fill(0);
        fs::write(segment, bytes).unwrap();
    };
    is_mended_after(zero_a_job, "is damaged at byte");
}

#[test]
fn a_missing_log_is_named_and_mended_from_a_peer() {
    is_mended_after(|server| fs::remove_dir_all(server.data.join("log")).unwrap(), "the log is missing");
}
