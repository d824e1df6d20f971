//! Jobs that follow other jobs.

use muster_ledger::{Command, Submission};
use muster_model::{JobId, JobSpec};
use serde_json::json;

use crate::scene::*;

#[test]
fn singletons_of_one_name_and_owner_run_one_at_a_time() {
    let mut scene = Scene::new(&["cpus=8"]);
    let jobs = [("ada", "x"), ("ada", "x"), ("ada", "x"), ("ada", "y"), ("bob", "x")].map(|(owner, name)| {
        scene.job(owner, 10, json!({"name": name, "singleton": true, "groups": {"main": {}}}))
    });
    assert_eq!(scene.running(jobs), [1, 0, 0, 1, 1]);
    // The third waits for the first in its own right.
    scene.order(Command::Cancel(jobs[1]));
    assert_eq!(scene.running(jobs), [1, 0, 0, 1, 1]);
    scene.pass(11);
    assert_eq!(scene.running(jobs), [0, 0, 1, 0, 0]);
}

#[test]
fn an_update_leaves_a_service_waiting_as_it_was() {
    let mut scene = Scene::new(&["cpus=8"]);
    let main = scene.job("ada", 10, json!({}));
    let keys = json!({"kind": "service", "after_failure": [main], "groups": {"main": {}}});
    let standby = scene.job("ada", FOR_EVER, keys);
    update(&mut scene, standby, |spec| (spec.after_failure, spec.groups.0[0].1.count) = (None, Some(2)));
    scene.pass(11);
    assert!(scene.find(standby).finished.is_some(), "it was to run only if the other failed");
}

fn update(scene: &mut Scene, id: JobId, change: impl FnOnce(&mut JobSpec)) {
    let job = scene.find(id);
    let (owner, mut spec, environment) = (job.owner, job.recipe.spec.clone(), job.recipe.environment);
    change(&mut spec);
    let submission = Submission { owner, key: None, spec, environment, environment_bytes: None };
    scene.order(Command::Update(id, submission.into()));
}
