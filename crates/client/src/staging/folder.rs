//! A folder that nothing leads out of. Every path is walked a name at a time, and no link is followed,
//! even one that is swapped in meanwhile.

use std::{
    ffi::OsStr,
    fs::File,
    io,
    os::{
        fd::OwnedFd,
        unix::{ffi::OsStrExt, fs::MetadataExt},
    },
    path::{Path, PathBuf},
    sync::Arc,
};

use muster_model::{Digest, files::check_path, limits, printable};
use rustix::{
    fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, linkat, mkdirat, openat, renameat, statat, unlinkat},
    io::Errno,
};

use super::{Item, Source, refusal};
use crate::Error;

/// The account that root works for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner {
    /// Its user.
    pub uid: u32,
    /// Its group.
    pub gid: u32,
}

/// An open folder.
#[derive(Clone, Debug)]
pub struct Folder {
    top: Arc<OwnedFd>,
    /// What errors call it.
    name: Arc<Path>,
    /// If present, all that is made is given to this account, and nothing is read that is not its own.
    owner: Option<Owner>,
}

/// The last name of `path`, and the names before it.
fn split(path: &[u8]) -> io::Result<(&[u8], impl Iterator<Item = &[u8]>)> {
    check_path(path).map_err(|fault| refusal(fault.0))?;
    let mut names = path.split(|&byte| byte == b'/');
    Ok((names.next_back().unwrap_or_default(), names))
}

/// The name under which the file `name` is written. It is the same at each try, so that one can resume.
fn draft_name(name: &[u8]) -> String {
    format!(".muster-{:032x}.part", u128::from_be_bytes(Digest::of(name).0))
}

fn refuse_link(parent: &File, name: &[u8]) -> io::Result<()> {
    match statat(parent, name, AtFlags::SYMLINK_NOFOLLOW) {
        Ok(found) if FileType::from_raw_mode(found.st_mode) == FileType::Symlink => {
            let name = String::from_utf8_lossy(name);
            Err(refusal(format!("`{}` is a symbolic link, and those are not followed", printable(&name))))
        }
        _ => Ok(()),
    }
}

impl Folder {
    /// Opens a folder that the caller trusts the path of, to work in for `owner`.
    pub fn open(path: &Path, owner: Option<Owner>) -> Result<Self, Error> {
        let top = openat(CWD, path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty());
        let top = top.map_err(|error| Error::file("open", path)(error.into()))?;
        Ok(Self { top: top.into(), name: path.into(), owner })
    }

    /// The same, with errors that name only the paths inside it.
    pub fn unnamed(self) -> Self {
        Self { name: Path::new("").into(), ..self }
    }

    /// Makes a folder, and those that it lies in.
    pub fn create_folder(&self, path: &[u8]) -> Result<(), Error> {
        let create = || self.parent_of(path, true).and_then(|(parent, name)| self.enter(&parent, name, true));
        create().map(drop).map_err(|error| self.fault("create", path, error))
    }

    /// The file at `path`, or the folder with all that is in it.
    pub fn gather(&self, path: &[u8]) -> Result<Vec<Item>, Error> {
        let (mut items, mut unseen) = (Vec::new(), vec![path.to_vec()]);
        while let Some(path) = unseen.pop() {
            let mut look = || {
                let file = self.open_any(&path)?;
                let found = file.metadata()?;
                if found.is_file() {
                    let (folder, own) = (self.clone(), path.clone());
                    return Ok(Some(Source::of(self.shown(&path), &found, move || folder.open_file(&own))));
                }
                for entry in Dir::new(file)? {
                    if !matches!(entry.as_ref().map(|it| it.file_name().to_bytes()), Ok(b"." | b"..")) {
                        unseen.push([&path[..], b"/", entry?.file_name().to_bytes()].concat());
                    }
                    if items.len() + unseen.len() > limits::FILES_PER_BUNDLE {
                        return Err(refusal(format!("it has more than {} files", limits::FILES_PER_BUNDLE)));
                    }
                }
                Ok(None)
            };
            let source = look().map_err(|error| self.fault("read", &path, error))?;
            items.push(Item { path, source });
        }
        Ok(items)
    }

    pub(super) fn open_file(&self, path: &[u8]) -> io::Result<File> {
        let file = self.open_any(path)?;
        if file.metadata()?.is_file() { Ok(file) } else { Err(refusal("it is not a plain file")) }
    }

    /// Opens the draft of the file at `path`, with whatever an earlier try wrote.
    pub(super) fn draft(&self, path: &[u8], executable: bool) -> Result<File, Error> {
        let open = || {
            let (parent, name) = self.parent_of(path, true)?;
            refuse_link(&parent, name)?;
            let flags = OFlags::RDWR | OFlags::CREATE | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            let mode = Mode::from_raw_mode(if executable { 0o777 } else { 0o666 });
            let file = File::from(openat(&parent, draft_name(name), flags, mode)?);
            if file.metadata()?.nlink() != 1 {
                return Err(refusal("its draft is another file's second name"));
            }
            self.give(&file).map(|()| file)
        };
        open().map_err(|error| self.fault("write", path, error))
    }

    /// Puts the draft of the first of `paths` in its place, and gives it the other names too.
    pub(super) fn publish(&self, paths: &[Vec<u8>]) -> Result<(), Error> {
        let publish = || {
            let (parent, name) = self.parent_of(&paths[0], false)?;
            renameat(&parent, draft_name(name), &parent, name)?;
            for other in &paths[1..] {
                let (other_parent, other_name) = self.parent_of(other, true)?;
                let _ = unlinkat(&other_parent, other_name, AtFlags::empty());
                linkat(&parent, name, &other_parent, other_name, AtFlags::empty())?;
            }
            Ok(())
        };
        publish().map_err(|error| self.fault("write", &paths[0], error))
    }

    pub(super) fn fault(&self, action: &'static str, path: &[u8], error: io::Error) -> Error {
        Error::file(action, self.shown(path))(error)
    }

    fn shown(&self, path: &[u8]) -> PathBuf {
        self.name.join(OsStr::new(&*printable(&String::from_utf8_lossy(path))))
    }

    fn open_any(&self, path: &[u8]) -> io::Result<File> {
        let (parent, name) = self.parent_of(path, false)?;
        self.open_in(&parent, name, OFlags::empty())
    }

    fn parent_of<'a>(&self, path: &'a [u8], creates: bool) -> io::Result<(File, &'a [u8])> {
        let (name, mut parents) = split(path)?;
        let top = File::from(self.top.try_clone()?);
        Ok((parents.try_fold(top, |parent, name| self.enter(&parent, name, creates))?, name))
    }

    fn enter(&self, parent: &File, name: &[u8], creates: bool) -> io::Result<File> {
        if creates {
            match mkdirat(parent, name, Mode::from_raw_mode(0o777)) {
                Ok(()) | Err(Errno::EXIST) => {}
                Err(error) => return Err(error.into()),
            }
            // Only a folder that is being laid out is written for an owner, and that is still private.
            let folder = Self { owner: None, ..self.clone() }.open_in(parent, name, OFlags::DIRECTORY)?;
            return self.give(&folder).map(|()| folder);
        }
        self.open_in(parent, name, OFlags::DIRECTORY)
    }

    /// What an account owns it can read, so root learns nothing here that the owner could not.
    fn open_in(&self, parent: &File, name: &[u8], kind: OFlags) -> io::Result<File> {
        let flags = kind | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let opened = openat(parent, OsStr::from_bytes(name), flags, Mode::empty());
        let file = File::from(opened.or_else(|error| refuse_link(parent, name).and(Err(error.into())))?);
        let found = file.metadata()?;
        if !found.is_file() && !found.is_dir() {
            return Err(refusal("it is neither a plain file nor a folder"));
        }
        if self.owner.is_some_and(|owner| owner.uid != found.uid()) {
            return Err(refusal("it belongs to another account than the task's"));
        }
        Ok(file)
    }

    fn give(&self, file: &File) -> io::Result<()> {
        self.owner.map_or(Ok(()), |it| std::os::unix::fs::fchown(file, Some(it.uid), Some(it.gid)))
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use super::*;

    #[test]
    fn nothing_is_read_or_written_outside() {
        let root = tempfile::tempdir().unwrap();
        let [inside, outside] = ["inside", "outside"].map(|name| root.path().join(name));
        [&inside, &outside].iter().try_for_each(fs::create_dir).unwrap();
        fs::write(outside.join("file"), "private").unwrap();
        symlink(&outside, inside.join("folder")).unwrap();
        symlink(outside.join("file"), inside.join("file")).unwrap();
        rustix::fs::mkfifoat(CWD, inside.join("pipe"), Mode::RWXU).unwrap();

        let folder = Folder::open(&inside, None).unwrap();
        let absolute = outside.join("file");
        for path in [&b"file"[..], b"folder/file", b"../outside/file", absolute.as_os_str().as_bytes()] {
            assert!(folder.gather(path).is_err() && folder.draft(path, false).is_err());
        }
        assert!(folder.gather(b"pipe").is_err() && folder.create_folder(b"folder/new").is_err());
        assert_eq!(fs::read_dir(&outside).unwrap().count(), 1);
    }

    #[test]
    fn only_the_owners_files_are_read() {
        let root = tempfile::tempdir().unwrap();
        fs::write(root.path().join("file"), "x").unwrap();
        let own = fs::metadata(root.path()).unwrap();
        let gather = |uid| Folder::open(root.path(), Some(Owner { uid, gid: own.gid() }))?.gather(b"file");
        assert!(gather(own.uid()).is_ok() && gather(own.uid() + 1).is_err());
    }
}
