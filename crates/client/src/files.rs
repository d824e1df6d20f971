//! Small files: where a user's are kept, and writing them so that none is ever seen half written.

use std::{
    env,
    fs::{self, File, Permissions},
    io::{self, Write},
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

use crate::Error;

/// The mode of a file that holds a secret.
pub const PRIVATE: u32 = 0o600;
/// The mode of a file that anyone may read.
pub const PUBLIC: u32 = 0o644;

/// The next contents of a file, which take its place only once they are whole and durable.
#[derive(Debug)]
pub struct Draft {
    path: PathBuf,
    new: NamedTempFile,
}

impl Draft {
    /// A draft with `mode` of the file at `path`, or behind it if it is a link.
    pub fn of(path: &Path, mode: u32) -> Result<Self, Error> {
        let target = fs::canonicalize(path)
            .or_else(|_| std::path::absolute(path))
            .map_err(Error::file("write", path))?;
        let start = || {
            match fs::metadata(&target) {
                Ok(old) if !old.is_file() => return Err(io::Error::other("it is not a plain file")),
                Ok(old) if old.permissions().readonly() => {
                    return Err(io::Error::other("the file is read-only"));
                }
                _ => {}
            }
            let new = NamedTempFile::new_in(target.parent().unwrap_or(&target))?;
            new.as_file().set_permissions(Permissions::from_mode(mode))?;
            Ok(new)
        };
        Ok(Self { new: start().map_err(Error::file("write", path))?, path: target })
    }

    /// Where to write.
    pub fn file(&self) -> &File {
        self.new.as_file()
    }

    /// Leaves the file as it is, and keeps the draft beside it with `suffix` added to its name.
    pub fn publish_beside(mut self, suffix: &str) -> Result<PathBuf, Error> {
        self.path.as_mut_os_string().push(suffix);
        let path = self.path.clone();
        self.publish().map(|()| path)
    }

    /// Puts the draft in the file's place.
    pub fn publish(self) -> Result<(), Error> {
        let Self { path, new } = self;
        let publish = || {
            new.as_file().sync_all()?;
            new.persist(&path)?;
            sync_folder(path.parent().unwrap_or(&path))
        };
        publish().map_err(Error::file("write", &path))
    }
}

/// Muster's folder of the kind that an XDG `variable` names, which is otherwise at `usual` in the home folder.
pub fn user_folder(variable: &str, usual: &str) -> Option<PathBuf> {
    let named = env::var_os(variable).map(PathBuf::from).filter(|folder| folder.is_absolute());
    Some(named.or_else(|| Some(env::home_dir()?.join(usual)))?.join("muster"))
}

/// Durably replaces the file at `path`. A new file gets `mode`, and an old one keeps its owner and,
/// unless it is to be private, its mode. A file that already holds `bytes` is left alone, so that a
/// daemon can start on a full disk.
pub fn write_atomically(path: &Path, bytes: &[u8], mode: u32) -> Result<(), Error> {
    if fs::read(path).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    let old = fs::metadata(path).ok();
    let draft = Draft::of(path, old.as_ref().filter(|_| mode != PRIVATE).map_or(mode, MetadataExt::mode))?;
    let keep_owner = old.map_or(Ok(()), |old| fchown(draft.file(), Some(old.uid()), Some(old.gid())));
    keep_owner.and_then(|()| draft.file().write_all(bytes)).map_err(Error::file("write", path))?;
    draft.publish()
}

/// Makes the names in `folder` durable.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}
