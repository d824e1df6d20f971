//! Servers are killed at random, and lose everything that they had not synced.

use std::{thread, time::Duration};

use muster_shim::{SHADOW_VARIABLE, SKIP_SYNCS_VARIABLE, SYNC_DELAY_VARIABLE, Shadow};

use crate::harness::*;

/// `muster` on a disk that notes its syncs, and is slow enough for cuts to land inside them.
fn on_a_forgetful_disk(sandbox: &Sandbox, disk: usize) -> (Invocation, Shadow) {
    let folder = sandbox.folder(&format!("shadow-{disk}"));
    (sandbox.launcher().shimmed(SHADOW_VARIABLE, &folder).env(SYNC_DELAY_VARIABLE, "5"), Shadow::at(folder))
}

fn forgetful_cluster(servers: usize) -> (Cluster, Vec<Shadow>) {
    let sandbox = Sandbox::new();
    let (launchers, shadows): (Vec<_>, _) =
        (0..servers).map(|disk| on_a_forgetful_disk(&sandbox, disk)).unzip();
    let mut cluster = Cluster::found(sandbox, launchers[0].clone(), "");
    for launcher in launchers.into_iter().skip(1) {
        cluster.add_server_by(launcher, "");
    }
    (cluster, shadows)
}

fn restart_from_what_was_synced(server: &mut Daemon, shadow: &Shadow) {
    shadow.cut_power(server.data.parent().unwrap()).unwrap();
    server.start();
}

fn black_out(cluster: &mut Cluster, shadows: &[Shadow]) {
    cluster.servers.iter_mut().for_each(|server| server.kill());
    for (server, shadow) in cluster.servers.iter_mut().zip(shadows) {
        restart_from_what_was_synced(server, shadow);
    }
}

fn pause_at_random(most_millis: u64) {
    thread::sleep(Duration::from_millis(fastrand::u64(..most_millis)));
}

/// Cuts the power of all servers at once, again and again, under load.
fn every_acknowledged_job_survives_and_runs_once(servers: usize, rounds: usize) {
    let (mut cluster, shadows) = forgetful_cluster(servers);
    cluster.add_node("a", "");
    let load = Load::padded(&cluster, 200);
    for _ in 0..rounds {
        load.until_progress();
        // The second cut tends to land in the recovery from the first.
        for _ in 0..2 {
            pause_at_random(100);
            black_out(&mut cluster, &shadows);
        }
    }
    load.finish_after(|| black_out(&mut cluster, &shadows));
    cluster.until_in_step(0..servers);
    // Or a server that had lost what it synced could hide it, by mending itself from the others.
    let mut files = cluster.servers.iter().flat_map(|server| files_under(&server.data));
    assert_eq!(files.find(|file| file.to_string_lossy().contains("/damaged-")), None);
}

#[test]
fn every_acknowledged_job_survives_on_one_server() {
    every_acknowledged_job_survives_and_runs_once(1, 8);
}

#[test]
fn every_acknowledged_job_survives_on_three_servers() {
    every_acknowledged_job_survives_and_runs_once(3, 4);
}

#[test]
fn a_cut_while_the_cluster_is_being_founded_is_mended_by_the_next_start() {
    for _ in 0..10 {
        let sandbox = Sandbox::new();
        let (launcher, shadow) = on_a_forgetful_disk(&sandbox, 0);
        let data = sandbox.folder("disk").join("data");
        let cluster_file = data.join("muster.cluster");
        let mut server = Daemon::create(launcher.words("server --listen 127.0.0.1:0"), data, "");
        pause_at_random(300);
        server.kill();
        restart_from_what_was_synced(&mut server, &shadow);
        // A cluster file from before the cut names another port until it is rewritten.
        let submit = sandbox.terminal("admin").muster("submit --connect-timeout 1s --key once -- true");
        let submit = submit.env("MUSTER_CLUSTER_FILE", cluster_file);
        until("the new cluster accepts a job", || submit.spawn().is_success());
    }
}

/// Shows that the tests above can fail.
#[test]
fn on_a_disk_that_ignores_syncs_an_acknowledged_job_is_lost() {
    let (mut cluster, shadows) = forgetful_cluster(1);
    let synced = cluster.submit("", "true");
    cluster.server().kill();
    cluster.server().start_with(|server| server.env(SKIP_SYNCS_VARIABLE, "1"));
    let unsynced = cluster.submit("", "true");
    black_out(&mut cluster, &shadows);
    assert_eq!(synced.state(), State::Pending);
    unsynced.muster("job").fails(1, "there is no job");
}
