//! A wall clock that a test can set under running processes.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

/// A file that holds how far the clock is ahead. While there is no such file, the clock is right.
#[derive(Debug)]
pub struct Clock(PathBuf);

impl Clock {
    /// The clock kept in `file`.
    pub fn at(file: impl Into<PathBuf>) -> Self {
        Self(file.into())
    }

    /// What [`CLOCK_VARIABLE`](crate::CLOCK_VARIABLE) must be for a process to go by this clock.
    pub fn file(&self) -> &Path {
        &self.0
    }

    /// Steps it to this many days ahead of the true time, or behind it.
    pub fn set_days_ahead(&self, days: i64) -> io::Result<()> {
        let draft = self.0.with_extension("draft");
        fs::write(&draft, (days * 86_400).to_string())?;
        fs::rename(draft, &self.0)
    }

    pub(crate) fn seconds_ahead(&self) -> i64 {
        fs::read_to_string(&self.0).map_or(0, |text| text.parse().expect("a clock's file holds seconds"))
    }
}
