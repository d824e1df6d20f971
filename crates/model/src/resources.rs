//! What a task asks for and a node has.

use std::fmt;

use minicbor::{Decode, Encode};

use crate::{Cpus, Size};

/// An amount of each resource. Arithmetic saturates: a node that came back smaller than what it
/// holds has nothing free, never less.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct Resources {
    /// Processor share.
    #[n(0)]
    pub cpus: Cpus,
    /// Memory. Zero in a request means neither counted nor limited.
    #[n(1)]
    pub memory: Size,
}

impl Resources {
    /// These and `other` together.
    pub fn plus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }

    /// What is left of these after `other`.
    pub fn minus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_sub)
    }

    /// These, `count` times over.
    pub fn times(self, count: u32) -> Self {
        self.combine(self, |amount, _| amount.saturating_mul(count.into()))
    }

    fn combine(self, other: Self, by: impl Fn(u64, u64) -> u64) -> Self {
        Self { cpus: Cpus(by(self.cpus.0, other.cpus.0)), memory: Size(by(self.memory.0, other.memory.0)) }
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} cpu{}", self.cpus, if self.cpus == Cpus::ONE { "" } else { "s" })?;
        if self.memory.0 > 0 { write!(f, " and {}", self.memory) } else { Ok(()) }
    }
}
