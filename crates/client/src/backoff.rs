//! Pauses between tries.

use std::time::Duration;

/// Pauses that grow, with jitter so that a fleet does not return all at once.
#[derive(Clone, Debug)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    next: Duration,
}

impl Backoff {
    /// Pauses that start near `first` and never pass `longest`.
    pub fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, next: first }
    }

    /// Waits out the next pause.
    pub async fn pause(&mut self) {
        let pause = self.next.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.next = self.longest.min(self.next.mul_f64(1.5));
        tokio::time::sleep(pause).await;
    }

    /// Starts again from the shortest pause.
    pub fn reset(&mut self) {
        self.next = self.first;
    }
}
