//! Booked work starts on time, and until then the capacity is lent.

use fastrand::Rng;
use muster_ledger::Command;
use muster_model::{JobSpec, Span, api::State};
use serde_json::json;

use super::{assert_contains, id, second, spec};
use crate::scene::{FOR_EVER, Scene, seeds};

/// Every task that is stopped takes all of its grace.
pub fn stubborn(nodes: &[&str]) -> Scene {
    let mut scene = Scene::new(nodes);
    scene.is_stubborn = true;
    scene
}

#[test]
fn work_waits_for_its_booking_and_starts_on_time_on_a_full_cluster() {
    let mut scene = stubborn(&["cpus=4"; 2]);
    scene.hold("r", 6, [1_000, 2_000]);
    let job = scene.job_in("r", 500, json!({"kind": "gang", "count": 5}));
    let filler = scene.job("bob", FOR_EVER, json!({"count": 20, "grace": 60}));
    scene.pass(938);
    assert_eq!((scene.running([job, filler]), scene.evicted().len()), ([0, 8], 0));
    assert_contains(&scene.why(job).reason, "waits for reservation r, which starts at 1970-01-01T00:16:40Z");
    assert_eq!(scene.why(job).expected_start, Some(second(1_000)));
    scene.pass(62);
    assert_eq!(
        (scene.start_of(job), scene.running([job, filler]), scene.evicted().len()),
        (Some(1_000), [5, 3], 5)
    );
}

#[test]
fn an_idle_booking_is_lent_and_taken_back_when_work_comes() {
    let mut scene = Scene::new(&["cpus=4"]);
    scene.hold("r", 4, [100, 1_000]);
    let [small, large] =
        [json!({"count": 2}), json!({"cpus": 2})].map(|keys| scene.job("bob", FOR_EVER, keys));
    scene.pass(200);
    assert_eq!((scene.running([small, large]), scene.evicted()), ([2, 1], vec![]));
    let job = scene.job_in("r", 10, json!({"cpus": 2}));
    assert_eq!((scene.start_of(job), scene.evicted()), (Some(200), vec![large]));
}

#[test]
fn room_that_jobs_wait_for_is_lent_first_to_work_that_should_end_in_time() {
    let mut scene = Scene::new(&["cpus=4"]);
    scene.hold("r", 4, [1_000, 2_000]);
    let job = scene.job_in("r", 500, json!({"count": 4}));
    scene.job("cy", 100, json!({"cpus": 4, "time": 100}));
    let long = scene.job("ada", 1_500, json!({"cpus": 2, "time": 1_500}));
    let other = scene.job("eve", 1_500, json!({"cpus": 2, "time": 1_500}));
    scene.pass(200);
    assert_contains(&scene.why(long).reason, "booked for a reservation");
    let short = scene.job("bob", 700, json!({"cpus": 4, "time": 700}));
    scene.pass(1_400);
    let starts = [short, job, long, other].map(|it| scene.start_of(it));
    assert_eq!((starts, scene.evicted()), ([200, 1_000, 1_500, 1_500].map(Some), vec![]));
}

#[test]
fn work_with_no_rival_borrows_even_what_it_is_expected_to_lose() {
    let mut scene = Scene::new(&["cpus=4"]);
    scene.hold("r", 4, [1_000, 2_000]);
    scene.job_in("r", 500, json!({"count": 4}));
    let long = scene.job("ada", 1_500, json!({"time": 1_500}));
    assert_eq!(scene.running([long]), [1]);
}

#[test]
fn a_booking_moves_to_an_idle_node_rather_than_evict() {
    let mut scene = stubborn(&["cpus=4"; 2]);
    scene.hold("r", 4, [100, 200]);
    let borrower = scene.job("bob", FOR_EVER, json!({"count": 4, "requires": {"node": "node1"}}));
    let job = scene.job_in("r", 50, json!({"count": 4}));
    scene.pass(100);
    assert_eq!((scene.nodes_of(job), scene.running([borrower]), scene.evicted()), (vec![2; 4], [4], vec![]));
}

#[test]
fn work_that_cannot_be_evicted_borrows_only_if_it_ends_first() {
    let mut scene = stubborn(&["cpus=4"]);
    scene.hold("r", 4, [100, 200]);
    let [endless, long, short] = [json!(null), json!(95), json!(80)]
        .map(|time| scene.job("bob", 70, json!({"rerun": false, "time": time})));
    let rerunnable = scene.job("bob", FOR_EVER, json!({"count": 3}));
    assert_eq!(scene.running([endless, long, short, rerunnable]), [0, 0, 1, 3]);
    let longer = Command::ChangeJob(short, serde_json::from_value(json!({"time": 120})).unwrap());
    assert_contains(&scene.apply(longer).unwrap_err().message, "is booked at");
    scene.pass(80);
    assert_contains(&scene.why(endless).reason, "booked for a reservation from 1970-01-01T00:01:40Z");
    scene.pass(120);
    assert_eq!(scene.start_of(endless), Some(200));
}

#[test]
fn at_the_end_its_jobs_carry_on_as_ordinary_ones() {
    for ends_early in [false, true] {
        let mut scene = Scene::new(&["cpus=2"]);
        scene.hold("r", 2, [10, 100]);
        let job = scene.job_in("r", 200, json!({"count": 4}));
        scene.pass(50);
        if ends_early {
            scene.order(Command::Unbook(id("r")));
        }
        scene.pass(360);
        assert_eq!((scene.find(job).state(), scene.evicted()), (State::Succeeded, vec![]));
    }
}

#[test]
fn neither_a_guarantee_nor_a_queues_limit_takes_what_is_booked() {
    let mut scene = Scene::new(&["cpus=4"]);
    scene.queue("default", json!({"limit": {"cpus": 2}}));
    scene.queue("other", json!({}));
    scene.hold("r", 2, [100, 1_000]);
    scene.job("bob", FOR_EVER, json!({"count": 2, "rerun": false}));
    let job = scene.job_in("r", FOR_EVER, json!({"count": 2}));
    scene.pass(100);
    scene.guarantee("ada", "cpus=2");
    let guaranteed = scene.job("ada", FOR_EVER, json!({"count": 2, "queue": "other"}));
    scene.pass(100);
    assert_eq!(scene.running([job, guaranteed]), [2, 0]);
    scene.pass(900);
    assert_eq!(scene.running([job, guaranteed]), [0, 2]);
}

#[test]
fn a_later_stage_is_cleared_for_work_that_waits_on_an_earlier() {
    let mut scene = stubborn(&["cpus=4"]);
    let stages =
        json!({"order": "order-no-gap", "stages": [{"duration": 100}, {"count": 4, "duration": 100}]});
    scene.try_book("admin", "r", spec([100, 300], stages)).unwrap();
    scene.job("bob", FOR_EVER, json!({"count": 4}));
    let job = scene.job_in("r", 100, json!({"groups": {"a": {}, "b": {"count": 4, "after": ["a"]}}}));
    scene.pass(300);
    assert_eq!(scene.find(job).finished, Some(second(300)));
}

#[test]
fn only_its_owner_and_those_named_run_in_it() {
    let mut scene = Scene::new(&["cpus=4"]);
    let [ada, bob] = ["ada", "bob"].map(|name| scene.user(name));
    scene.try_book("admin", "r", spec([10, 20], json!({"users": ["ada"], "duration": 10}))).unwrap();
    let job: JobSpec =
        serde_json::from_value(json!({"reservation": "r", "groups": {"a": {"command": "true"}}})).unwrap();
    scene.submit(ada, job.clone(), Span(1)).unwrap();
    assert_contains(&scene.submit(bob, job.clone(), Span(1)).unwrap_err().message, "another user's");
    scene.pass(20);
    assert_contains(&scene.submit(ada, job, Span(1)).unwrap_err().message, "has ended");
}

#[test]
fn every_accepted_booking_starts_on_time_under_any_load() {
    let mut kept = 0;
    // Seed 92 brings successors beside blocked work of the same class and a worse rank. In 205 and 895, work
    // that cannot be evicted would end just as the next booking begins.
    let seeds = Vec::from_iter([92, 205, 895].into_iter().chain(seeds(12)));
    for &seed in &seeds {
        let (mut random, mut scene, mut promised) =
            (Rng::with_seed(seed), stubborn(&["cpus=4,gpu=2"; 3]), Vec::new());
        scene.audits = seed == 0;
        // One size at a time: halves that run on two cards can keep a whole one waiting.
        let part = [0.5, 1.0][seed as usize % 2];
        for number in 0..80 {
            let (cpus, count, length) = (random.u32(1..=4), random.u32(1..=3), random.u64(1..300));
            let (now, name) = (scene.now().0 / 1_000_000, format!("r{number}"));
            let mut keys = json!({"cpus": cpus, "count": count, "resources": {"gpu": random.choice([0.0, 0.0, part, part])}});
            if number % 3 == 0 {
                let mut stage = keys.clone();
                stage["duration"] = length.into();
                // Far enough ahead for the longest grace of whatever borrows in the meantime.
                if scene.try_book("admin", &name, spec([now + 40, now + 900], stage)).is_ok() {
                    (keys["kind"], keys["rerun"]) =
                        (random.choice(["gang", "batch"]).into(), random.bool().into());
                    let runs = random.u64(1..2 * length + 1);
                    keys["time"] = (keys["rerun"] == false).then_some(runs).into();
                    let job = scene.job_in(&name, runs, keys);
                    // The submitter is warned of one that cannot start.
                    if muster_scheduler::overrun(&scene.ledger, scene.find(job), 0, scene.now()).is_none() {
                        promised.push((job, scene.booking(&name).extent(0).start));
                    }
                }
            } else {
                let time = random.bool().then(|| length + random.u64(..100));
                (keys["time"], keys["grace"]) = (time.into(), random.u64(..30).into());
                (keys["kind"], keys["rerun"]) =
                    (random.choice(["gang", "batch"]).into(), (random.u8(..4) > 0).into());
                scene.job("bob", length, keys);
            }
            scene.pass(random.u64(..30));
        }
        scene.pass(1_000);
        for &(job, start) in &promised {
            let started = scene.find(job).started;
            let is_on_time =
                started.is_some_and(|started| start <= started && started - start < Span::seconds(1));
            assert!(is_on_time, "seed {seed}: job {job} was due at {start}, and started at {started:?}");
        }
        kept += promised.len();
    }
    assert!(kept > 8 * seeds.len(), "only {kept} were accepted");
}
