//! Waiting for a condition.

use std::{
    thread,
    time::{Duration, Instant},
};

/// Only a failing test waits this long, so it can be ample for a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// Asks `probe` until it has a value.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep((start.elapsed() / 8).clamp(Duration::from_millis(1), LONGEST_PAUSE));
    }
}

/// Asks `holds` until it does.
#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

/// For a claim that an election which nobody planned can spoil once, and a fault would spoil each time.
#[track_caller]
pub fn in_one_of_a_few_tries(what: &str, mut holds: impl FnMut() -> bool) {
    assert!((0..4).any(|_| holds()), "in no try was it true that {what}");
}
