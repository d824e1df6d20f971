//! Users' and queues' shares, limits, and changes to waiting jobs.

use muster_ledger::{Command, Hold};
use muster_model::{Span, api::ProblemCode};
use serde_json::json;

use crate::scene::{FOR_EVER, HOUR, Scene, hardware};

#[test]
fn users_get_equal_shares_whatever_priority_each_claims() {
    let mut scene = Scene::new(&[]);
    let jobs = [("ada", 1000), ("bob", 0)]
        .map(|(owner, priority)| scene.job(owner, 9, json!({"count": 100, "priority": priority})));
    scene.join(hardware("cpus=6"));
    assert_eq!(scene.running(jobs), [3, 3]);
}

#[test]
fn who_has_used_less_goes_first_and_in_the_end_shares_are_even() {
    let mut scene = Scene::new(&["cpus=10"]);
    scene.audits = false;
    let early = scene.job("ada", 600, json!({"count": 100_000}));
    scene.pass(4 * HOUR - 1);
    let late = scene.job("bob", 600, json!({"count": 100_000}));
    scene.pass(1);
    assert!(scene.running([late])[0] > 7);
    scene.pass(72 * HOUR);
    assert_eq!(scene.running([early, late]), [5, 5]);
}

#[test]
fn an_idle_share_is_lent_and_comes_back_as_tasks_end() {
    let mut scene = Scene::new(&["cpus=10"]);
    scene.queue("lab", json!({"share": 0.8}));
    let guest = scene.job("bob", 100, json!({"count": 1_000}));
    scene.pass(1);
    let lab = scene.job("ada", 100, json!({"count": 1_000, "queue": "lab"}));
    assert_eq!(scene.running([guest, lab]), [10, 0]);
    for _ in 0..10 {
        scene.pass(100);
        assert_eq!(scene.running([guest, lab]), [2, 8]);
    }
}

#[test]
fn limits_hold_for_a_queue_and_for_each_user_in_it() {
    let mut scene = Scene::new(&["cpus=16,gpu=4"]);
    scene.queue("default", json!({"limit": {"cpus": 5}, "user_limit": {"gpu": 1}}));
    let cards = scene.job("ada", FOR_EVER, json!({"count": 9, "resources": {"gpu": 1}}));
    let plain = scene.job("ada", FOR_EVER, json!({"count": 9}));
    assert_eq!(scene.running([cards, plain]), [1, 4]);
    scene.queue("default", json!({"limit": {}}));
    assert_eq!(scene.running([cards, plain]), [1, 9]);
}

#[test]
fn narrow_jobs_do_not_keep_a_wide_one_from_a_limit() {
    let mut scene = Scene::new(&["cpus=16"]);
    scene.queue("default", json!({"user_limit": {"cpus": 2}}));
    scene.job("ada", 5, json!({}));
    scene.job("ada", 5, json!({"cpus": 3}));
    let wide = scene.job("ada", 5, json!({"cpus": 2}));
    let narrow = scene.job("ada", 7, json!({"count": 100}));
    scene.pass(20);
    assert_eq!((scene.start_of(wide), scene.start_of(narrow)), (Some(5), Some(10)));
}

#[test]
fn shares_above_one_and_unknown_queues_are_refused_and_the_longest_time_is_the_default() {
    let mut scene = Scene::new(&["cpus=1"]);
    scene.queue("short", json!({"share": 0.6, "max_time": "1m"}));
    let change = serde_json::from_value(json!({"share": 0.5})).unwrap();
    assert!(scene.apply(Command::SetQueue("more".into(), change)).unwrap_err().message.contains("leave 0.4"));
    for (queue, time, fault) in [("shrot", 1, "there is no queue \"shrot\""), ("short", 61, "which is 1m")] {
        let spec =
            serde_json::from_value(json!({"queue": queue, "groups": {"a": {"command": "x", "time": time}}}));
        let problem = scene.submit(muster_sim::Rig::ADMIN, spec.unwrap(), Span(1)).unwrap_err();
        assert!(problem.code == ProblemCode::Invalid && problem.message.contains(fault), "{problem}");
    }
    let job = scene.job("ada", 1, json!({"queue": "short"}));
    assert_eq!(scene.find(job).limit(0), Some(Span::seconds(60)));
}

#[test]
fn a_waiting_job_can_be_held_released_and_changed() {
    let mut scene = Scene::new(&["cpus=2"]);
    let job = scene.job("ada", FOR_EVER, json!({"cpus": 3}));
    scene.order(Command::Hold(job, Hold::Admin));
    scene.order(Command::ChangeJob(job, serde_json::from_value(json!({"cpus": 2})).unwrap()));
    assert_eq!(
        scene.apply(Command::Release(Some(vec![job]), Hold::Owner)).unwrap_err().code,
        ProblemCode::Forbidden
    );
    assert_eq!(scene.running([job]), [0]);
    scene.order(Command::Release(Some(vec![job]), Hold::Admin));
    assert_eq!(scene.running([job]), [1]);
    let change = serde_json::from_value(json!({"cpus": 1})).unwrap();
    assert_eq!(scene.apply(Command::ChangeJob(job, change)).unwrap_err().code, ProblemCode::Conflict);
}
