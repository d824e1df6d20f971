//! The queues behind short tasks.

use muster_ledger::{Command, Hold};
use muster_model::{NodeId, Span};
use serde_json::json;

use crate::scene::{Scene, hardware};

const SHORT: Span = Span::millis(20);

fn successors(scene: &Scene, node: u32) -> u32 {
    scene.node(node).lanes.values().flat_map(|lane| lane.successors()).map(|(_, count)| count).sum()
}

/// A node of so many cpus, on which ada's array has been found to be short.
fn under_way(cpus: u32, count: u32) -> (Scene, muster_model::JobId) {
    let mut scene = Scene::new(&[&format!("cpus={cpus}")]);
    let array = scene.job_taking("ada", SHORT, json!({"count": count}));
    scene.pass_time(SHORT);
    (scene, array)
}

#[test]
fn short_tasks_get_successors_and_long_or_at_most_once_ones_do_not() {
    for (keys, length, expected) in [
        (json!({"count": 100}), SHORT, 20),
        (json!({"count": 100, "resources": {"gpu": 1}}), SHORT, 20),
        (json!({"count": 100, "max_running": 3}), SHORT, 1),
        (json!({"count": 100}), Span::seconds(60), 0),
        (json!({"count": 100, "rerun": false}), SHORT, 0),
    ] {
        let mut scene = Scene::new(&["cpus=2,gpu=2"]);
        let job = scene.job_taking("ada", length, keys.clone());
        assert_eq!(successors(&scene, 1), 0, "nothing is known of them yet");
        scene.pass_time(length);
        assert_eq!((scene.running([job]), successors(&scene, 1)), ([2], expected), "{keys}");
    }
}

#[test]
fn successors_move_to_a_node_that_would_start_them_now() {
    let (mut scene, array) = under_way(1, 5);
    assert_eq!(successors(&scene, 1), 3);
    scene.join(hardware("cpus=4"));
    assert_eq!((scene.running([array]), successors(&scene, 1)), ([4], 0));
}

#[test]
fn successors_do_not_stay_behind_a_task_that_turns_out_to_be_long() {
    let (mut scene, _) = under_way(1, 2);
    scene.job("ada", 1_000, json!({}));
    scene.job("ada", 1_000, json!({}));
    scene.pass(1);
    assert_eq!(successors(&scene, 1), 1);
    scene.pass(2);
    assert_eq!(successors(&scene, 1), 0);
}

#[test]
fn higher_priority_overtakes_successors_however_wide_it_is() {
    for cpus in [1, 2] {
        let (mut scene, _) = under_way(2, 100);
        let urgent = scene.job("ada", 9, json!({"priority": 1, "cpus": cpus}));
        scene.pass_time(SHORT);
        assert_eq!(scene.running([urgent]), [1]);
    }
}

#[test]
fn two_users_short_arrays_share_a_node_and_both_keep_their_queues() {
    let (mut scene, first) = under_way(2, 10_000);
    scene.audits = false;
    let second = scene.job_taking("bob", SHORT, json!({"count": 10_000}));
    scene.pass(20);
    assert_eq!(scene.running([first, second]), [1, 1]);
    assert!(scene.node(1).lanes.values().all(|lane| lane.successors().next().is_some()));
}

#[test]
fn draining_holding_and_a_lowered_limit_each_end_the_queue() {
    let lowered =
        Command::SetQueue("default".into(), serde_json::from_value(json!({"limit": {"cpus": 1}})).unwrap());
    for (command, left) in [
        (Command::Drain(NodeId(1), true), 0),
        (Command::Hold(muster_model::JobId(1), Hold::Owner), 0),
        (lowered, 1),
    ] {
        let (mut scene, array) = under_way(2, 1_000);
        scene.order(command);
        scene.pass(1);
        assert_eq!(scene.running([array]), [left]);
    }
}
