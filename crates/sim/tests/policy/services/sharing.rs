//! Services among other work: limits, plans and evictions.

use serde_json::json;

use super::cluster;
use crate::scene::FOR_EVER;

#[test]
fn a_queues_limit_counts_what_workers_add() {
    let mut scene = cluster(1, 4, "cpus=8");
    scene.queue("small", json!({"limit": {"cpus": 3}}));
    let keys = json!({"queue": "small", "worker": {"min_cpus": 2}, "groups": {"a": {"cpus": 0.5}}});
    let jobs = [(); 2].map(|()| scene.service("ada", keys.clone()));
    assert_eq!(scene.running(jobs), [1, 0]);
    assert_eq!(scene.why(jobs[1]).reason, "it needs 2 cpus, and the limit of queue small leaves 1 cpu");
}

#[test]
fn none_of_a_limit_is_kept_for_work_that_a_service_shuts_out() {
    for limit in ["limit", "user_limit"] {
        let mut scene = cluster(1, 4, "cpus=8");
        scene.queue("small", json!({limit: {"cpus": 3}}));
        let service = scene.service("ada", json!({"queue": "small", "groups": {"a": {"count": 2}}}));
        scene.scale(service, "a", 4);
        let [wide, narrow] = [2, 1].map(|cpus| scene.job("ada", 10, json!({"queue": "small", "cpus": cpus})));
        assert_eq!(scene.running([service, wide, narrow]), [2, 0, 1]);
    }
}

#[test]
fn room_is_kept_for_a_waiting_service() {
    let mut scene = cluster(2, 4, "cpus=2");
    scene.job("ada", 100, json!({"time": 100}));
    let service = scene.service("bob", json!({"worker": {}, "groups": {"a": {"count": 4}}}));
    let [long, short] = [200, 90].map(|time| scene.job("bob", time, json!({"priority": -1, "time": time})));
    assert_eq!(scene.why(service).expected_start.map(|start| start.0), Some(100_000_000));
    scene.pass(300);
    assert_eq!([short, service, long].map(|job| scene.start_of(job)), [Some(0), Some(100), None]);
}

#[test]
fn only_a_service_that_ends_in_time_may_use_room_that_is_kept() {
    let mut scene = cluster(1, 4, "cpus=2");
    scene.job("ada", 100, json!({"time": 100}));
    let wide = scene.job("bob", 10, json!({"cpus": 2, "time": 10, "priority": 1}));
    let [endless, brief] =
        [json!({}), json!({"time": 50})].map(|group| scene.service("bob", json!({"groups": {"a": group}})));
    scene.pass(300);
    assert_eq!([brief, wide, endless].map(|job| scene.start_of(job)), [Some(0), Some(100), Some(110)]);
}

#[test]
fn nothing_is_kept_for_work_that_a_service_shuts_out() {
    let mut scene = cluster(2, 1, "cpus=2");
    scene.service(
        "ada",
        json!({"worker": {"one_task": true}, "groups": {"a": {"count": 2, "max_per_node": 1}}}),
    );
    let gang = scene.job("bob", 10, json!({"kind": "gang", "count": 3}));
    let service = scene.service("bob", json!({"worker": {}, "groups": {"a": {}}}));
    let later = scene.job("bob", FOR_EVER, json!({"count": 2}));
    assert_eq!(scene.running([gang, service, later]), [0, 0, 2]);
    assert_eq!(scene.why(gang).expected_start, None);
}

#[test]
fn a_guaranteed_service_evicts_no_bystander() {
    let mut scene = cluster(2, 4, "cpus=4,gpu=1");
    scene.guarantee("ada", "cpus=2,gpu=1");
    let cards = scene.job("bob", FOR_EVER, json!({"count": 2, "resources": {"gpu": 1}}));
    scene.pass(100);
    let bystander = scene.job("bob", FOR_EVER, json!({"count": 2}));
    let groups = json!({"a": {"resources": {"gpu": 1}}, "b": {"reads": ["a"]}});
    let service = scene.service("ada", json!({"worker": {}, "groups": groups}));
    assert_eq!((scene.running([service, cards, bystander]), scene.evicted()), ([2, 1, 2], vec![cards]));
}

#[test]
fn a_service_is_evicted_whole_unless_a_guarantee_covers_it_and_comes_back() {
    for (guarantee, while_wanted) in [("cpus=3", [0, 1]), ("cpus=4", [4, 0])] {
        let mut scene = cluster(2, 4, "cpus=2");
        scene.guarantee("ada", guarantee);
        scene.guarantee("bob", "cpus=1");
        let service = scene.service("ada", json!({"worker": {}, "groups": {"a": {"count": 4}}}));
        let job = scene.job("bob", 10, json!({}));
        assert_eq!(scene.running([service, job]), while_wanted);
        scene.pass(10);
        assert_eq!(scene.running([service]), [4]);
    }
}
