//! How long a node that is only borrowed will stay.

use minicbor::{Decode, Encode};

use crate::Span;

/// What an agent that leaves by itself says of its stay.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Tenure {
    /// It leaves only when it has had nothing to do for a while.
    #[n(0)]
    WhileBusy,
    /// A task that starts before the agent speaks again has at least this long. The agent counts it
    /// down, so the fit test needs no clock.
    #[n(1)]
    For(#[n(0)] Span),
    /// It is leaving, and what it holds has to go.
    #[n(2)]
    Over,
}
