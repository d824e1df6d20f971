//! What every model shares.

use std::fmt;

use fastrand::Rng;
use muster_model::{Span, Timestamp};

use crate::{
    agenda::{Agenda, Event},
    dice::Dice,
    network::Network,
    oracle::Oracle,
};

pub struct World<'a> {
    pub agenda: Agenda,
    pub dice: Rng,
    pub network: Network,
    pub oracle: Oracle,
    trace: &'a mut dyn FnMut(fmt::Arguments),
}

impl<'a> World<'a> {
    pub fn new(seed: u64, trace: &'a mut dyn FnMut(fmt::Arguments)) -> Self {
        let mut dice = Rng::with_seed(seed);
        let network = Network::new(dice.fork());
        Self { agenda: Agenda::new(), dice, network, oracle: Oracle::default(), trace }
    }

    pub fn now(&self) -> Timestamp {
        self.agenda.now()
    }

    /// Plans an event after a [`Dice::delay`].
    pub fn within(&mut self, longest: Span, event: Event) {
        self.agenda.after(self.dice.delay(longest), event);
    }

    /// Adds a line to the trace.
    pub fn note(&mut self, what: impl fmt::Debug) {
        let micros = self.now().0;
        (self.trace)(format_args!("{}.{:06} {what:?}", micros / 1_000_000, micros % 1_000_000));
    }
}
