//! The one clock that the agent and its runners share.

use std::time::Duration;

use muster_model::{Span, wire::Uptime};
use rustix::time::{ClockId, clock_gettime};

/// The time since boot. It counts suspension, as a lease must, and nobody can set it.
pub fn now() -> Uptime {
    let time = clock_gettime(ClockId::Boottime);
    Uptime(time.tv_sec as u64 * 1_000_000 + time.tv_nsec as u64 / 1_000)
}

/// `span` later than `time`.
pub fn after(time: Uptime, span: Span) -> Uptime {
    Uptime(time.0.saturating_add(span.0))
}

/// How long ago `time` was.
pub fn since(time: Uptime) -> Span {
    Span(now().0.saturating_sub(time.0))
}

/// How long it is until `time`.
pub fn until(time: Uptime) -> Duration {
    Duration::from_micros(time.0.saturating_sub(now().0))
}
