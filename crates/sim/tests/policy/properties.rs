//! Seeded workloads on mixed clusters. The ledger's audit runs after every command.

use fastrand::Rng;
use muster_model::{
    JobId,
    api::{Fits, State},
};
use serde_json::{Value, json};

use crate::scene::{HOUR, Scene, seeds};

const USERS: [&str; 3] = ["ada", "bob", "eve"];

fn cluster(random: &mut Rng) -> Scene {
    let kinds = ["cpus=4,memory=8G", "cpus=8,memory=8G,gpu=2", "cpus=2,memory=16G,licence=1"];
    let nodes: Vec<_> = (0..random.usize(1..5)).map(|_| kinds[random.usize(..3)]).collect();
    let mut scene = Scene::new(&nodes);
    let limit = if random.bool() { json!({"cpus": 6}) } else { json!({}) };
    scene.queue("lab", json!({"share": 0.5, "evict": random.bool(), "user_limit": limit}));
    if random.bool() {
        scene.guarantee("ada", "cpus=3,gpu=1");
    }
    scene
}

fn some_job(random: &mut Rng, seconds: u64) -> Value {
    let mut keys = json!({"count": random.u32(1..5), "cpus": ([0.5, 1.0, 1.0, 2.0, 4.0][random.usize(..5)])});
    for (key, value) in [
        ("kind", json!("gang")),
        ("memory", json!(format!("{}G", random.u32(1..9)))),
        ("resources", json!({"gpu": ([0.3, 0.5, 1.0, 2.0][random.usize(..4)])})),
        ("time", json!(seconds * random.u64(1..9))),
        ("time", json!(HOUR)),
        ("queue", json!("lab")),
        ("priority", json!(random.i32(-1..2))),
        ("rerun", json!(false)),
    ] {
        if random.u8(..4) == 0 {
            keys[key] = value;
        }
    }
    keys["whole_node"] = (random.u8(..20) == 0).into();
    keys
}

fn submit(scene: &mut Scene, random: &mut Rng, owner: &str) -> JobId {
    let seconds = random.u64(1..600);
    scene.job(owner, seconds, some_job(random, seconds))
}

#[test]
fn nothing_is_oversold_and_why_agrees_with_what_happens() {
    let mut verdicts = [0; 3];
    for seed in seeds(40) {
        let random = &mut Rng::with_seed(seed);
        let (mut scene, mut jobs) = (cluster(random), Vec::new());
        for _ in 0..30 {
            let owner = USERS[random.usize(..3)];
            let job = submit(&mut scene, random, owner);
            scene.pass(random.u64(1..60));
            assert!(
                scene.ledger.nodes().all(|(_, node)| node.capacity().covers(&node.used())),
                "seed {seed}"
            );
            let waiting = scene.ledger.waiting().groups().collect::<Vec<_>>();
            for why in random.choose_multiple(waiting, 3).into_iter().map(|group| scene.why(group.job)) {
                assert_ne!(why.groups[0].fits, Fits::Now, "seed {seed}: it was left waiting, yet {why:#?}");
                let counted: u32 = why.groups[0].nodes.iter().map(|nodes| nodes.count).sum();
                assert_eq!(counted as usize, scene.ledger.nodes().count());
                assert!(why.place.is_some_and(|place| place <= why.line_length), "seed {seed}: {why:#?}");
            }
            jobs.push((job, scene.why(job).groups.first().map_or(Fits::Now, |group| group.fits)));
        }
        scene.pass(1_000 * HOUR);
        for (job, fits) in jobs {
            let expected = if fits == Fits::Never { State::Pending } else { State::Succeeded };
            assert_eq!(scene.find(job).state(), expected, "seed {seed}: {:#?}", scene.why(job));
            verdicts[fits as usize] += 1;
        }
    }
    assert!(verdicts.iter().all(|&count| count > 50), "each verdict must come up: {verdicts:?}");
}

#[test]
fn nothing_starves_under_a_stream_that_never_lets_up() {
    // In seed 1843 a job needs a whole node, and the emptier one is past its queue's limit.
    for seed in [1_843].into_iter().chain(seeds(12)) {
        let random = &mut Rng::with_seed(seed);
        let mut scene = cluster(random);
        scene.audits = false;
        let mut early = Vec::new();
        for owner in ["bob", "eve"] {
            let queue = ["lab", "default"][random.usize(..2)];
            let time = [json!(3 * HOUR), Value::Null][random.usize(..2)].clone();
            scene.job(
                owner,
                random.u64(HOUR..2 * HOUR),
                json!({"count": 1_000_000, "queue": queue, "time": time}),
            );
            scene.pass(random.u64(..HOUR));
        }
        for owner in ["ida", "max", "ida"] {
            let mut keys = some_job(random, 600);
            (keys["priority"], keys["count"]) = (0.into(), 1.into());
            early.push(scene.job(owner, 600, keys));
        }
        scene.pass(200 * HOUR);
        for job in early {
            let why = scene.why(job);
            let is_hopeless = why.groups.first().is_some_and(|group| group.fits == Fits::Never);
            assert!(scene.start_of(job).is_some() || is_hopeless, "seed {seed}: {why:#?}");
        }
    }
}
