//! A node's side: its cache, its disk, its accounts, and its leaving.

use std::os::unix::fs::MetadataExt;

use super::*;

fn cached(cluster: &mut Cluster) -> Vec<PathBuf> {
    files_under(&cluster.agent("a").data.join("cache"))
}

#[test]
fn inputs_come_from_the_cache_and_no_task_can_spoil_them_for_the_next() {
    let mut cluster = Cluster::with_node("--cpus 1");
    cluster.write("in", noise(1, MEDIUM));
    let job = cluster.submit("--count 3 --input in --output out", "cp in out; echo spoilt > in");
    assert!(fetched(job.succeeds()).iter().map(|(_, bytes)| bytes).eq([&noise(1, MEDIUM); 3]));

    // The server loses its copy, so only the cache can serve.
    let uploads = Vec::from_iter(
        blocks(cluster.server_data()).into_iter().filter(|it| it.to_string_lossy().contains("/users/")),
    );
    let block = uploads.iter().find(|block| block.metadata().unwrap().len() == MEDIUM as u64).unwrap();
    let job = copy(&cluster, "--hold", 1, MEDIUM);
    fs::remove_file(block).unwrap();
    job.muster("release").succeeds();
    assert_copied(&job, 1, MEDIUM);

    cached(&mut cluster).iter().for_each(|block| fs::write(block, noise(2, MEDIUM)).unwrap());
    assert_copied(&copy(&cluster, "", 1, MEDIUM), 1, MEDIUM);
}

#[test]
fn the_cache_keeps_to_its_budget_and_a_larger_input_still_arrives() {
    let mut cluster = Cluster::with_node("--cache 400K");
    for (seed, length) in [(1, MEDIUM), (2, MEDIUM), (3, MEDIUM), (4, MEDIUM), (5, 10 * MEDIUM)] {
        assert_copied(&copy(&cluster, "", seed, length), seed, length);
        let bytes: u64 = cached(&mut cluster).iter().map(|block| block.metadata().unwrap().len()).sum();
        assert!((MEDIUM as u64..=400 << 10).contains(&bytes), "{bytes}");
    }
}

#[test]
fn queued_tasks_are_laid_out_ahead_only_within_the_budget() {
    let cluster = Cluster::with_node("--cpus 1 --cache 1M");
    // Every tenth task is too large to wait on the disk, and two of the others may.
    for task in 0..60 {
        put(&cluster, &format!("data/{task}"), noise(task, if task % 10 == 9 { 3 * MEDIUM } else { MEDIUM }));
    }
    let script = "find ../.. -path '*/scratch/data/*' -size +200k ! -name $MUSTER_TASK | while read other; do
        [ ${other##*/} -lt $MUSTER_TASK ] || echo $other; done 2> /dev/null";
    let job = cluster.submit("--count 60 --input data/{task}", script);
    assert_eq!((job.succeeds().logs(), job.attempts().len()), (String::new(), 60));
}

#[test]
fn disk_is_counted_like_memory() {
    let cluster = Cluster::with_node("--cpus 4 --disk 10G");
    let job = cluster.submit("--count 3 --disk 4G", "sleep 600");
    job.until_running(2);
    let node = cluster.until_node("a", |node| node.disk_used.0 == 8 << 30);
    assert_eq!(node.disk.0, 10 << 30);
    assert_contains(&job.muster("why").succeeds(), "disk");
    assert_contains(&cluster.muster("submit --disk 11G -- true").exits(0).stderr, "disk");
}

#[test]
fn a_root_agent_gives_the_folder_to_its_owner_and_sends_back_nothing_of_anothers() {
    if !is_root() {
        return skip("root, to switch accounts");
    }
    let cluster = Cluster::with_node("");
    let ada = cluster.add_user_with_account("ada", "nobody");
    put(&ada, "dir/in", noise(1, MEDIUM));
    let script = "echo >> dir/in && touch dir/new && cd $PWD && stat -c %U:%a . > out";
    let job = ada.submit("--input dir --output out", script);
    assert_eq!(fetched(job.succeeds()), [("main/0/out".into(), b"nobody:700\n".into())]);

    // The task moves in a file that it may rename and may not read.
    let private = cluster.path("private");
    fs::write(&private, "root's").unwrap();
    fs::set_permissions(&private, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
    let job = ada.submit("--output out", &format!("mv {} out", private.display()));
    job.muster("wait").fails(1, "belongs to another account");
}

#[test]
fn logs_outlast_a_node_that_is_removed() {
    let mut cluster = Cluster::with_node("--cpus 2");
    let small = cluster.submit("--count 5", "echo out $MUSTER_TASK; echo err >&2");
    cluster.write("in", noise(1, LARGE));
    let large = cluster.submit("", "cat in");
    let before = (small.succeeds().logs(), small.muster("logs --stderr").succeeds());
    large.succeeds();
    cluster.muster("node remove a").succeeds();
    cluster.agent("a").exits(1);
    assert_eq!((small.logs(), small.muster("logs --stderr").succeeds()), before);
    assert!(large.muster("logs").exits(0).stdout == noise(1, LARGE));
}

#[test]
fn logs_outlast_an_agent_that_leaves_when_it_is_idle() {
    let cluster = Cluster::without_nodes("");
    let job = cluster.submit("--count 3", "echo $MUSTER_TASK");
    let agent = format!("agent --data passing --idle-exit 1s --join {}", cluster.invite("agent"));
    let agent = cluster.sandbox.launcher().words(&agent);
    until("it has come and gone", || agent.spawn().is_success() && job.state() == State::Succeeded);
    assert_eq!((cluster.nodes().len(), job.logs()), (0, "0\n1\n2\n".into()));
}

#[test]
fn logs_outlast_a_volunteer_that_vanishes() {
    let mut cluster = Cluster::without_nodes("");
    cluster.add_node_by(cluster.sandbox.launcher(), &cluster.invite("volunteer ada"), "v", "--no-sandbox");
    let job = cluster.submit_file(
        "[groups.a]\ncommand = 'seq 30000; echo $MUSTER_TASK >&2'\ncount = 2\nvolunteers = true\nverify.quorum = 1",
    );
    job.succeeds();
    let captured = files_under(&cluster.agent("v").data.join("output"));
    let sectors = |file: &PathBuf| file.metadata().unwrap().blocks();
    assert!(!captured.is_empty());
    until("the host has freed its copy", || captured.iter().map(sectors).sum::<u64>() * 512 < 64 << 10);
    cluster.agent("v").kill();
    let numbers = String::from_iter((1..=30_000).map(|number| format!("{number}\n")));
    assert!(job.logs() == numbers.repeat(2));
    assert_eq!(job.muster("logs --stderr").succeeds(), "0\n1\n");
}

#[test]
fn an_agent_with_all_inbound_traffic_blocked_stages() {
    let Some((mut cluster, mut network, _)) = Network::with_three_servers("") else { return };
    let host = network.add_host();
    network.block_inbound(&host);
    cluster.add_node_by(host.runs(cluster.sandbox.launcher()), &cluster.invite("agent"), "a", "");
    assert_copied(&copy(&cluster, "", 1, MEDIUM), 1, MEDIUM);
}
