//! A log that is torn or damaged, and a disk that is full.

use std::{fs, path::PathBuf};

use crate::harness::*;

/// A dead server that had accepted the jobs `first` and `second`, with its log's path and bytes.
fn crashed_with_two_jobs() -> (Cluster, PathBuf, Vec<u8>) {
    let mut cluster = Cluster::without_nodes("");
    cluster.submit("--name first", "true");
    cluster.submit("--name second", "true");
    cluster.server().kill();
    let segment = files_under(&cluster.server_data().join("log")).pop().unwrap();
    let bytes = fs::read(&segment).unwrap();
    (cluster, segment, bytes)
}

fn job_names(cluster: &Cluster) -> Vec<String> {
    cluster.jobs().into_iter().map(|job| job.name).collect()
}

#[test]
fn a_torn_last_write_is_trimmed_and_the_log_goes_on() {
    let (mut cluster, segment, mut bytes) = crashed_with_two_jobs();
    let tear = offset_of("second", &bytes);
    bytes[tear..].fill(0);
    fs::write(segment, bytes).unwrap();
    cluster.server().start();
    cluster.submit("--name third", "true");
    cluster.server().crash_and_restart();
    assert_eq!(job_names(&cluster), ["first", "third"]);
}

#[test]
fn damage_in_the_middle_of_the_log_is_named_and_never_skipped() {
    let (mut cluster, segment, mut bytes) = crashed_with_two_jobs();
    let damage = offset_of("first", &bytes);
    bytes[damage..damage + 4].fill(0);
    fs::write(&segment, &bytes).unwrap();
    cluster.server().command().fails(1, &format!("{} is damaged at byte", segment.display()));
    assert!(fs::read(&segment).unwrap() == bytes, "the evidence was changed");
}

#[test]
fn a_full_disk_refuses_jobs_clearly_survives_a_restart_and_needs_only_space() {
    let mut cluster = Cluster::with_node("");
    cluster.server().stop();
    let Some(disk) = SmallDisk::over(&cluster.sandbox, cluster.server_data(), "8m") else { return };
    let on_small_disk = |server| disk.runs(server);
    cluster.server().start_with(on_small_disk);
    let mut accepted = vec![cluster.submit("", "true").id];

    disk.fill();
    // The log has some room in reserve, which large jobs use up.
    let submit = cluster.muster("submit -- true").arg("x".repeat(50_000));
    while cluster.status().warnings.is_empty() {
        let mut attempt = submit.spawn();
        if attempt.is_success() {
            accepted.push(attempt.output().text().trim_end().parse().unwrap());
        }
        assert!(accepted.len() < 100, "the disk never fills");
    }
    submit.fails(1, "is full; nothing was changed");
    cluster.server().kill();
    cluster.server().start_with(on_small_disk);
    assert_eq!(Vec::from_iter(cluster.jobs().iter().map(|job| job.id.0)), accepted);

    disk.free();
    until("the server has seen the space", || cluster.status().warnings.is_empty());
    accepted.push(cluster.job_from(submit).id);
    cluster.muster("wait").args(accepted.iter().map(u64::to_string)).succeeds();
}
