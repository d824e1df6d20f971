//! Changing the modes and times of a confined task's files on its behalf.
//!
//! Landlock does not guard these, so a task could change them on any file of its account, and programs
//! from `tar` to linkers cannot do without. The kernel therefore puts such calls to the runner, which
//! opens the file, sees that it is in the task's folder, and changes what it has opened.

use std::{
    ffi::{CStr, OsStr, c_long},
    fs::{self, File, Permissions},
    io,
    os::{
        fd::AsRawFd,
        unix::{
            ffi::OsStrExt,
            fs::{FileExt, OpenOptionsExt, PermissionsExt},
        },
    },
    path::{Path, PathBuf},
};

use libc::{
    AT_FDCWD, AT_SYMLINK_NOFOLLOW, O_NOFOLLOW, O_PATH, PATH_MAX, SYS_fchmod, SYS_fchmodat, SYS_utimensat,
};
use rustix::{
    fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat},
    io::Errno,
};

use crate::os::seccomp::{Listener, Request};

pub const CALLS: &[c_long] = &[
    SYS_fchmod,
    SYS_fchmodat,
    SYS_utimensat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
];

/// Answers calls until the task is gone.
pub fn serve(listener: Listener, folder: &Path) {
    while let Ok(request) = listener.next() {
        listener.answer(&request, carry_out(&request, folder));
    }
}

fn carry_out(request: &Request, folder: &Path) -> io::Result<()> {
    let caller = Caller(PathBuf::from(format!("/proc/{}", request.thread)));
    let [first, second, third, fourth, ..] = request.arguments;
    let file = match request.call {
        call if call == SYS_fchmod => caller.open(first, 0, 0),
        call if call == SYS_fchmodat => caller.open(first, second, 0),
        call if call == SYS_utimensat => caller.open(first, second, fourth),
        _ => caller.open(AT_FDCWD as u64, first, 0),
    }?;
    // This path leads to the very file that was opened, however its names change from now on.
    let opened = PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
    // The folder's own mode is not the task's to change.
    if !fs::read_link(&opened)?.parent().is_some_and(|parent| parent.starts_with(folder)) {
        let is_the_folder = fs::read_link(&opened)? == folder;
        return if is_the_folder { Ok(()) } else { Err(Errno::PERM.into()) };
    }
    if request.call == SYS_utimensat {
        return Ok(utimensat(CWD, &opened, &caller.times(third)?, AtFlags::empty())?);
    }
    // The runner must be able to measure and remove it all, and nothing is made set-user-id.
    let kept = if file.metadata()?.is_dir() { 0o700 } else { 0o400 };
    let mode = if request.call == SYS_fchmodat { third } else { second };
    fs::set_permissions(opened, Permissions::from_mode(mode as u32 & 0o777 | kept))
}

/// The folder in `/proc` of the thread that has called.
struct Caller(PathBuf);

impl Caller {
    /// Opens what a descriptor and the address of a path name. With no path, that is the descriptor's file.
    fn open(&self, descriptor: u64, path: u64, flags: u64) -> io::Result<File> {
        let start = match descriptor as i32 {
            AT_FDCWD => self.0.join("cwd"),
            descriptor => self.0.join(format!("fd/{descriptor}")),
        };
        let target = match path {
            0 => start,
            address => {
                let path = self.path(address)?;
                path.strip_prefix("/proc/self").map_or_else(|_| start.join(&path), |rest| self.0.join(rest))
            }
        };
        let follows = path == 0 || flags as i32 & AT_SYMLINK_NOFOLLOW == 0;
        File::options()
            .read(true)
            .custom_flags(if follows { O_PATH } else { O_PATH | O_NOFOLLOW })
            .open(target)
    }

    fn path(&self, address: u64) -> io::Result<PathBuf> {
        let mut bytes = [0; PATH_MAX as usize];
        // The read ends early where the caller's memory does.
        let length = File::open(self.0.join("mem"))?.read_at(&mut bytes, address)?;
        let path = CStr::from_bytes_until_nul(&bytes[..length]).map_err(|_| Errno::NAMETOOLONG)?;
        if path.is_empty() { Err(Errno::NOENT.into()) } else { Ok(OsStr::from_bytes(path.to_bytes()).into()) }
    }

    /// The two `timespec`s at an address, or the present if that is null.
    fn times(&self, address: u64) -> io::Result<Timestamps> {
        let mut words = [0, UTIME_NOW, 0, UTIME_NOW].map(i64::to_ne_bytes);
        if address != 0 {
            File::open(self.0.join("mem"))?.read_exact_at(words.as_flattened_mut(), address)?;
        }
        let time = |at: usize| Timespec {
            tv_sec: i64::from_ne_bytes(words[at]),
            tv_nsec: i64::from_ne_bytes(words[at + 1]),
        };
        Ok(Timestamps { last_access: time(0), last_modification: time(2) })
    }
}
