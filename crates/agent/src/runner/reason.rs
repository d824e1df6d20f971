//! The file in which a task reads why it was signalled. One serves all of a runner's tasks.

use std::{
    fs::File,
    io,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::Path,
};

pub struct ReasonFile {
    file: File,
    is_empty: bool,
}

impl ReasonFile {
    /// Call this before the runner gives up its privileges.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().write(true).custom_flags(libc::O_NOFOLLOW).open(path)?;
        // A lock asks cleaners of temporary folders to spare it.
        let _ = file.try_lock_shared();
        Ok(Self { file, is_empty: true })
    }

    /// A full disk must not keep a task from being signalled, so a failure is passed over.
    pub fn write(&mut self, word: &str) {
        self.clear();
        self.is_empty = false;
        let _ = self.file.write_all_at(format!("{word}\n").as_bytes(), 0);
    }

    pub fn clear(&mut self) {
        self.is_empty = self.is_empty || self.file.set_len(0).is_ok();
    }
}
