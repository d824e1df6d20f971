//! What the agent and its runners need of Linux.

pub mod cgroup;
pub mod clock;
pub mod process;
pub mod raw;
pub mod seccomp;

use std::{
    fs::DirBuilder,
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::{DirBuilderExt, MetadataExt},
    },
    path::{Path, PathBuf},
};

use rustix::fs::{Mode, OFlags, openat};

/// Creates a folder that only this account may enter, unless it is there.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens a folder, unless it is a link.
pub fn open_folder(parent: impl AsFd, name: impl rustix::path::Arg) -> rustix::io::Result<OwnedFd> {
    openat(parent, name, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
}

/// What is in a folder, as far as it can be read.
pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The first number after `label` in a file of labelled lines, as `/proc` and cgroups have them.
pub fn labelled_number(text: &str, label: &str) -> Option<u64> {
    let rest =
        text.lines().find_map(|line| line.strip_prefix(label).filter(|it| it.starts_with([' ', '\t'])));
    rest?.split_whitespace().next()?.parse().ok()
}

/// Whether every account has a path into `folder`, which has no links in it.
pub fn is_open_to_all(folder: &Path) -> bool {
    folder.ancestors().all(|it| std::fs::metadata(it).is_ok_and(|it| it.mode() & 0o001 != 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_matches_whole() {
        assert_eq!(labelled_number("oom_kill_group 9\noom 1\noom_kill 2\n", "oom_kill"), Some(2));
        assert_eq!(labelled_number("Uid:\t1000\t0\n", "Uid:"), Some(1000));
        assert_eq!(labelled_number("Max file locks   unlimited  unlimited\n", "Max file locks"), None);
    }
}
