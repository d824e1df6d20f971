//! Nodes that keep dropping out. Those that fail tasks are tested with real agents.

use muster_ledger::Command;
use muster_model::{NodeId, Span, api::NodeState};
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
