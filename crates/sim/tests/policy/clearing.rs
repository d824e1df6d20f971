//! What happens while victims have their grace.

use muster_ledger::{Command, Hold};
use muster_model::JobId;
use serde_json::json;

use crate::scene::{FOR_EVER, Scene};

/// Gives ada a guarantee and plays one round, in which no victim ends.
fn start_evicting(scene: &mut Scene, guarantee: &str) {
    let (user, guarantee) = (scene.user("ada"), guarantee.parse().ok());
    scene.apply(Command::ChangeUser { user, admin: None, account: None, guarantee }).unwrap();
    scene.round();
}

#[test]
fn a_node_is_not_kept_for_a_job_that_is_cancelled_or_held() {
    for withdraw in [Command::Cancel, |job: JobId| Command::Hold(job, Hold::Owner)] {
        let mut scene = Scene::new(&["cpus=2"]);
        scene.job("bob", FOR_EVER, json!({}));
        let job = scene.job("ada", FOR_EVER, json!({"cpus": 2}));
        start_evicting(&mut scene, "cpus=2");
        assert!(!scene.node(1).is_open());
        scene.apply(withdraw(job)).unwrap();
        assert!(scene.node(1).is_open());
    }
}

#[test]
fn room_that_an_evicted_gang_leaves_elsewhere_is_promised_too() {
    let mut scene = Scene::new(&["cpus=1"; 3]);
    scene.job("bob", FOR_EVER, json!({"kind": "gang", "count": 2}));
    scene.job("bob", FOR_EVER, json!({"priority": -1}));
    let first = scene.job("ada", FOR_EVER, json!({"requires": {"node": "node1"}}));
    let second = scene.job("ada", FOR_EVER, json!({"count": 2}));
    start_evicting(&mut scene, "cpus=3");
    assert_eq!([first, second].map(|job| scene.find(job).promised), [true, true]);
}
