//! Sets of tasks that are placed whole or not at all.

use muster_ledger::{Command, Hold};
use muster_model::{
    AttemptState, Ending, JobId, NodeId,
    api::State,
    wire::{Finished, Hello, Uptime},
};
use muster_scheduler::{Policy, QuarantineRules, Scheduler};
use serde_json::json;

use crate::scene::{FOR_EVER, Scene, hardware};

fn racks(nodes: &[(&str, &str)]) -> Scene {
    let mut scene = Scene::new(&[]);
    for &(rack, resources) in nodes {
        scene.join(Hello { labels: [("rack".into(), rack.into())].into(), ..hardware(resources) });
    }
    scene
}

#[test]
fn two_gangs_never_hold_a_part_each() {
    let mut scene = Scene::new(&["cpus=2", "cpus=2"]);
    let gangs = ["ada", "bob"].map(|owner| scene.job(owner, 10, json!({"kind": "gang", "count": 3})));
    assert_eq!(scene.running(gangs), [3, 0]);
    scene.pass(10);
    assert_eq!(scene.running(gangs), [0, 3]);
}

#[test]
fn a_gang_takes_the_fewest_racks_and_nodes() {
    let nodes = [("a", "cpus=4"), ("b", "cpus=2"), ("b", "cpus=2"), ("b", "cpus=3"), ("c", "cpus=1")];
    for (members, expected) in
        [(3, &[4, 4, 4][..]), (4, &[1; 4]), (5, &[2, 2, 4, 4, 4]), (9, &[1, 1, 1, 1, 2, 2, 4, 4, 4])]
    {
        let mut scene = racks(&nodes);
        let gang = scene.job("ada", FOR_EVER, json!({"kind": "gang", "count": members}));
        assert_eq!(scene.nodes_of(gang), expected, "{members} members");
    }
}

#[test]
fn members_per_node_are_exact() {
    let mut scene = Scene::new(&["cpus=8", "cpus=1", "cpus=3"]);
    let gang = scene.job("ada", FOR_EVER, json!({"kind": "gang", "count": 4, "per_node": 2}));
    assert_eq!(scene.nodes_of(gang), [1, 1, 3, 3]);
}

#[test]
fn the_choosiest_group_is_placed_first() {
    let mut scene = Scene::new(&["cpus=2,gpu=2", "cpus=1", "cpus=1"]);
    let groups = json!({"any": {"count": 2}, "cards": {"count": 2, "resources": {"gpu": 1}}});
    let gang = scene.job("ada", FOR_EVER, json!({"kind": "gang", "groups": groups}));
    assert_eq!(scene.running([gang]), [4]);
}

#[test]
fn an_elastic_gang_starts_and_restarts_with_as_many_as_fit() {
    let mut scene = Scene::new(&["cpus=3", "cpus=2"]);
    let gang = scene.job("ada", 100, json!({"kind": "gang", "count": 8, "min_count": 2, "restarts": 1}));
    assert_eq!(scene.running([gang]), [5]);
    scene.order(Command::Lose(NodeId(1)));
    assert_eq!(scene.nodes_of(gang), [2, 2]);
    scene.pass(100);
    assert_eq!(scene.find(gang).state(), State::Succeeded);
}

#[test]
fn backfill_plans_for_a_gang_across_nodes() {
    let mut scene = Scene::new(&["cpus=2"; 3]);
    scene.job("ada", 100, json!({"time": 100}));
    let gang = scene.job("bob", 10, json!({"kind": "gang", "count": 6, "time": 10}));
    let [long, short] = [200, 90].map(|time| scene.job("eve", time, json!({"cpus": 2, "time": time})));
    scene.pass(300);
    assert_eq!([short, gang, long].map(|job| scene.start_of(job)), [Some(0), Some(100), Some(110)]);
}

/// Has the member on `node` fail.
fn fail_on(scene: &mut Scene, gang: JobId, node: u32) {
    let (node, member) = scene.ledger.running(gang).find(|(id, _)| id.0 == node).unwrap();
    let ending = Ending::bare(AttemptState::Failed);
    let finished = vec![Finished { ticket: member.ticket(), started: Uptime(0), ending }];
    scene.order(Command::Report { node, clock_offset: 0, finished, returned: Vec::new() });
}

#[test]
fn a_gang_that_cannot_keep_off_all_the_nodes_that_failed_it_keeps_off_the_latest() {
    let mut scene = Scene::new(&["cpus=1"; 3]);
    let gang = scene.job("ada", FOR_EVER, json!({"kind": "gang", "count": 2, "restarts": 9}));
    for _ in 0..6 {
        let bad = scene.nodes_of(gang)[0];
        fail_on(&mut scene, gang, bad);
        assert_eq!(scene.running([gang]), [2]);
        assert!(!scene.nodes_of(gang).contains(&bad));
    }
}

#[test]
fn an_elastic_gang_restarts_on_nodes_that_the_scheduler_has_yet_to_hear_are_free() {
    let mut scene = Scene::new(&["cpus=2"; 3]);
    let gang = scene.job("ada", FOR_EVER, json!({"kind": "gang", "count": 6, "min_count": 2, "restarts": 1}));
    let mut behind = Scheduler::new(&scene.ledger, Policy::Fair, QuarantineRules::default());
    scene.order(Command::Hold(gang, Hold::Owner));
    fail_on(&mut scene, gang, 1);
    scene.apply(Command::Release(Some(vec![gang]), Hold::Owner)).unwrap();
    for command in behind.schedule(&scene.ledger, scene.now(), &[NodeId(1), NodeId(2)].into()) {
        scene.order(command);
    }
    assert_eq!(scene.nodes_of(gang), [2, 2, 3, 3]);
}

#[test]
fn several_elastic_groups_share_all_the_room_that_there_is() {
    let mut scene = Scene::new(&["cpus=4", "cpus=3"]);
    let groups = json!({"one": {"count": 16, "min_count": 1}, "two": {"count": 16, "min_count": 1}});
    let gang = scene.job("ada", FOR_EVER, json!({"kind": "gang", "groups": groups}));
    assert_eq!(scene.running([gang]), [7]);
}

#[test]
fn why_names_a_layout_that_the_nodes_cannot_take() {
    let mut scene = Scene::new(&["cpus=8"]);
    let gang = scene.job("ada", FOR_EVER, json!({"kind": "gang", "count": 2, "per_node": 1}));
    assert!(scene.why(gang).reason.contains("`per_node`"));
}
