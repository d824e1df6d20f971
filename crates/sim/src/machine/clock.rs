//! A machine's monotonic clock, which starts at its boot and runs a little fast or slow.

use muster_model::{Span, Timestamp, wire::Uptime};

use crate::world::World;

pub struct Clock {
    booted: Timestamp,
    /// Its ticks in a thousand true ones.
    rate: u64,
}

impl Clock {
    pub fn boot(world: &mut World) -> Self {
        Self { booted: world.now(), rate: world.dice.u64(970..=1_030) }
    }

    pub fn read(&self, now: Timestamp) -> Uptime {
        Uptime((now - self.booted).0 * self.rate / 1_000)
    }

    pub fn when(&self, reading: Uptime) -> Timestamp {
        self.booted + Span((reading.0 * 1_000).div_ceil(self.rate))
    }
}
