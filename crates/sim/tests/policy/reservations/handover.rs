//! Where one booking ends and the next begins, and what else must keep out of booked room.

use muster_ledger::{Command, Move, Slot, Standing};
use muster_model::{NodeId, api::State};
use serde_json::json;

use super::{assert_contains, id, promises::stubborn, spec};
use crate::scene::{FOR_EVER, Scene};

/// One node, which `first` holds from 10 to `handover` and `second` for 100 seconds after that.
fn back_to_back(handover: u64) -> Scene {
    let mut scene = stubborn(&["cpus=2"]);
    scene.hold("first", 2, [10, handover]);
    scene.hold("second", 2, [handover, handover + 100]);
    scene
}

#[test]
fn what_would_outlast_its_booking_has_its_whole_grace_before_the_next() {
    let mut scene = back_to_back(1_000);
    let endless = scene.job_in("first", FOR_EVER, json!({"grace": 60}));
    let exact = scene.job_in("first", 989, json!({"grace": 60, "time": 990}));
    let next = scene.job_in("second", 10, json!({"cpus": 2}));
    scene.pass(998);
    assert_eq!(scene.running([endless, exact, next]), [1, 1, 0]);
    scene.pass(1);
    assert_eq!((scene.running([endless]), scene.evicted()), ([0], vec![endless]));
    scene.pass(20);
    assert_eq!((scene.start_of(next), scene.evicted()), (Some(1_000), vec![endless]));
    assert_eq!(scene.find(exact).state(), State::Succeeded);
}

#[test]
fn a_short_booking_is_not_spent_on_grace() {
    let mut scene = back_to_back(100);
    let [endless, finite] = [FOR_EVER, 89].map(|length| scene.job_in("first", length, json!({"grace": 60})));
    let next = scene.job_in("second", 10, json!({"cpus": 2}));
    scene.pass(120);
    assert_eq!((scene.start_of(next), scene.evicted()), (Some(100), vec![endless]));
    assert_eq!(scene.find(finite).state(), State::Succeeded);
}

#[test]
fn work_that_cannot_be_evicted_starts_only_where_it_cannot_run_into_another_booking() {
    let mut scene = back_to_back(100);
    let [endless, timed] =
        [json!(null), json!(70)].map(|time| scene.job_in("first", 60, json!({"rerun": false, "time": time})));
    let next = scene.job_in("second", 10, json!({"cpus": 2}));
    for _ in 0..2 {
        assert_contains(&scene.why(endless).reason, "could run past reservation first");
        scene.pass(10);
    }
    let longer = |time| Command::ChangeJob(timed, serde_json::from_value(json!({"time": time})).unwrap());
    scene.apply(longer(75)).unwrap();
    assert_contains(&scene.apply(longer(120)).unwrap_err().message, "is booked at");
    scene.pass(300);
    assert_eq!([timed, next, endless].map(|job| scene.start_of(job)), [10, 100, 200].map(Some));
    assert_eq!((scene.find(endless).state(), scene.evicted()), (State::Succeeded, vec![]));
}

#[test]
fn later_admissions_count_such_work_while_it_waits_and_while_it_runs() {
    let mut scene = stubborn(&["cpus=2"]);
    scene.hold("first", 2, [10, 100]);
    let job = scene.job_in("first", 200, json!({"count": 2, "rerun": false, "time": 200}));
    for _ in 0..2 {
        let refusal = scene.refusal("admin", spec([100, 200], json!({"duration": 100})));
        assert_contains(&refusal, "cannot be evicted");
        scene.pass(10);
    }
    scene.pass(200);
    assert_eq!((scene.start_of(job), scene.find(job).state()), (Some(10), State::Succeeded));
}

#[test]
fn a_guarantee_evicts_only_for_room_that_its_work_may_keep() {
    let mut scene = Scene::new(&["cpus=4"]);
    scene.hold("r", 2, [1_000, 2_000]);
    let filler = scene.job("bob", FOR_EVER, json!({"count": 4}));
    scene.guarantee("ada", "cpus=4");
    let job = scene.job("ada", FOR_EVER, json!({"count": 4, "rerun": false}));
    scene.pass(100);
    assert_eq!((scene.running([job, filler]), scene.evicted().len()), ([2, 2], 2));
}

#[test]
fn a_service_borrows_and_is_evicted_in_time() {
    let mut scene = stubborn(&["cpus=2"; 2]);
    scene.hold("r", 2, [100, 200]);
    let job = scene.job_in("r", 50, json!({"count": 2}));
    let service = scene.job("bob", FOR_EVER, json!({"kind": "service", "count": 4, "grace": 30}));
    scene.pass(60);
    assert_eq!(scene.running([service]), [4]);
    scene.pass(60);
    assert_eq!((scene.start_of(job), scene.running([job, service])), (Some(100), [2, 0]));
    scene.pass(60);
    assert_eq!((scene.running([service]), scene.evicted().len()), ([4], 4));
}

#[test]
fn the_ledger_refuses_a_move_that_would_overbook_a_node() {
    let mut scene = Scene::new(&["cpus=2"; 3]);
    scene.hold("a", 2, [100, 200]);
    scene.hold("b", 2, [100, 200]);
    for (node, ends_on) in [(2, 1), (9, 1), (3, 3)] {
        let slots = vec![Slot { node: Some(NodeId(node)), ..scene.booking("a").slots[0].clone() }];
        let moves = vec![Move { id: id("a"), slots, standing: Standing::Whole }];
        scene.apply(Command::Rearrange { accepted: 2, moves }).unwrap();
        assert_eq!(scene.booking("a").slots[0].node, Some(NodeId(ends_on)));
    }
}
