//! The one program that simulated tasks run. Its arguments say how it behaves.

use fastrand::Rng;
use muster_model::{AttemptState, Command, OsText, Span};

use crate::dice::Dice;

/// Stragglers keep successors waiting for long enough that a fault can catch them.
const RUNS_PER_STRAGGLER: u32 = 20;
const LONGEST_STRAGGLE: Span = Span::seconds(6);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Program {
    /// A run takes between half of this and all of it, unless it straggles.
    pub longest: Span,
    pub failures_percent: u64,
}

impl Program {
    /// Outlasts any simulation, so a stop that goes missing shows as work that never finishes.
    pub const ENDLESS: Self = Self { longest: Span::seconds(1_000_000), failures_percent: 0 };

    pub fn command(self) -> Command {
        let arguments = [self.longest.0, self.failures_percent];
        Command::Program(arguments.map(|number| number.to_string().as_str().into()).into())
    }

    pub fn parse(argv: &[OsText]) -> Self {
        let number = |at: usize| String::from_utf8_lossy(&argv[at].0).parse().expect("a number");
        Self { longest: Span(number(0)), failures_percent: number(1) }
    }

    /// How long one run would take, and how it would end.
    pub fn run(self, dice: &mut Rng) -> (Span, AttemptState) {
        let extra =
            dice.sometimes(RUNS_PER_STRAGGLER, |dice| dice.span(LONGEST_STRAGGLE)).unwrap_or_default();
        let takes = Span(self.longest.0 - dice.span(self.longest).0 / 2 + extra.0);
        let fails = dice.u64(..100) < self.failures_percent;
        (takes, if fails { AttemptState::Failed } else { AttemptState::Succeeded })
    }
}
