//! Services, with real processes.

use std::{collections::BTreeMap, fs};

use muster_model::api::{PeerView, ServiceView};
use serde_json::Value;

use crate::harness::*;

const STAY: &str = "echo $$ >> pids; exec sleep 600";

fn service(job: &Job) -> ServiceView {
    job.detail().service.unwrap()
}

fn until_peers(job: &Job, count: usize) -> Vec<PeerView> {
    eventually("every task has an address", || {
        Some(job.muster("peers").json::<Vec<_>>()).filter(|it| it.len() == count)
    })
}

fn web(script: &str, health: &str) -> String {
    format!(
        "kind = 'service'\nsteady = '200ms'\n[groups.web]\ncount = 3\ncpus = 0.1\ncommand = '''{script}'''\n{health}"
    )
}

#[test]
fn what_exits_is_restarted_on_its_port_and_shown_as_a_crash_loop() {
    let cluster = Cluster::with_node("");
    let job = cluster.submit(
        "--service",
        "echo $MUSTER_PORT >> ports; [ -e well ] && exec sleep 600; echo broken >&2; exit 3",
    );
    until("the loop is shown", || job.detail().summary.reason.is_some_and(|it| it.starts_with("crash loop")));
    assert_contains(&job.muster("job").succeeds(), "| broken");
    assert_contains(&job.muster("why").succeeds(), "crash loop");
    until("the list shows it", || cluster.muster("jobs").succeeds().contains("crash loop"));
    cluster.write("well", "");
    until("it stays up", || job.attempts().len() > 3 && job.task_states() == [State::Running]);
    let (ports, attempts) = (cluster.lines("ports"), job.attempts());
    assert!(ports.iter().all(|port| *port == ports[0]), "{ports:?}");
    assert!(attempts[2].started - attempts[1].finished.unwrap() >= "450ms".parse().unwrap(), "{attempts:?}");
    job.cancel();
    job.ends(State::Cancelled);
}

#[test]
fn workers_learn_their_tasks_and_follow_their_peers_through_scaling() {
    let cluster = Cluster::with_node("--cpus 4 --memory 4G --slots 3");
    let job = cluster.submit_file(
        "kind = 'service'\n[worker]\nmax_memory = '200M'\n\
         command = 'echo $MUSTER_ASSIGNMENT >> files; echo up; exec sleep 600'\n\
         [groups.a]\ncount = 4\ncpus = 0.5\nmemory = '100M'",
    );
    let file = cluster.until_lines("files", 2).remove(0);
    let read = || serde_json::from_slice::<Value>(&fs::read(&file).unwrap()).unwrap();
    assert_eq!(read()["tasks"].as_array().unwrap().len(), 2);
    assert_eq!(read()["peers"], serde_json::to_value(until_peers(&job, 4)).unwrap());
    assert_eq!(Vec::from_iter(job.attempts().iter().map(|attempt| attempt.slot)), [0, 0, 1, 1].map(Some));
    until("each worker's output is listed once", || job.logs() == "up\nup\n");
    assert_eq!(job.muster("logs --task 1").succeeds(), "up\n");
    let page = cluster.muster("node show a").succeeds();
    ["2 of 3", "2 of a", "2 cpus, 3.6 GiB of memory", "1 slot"]
        .iter()
        .for_each(|part| assert_contains(&page, part));

    job.muster("scale").arg("a=6").succeeds();
    until("the file has the newcomers", || read()["peers"].as_array().unwrap().len() == 6);
    job.muster("scale").arg("a=7").succeeds();
    assert_contains(&job.muster("why").succeeds(), "no free slot");
    job.muster("scale").arg("b=1").fails(1, "no group \"b\"");
    job.muster("scale").arg("a=0").succeeds();
    until("the file is gone", || !fs::exists(&file).unwrap());
    assert_eq!(job.state(), State::Running);
}

#[test]
fn only_its_owner_changes_a_service_and_only_a_service_is_changed() {
    let cluster = Cluster::with_node("");
    let (job, batch) = (cluster.submit("--service", STAY), cluster.submit("--hold", "true"));
    let stranger = cluster.add_user("eve");
    stranger.muster(&format!("scale {job} main=0")).fails(1, "job 1");
    stranger.muster(&format!("submit --service --update {job} -- true")).fails(1, "job 1");
    let theirs = stranger.submit("--service --hold", "true");
    cluster.muster(&format!("submit --service --update {theirs} -- true")).fails(1, "your environment");
    batch.muster("scale").arg("main=2").fails(2, "job 2 is not a service");
    cluster.muster(&format!("submit --update {job} -- true")).fails(2, "must be a service too");
    cluster.muster(&format!("submit --service --update {job} --after-any 1 -- true")).fails(2, "--after-any");
    assert_eq!((service(&job).version, job.detail().summary.tasks.total()), (1, 1));
}

#[test]
fn an_update_rolls_out_and_a_bad_one_is_stopped() {
    let cluster = Cluster::with_node("");
    let job = cluster.submit_file(&web(STAY, ""));
    let first: [Pid; 3] = cluster.until_pids("pids");
    let update = |file: String| cluster.muster(&format!("submit --wait --update {job} -")).input(file);

    update(web(STAY, "")).env("OLDPWD", "/elsewhere").env("_", "/bin/timeout").succeeds();
    assert_eq!(service(&job).version, 1);

    update(web("echo $$ >> second; exec sleep 600", "")).succeeds();
    let second: [Pid; 3] = cluster.until_pids("second");
    assert!(!first.iter().any(|pid| pid.is_alive()) && second.iter().all(|pid| pid.is_alive()));

    update(web("echo $$ >> deaf; exec sleep 600", "health = { start_within = '300ms' }"))
        .fails(1, "failed its health check");
    cluster.until_lines("second", 4);
    assert_eq!((cluster.lines("deaf").len(), service(&job).version), (1, 2));
    assert_eq!(second.iter().filter(|pid| pid.is_alive()).count(), 2);
}

#[test]
fn a_process_that_stops_answering_well_is_restarted() {
    let cluster = Cluster::with_node("");
    cluster.write("ready", "");
    let server = "exec python3 -m http.server --bind $MUSTER_HOST $MUSTER_PORT";
    let job = cluster.submit_file(
        &web(server, "health = { http = '/ready', interval = '100ms' }").replace("count = 3", ""),
    );
    until("it is steady", || service(&job).steady == 1);
    fs::remove_file(cluster.path("ready")).unwrap();
    until("it has been restarted", || service(&job).restarts > 0);
    assert_contains(job.attempts()[0].message.as_ref().unwrap(), "/ready answered with status 404");
}

#[test]
fn no_process_is_restarted_for_a_leaders_death_or_an_agents_restart() {
    let mut cluster = Cluster::of_three_with_node();
    let job = cluster
        .submit("--service --count 2 --cpus 0.5", &format!("echo $MUSTER_ASSIGNMENT >> files; {STAY}"));
    let (pids, peers) = (cluster.until_pids::<2>("pids"), until_peers(&job, 2));
    let leader = cluster.leader();
    cluster.servers[leader].kill();
    cluster.agent("a").crash_and_restart();

    job.muster("scale").arg("main=3").succeeds();
    assert_eq!(until_peers(&job, 3)[..2], peers);
    let file = cluster.lines("files").remove(0);
    until("an adopted process hears of the newcomer", || {
        fs::read_to_string(&file).unwrap().contains("\"index\":2")
    });
    assert!(pids.iter().all(|pid| pid.is_alive()));
    assert_eq!(job.attempt_states(), [AttemptState::Running; 3]);
    job.cancel();
    job.ends(State::Cancelled);
}

/// The last window of the example for which all three counters have printed, with its counts.
fn last_whole_window(job: &Job) -> Option<(u64, BTreeMap<String, u64>)> {
    let mut windows = BTreeMap::<u64, Vec<BTreeMap<String, u64>>>::new();
    for line in job.logs().lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
        windows
            .entry(line["window"].as_u64()?)
            .or_default()
            .push(serde_json::from_value(line["counts"].clone()).ok()?);
    }
    let (window, counts) = windows.into_iter().rfind(|(_, counts)| counts.len() == 3)?;
    Some((window, counts.into_iter().flatten().collect()))
}

#[test]
fn the_example_streams_and_recovers_from_a_killed_node() {
    let mut cluster = Cluster::without_nodes("--node-timeout 3s");
    ["a", "b", "c", "d"].iter().for_each(|name| cluster.add_node(name, "--cpus 1 --memory 1G --slots 1"));
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/stream");
    let job = cluster.job_from(cluster.muster("submit word-count.toml").folder(folder));
    let (_, counts) = eventually("a pass is counted", || last_whole_window(&job));
    assert_eq!((counts["it"], counts["times"], counts.values().sum()), (10, 2, 60));

    let victim = until_peers(&job, 6).into_iter().find(|peer| peer.task.group == "split").unwrap().node;
    cluster.agent(&victim).kill();
    let marker = format!("MUSTER_NODE={victim}\0");
    let is_there = |pid: &Pid| {
        fs::read(pid.path("environ")).is_ok_and(|it| String::from_utf8_lossy(&it).contains(&marker))
    };
    cluster.sandbox.processes().into_iter().filter(is_there).for_each(|pid| pid.signal(Signal::KILL));
    until("its tasks have moved", || until_peers(&job, 6).iter().all(|peer| peer.node != victim));

    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    let (_, again) =
        eventually("a later pass is counted", || last_whole_window(&job).filter(|&(window, _)| window > now));
    assert_eq!(again, counts);
    assert_eq!(job.attempts().len(), 8, "only the lost worker's two tasks ran again");
}
