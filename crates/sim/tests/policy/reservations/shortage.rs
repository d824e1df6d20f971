//! What the loss and the return of nodes do to bookings.

use muster_ledger::{Command, Standing};
use muster_model::NodeId;
use serde_json::json;

use super::{assert_contains, id};
use crate::scene::{FOR_EVER, HOUR, Scene, hardware};

#[test]
fn a_booking_follows_the_capacity_to_another_node() {
    for loss in [Command::Lose(NodeId(1)), Command::Drain(NodeId(1), true)] {
        let mut scene = Scene::new(&["cpus=4"; 2]);
        scene.hold("r", 4, [100 * HOUR, 101 * HOUR]);
        let job = scene.job_in("r", 10, json!({"count": 4}));
        scene.job("bob", FOR_EVER, json!({"count": 8}));
        scene.order(loss);
        scene.pass(100 * HOUR);
        assert_eq!((scene.nodes_of(job), &scene.booking("r").standing), (vec![2; 4], &Standing::Whole));
    }
}

#[test]
fn all_are_scaled_for_the_grace_and_then_the_newest_is_suspended_until_capacity_is_back() {
    let mut scene = Scene::new(&["cpus=8"; 2]);
    let jobs = ["old", "new"].map(|name| {
        scene.hold(name, 8, [0, 10 * HOUR]);
        scene.job_in(name, FOR_EVER, json!({"count": 8}))
    });
    scene.order(Command::Lose(NodeId(1)));
    scene.pass(299);
    assert_eq!((scene.states(["old", "new"]), scene.running(jobs)), (["active"; 2], [4, 4]));
    scene.pass(1);
    assert_eq!((scene.states(["old", "new"]), scene.running(jobs)), (["active", "suspended"], [8, 0]));
    assert_contains(
        &scene.why(jobs[1]).reason,
        "is suspended: capacity has shrunk: queue default has 8 cpus",
    );
    scene.join(hardware("cpus=8"));
    assert_eq!((scene.states(["old", "new"]), scene.running(jobs)), (["active"; 2], [8, 8]));
}

#[test]
fn capacity_that_is_back_within_the_grace_suspends_nothing() {
    let mut scene = Scene::new(&["cpus=4"]);
    scene.hold("r", 4, [0, HOUR]);
    scene.order(Command::Lose(NodeId(1)));
    scene.pass(100);
    scene.join(hardware("cpus=4"));
    scene.pass(1_000);
    assert_eq!(scene.booking("r").standing, Standing::Whole);
}

#[test]
fn a_shortage_is_left_alone_until_it_is_near_and_spares_bystanders() {
    let mut scene = Scene::new(&["cpus=4", "cpus=4", "cpus=1"]);
    let names = ["first", "second", "small"];
    names.into_iter().zip([4, 4, 1]).for_each(|(name, count)| scene.hold(name, count, [5 * HOUR, 6 * HOUR]));
    scene.order(Command::Lose(NodeId(1)));
    scene.pass(4 * HOUR);
    assert_eq!(scene.states(names), ["booked"; 3]);
    scene.pass(301);
    assert_eq!(scene.states(names), ["booked", "suspended", "booked"]);
    scene.order(Command::Unbook(id("first")));
    assert_eq!(scene.states(["second"]), ["booked"]);
}

#[test]
fn a_drained_node_scales_every_booking_alike() {
    let mut scene = Scene::new(&["cpus=4"; 2]);
    ["a", "b"].into_iter().for_each(|name| scene.hold(name, 4, [10, 1_000]));
    scene.pass(20);
    scene.order(Command::Drain(NodeId(2), true));
    let seated = |name| scene.booking(name).seats(scene.now()).values().map(|it| it.cpus.0).sum::<u64>();
    assert_eq!(["a", "b"].map(seated), [2_000; 2]);
}
