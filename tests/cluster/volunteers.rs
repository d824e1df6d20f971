//! Volunteers' real agents: what they are given, and what comes of it when they lie or vanish.
//!
//! They run without the sandbox, which has its own tests, so that these need no particular kernel.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use muster_model::{
    Verdict,
    api::{AppView, AttemptView, HostView, NodeWhy, VolunteerView},
};

use crate::harness::*;

impl Cluster {
    /// Starts a host with one cpu, for a volunteer of the same name.
    fn add_host(&mut self, name: &str, flags: &str) {
        let invite = self.invite(&format!("volunteer {name}"));
        self.add_node_by(self.sandbox.launcher(), &invite, name, &format!("--cpus 1 --no-sandbox {flags}"));
    }

    fn host(&self, name: &str) -> HostView {
        self.muster("volunteers").arg(name).json::<VolunteerView>().hosts.remove(0)
    }

    fn write_program(&self, name: &str, script: &str) {
        self.write(name, format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
}

fn verdicts_on(node: &str, attempts: &[AttemptView]) -> Vec<Verdict> {
    attempts.iter().filter(|attempt| attempt.node == node).map(|attempt| attempt.verdict.unwrap()).collect()
}

#[test]
fn one_host_lies_and_one_vanishes_through_a_failover() {
    let mut cluster = Cluster::of_three();
    cluster.add_host("gone", "");
    cluster.add_host("liar", "");
    let job = cluster.submit_file(
        r#"
        [groups.main]
        command = """
        case $MUSTER_NODE in
            gone) sleep 600 ;;
            liar) echo lie ;;
            *) echo $((MUSTER_TASK * MUSTER_TASK)) ;;
        esac | tee square
        """
        count = 4
        outputs = ["square"]
        volunteers = true
        report_within = "8s"
        "#,
    );
    until("the liar has answered", || verdicts_on("liar", &job.attempts()).len() == 4);
    cluster.agent("gone").kill();
    let leader = cluster.leader();
    cluster.servers[leader].kill();
    ["ada", "bo"].into_iter().for_each(|name| cluster.add_host(name, ""));

    assert_eq!(job.succeeds().logs(), "0\n1\n4\n9\n");
    job.muster("fetch").words("--to results").succeeds();
    assert_eq!(cluster.lines("results/main/3/square"), ["9"]);
    let attempts = job.attempts();
    assert_eq!(verdicts_on("liar", &attempts), [Verdict::Invalid; 4]);
    assert_eq!(verdicts_on("gone", &attempts), [Verdict::NoResult]);
    assert_eq!(attempts.iter().filter(|attempt| attempt.accepted == Some(true)).count(), 4);
    let [liar, gone, ada] = ["liar", "gone", "ada"].map(|name| cluster.host(name));
    assert_eq!((liar.tally.invalid, liar.quota, gone.tally.timeouts, ada.tally.valid), (4, 1, 1, 4));
}

#[test]
fn a_host_gets_only_marked_work_and_nothing_of_the_submitter() {
    let mut cluster = Cluster::without_nodes("");
    cluster.add_host("ada", "");
    let unmarked = cluster.submit("", "true");
    let submit = cluster.muster("submit --volunteers --quorum 1 --env GIVEN=yes").env("PRIVATE", "secret");
    let job = cluster.job_from(submit.script("env"));
    let seen = job.succeeds().logs();
    assert_contains(&seen, "GIVEN=yes");
    assert!(!seen.contains("secret") && !seen.contains(cluster.path("").to_str().unwrap()), "{seen}");
    assert_eq!((unmarked.state(), job.only_attempt().verdict), (State::Pending, Some(Verdict::Trusted)));

    let entered = cluster.submit("--volunteers --quorum 1", "sleep 600").muster("exec --wait");
    entered.script("true").fails(1, "takes no steps");

    let token = fs::read_to_string(cluster.agent("ada").data.join("muster.token")).unwrap();
    cluster.muster("jobs").env("MUSTER_TOKEN", token.trim()).fails(1, "only a user may");
}

#[test]
fn by_default_no_volunteer_is_taken_at_their_word() {
    let mut cluster = Cluster::without_nodes("");
    cluster.add_host("ada", "");
    let jobs = ["--volunteers", "--volunteers --adaptive"].map(|flags| cluster.submit(flags, "echo yes"));
    until("one has answered", || jobs[0].attempts().iter().any(|attempt| attempt.exit_code == Some(0)));
    assert_contains(&jobs[0].why().reason, "a quorum needs results from 2 different owners");
    cluster.add_host("bo", "");
    for job in &jobs {
        assert_eq!(verdicts_on("ada", &job.succeeds().attempts()), [Verdict::Valid]);
    }
}

#[test]
fn a_result_that_nobody_has_confirmed_is_shown_only_on_request() {
    let mut cluster = Cluster::without_nodes("");
    ["ada", "bo"].into_iter().for_each(|name| cluster.add_host(name, ""));
    let job = cluster.submit("--volunteers", "echo $MUSTER_NODE");
    until("they disagree", || job.why().reason.contains("too few owners"));
    assert_eq!(job.why().expected_start, None);
    job.muster("cancel").succeeds();
    until("it is cancelled", || job.state() == State::Cancelled);
    assert_eq!(job.logs(), "");
    assert_eq!(job.muster("logs --attempt 1").succeeds(), format!("{}\n", job.attempts()[0].node));
}

#[test]
fn a_host_works_through_its_buffer_while_the_cluster_is_away() {
    let mut cluster = Cluster::without_nodes("--node-timeout 2s");
    cluster.add_host("ada", "--buffer 1h");
    // Whichever account the tasks run as must reach it.
    let meeting = tempfile::tempdir().unwrap();
    fs::set_permissions(&meeting, fs::Permissions::from_mode(0o777)).unwrap();
    let (place, count) = (meeting.path().display(), || fs::read_dir(&meeting).unwrap().count());
    let script =
        format!("touch {place}/$MUSTER_TASK; until [ -e {place}/go ]; do sleep 0.1; done; echo done");
    let job = cluster.submit("--volunteers --quorum 1 --count 3 --estimate 1m", &script);
    until("it holds all three, and runs one", || cluster.host("ada").tasks == 3 && count() == 1);
    let data = cluster.agent("ada").data.clone();
    let is_laid_out =
        |note: &&PathBuf| note.extension().is_some_and(|stage| stage == "ready" || stage == "spent");
    until("their folders are laid out", || files_under(&data).iter().filter(is_laid_out).count() == 3);

    cluster.server().kill();
    // One of the cluster's own nodes would start nothing after this long.
    thread::sleep(Duration::from_secs(2));
    fs::write(meeting.path().join("go"), "").unwrap();
    until("all have run", || count() == 4);
    cluster.server().start();
    assert_eq!((job.succeeds().logs(), job.attempts().len()), ("done\n".repeat(3), 3));
}

#[test]
fn each_host_runs_its_version_of_the_apps_that_its_owner_chose_or_is_told_why_not() {
    let mut cluster = Cluster::without_nodes("--node-timeout 6s");
    cluster.write("table", "shared");
    cluster.write_program("plain", "echo plain $(cat table) $1");
    cluster.write_program("tuned", "echo tuned $1");
    cluster.muster("app publish fold --file table -- ./plain").succeeds();
    cluster.muster("app publish fold --requires simd=yes -- ./tuned").succeeds();
    cluster.muster("app publish fold -- ./absent").fails(2, "absent");
    assert_eq!(cluster.muster("app show fold").json::<AppView>().versions.len(), 2);
    cluster.muster("submit --app unknown").fails(2, "there is no app");

    cluster.add_host("choosy", "--app other");
    let submit = |cluster: &Cluster| {
        cluster.job_from(cluster.muster("submit --volunteers --quorum 1 --app fold -- 7"))
    };
    let first = submit(&cluster);
    assert_contains(&cluster.muster("why --node choosy").json::<NodeWhy>().reason, "not chosen the app fold");
    until("its log says so", || cluster.agent("choosy").log().contains("not chosen the app fold"));
    cluster.muster("app remove fold").fails(1, &format!("job {first} runs the app"));

    cluster.add_host("ada", "--app fold");
    assert_eq!(first.succeeds().logs(), "plain shared 7\n");
    cluster.muster("node drain ada").succeeds();
    cluster.add_host("bo", "--label simd=yes");
    assert_eq!(submit(&cluster).succeeds().logs(), "tuned 7\n");
    cluster.muster("app remove fold").succeeds();
    assert_eq!(cluster.muster("app list").json::<Vec<AppView>>(), []);
}

#[test]
fn a_program_on_the_clusters_own_node_compares_results_that_differ() {
    let mut cluster = Cluster::without_nodes("");
    ["ada", "bo"].into_iter().for_each(|name| cluster.add_host(name, "--label far=yes"));
    cluster.write_program("close-enough", r#"[ "$(cut -c1-4 $1/pi)" = "$(cut -c1-4 $2/pi)" ]"#);
    let job = cluster.submit_file(
        r#"
        [groups.main]
        command = "test ! -e close-enough && echo 3.14$(printf $MUSTER_NODE | wc -c) > pi"
        outputs = ["pi"]
        requires = { far = "yes" }
        volunteers = true
        verify = { compare = ["./close-enough"] }
        "#,
    );
    until("it waits for a comparison", || {
        job.why().reason.contains("`compare` runs only on the cluster's own")
    });
    cluster.add_node("own", "--cpus 1");
    let task = job.succeeds().tasks().remove(0);
    assert_eq!(Vec::from_iter(task.attempts.iter().map(|it| it.verdict.unwrap())), [Verdict::Valid; 2]);
    assert_eq!(verdicts_on("own", &task.comparisons), [Verdict::Comparison]);
}

#[test]
fn the_clusters_own_nodes_outvote_one_of_their_number() {
    let mut cluster = Cluster::with_node("--cpus 2");
    cluster.add_node("b", "--cpus 2");
    let job = cluster.submit("--quorum 2", "[ $MUSTER_NODE = a ] && echo wrong || echo right");
    until("it is clear that two cannot settle it", || job.why().reason.starts_with("too few owners"));
    assert_eq!(job.logs(), "", "no result is shown before one is accepted");
    cluster.add_node("c", "--cpus 1");
    assert_eq!(job.succeeds().logs(), "right\n");
    assert_eq!(verdicts_on("a", &job.attempts()), [Verdict::Invalid]);
    let run =
        cluster.muster("run --quorum 2 --count 3").script("[ $MUSTER_NODE = a ] && echo wrong || echo right");
    assert_eq!(run.succeeds(), "right\n".repeat(3));
}

#[test]
fn the_example_finds_the_thirteen_amicable_pairs_below_a_hundred_thousand() {
    if !Path::new("/usr/bin/python3").exists() {
        return skip("/usr/bin/python3");
    }
    let mut cluster = Cluster::with_node("--cpus 1");
    cluster.add_host("ada", "");
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/search");
    cluster.muster("app publish amicable --platform any -- ./amicable.py").folder(&example).succeeds();
    let job = cluster.job_from(cluster.muster("submit job.toml").folder(&example));
    let pairs = job.succeeds().muster("logs").words("--group report").succeeds();
    assert!(pairs.starts_with("220 284\n1184 1210\n") && pairs.ends_with("79750 88730\n"), "{pairs}");
    assert_eq!((pairs.lines().count(), cluster.host("ada").tally.valid), (13, 10));
}
