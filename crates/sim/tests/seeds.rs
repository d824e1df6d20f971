//! Runs the simulation over many seeds.
//!
//! `MUSTER_SIM_SEEDS=N` runs the first N. `MUSTER_SIM_SEED=S` replays one, and prints its trace.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
    panic::catch_unwind,
};

use muster_sim::{Probe, run};

const QUICK_SEEDS: u64 = 25;
const MOST_SEEDS_FOR_A_PATH: u64 = 300;

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

fn run_quietly(seed: u64) -> BTreeSet<Probe> {
    catch_unwind(|| run(seed, |_| {})).unwrap_or_else(|_| panic!("replay this with MUSTER_SIM_SEED={seed}"))
}

fn trace_digest(seed: u64) -> u64 {
    let mut hasher = DefaultHasher::new();
    run(seed, |line| line.to_string().hash(&mut hasher));
    hasher.finish()
}

#[test]
fn promises_hold_through_faults_and_every_rare_path_is_taken() {
    if let Some(seed) = setting("MUSTER_SIM_SEED") {
        run(seed, |line| println!("{line}"));
        return;
    }
    let wanted = setting("MUSTER_SIM_SEEDS").unwrap_or(QUICK_SEEDS);
    let mut takers = BTreeMap::from_iter(Probe::ALL.iter().map(|&probe| (probe, 0)));
    let mut seeds = 0;
    // Any change to the product changes what each seed does, so a rare path may take a few more.
    while seeds < wanted || takers.values().any(|&count| count == 0) {
        assert!(seeds < wanted.max(MOST_SEEDS_FOR_A_PATH), "some path was never taken: {takers:#?}");
        run_quietly(seeds).into_iter().for_each(|probe| *takers.entry(probe).or_default() += 1);
        seeds += 1;
    }
    println!("of {seeds} seeds, those that took each rare path: {takers:#?}");
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(trace_digest(1), trace_digest(1));
    assert_ne!(trace_digest(1), trace_digest(2));
}
