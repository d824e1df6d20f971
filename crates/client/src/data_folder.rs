//! A daemon's data folder: held by one process at a time, and stamped with its format.

use std::{
    fs::{DirBuilder, File, TryLockError},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use crate::{Error, files, saved_text};

/// The version of everything in a data folder. Raise it with any change that an older release
/// would misread.
const FORMAT: u32 = 1;
const FORMAT_FILE: &str = "format";

/// A data folder that this process holds until the value is dropped.
#[derive(Debug)]
pub struct DataFolder {
    path: PathBuf,
    _lock: File,
}

impl DataFolder {
    /// Creates or opens the folder of a `daemon`, `"server"` or `"agent"`.
    pub fn open(path: &Path, daemon: &str) -> Result<Self, Error> {
        DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(Error::file("create", path))?;
        let path = path.canonicalize().map_err(Error::file("open", path))?;
        let lock = File::open(&path).map_err(Error::file("open", &path))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                return Err(Error::Setup(format!(
                    "the data folder {} is in use by another process",
                    path.display()
                )));
            }
            Err(TryLockError::Error(cause)) => return Err(Error::file("lock", path)(cause)),
        }
        let folder = Self { path, _lock: lock };
        folder.check_format(daemon)?;
        Ok(folder)
    }

    /// The folder, as an absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn check_format(&self, daemon: &str) -> Result<(), Error> {
        let file = self.path.join(FORMAT_FILE);
        let text = match saved_text::file(&file, 256) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                files::write_atomically(
                    &file,
                    format!("muster {daemon} {FORMAT}\n").as_bytes(),
                    files::PUBLIC,
                )?;
                // The folder's own name must last as long as what is put in it. A parent that
                // cannot be opened was not written to by this account, so has nothing to sync.
                self.path.parent().map(files::sync_folder);
                return Ok(());
            }
            read => read.map_err(Error::file("read", &file))?,
        };
        let words: Vec<_> = text.split_whitespace().collect();
        let fault = match (&words[..], words.last().and_then(|format| format.parse::<u32>().ok())) {
            (["muster", other, _], Some(_)) if *other != daemon => format!("belongs to a Muster {other}"),
            (["muster", _, _], Some(FORMAT)) => return Ok(()),
            (["muster", _, _], Some(format)) if format > FORMAT => format!(
                "was written by a newer version of Muster: it has format {format}, and Muster {} reads format {FORMAT}",
                muster_model::VERSION
            ),
            _ => format!("has a `{FORMAT_FILE}` file that Muster did not write"),
        };
        Err(Error::Setup(format!("the data folder {} {fault}", self.path.display())))
    }
}
