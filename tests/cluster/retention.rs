//! Nothing piles up: old jobs are purged, the log is compacted, and tasks leave no trace on a node.

use std::env;

use crate::harness::*;

#[test]
fn the_servers_disk_levels_off_and_no_job_runs_again_after_compaction_purges_and_restarts() {
    const JOBS_PER_ROUND: usize = 24;
    const ROUNDS: usize = 3;
    let padding = vec!["x".repeat(100_000); 5];
    let mut cluster = Cluster::without_nodes("--keep-jobs 2");
    cluster.add_node("a", "");
    let mut sizes = Vec::new();
    for number in 0..ROUNDS * JOBS_PER_ROUND {
        cluster.muster("submit --wait").script(&format!("echo {number} >> runs")).args(&padding).succeeds();
        sizes.push(bytes_under(cluster.server_data()));
        if number % JOBS_PER_ROUND == JOBS_PER_ROUND - 1 {
            cluster.server().crash_and_restart();
            cluster.agent("a").crash_and_restart();
        }
    }
    cluster.submit("", "true").succeeds();
    cluster.assert_each_ran_once("runs", ROUNDS * JOBS_PER_ROUND);
    // Without compaction and purging, each round would add its jobs twice over.
    let peaks = Vec::from_iter(sizes.chunks(JOBS_PER_ROUND).map(|round| *round.iter().max().unwrap()));
    let round_bytes = (JOBS_PER_ROUND * padding.concat().len()) as u64;
    assert!(peaks[ROUNDS - 1] < peaks[ROUNDS - 2] + round_bytes / 2, "{peaks:?}");
}

#[test]
fn a_job_past_its_retention_is_purged_with_its_output_and_its_id_is_not_reused() {
    let mut cluster = Cluster::without_nodes("--keep-for 1s --node-timeout 3s");
    cluster.add_node("a", "");
    let output = cluster.agent("a").data.join("output");
    let gate = cluster.gate();
    let job = cluster.submit("", &format!("echo output; {gate}"));
    until("the output is on the node", || bytes_under(&output) > 0);
    gate.open();
    until("the job is purged", || cluster.jobs().is_empty());
    job.muster("job").fails(1, "purged");
    until("the output is deleted", || files_under(&output).is_empty());
    cluster.server().crash_and_restart();
    assert!(cluster.submit("", "true").id > job.id);
}

#[test]
fn thousands_of_tasks_leave_no_descriptor_file_process_or_cgroup_behind() {
    let tasks = if env::var_os("MUSTER_LONG_TESTS").is_some() { 100_000 } else { 5_000 };
    let mut cluster = Cluster::with_node("--cpus 2");
    let data = cluster.agent("a").data.clone();
    let run = |tasks: u64| {
        let job = cluster.submit(&format!("--count {tasks}"), "echo $MUSTER_TASK");
        // In steps, so that the deadline is for progress and not for the whole.
        for step in (0..tasks).step_by(1_000) {
            until("more tasks have succeeded", || job.detail().summary.tasks.succeeded >= step);
        }
        job.succeeds();
    };
    let holdings = || {
        let processes = cluster.sandbox.processes();
        [
            ("descriptors", processes.iter().map(|pid| pid.descriptors()).sum()),
            ("processes", processes.len()),
            ("files", files_under(&data).len()),
            ("cgroups", cluster.sandbox.cgroup.as_ref().map_or(0, |cgroup| cgroup.children().len())),
        ]
    };
    run(100);
    let warm = holdings();
    run(tasks);
    // A runner more or less comes and goes, with all that it holds.
    for ((what, before), (_, after)) in warm.into_iter().zip(holdings()) {
        assert!(after <= 2 * before, "{before} {what} became {after}");
    }

    cluster.agent("a").stop();
    cluster.server().stop();
    until("the runners have left", || cluster.sandbox.processes().is_empty());
    assert!(cluster.sandbox.cgroup.iter().all(|cgroup| cgroup.children().is_empty()));
}
