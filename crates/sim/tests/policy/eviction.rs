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
