//! The API, a method of [`crate::Client`] to a route.

mod access;
mod cluster;
mod events;
mod halts;
mod jobs;
mod reservations;
mod runs;
mod volunteers;

pub use self::jobs::LogsPage;
pub(crate) use self::jobs::{FOLLOW_HOLD, WHY_HOLD};
