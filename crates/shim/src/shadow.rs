//! What a disk would hold after a power cut: the least that POSIX promises.
//!
//! Syncing a file saves its bytes but not its name. Syncing a folder saves its names but not their
//! bytes. Each is kept under its inode number, so both follow a rename as a real disk's would.

use std::{
    fs::{self, DirEntry},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

/// A folder that holds a copy of everything that was synced. It must be on the same file system.
#[derive(Debug)]
pub struct Shadow(PathBuf);

impl Shadow {
    /// The shadow kept in `folder`, which must exist.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self(folder.into())
    }

    /// Discards all that was never synced under `disk`, whose writers must be dead. The rest is
    /// durable from then on.
    pub fn cut_power(&self, disk: &Path) -> io::Result<()> {
        let root = fs::metadata(disk)?.ino();
        fs::remove_dir_all(disk)?;
        self.restore_folder(root, disk)?;
        fs::remove_dir_all(&self.0)?;
        fs::create_dir(&self.0)?;
        self.note_tree(disk)
    }

    /// Notes that the file or folder at `path` is durable as it is now.
    pub(crate) fn note(&self, path: &Path) -> io::Result<()> {
        let metadata = fs::metadata(path)?;
        let draft = self.0.join("draft");
        if metadata.is_dir() {
            fs::write(&draft, self.listing(path)?)?;
        } else {
            self.pin(&fs::canonicalize(path)?)?;
            fs::copy(path, &draft)?;
        }
        fs::rename(draft, self.copy_of(metadata.ino()))
    }

    fn note_tree(&self, path: &Path) -> io::Result<()> {
        if path.is_dir() {
            fs::read_dir(path)?.try_for_each(|entry| self.note_tree(&entry?.path()))?;
        }
        self.note(path)
    }

    /// One line for each entry: its inode and its name, which for a folder ends in a slash.
    fn listing(&self, folder: &Path) -> io::Result<String> {
        let line = |entry: DirEntry| -> io::Result<String> {
            let (metadata, name) = (entry.metadata()?, entry.file_name());
            if metadata.is_dir() {
                return Ok(format!("{} {}/\n", metadata.ino(), name.display()));
            }
            self.pin(&entry.path())?;
            Ok(format!("{} {}\n", metadata.ino(), name.display()))
        };
        // Another thread may remove an entry while the folder is read.
        fs::read_dir(folder)?.map(|entry| unless(io::ErrorKind::NotFound, line(entry?))).collect()
    }

    /// Keeps a file's inode number from going to another file once this one is deleted.
    fn pin(&self, file: &Path) -> io::Result<()> {
        let pin = self.copy_of(fs::metadata(file)?.ino()).with_extension("pin");
        unless(io::ErrorKind::AlreadyExists, fs::hard_link(file, pin))
    }

    fn restore_folder(&self, inode: u64, folder: &Path) -> io::Result<()> {
        fs::create_dir(folder)?;
        for line in unless(io::ErrorKind::NotFound, fs::read_to_string(self.copy_of(inode)))?.lines() {
            let (inode, name) = line.split_once(' ').ok_or(io::ErrorKind::InvalidData)?;
            let inode = inode.parse().map_err(io::Error::other)?;
            match name.strip_suffix('/') {
                Some(name) => self.restore_folder(inode, &folder.join(name))?,
                None => {
                    let bytes = unless(io::ErrorKind::NotFound, fs::read(self.copy_of(inode)))?;
                    fs::write(folder.join(name), bytes)?;
                }
            }
        }
        Ok(())
    }

    fn copy_of(&self, inode: u64) -> PathBuf {
        self.0.join(inode.to_string())
    }
}

/// Turns one kind of error into an empty result.
fn unless<T: Default>(kind: io::ErrorKind, result: io::Result<T>) -> io::Result<T> {
    result.or_else(|error| if error.kind() == kind { Ok(T::default()) } else { Err(error) })
}
