//! A point in a task's script at which it waits for the test.

use std::{fmt, path::Path};

use tempfile::NamedTempFile;

/// In a script it stands for a command that blocks until [`Gate::open`]. It is a lock, so it costs no
/// polling, and opens by itself if the tests are killed.
pub struct Gate(NamedTempFile);

impl Gate {
    pub(super) fn closed(folder: &Path) -> Self {
        let file = NamedTempFile::with_prefix_in("gate-", folder).unwrap();
        file.as_file().lock().unwrap();
        Self(file)
    }

    pub fn open(&self) {
        self.0.as_file().unlock().unwrap();
    }
}

impl fmt::Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "flock --shared {} true", self.0.path().display())
    }
}
