//! What the commands that list work have in common: choosing runs, Slurm's words for them, and tables.

pub mod accounting;
pub mod job;
pub mod node;
pub mod table;

mod selection;
mod state;

pub use self::{
    selection::{MIN_JOB_AGE, Selection, recently},
    state::JobState,
};

/// What Slurm prints for text that is not set.
pub const NULL: &str = "(null)";

/// `text`, or else [`NULL`].
pub fn or_null(text: Option<impl ToString>) -> String {
    text.map(|text| text.to_string()).filter(|text| !text.is_empty()).unwrap_or_else(|| NULL.into())
}
