//! What is refused and why, and what repeating, updating and deleting do.

use muster_ledger::{Command, Reply};
use serde_json::json;

use super::{assert_contains, id, second, spec};
use crate::scene::{FOR_EVER, HOUR, Scene};

const DAY: u64 = 24 * HOUR;

#[test]
fn each_failed_validation_has_its_own_message() {
    let mut scene = Scene::new(&["cpus=4,memory=4G"; 2]);
    scene.queue("plain", json!({}));
    scene.pass(100);
    let sixty = json!({"duration": 60});
    for (window, keys, expected) in [
        ([100, 200], json!({"queue": "none", "duration": 1}), "there is no queue"),
        ([100, 200], json!({"queue": "plain", "duration": 1}), "plain is not reservable"),
        ([0, 100], json!({"duration": 1}), "is in the past"),
        ([100, 200], json!({"stages": []}), "at least one stage"),
        ([300, 200], json!({"duration": 1}), "not after the arrival"),
        ([0, 200], json!({"duration": 101}), "too short for the longest stage"),
        (
            [100, 200],
            json!({"order": "order", "stages": [sixty, sixty]}),
            "too short for the stages in order",
        ),
        ([100, 200], json!({"count": 9, "duration": 1}), "more than the capacity of queue default"),
        ([100, 200], json!({"repeat": 60, "duration": 1}), "longer than the period"),
        ([100, 200], json!({"repeat": "5h", "duration": 1}), "divide a day"),
        ([100, 200], json!({"gang": 0, "duration": 1}), "a gang needs at least one task"),
        ([100, 200], json!({"count": 0, "duration": 1}), "a stage needs at least one task"),
        ([100, 200], json!({"count": 3, "gang": 2, "duration": 1}), "no multiple of 2"),
        ([100, 200], json!({"cpus": 5, "duration": 1}), "no node that is open to it could hold"),
        ([100, 200], json!({"count": 3, "cpus": 2.5, "duration": 1}), "could hold only 2"),
        ([100, 200], json!({"duration": 0}), "more than 0"),
        ([100, 200], json!({"cpus": 0, "duration": 1}), "more than 0 cpus"),
        ([100, 200], json!({"users": ["nobody"], "duration": 1}), "there is no user"),
        ([100, 4_000 * DAY], json!({"duration": 1}), "ahead at most"),
    ] {
        assert_contains(&scene.refusal("admin", spec(window, keys)), expected);
    }
    assert_contains(
        &scene.rebook("none", spec([100, 200], sixty)).unwrap_err().message,
        "no reservation none",
    );
}

#[test]
fn a_past_arrival_means_now_and_a_repeat_succeeds_even_after_the_deadline() {
    let (mut scene, asked) = (Scene::new(&["cpus=4"]), spec([0, 200], json!({"duration": 10})));
    scene.pass(100);
    assert_eq!(scene.try_book("admin", "r", asked.clone()).unwrap(), "1@[100,110)");
    scene.pass(DAY);
    assert_eq!(scene.try_book("admin", "r", asked).unwrap(), "1@[100,110)");
    let other = scene.try_book("admin", "r", spec([0, 2 * DAY], json!({"duration": 10})));
    assert_contains(&other.unwrap_err().message, "another definition");
    scene.pass(31 * DAY);
    assert_eq!(scene.ledger.bookings().count(), 0);
}

#[test]
fn an_update_swaps_or_leaves_the_old_and_only_new_times_make_it_newer() {
    let mut scene = Scene::new(&["cpus=4"]);
    scene.hold("r", 2, [10, 20]);
    scene.hold("other", 2, [10, 20]);
    scene.rebook("r", spec([10, 20], json!({"count": 3, "duration": 10}))).unwrap_err();
    scene.rebook("r", spec([10, 20], json!({"name": "new", "count": 2, "duration": 10}))).unwrap();
    assert_eq!((scene.allocation("r").as_str(), scene.booking("r").accepted), ("2@[10,20)", 1));
    assert_eq!(scene.rebook("r", spec([10, 30], json!({"count": 3, "duration": 10}))).unwrap(), "3@[20,30)");
    assert_eq!(scene.booking("r").accepted, 3);
}

#[test]
fn shapes_must_fit_on_nodes_and_a_refusal_names_the_earliest_window() {
    let mut scene = Scene::new(&["cpus=4,gpu=1"; 2]);
    for (name, node, end) in [("a", "node1", 100), ("b", "node2", 50)] {
        let half = json!({"cpus": 2, "requires": {"node": node}, "resources": {"gpu": 0.6}, "duration": end});
        scene.try_book("admin", name, spec([0, end], half)).unwrap();
    }
    for keys in [json!({"cpus": 4}), json!({"whole_node": true}), json!({"resources": {"gpu": 0.6}})] {
        let mut keys = keys;
        keys["duration"] = 10.into();
        let refusal = scene.refusal("admin", spec([0, 40], keys));
        assert_contains(&refusal, "would work is from 1970-01-01T00:00:50Z to 1970-01-01T00:01:00Z");
    }
    scene.hold("halves", 4, [0, 40]);
}

#[test]
fn the_ledger_takes_no_proposal_that_has_been_overtaken() {
    let mut scene = Scene::new(&["cpus=4"]);
    let request = scene.request("admin", "slow", spec([10, 20], json!({"count": 3, "duration": 10})));
    let planned = muster_scheduler::admit(&scene.ledger, &request, second(0)).unwrap().command.unwrap();
    scene.hold("quick", 2, [19, 30]);
    assert_eq!(scene.apply(planned), Ok(Reply::Outdated));
}

#[test]
fn admission_counts_work_that_cannot_be_evicted_and_grace_and_notice() {
    let any_time = || spec([0, 2 * DAY], json!({"cpus": 2, "duration": DAY / 2, "prefer": "early"}));
    for (user, job, start) in [
        ("admin", json!({"rerun": false, "time": 100, "grace": 5}), 106),
        ("admin", json!({"grace": 30}), 31),
        ("bob", json!({}), 11),
        ("ada", json!({}), DAY),
        ("ada", json!({"time": 100}), 111),
    ] {
        let (mut scene, mut job) = (Scene::new(&["cpus=4"]), job);
        job["count"] = 4.into();
        scene.job("bob", FOR_EVER, job);
        let request = scene.request(user, "r", any_time());
        let request = muster_scheduler::Request { planner: muster_scheduler::Planner::Greedy, ..request };
        assert_eq!(scene.ask(&request).unwrap(), format!("2@[{start},{})", start + DAY / 2));
    }
    let mut scene = Scene::new(&["cpus=4"]);
    scene.job("bob", FOR_EVER, json!({"count": 3}));
    assert_contains(
        &scene.refusal("ada", spec([0, HOUR], json!({"cpus": 2, "duration": 60}))),
        "must book 1d ahead",
    );
    scene.job("bob", FOR_EVER, json!({"rerun": false}));
    assert_contains(
        &scene.refusal("admin", spec([0, DAY], json!({"cpus": 4, "duration": 60}))),
        "cannot be evicted",
    );
}

#[test]
fn by_default_a_user_holds_half_at_once_and_a_quarter_over_a_week_whatever_they_delete() {
    let mut scene = Scene::new(&["cpus=8"]);
    let cpus_for = |cpus: u32, [start, end]: [u64; 2]| {
        spec([start, end], json!({"cpus": cpus, "duration": end - start}))
    };
    assert_contains(&scene.refusal("ada", cpus_for(5, [0, 60])), "is 4 cpus at any instant");
    scene.try_book("ada", "r", cpus_for(4, [0, 3 * DAY])).unwrap();
    scene.pass(2 * DAY);
    scene.order(Command::Unbook(id("r")));
    let refusal = scene.refusal("ada", cpus_for(4, [2 * DAY, 4 * DAY]));
    assert_contains(&refusal, "on average over 7d");
    assert_contains(&refusal, "from 1970-01-06T12:00:00Z");
    scene.try_book("ada", "r", cpus_for(4, [2 * DAY, 3 * DAY + DAY / 2])).unwrap();
    scene.hold("admins", 4, [2 * DAY, 30 * DAY]);
}
