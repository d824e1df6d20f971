//! What `why` says.

use muster_ledger::Command;
use muster_model::{NodeId, Timestamp, api::Fits};
use serde_json::json;

use crate::scene::{HOUR, Scene};

#[test]
fn nodes_are_counted_by_reason_with_the_figures() {
    let mut scene = Scene::new(&["cpus=8,gpu=1", "cpus=8,gpu=1", "cpus=8,gpu=1", "cpus=8", "cpus=2,gpu=1"]);
    scene.order(Command::Drain(NodeId(3), true));
    scene.job("bob", HOUR, json!({"count": 2, "cpus": 5, "resources": {"gpu": 0.5}, "time": HOUR}));
    let job = scene.job("ada", 1, json!({"cpus": 4, "resources": {"gpu": 0.5}}));
    let why = scene.why(job);
    let counts = why.groups[0].nodes.iter().map(|it| (it.count, it.fits, it.reason.as_str(), it.available));
    assert_eq!(
        counts.collect::<Vec<_>>(),
        [
            (2, Fits::NotNow, "cpus", Some(3.0)),
            (1, Fits::NotNow, "draining", None),
            (1, Fits::Never, "cpus", Some(2.0)),
            (1, Fits::Never, "gpu", Some(0.0)),
        ]
    );
    assert_eq!(
        (why.groups[0].fits, why.place, why.expected_start),
        (Fits::NotNow, Some(1), Some(Timestamp(HOUR * 1_000_000)))
    );
}

#[test]
fn never_is_told_from_not_now() {
    let mut scene = Scene::new(&["cpus=4"]);
    scene.queue("small", json!({"limit": {"cpus": 1}}));
    for (keys, reason) in [
        (json!({"cpus": 5}), "at most 4 cpus in all, and a task needs 5 cpus"),
        (json!({"requires": {"arch": "vax"}}), "not labelled arch=vax"),
        (json!({"kind": "gang", "count": 5}), "its 5 members need 5 cpus together"),
        (json!({"cpus": 2, "queue": "small"}), "the limit of queue small is 1 cpu"),
    ] {
        let job = scene.job("ada", 1, keys);
        let why = scene.why(job);
        assert!(why.reason.contains(reason), "{}", why.reason);
        assert_eq!((why.groups[0].fits, why.expected_start), (Fits::Never, None));
    }
}

#[test]
fn places_and_expected_starts_come_true_when_limits_are_exact() {
    let mut scene = Scene::new(&["cpus=2", "cpus=2"]);
    let jobs = [(2, 2), (2, 1), (1, 4), (2, 3), (1, 1)]
        .map(|(cpus, count)| scene.job("ada", 100, json!({"cpus": cpus, "count": count, "time": 100})));
    let said = jobs.map(|job| scene.why(job));
    scene.pass(HOUR);
    for (place, (job, why)) in (0..).zip(jobs.into_iter().zip(said)).skip(1) {
        assert_eq!(
            (why.place, why.line_length, why.expected_start),
            (Some(place), 4, scene.find(job).started)
        );
    }
}

#[test]
fn far_down_the_line_the_place_and_the_start_are_estimated() {
    let mut scene = Scene::new(&["cpus=2"]);
    let groups = |count| (0..count).map(|number| (format!("g{number}"), json!({"time": 100})));
    let [_, job, _] = [4_001, 1, 1_000]
        .map(|count| scene.job("ada", 100, json!({"groups": serde_json::Value::from_iter(groups(count))})));
    let why = scene.why(job);
    assert_eq!((why.place, why.line_length), (Some(4_000), 5_000));
    let wait = why.expected_start.unwrap() - scene.now();
    assert!(wait.0.abs_diff(200_000_000_000) <= 200_000_000, "{wait}");
}

#[test]
fn room_that_is_kept_for_another_job_names_it() {
    let mut scene = Scene::new(&["cpus=2"]);
    scene.job("ada", 10, json!({"time": 10}));
    let wide = scene.job("bob", 10, json!({"cpus": 2, "time": 10}));
    let long = scene.job("ada", HOUR, json!({"time": HOUR}));
    assert!(scene.why(long).reason.contains(&format!("room is kept for job {wide}")));
}
