//! Who may pass whom.

use serde_json::{Value, json};

use crate::scene::{FOR_EVER, HOUR, Scene};

#[test]
fn short_jobs_go_early() {
    let mut scene = Scene::new(&["cpus=1"]);
    scene.job("ada", 10, json!({"time": 10}));
    let jobs = [HOUR, 60].map(|time| scene.job("ada", time, json!({"time": time})));
    scene.pass(100);
    assert_eq!(jobs.map(|job| scene.start_of(job)), [Some(70), Some(10)]);
}

#[test]
fn an_owners_later_job_passes_only_at_no_cost_to_the_earlier() {
    for (time, blocker_time, passes) in
        [(json!(50), 60, true), (json!(50), 40, false), (Value::Null, 60, false)]
    {
        let mut scene = Scene::new(&["cpus=4"]);
        scene.job("bob", blocker_time, json!({"cpus": 2, "time": blocker_time}));
        let [wide, narrow] = [4, 1].map(|cpus| scene.job("ada", 5, json!({"cpus": cpus, "time": time})));
        scene.pass(100);
        assert_eq!(scene.start_of(wide), Some(blocker_time), "{time}");
        assert_eq!(scene.start_of(narrow) == Some(0), passes, "{time}");
    }
}

#[test]
fn what_an_earlier_job_will_not_need_is_used_meanwhile() {
    let mut scene = Scene::new(&["cpus=4"]);
    let jobs = [2, 3, 1, 1].map(|cpus| scene.job("ada", FOR_EVER, json!({"cpus": cpus})));
    assert_eq!(scene.running(jobs), [1, 0, 1, 0]);
}

#[test]
fn every_task_of_an_earlier_array_keeps_its_place() {
    let mut scene = Scene::new(&["cpus=2"; 3]);
    scene.job("bob", 10, json!({"kind": "gang", "count": 3, "per_node": 1, "time": 10}));
    let jobs = [2, 1].map(|cpus| scene.job("ada", 20, json!({"count": 3, "cpus": cpus, "time": 20})));
    scene.pass(10);
    assert_eq!(scene.running(jobs), [3, 0]);
}

#[test]
fn a_wide_job_starts_under_an_endless_stream_of_narrow_ones() {
    for (time, owner, is_array) in cases() {
        let mut scene = Scene::new(&["cpus=4", "cpus=1"]);
        scene.audits = false;
        let stream = |scene: &mut Scene, count| scene.job("ada", 7, json!({"count": count, "time": time}));
        for _ in 0..4 {
            stream(&mut scene, 1);
            scene.pass(1);
        }
        let wide = scene.job(owner, 7, json!({"cpus": 4, "time": time}));
        for second in 0..60 {
            if second == 0 || !is_array {
                stream(&mut scene, if is_array { 1_000 } else { 2 });
            }
            scene.pass(1);
            assert_eq!(scene.node(2).room.allocations, 1, "what cannot delay it keeps running");
        }
        assert!(scene.start_of(wide).is_some_and(|start| start < 30), "{time} {owner} {is_array}");
    }

    fn cases() -> impl Iterator<Item = (Value, &'static str, bool)> {
        let times = [Value::Null, json!(10), json!(HOUR)].into_iter();
        times
            .flat_map(|time| ["ada", "bob"].map(|owner| [true, false].map(|it| (time.clone(), owner, it))))
            .flatten()
    }
}

#[test]
fn with_no_limits_small_jobs_still_fill_the_gap_beside_a_long_one() {
    let mut scene = Scene::new(&["cpus=4"]);
    scene.job("ada", 10 * HOUR, json!({"cpus": 2}));
    let wide = scene.job("bob", 1, json!({"cpus": 4}));
    let small = scene.job("eve", 30, json!({"count": 100}));
    scene.pass(11 * HOUR);
    assert_eq!(scene.start_of(wide), Some(10 * HOUR));
    assert!(scene.find(small).finished.unwrap().0 < HOUR * 1_000_000);
}

#[test]
fn age_brings_a_heavy_users_long_job_through_a_stream_of_light_users_short_ones() {
    let mut scene = Scene::new(&["cpus=2"]);
    scene.audits = false;
    scene.job("ada", 24 * HOUR, json!({"cpus": 2, "time": 24 * HOUR}));
    let long = scene.job("ada", 1, json!({"cpus": 2, "time": 1_000 * HOUR}));
    scene.job("bob", 600, json!({"count": 10_000, "time": 600}));
    scene.pass(37 * HOUR);
    assert!(scene.start_of(long).is_some());
}

#[test]
fn among_very_many_time_limits_every_task_gets_one_turn() {
    let mut scene = Scene::new(&["cpus=2000"]);
    scene.audits = false;
    let groups = (0..1_200).map(|at| (format!("g{at:04}"), json!({"time": HOUR - at})));
    let job = scene.job("ada", 60, json!({"groups": serde_json::Value::from_iter(groups)}));
    assert_eq!(scene.running([job]), [1_200]);
}

#[test]
fn a_job_behind_very_many_time_limits_is_found_by_a_thorough_round() {
    let mut scene = Scene::new(&["cpus=2"]);
    scene.job("ada", HOUR, json!({"time": HOUR}));
    let wide = (1..600).map(|time| (format!("g{time}"), json!({"cpus": 2, "time": time})));
    scene.job("ada", 1, json!({"groups": Value::from_iter(wide)}));
    let narrow = scene.job("ada", 1_000, json!({"time": 1_000}));
    assert_eq!(scene.start_of(narrow), None);
    scene.pass(1);
    assert_eq!(scene.start_of(narrow), Some(0));
}
