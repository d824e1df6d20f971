//! The cases of YARN's planners and policies. A unit is a cpu and a GiB, and a step a second.

use muster_ledger::Command;
use muster_model::api::Problem;
use muster_scheduler::{Planner, Request};
use serde_json::{Value, json};

use super::{assert_contains, id, spec};
use crate::scene::{HOUR, Scene};

fn hundred_units() -> Scene {
    Scene::new(&["cpus=10,memory=10G"; 10])
}

fn stage(count: u32, units: u32, gang: u32, duration: u64) -> Value {
    json!({"count": count, "cpus": units, "memory": format!("{units}G"), "gang": gang, "duration": duration})
}

/// What the greedy planner makes of a request, early and late, beside the common load and what `prepare` adds.
fn greedy(prepare: impl Fn(&mut Scene), window: [u64; 2], order: &str, stages: &[Value]) -> [String; 2] {
    ["early", "late"].map(|prefer| {
        let mut scene = hundred_units();
        for (name, count, during) in [("a", 10, [0, 7]), ("b", 10, [2, 5]), ("c", 5, [5, 12])] {
            scene.hold(name, count, during);
        }
        prepare(&mut scene);
        let spec = spec(window, json!({"order": order, "prefer": prefer, "stages": stages}));
        let request = Request { planner: Planner::Greedy, ..scene.request("admin", "r", spec) };
        scene.ask(&request).unwrap()
    })
}

fn x_y_x_y() -> [Value; 4] {
    [stage(10, 2, 1, 10), stage(10, 1, 10, 20), stage(10, 2, 1, 10), stage(10, 1, 10, 20)]
}

#[test]
fn one_stage_goes_to_the_preferred_end() {
    assert_eq!(greedy(|_| (), [5, 20], "all", &[stage(10, 2, 5, 10)]), ["20@[5,15)", "20@[10,20)"]);
}

#[test]
fn stages_in_order_step_round_a_full_moment() {
    assert_eq!(
        greedy(|scene| scene.hold("full", 100, [30, 32]), [0, 70], "order", &x_y_x_y()),
        ["20@[0,10) 10@[10,30) 20@[32,42) 10@[42,62)", "20@[0,10) 10@[10,30) 20@[40,50) 10@[50,70)"]
    );
}

#[test]
fn stages_with_no_gap_follow_one_another() {
    assert_eq!(
        greedy(|_| (), [0, 60], "order-no-gap", &x_y_x_y()),
        ["20@[0,10) 10@[10,30) 20@[30,40) 10@[40,60)"; 2]
    );
}

#[test]
fn any_keeps_the_first_stage_that_fits() {
    let stages = [stage(5, 1, 5, 10), stage(10, 2, 5, 10), stage(110, 1, 110, 10)];
    assert_eq!(greedy(|_| (), [100, 120], "any", &stages), ["5@[100,110)", "20@[110,120)"]);
}

#[test]
fn all_lets_stages_overlap() {
    assert_eq!(
        greedy(|_| (), [100, 120], "all", &[stage(5, 1, 5, 10), stage(10, 2, 10, 20)]),
        ["25@[100,110) 20@[110,120)", "20@[100,110) 25@[110,120)"]
    );
}

#[test]
fn the_planner_steers_round_a_users_limit() {
    for (prefer, expected) in
        [("early", ["40@[5,15)", "40@[15,25)"]), ("late", ["40@[90,100)", "40@[80,90)"])]
    {
        let mut scene = hundred_units();
        scene.queue(
            "default",
            json!({"reservations": {"user_peak": 0.4, "user_average": 0.4, "average_window": 100}}),
        );
        let mut ask = |name, count| {
            let spec = spec([5, 100], json!({"prefer": prefer, "stages": [stage(count, 2, count, 10)]}));
            let request = Request { planner: Planner::Greedy, ..scene.request("u3", name, spec) };
            scene.ask(&request)
        };
        assert_eq!([ask("one", 20).unwrap(), ask("two", 20).unwrap()], expected);
        assert_contains(
            &ask("three", 45).unwrap_err().message,
            "the limit for one user of queue default is 40 cpus",
        );
    }
}

fn late(scene: &mut Scene, window: [u64; 2], order: &str, stages: &[Value]) -> Result<String, Problem> {
    scene.try_book("admin", "r", spec(window, json!({"order": order, "prefer": "late", "stages": stages})))
}

#[test]
fn flattening_finds_the_idle_periods_unless_there_may_be_no_gap() {
    let (mut scene, stages) = (hundred_units(), [stage(20, 1, 20, 1), stage(20, 1, 20, 1)]);
    scene.hold("load", 90, [11, 14]);
    let refusal = late(&mut scene, [10, 15], "order-no-gap", &stages).unwrap_err().message;
    assert_contains(&refusal, "only with a gap between them");
    assert_contains(&refusal, "from 1970-01-01T00:00:14Z to 1970-01-01T00:00:16Z");
    assert_eq!(late(&mut scene, [10, 15], "all", &stages).unwrap(), "20@[10,11) 20@[14,15)");
}

#[test]
fn flattening_fills_the_least_booked_first() {
    let mut scene = hundred_units();
    for (name, count, start) in [("a", 70, 10), ("b", 80, 11), ("c", 60, 12)] {
        scene.try_book("admin", name, spec([start, start + 1], stage(count, 1, count, 1))).unwrap();
    }
    assert_eq!(late(&mut scene, [10, 13], "all", &[stage(80, 1, 10, 1)]).unwrap(), "20@[10,12) 40@[12,13)");
}

#[test]
fn an_update_is_planned_as_if_the_old_were_absent() {
    let mut scene = hundred_units();
    scene.hold("blocker", 100, [10, 11]);
    assert_eq!(late(&mut scene, [10, 14], "all", &[stage(100, 1, 1, 2)]).unwrap(), "100@[12,14)");
    scene.order(Command::Unbook(id("blocker")));
    assert_eq!(scene.rebook("r", scene.booking("r").spec.clone()).unwrap(), "50@[10,14)");
}

fn with_limits(peak: f64, average: f64) -> Scene {
    let mut scene = hundred_units();
    scene.queue(
        "default",
        json!({"reservations": {"user_peak": peak, "user_average": average, "average_window": "24h"}}),
    );
    scene
}

fn percent(scene: &mut Scene, user: &str, name: &str, percent: u32, seconds: u64) -> Result<String, String> {
    let spec = spec([0, seconds], json!({"count": percent, "duration": seconds}));
    scene.try_book(user, name, spec).map_err(|problem| problem.message)
}

#[test]
fn one_user_holds_only_so_much_at_an_instant() {
    percent(&mut with_limits(0.7, 0.25), "u1", "r", 69, HOUR).unwrap();
    assert_contains(
        &percent(&mut with_limits(0.7, 0.25), "u1", "r", 71, HOUR).unwrap_err(),
        "at any instant",
    );

    let mut scene = with_limits(0.7, 0.25);
    let verdicts = ["a", "b", "c"].map(|name| percent(&mut scene, "u1", name, 30, HOUR));
    assert!(matches!(verdicts, [Ok(_), Ok(_), Err(why)] if why.contains("at any instant")));
}

#[test]
fn one_user_holds_only_so_much_on_average() {
    percent(&mut with_limits(0.7, 0.25), "u1", "r", 50, 12 * HOUR).unwrap();
    assert_contains(
        &percent(&mut with_limits(0.7, 0.25), "u1", "r", 50, 12 * HOUR + 1).unwrap_err(),
        "on average over 1d",
    );
}

#[test]
fn a_queue_is_never_overbooked() {
    percent(&mut with_limits(1.0, 1.0), "u1", "r", 100, HOUR).unwrap();
    assert_contains(
        &percent(&mut with_limits(1.0, 1.0), "u1", "r", 110, HOUR).unwrap_err(),
        "more than the capacity",
    );

    let mut scene = with_limits(1.0, 1.0);
    let verdicts = ["u1", "u2", "u3", "u4", "u5"].map(|user| percent(&mut scene, user, user, 25, HOUR));
    assert!(
        matches!(verdicts, [Ok(_), Ok(_), Ok(_), Ok(_), Err(why)] if why.contains("hold up to 100 cpus"))
    );
}

#[test]
fn a_reservation_never_changes_hands() {
    let mut scene = with_limits(1.0, 1.0);
    percent(&mut scene, "u1", "r", 50, HOUR).unwrap();
    assert_contains(&percent(&mut scene, "u2", "r", 50, HOUR).unwrap_err(), "another user's");
    scene.rebook("r", spec([0, HOUR], json!({"duration": HOUR}))).unwrap();
    assert_eq!(scene.booking("r").account.owner, scene.ledger.access().user_named("u1").unwrap());
}

#[test]
fn a_loss_suspends_the_newest_within_the_enforcement_window() {
    let mut scene = hundred_units();
    scene.queue("default", json!({"reservations": {"shrink_grace": 0, "enforcement_window": 6}}));
    let names = ["r1", "r2", "r3", "r4", "r5", "r6", "r7"];
    names[..5].iter().for_each(|name| scene.hold(name, 20, [0, 5]));
    names[5..].iter().for_each(|name| scene.hold(name, 50, [10, 15]));
    (1..=3).for_each(|node| _ = scene.apply(Command::Lose(muster_model::NodeId(node))));
    scene.settle();
    assert_eq!(
        scene.states(names),
        ["active", "active", "active", "suspended", "suspended", "booked", "booked"]
    );
    scene.pass(5);
    assert_eq!(scene.states(["r6", "r7"]), ["booked", "suspended"]);
}
