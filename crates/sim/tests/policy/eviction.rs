//! Who is evicted, and when nobody is.

use muster_ledger::{Command, Reply};
use muster_model::{JobId, wire::Hello};
use serde_json::json;

use crate::scene::{FOR_EVER, HOUR, Scene};

/// Storm's cases: four nodes, guarantees in whole nodes, and lower numbers for better priorities.
fn storm(guarantees: [(&str, u32); 3]) -> Scene {
    let mut scene = Scene::new(&["cpus=1,memory=1000M"; 4]);
    for (user, nodes) in guarantees {
        scene.guarantee(user, &format!("cpus={nodes},memory={}M", nodes * 1_000));
    }
    scene
}

fn topology(scene: &mut Scene, owner: &str, priority: i32) -> JobId {
    scene.job(owner, FOR_EVER, json!({"memory": "1000M", "priority": -priority}))
}

#[test]
fn a_guarantee_evicts_what_is_beyond_anothers_whatever_its_priority() {
    let mut scene = storm([("jerry", 2), ("bobby", 1), ("derek", 2)]);
    let jobs = [("jerry", 10), ("bobby", 10), ("bobby", 20), ("derek", 29), ("jerry", 20)];
    let jobs = jobs.map(|(owner, priority)| topology(&mut scene, owner, priority));
    assert_eq!((scene.running(jobs), scene.evicted()), ([1, 1, 0, 1, 1], vec![jobs[2]]));
}

#[test]
fn a_guarantee_covers_its_owners_best_work_first() {
    let mut scene = storm([("jerry", 2), ("bobby", 1), ("derek", 1)]);
    let jobs = [("jerry", 20), ("jerry", 20), ("bobby", 10), ("derek", 29), ("jerry", 29)];
    let jobs = jobs.map(|(owner, priority)| topology(&mut scene, owner, priority));
    assert_eq!((scene.running(jobs), scene.evicted()), ([1, 1, 1, 1, 0], vec![]));
    let best = topology(&mut scene, "jerry", 10);
    assert_eq!(
        (scene.running(jobs), scene.running([best]), scene.evicted()),
        ([1, 0, 1, 1, 0], [1], vec![jobs[1]])
    );
}

#[test]
fn only_who_holds_what_is_missing_is_evicted() {
    let mut scene = Scene::new(&["cpus=5,memory=2000M,gpu=1"; 4]);
    scene.queue("default", json!({"evict": true}));
    let jobs = [(1, -10), (0, -10), (1, -9)].map(|(gpus, priority)| {
        let keys = json!({"kind": "gang", "count": 3, "cpus": 0.1, "memory": "20M", "resources": {"gpu": gpus}, "priority": priority});
        scene.job("ada", FOR_EVER, keys)
    });
    assert_eq!((scene.running(jobs), scene.evicted()), ([0, 3, 3], vec![jobs[0]; 3]));
}

#[test]
fn priority_evicts_only_where_a_queue_asks_and_never_against_a_guarantee() {
    let mut scene = Scene::new(&["cpus=2"]);
    scene.guarantee("bob", "cpus=1");
    let low = scene.job("bob", FOR_EVER, json!({"count": 2}));
    let high = scene.job("ada", FOR_EVER, json!({"count": 2, "priority": 1}));
    assert_eq!(scene.running([low, high]), [2, 0]);
    scene.queue("default", json!({"evict": true}));
    scene.pass(HOUR);
    assert_eq!((scene.running([low, high]), scene.evicted()), ([1, 1], vec![low]));
}

#[test]
fn the_victims_that_lose_least_work_go_and_then_run_again() {
    let mut scene = Scene::new(&["cpus=4"]);
    scene.guarantee("ada", "cpus=2");
    let jobs = [(1, HOUR), (2, 10), (1, 10)].map(|(cpus, head_start)| {
        let job = scene.job("bob", 2 * HOUR, json!({"cpus": cpus}));
        scene.pass(head_start);
        job
    });
    scene.job("ada", 60, json!({"cpus": 2}));
    assert_eq!((scene.running(jobs), scene.evicted()), ([1, 0, 1], vec![jobs[1]]));
    scene.pass(60);
    assert_eq!(scene.running(jobs), [1, 1, 1]);
}

#[test]
fn nobody_is_evicted_unless_the_placement_then_succeeds() {
    for keys in [json!({"cpus": 2}), json!({"kind": "gang", "count": 2})] {
        let mut scene = Scene::new(&["cpus=2"]);
        scene.guarantee("ada", "cpus=2");
        scene.job("bob", FOR_EVER, json!({"rerun": false}));
        scene.job("bob", FOR_EVER, json!({}));
        let job = scene.job("ada", FOR_EVER, keys);
        scene.pass(HOUR);
        assert_eq!((scene.running([job]), scene.evicted()), ([0], vec![]));
    }
}

#[test]
fn room_that_comes_with_a_nodes_return_is_granted_in_its_welcome() {
    let mut scene = Scene::new(&["cpus=1"]);
    scene.job("bob", FOR_EVER, json!({}));
    let job = scene.job("ada", FOR_EVER, json!({}));
    let (user, guarantee) = (scene.user("ada"), "cpus=1".parse().ok());
    scene.apply(Command::ChangeUser { user, admin: None, account: None, guarantee }).unwrap();
    scene.round();
    assert_eq!(scene.why(job).expected_start, Some(scene.now() + muster_model::Span::seconds(10)));
    scene.apply(Command::Lead).unwrap();
    let rebooted = Hello { journal: 2, ..scene.node(1).hello.clone() };
    let register = Command::Register(scene.node(1).token, rebooted.into());
    let Ok(Reply::Registered(welcome)) = scene.apply(register) else { panic!("it is refused") };
    assert_eq!(Vec::from_iter(welcome.open.iter().map(|assignment| assignment.group.job)), [job]);
}

#[test]
fn an_array_evicts_only_up_to_the_guarantee_and_not_for_what_that_does_not_name() {
    let mut scene = Scene::new(&["cpus=4,gpu=1", "cpus=4"]);
    scene.guarantee("ada", "cpus=3");
    let cards = scene.job("bob", FOR_EVER, json!({"resources": {"gpu": 1}}));
    let plain = scene.job("bob", FOR_EVER, json!({"count": 7}));
    let wants_card = scene.job("ada", FOR_EVER, json!({"resources": {"gpu": 1}, "time": HOUR}));
    let array = scene.job("ada", FOR_EVER, json!({"count": 100}));
    scene.pass(60);
    assert_eq!(scene.running([wants_card, array]), [0, 3]);
    assert_eq!((scene.running([cards, plain]).iter().sum::<u64>(), scene.evicted().len()), (5, 3));
}

#[test]
fn whole_nodes_are_cleared_as_far_as_the_guarantee_covers_them() {
    let mut scene = Scene::new(&["cpus=4", "cpus=4", "cpus=4", "cpus=16"]);
    scene.guarantee("ada", "cpus=8");
    scene.job("bob", FOR_EVER, json!({"count": 3, "cpus": 4}));
    scene.pass(HOUR);
    scene.job("bob", FOR_EVER, json!({"cpus": 16}));
    let job = scene.job("ada", FOR_EVER, json!({"count": 5, "whole_node": true}));
    scene.pass(1);
    assert_eq!((scene.running([job]), scene.evicted().len()), ([2], 2));
}

#[test]
fn raising_a_jobs_priority_does_not_make_it_a_victim() {
    let mut scene = Scene::new(&["cpus=2"]);
    scene.queue("default", json!({"evict": true}));
    let job = scene.job("ada", FOR_EVER, json!({"count": 4}));
    scene.order(Command::ChangeJob(job, serde_json::from_value(json!({"priority": 2})).unwrap()));
    scene.job("bob", FOR_EVER, json!({"priority": 1}));
    scene.pass(60);
    assert_eq!(scene.evicted(), []);
}

#[test]
fn work_that_cannot_be_evicted_uses_up_a_guarantee_whatever_its_priority() {
    let mut scene = Scene::new(&["cpus=4"]);
    scene.guarantee("ada", "cpus=1");
    let others = scene.job("bob", FOR_EVER, json!({"count": 4}));
    for priority in 0..4 {
        scene.job("ada", FOR_EVER, json!({"priority": priority, "rerun": false}));
        scene.pass(1);
    }
    assert_eq!(scene.running([others]), [3]);
}

#[test]
fn a_vast_gang_is_weighed_against_a_guarantee_like_any_other() {
    let mut scene = Scene::new(&["cpus=2,memory=2G"]);
    scene.guarantee("ada", "memory=1G");
    scene.job("ada", FOR_EVER, json!({"memory": "1G"}));
    let job = scene.job("ada", 1, json!({"kind": "gang", "count": 100, "memory": 1u64 << 60}));
    assert_eq!(scene.running([job]), [0]);
}

#[test]
fn a_node_of_a_thousand_small_tasks_loses_only_those_in_the_way() {
    let mut scene = Scene::new(&["cpus=100"]);
    scene.guarantee("ada", "cpus=100");
    scene.job("bob", FOR_EVER, json!({"count": 1_000, "cpus": 0.1}));
    let job = scene.job("ada", FOR_EVER, json!({"cpus": 90}));
    assert_eq!((scene.running([job]), scene.evicted().len()), ([1], 900));
}

#[test]
fn work_does_not_start_only_to_be_evicted_by_what_already_waits() {
    let mut scene = Scene::new(&["cpus=2"]);
    scene.queue("default", json!({"evict": true}));
    scene.job("ada", 600, json!({"count": 10, "priority": 1}));
    scene.pass(60);
    scene.job("bob", 600, json!({"count": 10}));
    scene.pass(HOUR);
    assert_eq!(scene.evicted(), []);
}

#[test]
fn nobody_is_evicted_for_room_that_a_cancelled_job_is_leaving() {
    let mut scene = Scene::new(&["cpus=2"]);
    let old = scene.job("bob", FOR_EVER, json!({}));
    scene.pass(HOUR);
    scene.job("bob", FOR_EVER, json!({}));
    let job = scene.job("ada", FOR_EVER, json!({}));
    let (user, guarantee) = (scene.user("ada"), "cpus=1".parse().ok());
    scene.apply(Command::Cancel(old)).unwrap();
    scene.apply(Command::ChangeUser { user, admin: None, account: None, guarantee }).unwrap();
    scene.round();
    scene.settle();
    assert_eq!(scene.running([job]), [1]);
    assert!(scene.evicted().iter().all(|&victim| victim == old));
    assert_eq!(scene.find(old).counts().cancelled, 1);
}
