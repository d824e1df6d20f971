//! What each format wrote keeps opening, whole.
//!
//! `tests/fixtures/format-N.tar.gz` has a server's data folder and a backup, which hold every kind of record, and
//! the answers that the cluster then gave. Its keys and tokens are of no other cluster. One that has been released
//! is never made again: `MUSTER_NEW_FIXTURE=format-2 cargo test new_fixture` adds one for a new format.

use std::{
    collections::BTreeMap,
    env, fs,
    iter::repeat,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use muster_shim::{CLOCK_VARIABLE, Clock};
use serde_json::Value;

use crate::harness::*;

/// Nothing is purged, and no node is lost, while a test looks.
const SERVER_FLAGS: &str = "--node-timeout 1d --keep-for 30000d";
/// What follows from the time or from who is connected, and so is not stored.
const PASSING: [&str; 9] = [
    "connected",
    "reason",
    "usage_share",
    "held",
    "share",
    "last_seen",
    "resting_until",
    "reliable",
    "up_for",
];
/// The jobs that have finished, which a restore leaves as they are.
const FINISHED: u64 = 4;
const JOBS: u64 = 10;

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

/// Commands with what they print.
type Answers = BTreeMap<String, Value>;

fn ask(terminal: &Terminal, commands: impl IntoIterator<Item = String>) -> Answers {
    commands.into_iter().map(|command| (command.clone(), terminal.muster(&command).json())).collect()
}

fn about_jobs(last: u64) -> impl Iterator<Item = String> {
    (1..=last).flat_map(|job| [format!("job {job}"), format!("tasks {job}")])
}

/// A later release may say more, and add to the end of a list.
#[track_caller]
fn assert_keeps(now: &Value, then: &Value, place: &str) {
    match then {
        Value::Object(table) => {
            for (key, value) in table.iter().filter(|(key, _)| !PASSING.contains(&key.as_str())) {
                assert_keeps(&now[key], value, &format!("{place}.{key}"));
            }
        }
        Value::Array(items) => {
            // A server's own token goes with its address, and a restore replaces it.
            let [now, then] =
                [now.as_array().unwrap(), items].map(|it| it.iter().filter(|it| it["role"] != "server"));
            for (at, (now, then)) in now.chain(repeat(&Value::Null)).zip(then).enumerate() {
                assert_keeps(now, then, &format!("{place}[{at}]"));
            }
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

/// Unpacks a fixture, and starts a server on it with the clock at the day that it was made.
fn open(fixture: &Path, flags: &str) -> (Sandbox, Daemon, Terminal, Answers) {
    let sandbox = Sandbox::new();
    sandbox.tool("tar").arg("-xf").arg(fixture).succeeds();
    let admin = sandbox.terminal("admin");
    let made = admin.path("answers.json").metadata().unwrap().modified().unwrap();
    let clock = Clock::at(sandbox.folder("clock").join("offset"));
    let age = SystemTime::now().duration_since(made).unwrap_or(Duration::ZERO);
    clock.set_days_ahead(-i64::try_from(age.as_secs() / 86_400).unwrap()).unwrap();

    let data = admin.path(if flags.is_empty() { "data" } else { "restored" });
    let launcher = sandbox.launcher().shimmed(CLOCK_VARIABLE, clock.file()).arg("server");
    let mut server = Daemon::create(launcher, data, &format!("--listen 127.0.0.2:0 {SERVER_FLAGS} {flags}"));
    server.process().until_it_says("serving");
    fs::create_dir_all(admin.configuration()).unwrap();
    fs::copy(admin.path("data/muster.token"), admin.configuration().join("muster.token")).unwrap();
    until("the cluster file has the new address", || {
        let file = fs::read_to_string(server.cluster_file()).unwrap_or_default();
        file.contains("127.0.0.2") && fs::write(admin.cluster_file(), file).is_ok()
    });
    let answers = serde_json::from_slice(&fs::read(admin.path("answers.json")).unwrap()).unwrap();
    (sandbox, server, admin, answers)
}

#[track_caller]
fn assert_answers(admin: &Terminal, then: &Answers, commands: impl IntoIterator<Item = String>) {
    ask(admin, commands).iter().for_each(|(command, now)| assert_keeps(now, &then[command], command));
    admin.muster("fetch 3 --to fetched").succeeds();
    assert_eq!(admin.lines("fetched/main/0/out").len(), 30_000);
    assert_eq!(admin.muster("logs 4").succeeds(), "checked\n");
}

#[test]
fn every_data_folder_opens_whole_and_its_jobs_can_run() {
    let all = files_under(&fixtures());
    assert!(!all.is_empty());
    for fixture in all {
        let (sandbox, _server, admin, answers) = open(&fixture, "");
        assert_answers(&admin, &answers, answers.keys().cloned());
        let flags = format!("--name new --join {}", admin.invite("agent"));
        let _agent =
            Daemon::create(sandbox.launcher().arg("agent"), sandbox.folder("agents").join("new"), &flags);
        admin.muster("release 5").succeeds();
        assert_eq!(admin.job(5).succeeds().logs(), "kept 30000\n");
    }
}

#[test]
fn every_backup_restores_whole() {
    for fixture in files_under(&fixtures()) {
        let (_sandbox, _server, admin, answers) = open(&fixture, "--restore backup");
        assert_answers(&admin, &answers, about_jobs(FINISHED).chain(["app list".into(), "tokens".into()]));
        assert_eq!(admin.jobs().len() as u64, JOBS - 1);
    }
}

#[test]
#[ignore = "it makes a fixture"]
fn new_fixture() {
    let name = env::var("MUSTER_NEW_FIXTURE").expect("MUSTER_NEW_FIXTURE names the fixture");
    let mut cluster = Cluster::without_nodes(SERVER_FLAGS);
    let ada = cluster.add_user("ada");
    let hardware =
        "--cpus 8 --memory 8G --disk 1G --resource gpu=2 --resource licence=4 --label site=x --slots 4";
    cluster.add_shared_node("a", hardware);
    for host in ["bo", "cy"] {
        let (invite, flags) =
            (cluster.invite(&format!("volunteer {host}")), "--cpus 1 --memory 1G --disk 1G --no-sandbox");
        cluster.add_node_by(cluster.sandbox.launcher(), &invite, host, flags);
    }
    cluster.write("in", "line\n".repeat(30_000));
    cluster.write("check", "#!/bin/sh\necho checked\n");
    cluster.sandbox.tool("chmod").words("+x check").succeeds();
    for command in [
        "user set ada --guarantee cpus=2",
        "queue set long --share 0.25 --max-time 1d --reservable",
        "token scraper metrics",
        "app publish check -- ./check",
        "reservation create --id weekly --arrival +2d --deadline +3d --duration 1h --repeat 7d",
    ] {
        cluster.muster(command).succeeds();
    }
    // With a bare PATH, so that the fixture holds nothing of the machine that made it.
    let submit = |user: &Terminal, toml: &str| {
        let submit = user.muster("submit -").env("PATH", "/usr/bin:/bin").input(toml);
        user.job_from(submit.program(cluster.sandbox.copy_binary()))
    };
    submit(
        &ada,
        "[groups.a]\narray = '1-5:2'\ncommand = 'echo a'\n[groups.b]\nafter = ['a']\ncommand = 'true'",
    )
    .succeeds();
    submit(&ada, "queue = 'long'\n[groups.a]\nretries = 1\ncommand = 'echo no >&2; exit 3'")
        .ends(State::Failed);
    submit(&ada, "[groups.main]\ninputs = ['in']\noutputs = ['out']\ncommand = 'cp in out'").succeeds();
    submit(&ada, "[groups.a]\napp = 'check'\nvolunteers = true\nverify = { quorum = 2 }").succeeds();
    submit(
        &cluster,
        "hold = true\nenv = { K = 'kept' }\n[groups.a]\ninputs = ['in']\ncommand = 'echo $K $(wc -l < in)'",
    );
    let gang = "kind = 'gang'\n[groups.a]\ncount = 2\nresources = { gpu = 0.5 }\n\
                command = '../bin/muster kv put k v; ../bin/muster barrier; echo >> met; sleep 600'";
    submit(&ada, gang);
    cluster.until_lines("met", 2);
    submit(&ada, "kind = 'service'\n[worker]\ncommand = 'sleep 600'\n[groups.a]\ncount = 2\ncpus = 0.5")
        .until_running(2);
    submit(&ada, "after = [7]\n[groups.a]\ncommand = 'true'");
    submit(&cluster, "reservation = 'weekly'\n[groups.a]\ncommand = 'true'");
    cluster.muster("cluster backup backup").succeeds();
    // This one is only in the log.
    submit(&ada, "[groups.a]\ncount = 3\nvolunteers = true\nverify = {}\ncommand = 'sleep 600'");
    until("it has started", || cluster.job(JOBS).state() == State::Running);

    ["a", "bo", "cy"].into_iter().for_each(|name| cluster.agent(name).kill());
    until("the nodes are away", || cluster.nodes().iter().all(|node| !node.connected));
    let lists =
        ["jobs --all", "nodes", "users", "queues", "tokens", "app list", "volunteers", "reservation list"];
    let commands = lists.into_iter().chain(["events --after 0"]).map(String::from).chain(about_jobs(JOBS));
    cluster.write("answers.json", serde_json::to_string_pretty(&ask(&cluster, commands)).unwrap());
    cluster.server().kill();
    fs::rename(cluster.server_data(), cluster.path("data")).unwrap();
    let archive = fixtures().join(format!("{name}.tar.gz"));
    cluster.sandbox.tool("tar").arg("-czf").arg(archive).words("data backup answers.json").succeeds();
}
