//! The draws that the models have in common.

use fastrand::Rng;
use muster_model::Span;

pub trait Dice {
    fn one_in(&mut self, chances: u32) -> bool;

    /// Any span up to `longest`, each as likely.
    fn span(&mut self, longest: Span) -> Span;

    /// A span that is seldom near `longest`, and as often a thousandth of it as a tenth. Races
    /// come at every scale.
    fn delay(&mut self, longest: Span) -> Span;

    fn sometimes<T>(&mut self, one_in: u32, draw: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.one_in(one_in).then(|| draw(self))
    }
}

impl Dice for Rng {
    fn one_in(&mut self, chances: u32) -> bool {
        self.u32(..chances) == 0
    }

    fn span(&mut self, longest: Span) -> Span {
        Span(self.u64(..=longest.0))
    }

    fn delay(&mut self, longest: Span) -> Span {
        let halvings = self.u32(..12);
        self.span(Span(longest.0 >> halvings))
    }
}
