//! Starting again from a backup, or from what one server kept.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::harness::*;

/// Kills every server, and restores `source` at the address of the first.
fn lose_all_and_restore(cluster: &mut Cluster, source: &str) -> usize {
    cluster.servers.iter_mut().for_each(|server| server.kill());
    let flags = format!("--listen {} --restore {source}", cluster.servers[0].address);
    cluster.start_server(cluster.sandbox.launcher(), &flags)
}

#[test]
fn a_restore_keeps_history_skips_ids_and_holds_jobs_until_they_are_released() {
    let mut cluster = Cluster::of_three_with_node();
    let finished = cluster.submit("--count 2", "echo $MUSTER_TASK");
    let history = finished.succeeds().tasks();
    let running = cluster.submit("--cpus 2", "echo $$ >> pids; [ $MUSTER_ATTEMPT != 1 ] || sleep 600");
    let [first_attempt] = cluster.until_pids("pids");
    let pending = cluster.submit("", "true");
    cluster.muster("cluster backup saved").succeeds();
    assert_eq!(cluster.path("saved").metadata().unwrap().permissions().mode() & 0o077, 0);
    let lost = cluster.submit("", "true");

    let restored = lose_all_and_restore(&mut cluster, "saved");
    assert_eq!((finished.tasks(), finished.logs()), (history, "0\n1\n".into()));
    lost.muster("job").fails(1, "job");
    first_attempt.until_dead();
    // Had the older jobs not been held, they would have run before this one.
    assert!(cluster.submit("--cpus 2", "true").succeeds().id > lost.id + 1_000_000);
    assert_eq!(cluster.until_in_step([restored]).jobs.held, 2);
    assert_contains(&pending.muster("job").succeeds(), "until an admin releases it");

    pending.muster("release").succeeds();
    pending.succeeds();
    assert_eq!(running.attempt_states(), [AttemptState::Lost]);
    cluster.muster("release --all").succeeds();
    assert_eq!(running.succeeds().attempt_states(), [AttemptState::Lost, AttemptState::Succeeded]);
}

#[test]
fn a_survivors_folder_restores_all_that_it_had_and_the_cluster_grows_again() {
    let mut cluster = Cluster::of_three_with_node();
    let finished = cluster.submit("", "true");
    let history = finished.succeeds().tasks();
    let waiting = cluster.submit("--cpus 3", "true");
    cluster.until_in_step(0..3);
    let survivor = cluster.servers[2].data.display().to_string();
    let restore = cluster.sandbox.launcher().words("server --data early --listen 127.0.0.1:0 --restore");
    restore.arg(&survivor).fails(2, "in use by another process");

    let restored = lose_all_and_restore(&mut cluster, &survivor);
    let [one, other] = [(); 2].map(|()| cluster.add_server(""));
    cluster.until_in_step([restored, one, other]);
    cluster.servers[restored].kill();
    assert_eq!(finished.tasks(), history);
    cluster.muster("release --all").succeeds();
    cluster.add_node("b", "--cpus 3");
    waiting.succeeds();
    cluster.until_node("a", |node| node.connected);
}

#[test]
fn a_backup_that_is_damaged_cut_or_none_is_refused_and_founds_nothing() {
    let mut cluster = Cluster::without_nodes("");
    cluster.submit("--name memorable", "true");
    cluster.muster("cluster backup whole").succeeds();
    let whole = fs::read(cluster.path("whole")).unwrap();
    let mut damaged = whole.clone();
    damaged[offset_of("memorable", &whole)] ^= 1;
    let server = cluster.sandbox.launcher().words("server --data data --listen 127.0.0.1:0");
    for (bytes, cause) in [
        (&damaged[..], "it is damaged"),
        (&whole[..whole.len() / 2], "cut short"),
        (&whole[..whole.len() - 8], "cut short"),
        (b"muster backup 999\n", "newer version"),
        (b"", "not a backup"),
    ] {
        cluster.write("bad", bytes);
        server.clone().words("--restore bad").fails(2, cause);
    }
    server.fails(2, "did not finish");

    let restored = server.words("--restore whole").spawn();
    restored.until_it_says("INFO serving");
    assert_contains(&cluster.muster("jobs --cluster-file data/muster.cluster").succeeds(), "memorable");
    cluster.server().stop();
    cluster.server().command().words("--restore whole").fails(2, "holds a cluster already");
}

#[test]
fn old_servers_that_come_back_after_a_restore_only_forward() {
    let mut cluster = Cluster::of_three();
    cluster.muster("cluster backup saved").succeeds();
    let restored = lose_all_and_restore(&mut cluster, "saved");
    for old in [1, 2] {
        cluster.servers[old].start();
        until("the old server knows", || cluster.servers[old].log().contains("only forwards"));
    }
    for _ in 0..5 {
        assert!(cluster.submit("", "true").id > 1_000_000);
    }
    cluster.until_in_step([restored]);

    cluster.servers[1].stop();
    let again = cluster.servers[1].command().words(&format!("--join {}", cluster.invite("server")));
    again.fails(2, "join with an empty folder");
}

#[test]
fn a_restore_beside_the_live_cluster_draws_none_of_its_commands() {
    let mut cluster = Cluster::of_three();
    cluster.muster("cluster backup saved").succeeds();
    let drill = cluster.start_server(cluster.sandbox.launcher(), "--restore saved");
    let submit =
        cluster.muster("submit --cluster-file").arg(cluster.servers[drill].cluster_file()).script("true");
    assert!(submit.succeeds().trim().parse::<u64>().unwrap() > 1_000_000);
    assert_eq!(cluster.submit("", "true").id, 1);
}
