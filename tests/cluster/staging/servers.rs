//! The copies on the servers' disks: made, mended, backed up and collected.

use super::*;

fn names(cluster: &Cluster, server: usize) -> Vec<PathBuf> {
    let data = &cluster.servers[server].data;
    blocks(data).iter().map(|block| block.strip_prefix(data).unwrap().into()).collect()
}

#[test]
fn files_are_on_a_majority_when_they_are_acknowledged_and_later_on_all() {
    let mut cluster = Cluster::of_three();
    let [leader, follower, absent] = cluster.voters();
    cluster.servers[absent].kill();
    let job = copy(&cluster, "", 1, MEDIUM);
    cluster.servers[leader].kill();
    assert_eq!(names(&cluster, follower).len(), 2, "a block, and the list that names it");
    cluster.servers[absent].start();
    until("the third server has its copies", || names(&cluster, absent) == names(&cluster, follower));
    cluster.add_node("a", "");
    assert_copied(&job, 1, MEDIUM);
}

#[test]
fn an_upload_is_not_acknowledged_by_a_minority() {
    let cluster = Cluster::of_three();
    let [_, one, other] = cluster.voters();
    for server in [one, other] {
        fs::write(cluster.servers[server].data.join("files/users"), "in the way").unwrap();
    }
    cluster.write("in", noise(1, MEDIUM));
    cluster.muster("submit --input in -- true").fails(1, "the file store failed");
    assert!(cluster.jobs().is_empty());
}

#[test]
fn a_damaged_copy_is_passed_over_and_replaced() {
    let cluster = Cluster::of_three_with_node();
    let job = copy(&cluster, "", 1, MEDIUM);
    job.succeeds();
    let [leader, one, other] = cluster.voters();
    until("all have all", || [leader, one, other].iter().all(|&server| names(&cluster, server).len() == 4));
    for server in [leader, one] {
        blocks(&cluster.servers[server].data)
            .iter()
            .for_each(|block| fs::write(block, noise(2, MEDIUM)).unwrap());
    }
    assert_copied(&job, 1, MEDIUM);
    let is_mended = |block: &PathBuf| fs::read(block).unwrap() == noise(1, MEDIUM);
    assert!([leader, one].iter().any(|&server| blocks(&cluster.servers[server].data).iter().any(is_mended)));
}

#[test]
fn a_server_is_not_removed_until_its_files_are_copied() {
    let mut cluster = Cluster::with_node("");
    let job = copy(&cluster, "", 1, MEDIUM);
    job.succeeds();
    // The heir cannot take copies for now, so nothing but the removal's own care keeps the files.
    let obstacle = cluster.sandbox.folder("server-1/data/files").join("jobs");
    fs::write(&obstacle, "in the way").unwrap();
    cluster.add_server("");
    cluster.until_in_step(0..2);
    until("the removal is refused", || {
        let mut removal = cluster.removal_of(0).spawn();
        assert!(!removal.is_success());
        removal.output().stderr.contains("some files cannot be copied")
    });
    fs::remove_file(obstacle).unwrap();
    cluster.remove_server(0);
    assert_eq!(names(&cluster, 1), names(&cluster, 0));
    cluster.server().kill();
    assert_copied(&job, 1, MEDIUM);
}

#[test]
fn a_backup_and_a_survivors_folder_both_have_the_files() {
    let mut cluster = Cluster::with_node("");
    let (finished, waiting) = (copy(&cluster, "", 1, LARGE), copy(&cluster, "--hold", 2, MEDIUM));
    finished.succeeds();
    cluster.muster("cluster backup saved").succeeds();
    for restored in 1..=2 {
        cluster.servers[restored - 1].kill();
        let source =
            [cluster.path("saved"), cluster.servers[restored - 1].data.clone()][restored - 1].clone();
        let flags = format!("--listen {} --restore {}", cluster.servers[0].address, source.display());
        cluster.start_server(cluster.sandbox.launcher(), &flags);
        assert_copied(&finished, 1, LARGE);
    }
    waiting.muster("release").succeeds();
    assert_copied(&waiting, 2, MEDIUM);
}

#[test]
fn a_backup_that_lacks_files_says_so_and_does_not_replace_one_that_has_them() {
    let mut cluster = Cluster::with_node("");
    let (damaged, sound) = (copy(&cluster, "", 1, MEDIUM), copy(&cluster, "", 2, MEDIUM));
    damaged.succeeds();
    sound.succeeds();
    cluster.muster("cluster backup saved").succeeds();
    let whole = fs::read(cluster.path("saved")).unwrap();
    fs::remove_dir_all(cluster.server_data().join(format!("files/jobs/{damaged}"))).unwrap();

    cluster
        .muster("cluster backup saved")
        .fails(1, &format!("some of the results of job {damaged}; all else"));
    assert!(fs::read(cluster.path("saved")).unwrap() == whole);
    cluster.server().kill();
    let (address, source) = (&cluster.servers[0].address, cluster.path("saved.incomplete"));
    let flags = format!("--listen {address} --restore {}", source.display());
    cluster.start_server(cluster.sandbox.launcher(), &flags);
    assert_copied(&sound, 2, MEDIUM);
}

#[test]
fn what_no_job_keeps_is_collected_and_nothing_else() {
    let mut cluster = Cluster::with_node("");
    cluster.write("shared", noise(9, MEDIUM));
    copy(&cluster, "--input shared", 1, MEDIUM).succeeds();
    let (finished, waiting) =
        (copy(&cluster, "", 2, MEDIUM), copy(&cluster, "--hold --input shared", 3, MEDIUM));
    finished.succeeds();
    cluster.write("in", noise(4, MEDIUM));
    cluster.muster("submit --queue none --input in -- true").fails(2, "queue");
    assert_eq!(blocks(cluster.server_data()).len(), 13);

    cluster.server().stop();
    cluster.server().start_with(|server| server.words("--keep-unused 1s --keep-jobs 1"));
    // Each kept job has a list and a block, the finished one also for its output, and `shared` stays.
    until("the first job's files and the unused upload are gone", || {
        blocks(cluster.server_data()).len() == 7
    });
    assert_copied(&finished, 2, MEDIUM);
    waiting.muster("release").succeeds();
    assert_copied(&waiting, 3, MEDIUM);
}

#[test]
fn a_non_voter_passes_uploads_on_and_serves_downloads_and_keeps_nothing() {
    let mut cluster = Cluster::with_node("");
    let relay = cluster.add_server("--no-vote");
    let address = [cluster.servers[relay].address.clone()];
    until("a call dials only the non-voter", || cluster.dialled_by("jobs") == address);
    let job = copy(&cluster, "", 1, MEDIUM);
    assert_copied(&job, 1, MEDIUM);
    let http = cluster.admin_at(relay);
    let listing = http.get(&format!("/v1/jobs/{job}/outputs"));
    let (part, checksum) = (&listing["parts"][0]["id"], Checksum::of(&noise(1, MEDIUM)));
    assert_eq!(
        http.call(&format!("GET /v1/jobs/{job}/outputs/{}/{checksum}", part.as_str().unwrap()), "").0,
        200
    );
    let checksum = Checksum::of(b"block");
    assert_eq!(http.call(&format!("PUT /v1/files/blocks/{checksum}"), "block").0, 204);
    assert!(names(&cluster, relay).is_empty());
}

#[test]
fn a_user_who_would_fill_the_disk_leaves_room_for_others_also_after_a_restart() {
    let mut cluster = Cluster::without_nodes("");
    let [ada, bob] = ["ada", "bob"].map(|name| cluster.add_user(name));
    cluster.server().stop();
    let Some(disk) = SmallDisk::over(&cluster.sandbox, cluster.server_data(), "600M") else { return };
    cluster.server().start_with(|server| disk.runs(server));
    copy(&bob, "", 0, MEDIUM);
    disk.leave((512 + 10) << 20);

    let upload = ada.muster("submit --input in -- true");
    let is_taken = |&seed: &u64| {
        ada.write("in", noise(seed, 1_100_000));
        upload.spawn().is_success()
    };
    assert_eq!((1..20).take_while(is_taken).count(), 7);
    upload.fails(1, "past their quota");
    copy(&bob, "", 20, MEDIUM);
    cluster.server().stop();
    cluster.server().start_with(|server| disk.runs(server));
    copy(&bob, "", 21, MEDIUM);
    upload.fails(1, "past their quota");
}
