//! Nodes that keep dropping out, or cannot start tasks.

use muster_ledger::Command;
use muster_model::{
    AttemptState, Detail, Ending, NodeId, Span,
    api::NodeState,
    wire::{Finished, Uptime},
};
use muster_scheduler::QuarantineRules;
use serde_json::json;

use crate::scene::{FOR_EVER, Scene};

fn drop_out(scene: &mut Scene) {
    let back = Command::Register(scene.node(1).token, scene.node(1).hello.clone().into());
    scene.order(Command::Disconnect(NodeId(1)));
    scene.order(back);
}

/// Storm's case, in rounds of 10 s: the node is absent in rounds 1 and 2.
fn listed_in_round_two() -> Scene {
    let rules = QuarantineRules { absences: 2, window: Span::seconds(200), length: Span::seconds(300) };
    let mut scene = Scene::under(rules, &["cpus=4"; 3]);
    for expected in [NodeState::Ready, NodeState::Quarantined] {
        scene.pass(10);
        drop_out(&mut scene);
        assert_eq!(scene.node(1).state(), expected);
    }
    scene
}

#[test]
fn a_flapping_node_is_blocked_until_its_time_is_up() {
    let mut scene = listed_in_round_two();
    let job = scene.job("ada", FOR_EVER, json!({"count": 8}));
    assert!(!scene.nodes_of(job).contains(&1));
    scene.pass(290);
    assert_eq!(scene.node(1).state(), NodeState::Quarantined, "in round 31");
    scene.pass(10);
    assert_eq!(scene.node(1).state(), NodeState::Ready, "in round 32");
}

#[test]
fn it_is_released_early_when_the_others_are_not_enough() {
    for keys in [json!({"count": 9}), json!({"count": 9, "kind": "gang"})] {
        let mut scene = listed_in_round_two();
        scene.pass(20);
        scene.job("ada", FOR_EVER, json!({"count": 13, "kind": "gang"}));
        assert_eq!(scene.node(1).state(), NodeState::Quarantined, "it would not help");
        let job = scene.job("ada", FOR_EVER, keys);
        assert_eq!((scene.running([job]), scene.node(1).state()), ([9], NodeState::Ready));
    }
}

#[test]
fn rare_absences_and_changes_of_leader_do_not_count() {
    let mut scene = Scene::new(&["cpus=1"]);
    for _ in 0..5 {
        let back = Command::Register(scene.node(1).token, scene.node(1).hello.clone().into());
        scene.order(Command::Lead);
        scene.order(back);
        drop_out(&mut scene);
        assert_eq!(scene.node(1).state(), NodeState::Ready);
        scene.pass(200);
    }
}

/// Has a node say that it could not start any of its tasks, until it is given no more.
fn fail_to_start(scene: &mut Scene, node: u32) {
    while !scene.node(node).lanes.is_empty() {
        let detail = Some(Detail { unstarted: true, ..Detail::default() }.into());
        let ending = Ending { detail, ..Ending::bare(AttemptState::Failed) };
        let running = scene.node(node).lanes.values().flat_map(|lane| lane.running());
        let finished =
            running.map(|it| Finished { ticket: it.ticket(), started: Uptime(0), ending: ending.clone() });
        let finished = finished.collect();
        scene.order(Command::Report { node: NodeId(node), clock_offset: 0, finished, returned: Vec::new() });
    }
}

#[test]
fn a_job_that_starts_on_few_nodes_has_none_of_the_others_quarantined() {
    let mut scene = Scene::new(&["cpus=3"; 4]);
    scene.job("ada", 5, json!({"count": 100}));
    (2..=4).for_each(|node| fail_to_start(&mut scene, node));
    scene.pass(20);
    assert_eq!(scene.ledger.quarantined().count(), 0);
}

#[test]
fn a_node_that_fails_one_users_tasks_is_kept_from_them_but_not_from_others_who_need_it() {
    let mut scene = Scene::new(&["cpus=3"; 2]);
    scene.job("ada", 5, json!({"count": 100}));
    fail_to_start(&mut scene, 2);
    scene.pass(20);
    scene.job("ada", 5, json!({"cpus": 2}));
    assert_eq!(scene.node(2).state(), NodeState::Quarantined);
    let other = scene.job("bob", 5, json!({}));
    assert_eq!(scene.nodes_of(other), [2]);
}

#[test]
fn a_job_that_keeps_off_a_node_does_not_keep_later_ones_off_it() {
    let mut scene = Scene::new(&["cpus=1"; 2]);
    scene.job("ada", FOR_EVER, json!({}));
    let mistyped = scene.job("ada", FOR_EVER, json!({}));
    fail_to_start(&mut scene, 2);
    let next = scene.job("ada", FOR_EVER, json!({}));
    assert_eq!(scene.running([mistyped, next]), [0, 1]);
}
