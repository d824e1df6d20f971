//! Which node, device and cores a task gets.

use muster_ledger::Command;
use muster_model::{NodeId, wire::Hello};
use serde_json::json;

use crate::scene::{FOR_EVER, Scene, hardware};

fn cards(scene: &Scene) -> Vec<Vec<&str>> {
    let lanes = scene.node(1).lanes.values();
    lanes.map(|lane| lane.binding.devices.iter().map(|share| share.id.as_str()).collect()).collect()
}

#[test]
fn the_fullest_node_that_fits_is_filled_first_and_memory_counts() {
    let mut scene = Scene::new(&["cpus=8,memory=8G", "cpus=2,memory=8G"]);
    let small = scene.job("ada", FOR_EVER, json!({"count": 2}));
    let large = scene.job("ada", FOR_EVER, json!({"count": 5, "memory": "3GiB"}));
    assert_eq!((scene.nodes_of(small), scene.nodes_of(large)), (vec![2, 2], vec![1, 1]));
}

#[test]
fn what_could_never_fit_holds_nothing_back() {
    for keys in [json!({"cpus": 3}), json!({"kind": "gang", "count": 3}), json!({"resources": {"gpu": 1}})] {
        let mut scene = Scene::new(&["cpus=2"]);
        let jobs = [scene.job("ada", 1, keys), scene.job("ada", 1, json!({"count": 2}))];
        assert_eq!(scene.running(jobs), [0, 2]);
    }
}

#[test]
fn a_part_of_a_card_never_spans_two_and_parts_make_no_whole() {
    let mut scene = Scene::new(&["cpus=8,gpu=2"]);
    let parts = scene.job("ada", FOR_EVER, json!({"count": 3, "resources": {"gpu": 0.6}}));
    assert_eq!(scene.running([parts]), [2], "0.8 is free, but on two cards");
    scene.order(Command::Cancel(parts));
    scene.job("ada", FOR_EVER, json!({"count": 2, "resources": {"gpu": 0.5}}));
    scene.job("ada", FOR_EVER, json!({"resources": {"gpu": 1}}));
    assert_eq!(cards(&scene), [["0"], ["0"], ["1"]]);
}

#[test]
fn a_card_in_foreign_use_or_gone_takes_no_work() {
    let mut scene = Scene::new(&["cpus=8,gpu=3"]);
    let mut devices = scene.node(1).hello.devices.clone();
    devices[0].foreign = true;
    scene.order(Command::Devices(NodeId(1), devices[..2].to_vec()));
    let job = scene.job("ada", FOR_EVER, json!({"count": 3, "resources": {"gpu": 1}}));
    assert_eq!(cards(&scene), [["1"]]);
    devices[0].foreign = false;
    scene.order(Command::Devices(NodeId(1), devices));
    assert_eq!(scene.running([job]), [3]);
}

#[test]
fn ordinary_work_keeps_off_scarce_hardware_while_it_can() {
    let mut scene = Scene::new(&["cpus=2,gpu=1", "cpus=4"]);
    let first = scene.job("ada", FOR_EVER, json!({"count": 2}));
    let gang = scene.job("ada", FOR_EVER, json!({"kind": "gang", "count": 2}));
    let last = scene.job("ada", FOR_EVER, json!({}));
    assert_eq!([first, gang, last].map(|job| scene.nodes_of(job)), [vec![2, 2], vec![2, 2], vec![1]]);
}

#[test]
fn labels_racks_and_names_choose_the_node() {
    let mut scene = Scene::new(&["cpus=1"]);
    for (key, value) in [("disk", "ssd"), ("rack", "b")] {
        scene.join(Hello { labels: [(key.into(), value.into())].into(), ..hardware("cpus=4") });
    }
    for (requires, node) in
        [(json!({"disk": "ssd"}), 2), (json!({"rack": "b"}), 3), (json!({"node": "node3"}), 3)]
    {
        let job = scene.job("ada", FOR_EVER, json!({"requires": requires}));
        assert_eq!(scene.nodes_of(job), [node]);
    }
}

#[test]
fn a_whole_node_task_waits_for_an_empty_node_and_shares_it_with_nobody() {
    let mut scene = Scene::new(&["cpus=4,gpu=2"]);
    scene.job("ada", 5, json!({"cpus": 0.1}));
    let whole = scene.job("bob", FOR_EVER, json!({"whole_node": true}));
    scene.pass(5);
    let later = scene.job("ada", 5, json!({"cpus": 0.1}));
    assert_eq!((scene.start_of(whole), scene.start_of(later)), (Some(5), None));
    assert_eq!(cards(&scene), [["0", "1"]]);
}

#[test]
fn pinned_cores_lie_in_one_numa_node() {
    let mut scene = Scene::new(&[]);
    scene.join(Hello { cores: vec![vec![0, 2, 4], vec![1, 3, 5]], ..hardware("cpus=6") });
    scene.job("ada", FOR_EVER, json!({"count": 3, "cpus": 2, "pin": true}));
    let cores: Vec<_> = scene.node(1).lanes.values().map(|lane| lane.binding.cores.clone()).collect();
    assert_eq!(cores, [[0, 2], [1, 3]]);
}
