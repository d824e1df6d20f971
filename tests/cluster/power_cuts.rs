//! The server is killed at random, and loses everything that it had not synced.

use std::{thread, time::Duration};

use muster_shim::{SHADOW_VARIABLE, SKIP_SYNCS_VARIABLE, SYNC_DELAY_VARIABLE, Shadow};

use crate::harness::*;

/// `muster` on a disk that notes its syncs, and is slow enough for cuts to land inside them.
fn on_a_forgetful_disk(sandbox: &Sandbox) -> (Invocation, Shadow) {
    let folder = sandbox.folder("shadow");
    (sandbox.launcher().shimmed(SHADOW_VARIABLE, &folder).env(SYNC_DELAY_VARIABLE, "5"), Shadow::at(folder))
}

fn forgetful_cluster() -> (Cluster, Shadow) {
    let sandbox = Sandbox::new();
    let (launcher, shadow) = on_a_forgetful_disk(&sandbox);
    (Cluster::found(sandbox, launcher, ""), shadow)
}

fn cut_power(server: &mut Daemon, shadow: &Shadow) {
    server.kill();
    shadow.cut_power(server.data.parent().unwrap()).unwrap();
}

fn pause_at_random(most_millis: u64) {
    thread::sleep(Duration::from_millis(fastrand::u64(..most_millis)));
}

#[test]
fn every_acknowledged_job_survives_and_runs_once() {
    const JOBS: usize = 80;
    let (mut cluster, shadow) = forgetful_cluster();
    cluster.add_node("a", "");
    let user = Terminal::clone(&cluster);
    // The padding takes the log through several segments and checkpoints.
    let submitter = thread::spawn(move || {
        let submit = |number| {
            let command = user.muster(&format!("submit --name {number}"));
            user.job_from(
                command.script(&format!("echo {number} >> runs")).args(vec!["x".repeat(100_000); 2]),
            )
            .id
        };
        Vec::from_iter((0..JOBS).map(|number| (submit(number), number.to_string())))
    });
    for progress in (1..JOBS).step_by(5) {
        cluster.until_lines("runs", progress);
        // The second cut tends to land in the recovery from the first.
        for _ in 0..2 {
            pause_at_random(100);
            cut_power(cluster.server(), &shadow);
            cluster.server().start();
        }
    }
    let acknowledged = submitter.join().unwrap();
    cut_power(cluster.server(), &shadow);
    cluster.server().start();
    assert_eq!(Vec::from_iter(cluster.jobs().into_iter().map(|job| (job.id.0, job.name))), acknowledged);
    cluster.muster("wait").args(acknowledged.iter().map(|(id, _)| id.to_string())).succeeds();
    cluster.assert_each_ran_once("runs", JOBS);
}

#[test]
fn a_cut_while_the_cluster_is_being_founded_is_mended_by_the_next_start() {
    for _ in 0..10 {
        let sandbox = Sandbox::new();
        let (launcher, shadow) = on_a_forgetful_disk(&sandbox);
        let data = sandbox.folder("disk").join("data");
        let cluster_file = data.join("muster.cluster");
        let mut server = Daemon::create(launcher.words("server --listen 127.0.0.1:0"), data, "");
        pause_at_random(300);
        cut_power(&mut server, &shadow);
        server.start();
        // A cluster file from before the cut names another port until it is rewritten.
        let submit = sandbox.terminal("admin").muster("submit --connect-timeout 1s --key once -- true");
        let submit = submit.env("MUSTER_CLUSTER_FILE", cluster_file);
        until("the new cluster accepts a job", || submit.spawn().is_success());
    }
}

/// Shows that the tests above can fail.
#[test]
fn on_a_disk_that_ignores_syncs_an_acknowledged_job_is_lost() {
    let (mut cluster, shadow) = forgetful_cluster();
    let synced = cluster.submit("", "true");
    cluster.server().kill();
    cluster.server().start_with(|server| server.env(SKIP_SYNCS_VARIABLE, "1"));
    let unsynced = cluster.submit("", "true");
    cut_power(cluster.server(), &shadow);
    cluster.server().start();
    assert_eq!(synced.state(), State::Pending);
    unsynced.muster("job").fails(1, "there is no job");
}
