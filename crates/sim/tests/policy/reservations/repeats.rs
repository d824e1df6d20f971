//! Reservations that repeat.

use jiff::tz::TimeZone;
use muster_model::Timestamp;
use muster_scheduler::Request;
use serde_json::json;

use super::{assert_contains, second, spec};
use crate::scene::{HOUR, Scene};

const DAY: u64 = 24 * HOUR;

fn seconds_at(time: &str) -> u64 {
    time.parse::<Timestamp>().unwrap().0 / 1_000_000
}

#[test]
fn a_daily_booking_at_half_past_two_comes_once_on_both_days_that_the_clocks_change() {
    let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
    let (mut scene, first) = (Scene::new(&["cpus=1"]), seconds_at("2027-03-01T02:30:00+01:00"));
    scene.skip_to(second(first - DAY));
    let spec = spec([first, first + 600], json!({"duration": 600, "repeat": "1d"}));
    let request = Request { zone: zone.clone(), ..scene.request("admin", "r", spec) };
    scene.ask(&request).unwrap();

    let mut starts = Vec::new();
    while starts.len() < 300 {
        let due = scene.booking("r").due;
        scene.skip_to(due);
        scene.settle();
        if scene.states(["r"]) == ["active"] {
            starts.push(zone.to_datetime(due.civil()));
        }
    }
    assert!(starts.windows(2).all(|pair| pair[0].date().tomorrow().unwrap() == pair[1].date()));
    let odd = starts.iter().map(ToString::to_string).filter(|start| !start.ends_with("02:30:00"));
    assert_eq!(odd.collect::<Vec<_>>(), ["2027-03-28T03:30:00"]);

    // At the same hour of UTC in winter there is room, but in summer the two would meet.
    let next = first + 301 * DAY - HOUR;
    let in_utc = super::spec([next, next + 600], json!({"duration": 600, "repeat": "1d"}));
    assert_contains(&scene.refusal("admin", in_utc), "other reservations hold");
}

#[test]
fn every_occurrence_is_kept_free_however_far_off() {
    let mut scene = Scene::new(&["cpus=2"]);
    let far = 3_000 * DAY;
    scene.hold("far", 2, [far + 10, far + 11]);
    let mut every = |name, period: u64, window| {
        scene.try_book("admin", name, spec(window, json!({"cpus": 2, "duration": 10, "repeat": period})))
    };
    every("minutely", 60, [5, 15]).unwrap_err();
    assert_eq!(every("minutely", 60, [20, 30]).unwrap(), "2@[20,30)");
    every("weekly", 7 * DAY, [DAY + 25, DAY + 35]).unwrap_err();
    scene.try_book("admin", "once", spec([far + 80, far + 90], json!({"duration": 10}))).unwrap_err();
    scene.hold("once", 2, [far + 90, far + 140]);
}

#[test]
fn a_job_waits_for_the_next_occurrence_and_is_ordinary_after_it() {
    let mut scene = Scene::new(&["cpus=1"]);
    scene.try_book("admin", "r", spec([10, 20], json!({"duration": 10, "repeat": 100}))).unwrap();
    scene.pass(50);
    let job = scene.job_in("r", 8, json!({"count": 3}));
    scene.pass(100);
    assert_eq!((scene.start_of(job), scene.find(job).counts().succeeded), (Some(110), 3));
}

#[test]
fn one_user_may_have_only_so_many_that_repeat() {
    let mut scene = Scene::new(&["cpus=64"]);
    let daily = spec([HOUR, 2 * HOUR], json!({"cpus": 0.01, "duration": HOUR, "repeat": "1d"}));
    for number in 0..muster_model::limits::REPEATING_RESERVATIONS_PER_USER {
        scene.try_book("ada", &format!("r{number}"), daily.clone()).unwrap();
    }
    assert_contains(&scene.refusal("ada", daily.clone()), "repeating reservations");
    scene.try_book("bob", "other", daily).unwrap();
}
