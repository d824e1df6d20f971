//! How an agent and its runners talk.
//!
//! | Way | From | Carries |
//! |---|---|---|
//! | [`orders`], a socket | the agent | Which lane to serve, the lease, stops, limits. Back comes only a bell |
//! | A lane's queue, a pipe | the agent | One [`journal::Claim`] for each ticket, for any runner of the lane |
//! | A lane's [`shelf`], a file in memory | the agent | What is too large for a claim |
//! | The runner's [`journal`], a file | the runner | Everything that it has to say |
//!
//! A runner outlives its agent and may be adopted by a later release, so fields are only ever added.

pub mod journal;
pub mod orders;
pub mod shelf;
