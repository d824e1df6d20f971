//! Where scratch folders go, how much room they have, and removing one whatever a task has left in it.

use std::{
    env,
    ffi::CString,
    fs, io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use muster_client::random;
use muster_model::{Size, limits};
use rustix::{
    fs::{AtFlags, CWD, Dir, Mode, chmodat, fstat, renameat, statvfs, unlinkat},
    io::Errno,
    process::geteuid,
};

use crate::{
    os::{create_private_folder, is_open_to_all, open_folder},
    settings::Settings,
};

/// The cache's budget is one part in so many of the free disk, up to that size.
const USUAL_CACHE: (u64, Size) = (10, Size(50 << 30));

/// A node's room for files.
#[derive(Debug)]
pub struct Space {
    /// The folder that scratch folders are made in.
    pub parent: PathBuf,
    /// The folder of their notes.
    pub waybills: PathBuf,
    /// What the node offers as `disk`.
    pub disk: Size,
    /// The budget for inputs that no running task has.
    pub cache: Size,
}

impl Space {
    /// What the admin has chosen, and for the rest what is free. This blocks.
    pub fn find(data: &Path, settings: &Settings, for_any_account: bool) -> anyhow::Result<Self> {
        let own = data.canonicalize()?.join("scratch");
        let parent = match &settings.scratch {
            Some(chosen) => {
                let shown = || format!("--scratch {chosen}");
                let chosen = Path::new(chosen.as_os_str());
                let chosen =
                    fs::create_dir_all(chosen).and_then(|()| chosen.canonicalize()).with_context(shown)?;
                ensure!(
                    !for_any_account || is_open_to_all(&chosen),
                    "{}: other accounts have no way into it",
                    shown()
                );
                chosen
            }
            // No other account has a path into the data folder. /tmp comes last, as it is often in memory.
            None => {
                let public = env::var_os("TMPDIR")
                    .map(PathBuf::from)
                    .into_iter()
                    .chain(["/var/tmp".into(), "/tmp".into()]);
                let mut public = public.filter_map(|folder| folder.canonicalize().ok());
                match public.find(|folder| for_any_account && is_open_to_all(folder)) {
                    Some(folder) => folder,
                    None => create_private_folder(&own).map(|()| own)?,
                }
            }
        };
        let free = |folder: &Path| statvfs(folder).map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        // Someone who lends a little disk does not expect a cache of many times that.
        let lent = settings.disk.filter(|_| settings.wishes.volunteer);
        let usual = lent.into_iter().fold(Size(free(data)? / USUAL_CACHE.0).min(USUAL_CACHE.1), Ord::min);
        let cache = settings.cache.unwrap_or(usual);
        let left = free(&parent)?.saturating_sub(cache.0).min(limits::DISK_PER_NODE.0);
        let grain = if left >= 1 << 30 { 1 << 30 } else { Size::MIB.0 };
        let disk = settings.disk.unwrap_or(Size(left - left % grain));
        ensure!(disk <= limits::DISK_PER_NODE, "--disk may be {} at most", limits::DISK_PER_NODE);
        Ok(Self { parent, waybills: data.join("waybills"), disk, cache })
    }
}

/// Removes a folder of this account's with all that is in it. It follows no link, and does not recurse,
/// since a task may have nested folders to any depth: what is in each is moved to the top instead.
pub fn remove(folder: &Path) -> io::Result<()> {
    let top = match open_folder(CWD, folder) {
        Err(Errno::NOENT) => return Ok(()),
        top => top?,
    };
    // After a reboot has emptied a public folder, the name may be another's.
    if fstat(&top)?.st_uid != geteuid().as_raw() {
        return Ok(());
    }
    loop {
        let left = names(&top)?;
        if left.is_empty() {
            return fs::remove_dir(folder);
        }
        left.iter().try_for_each(|name| dissolve(&top, name))?;
    }
}

fn dissolve(top: &OwnedFd, name: &CString) -> rustix::io::Result<()> {
    if unlink_file(top, name)? {
        return Ok(());
    }
    let folder = open_folder(top, name)?;
    for inner in names(&folder)? {
        if !unlink_file(&folder, &inner)? {
            renameat(&folder, &inner, top, format!("{:032x}", u128::from_be_bytes(random())))?;
        }
    }
    match unlinkat(top, name, AtFlags::REMOVEDIR) {
        // A download that was called off may have written once more.
        Err(Errno::NOTEMPTY) => Ok(()),
        removed => removed,
    }
}

/// Returns false for a folder, which it opens up in case a task has closed it.
fn unlink_file(parent: &OwnedFd, name: &CString) -> rustix::io::Result<bool> {
    match unlinkat(parent, name, AtFlags::empty()) {
        Ok(()) | Err(Errno::NOENT) => Ok(true),
        Err(Errno::ISDIR) if geteuid().is_root() => Ok(false),
        Err(Errno::ISDIR) => chmodat(parent, name, Mode::RWXU, AtFlags::empty()).map(|()| false),
        Err(error) => Err(error),
    }
}

fn names(folder: &OwnedFd) -> rustix::io::Result<Vec<CString>> {
    let names = Dir::read_from(folder)?.map(|entry| entry.map(|entry| entry.file_name().to_owned()));
    names.filter(|name| !name.as_ref().is_ok_and(|name| matches!(name.as_bytes(), b"." | b".."))).collect()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use rustix::fs::mkdirat;

    use super::*;

    #[test]
    fn any_folder_goes_and_nothing_beyond_it() {
        let root = tempfile::tempdir().unwrap();
        let [folder, outside] = ["folder", "outside"].map(|name| root.path().join(name));
        for closed in [folder.join("a/closed"), outside.clone()] {
            fs::create_dir_all(&closed).unwrap();
            fs::write(closed.join("file"), "x").unwrap();
        }
        fs::set_permissions(folder.join("a/closed"), fs::Permissions::from_mode(0o000)).unwrap();
        symlink(&outside, folder.join("a/link")).unwrap();
        (0..3_000).fold(open_folder(CWD, &folder).unwrap(), |parent, _| {
            mkdirat(&parent, "deep", Mode::RWXU).and_then(|()| open_folder(&parent, "deep")).unwrap()
        });
        remove(&folder).unwrap();
        assert!(!folder.exists() && outside.join("file").exists());
    }
}
