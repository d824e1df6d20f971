//! What users are told of a job that does not start.

use std::fmt::Write;

use muster_model::{
    Span,
    api::{Fits, Submitted},
    limits,
};

use crate::harness::*;

#[test]
fn why_counts_the_nodes_by_reason_and_says_when_the_job_should_start() {
    let (mut cluster, [ada, bob]) = Cluster::shared("--cpus 4");
    cluster.add_shared_node("small", "--cpus 1");
    cluster.add_shared_node("closed", "--cpus 4");
    cluster.muster("node drain closed").succeeds();
    let gate = cluster.gate();
    let running = ada.submit("--cpus 3 --time 1h", &gate.to_string());
    let started = running.until_running(1).only_attempt().started;
    let [first, second] = [(); 2].map(|()| ada.submit("--cpus 3 --time 2h", "true"));

    for (job, place, hours) in [(&first, 1, 1), (&second, 2, 3)] {
        let why = bob.job(job.id).why();
        assert_eq!((why.place, why.line_length), (Some(place), 2));
        assert_eq!(why.expected_start, Some(started + Span::seconds(hours * 3_600)));
    }
    let group = first.why().groups.remove(0);
    let counts = group.nodes.iter().map(|it| (it.count, it.fits, &*it.reason, it.available));
    assert_eq!(
        Vec::from_iter(counts),
        [
            (1, Fits::NotNow, "cpus", Some(1.0)),
            (1, Fits::NotNow, "draining", None),
            (1, Fits::Never, "cpus", Some(1.0))
        ]
    );
    let page = first.muster("why").succeeds();
    for part in ["1 of 2", "in about 59m", "at most 1 cpu free, and a task needs 3 cpus"] {
        assert_contains(&page, part);
    }
    assert_contains(&running.why().reason, "it is running");
    gate.open();
    assert_contains(&second.succeeds().why().reason, "it succeeded");
    cluster.muster("why 999").fails(1, "there is no job 999");
}

#[test]
fn a_follower_explains_a_job_as_the_leader_does() {
    let cluster = Cluster::of_three_with_node();
    let job = cluster.submit("--cpus 3", "true");
    let [_, follower, _] = cluster.voters();
    assert_contains(
        cluster.admin_at(follower).get("/v1/jobs/1/why")["reason"].as_str().unwrap(),
        "needs 3 cpus",
    );
    assert_eq!(job.why().expected_start, None);
}

#[test]
fn a_job_that_can_never_fit_is_accepted_with_a_warning_and_runs_once_a_node_does() {
    let mut cluster = Cluster::with_node("--cpus 2");
    cluster.muster("queue set small --limit cpus=1").succeeds();
    for (flags, cause) in [
        ("--requires disk=ssd", "not labelled disk=ssd"),
        ("--queue small --cpus 2", "the limit of queue small is 1 cpu"),
        ("--gang --count 9", "its 9 members"),
    ] {
        let output = cluster.muster("submit").words(flags).script("true").exits(0);
        assert_contains(&output.stderr, cause);
        cluster.job(output.text().trim_end().parse().unwrap()).cancel();
    }
    assert_eq!(cluster.muster("submit --count 9 -- true").exits(0).stderr, "");

    let run = cluster.muster("run --resource gpu=1 -- true").spawn();
    run.until_it_says("a task needs 1 gpu");
    cluster.add_node("b", "--resource gpu=1");
    assert_eq!(run.exits(0).stderr.matches("a task needs 1 gpu").count(), 1);
}

#[test]
fn warnings_come_once_for_each_shape_and_are_few() {
    let cluster = Cluster::with_node("--cpus 2");
    let warnings = |cpus_of: fn(u32) -> u32| {
        let mut file = String::from("hold = true\n");
        for number in 0..1_000 {
            writeln!(file, "groups.g{number} = {{ command = 'true', cpus = {} }}", cpus_of(number)).unwrap();
        }
        cluster.muster("submit -").input(file).json::<Submitted>().warnings
    };
    let [only] = warnings(|number| if number < 900 { 1 } else { 3 }).try_into().unwrap();
    assert!(only.starts_with("group g900: "), "{only}");
    assert_eq!(warnings(|number| number + 1).len(), limits::WARNINGS);
}
