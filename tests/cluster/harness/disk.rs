//! A small disk of one daemon's own, which a test can fill.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::{Invocation, Process, Sandbox, skip};

/// A tmpfs over a folder, in a mount namespace that ends with the process that holds it.
pub struct SmallDisk {
    holder: Process,
    folder: PathBuf,
}

impl SmallDisk {
    /// Moves what `folder` holds onto a disk of `size`, for those who enter. Says that the test is
    /// skipped if this account cannot make namespaces.
    pub fn over(sandbox: &Sandbox, folder: &Path, size: &str) -> Option<Self> {
        let in_namespace = sandbox.tool("unshare").words("--map-root-user --mount sh -c");
        if !in_namespace.clone().arg("mount -t tmpfs tmpfs .").spawn().is_success() {
            skip("a mount namespace");
            return None;
        }
        let mount = format!(r#"cd "$0" && mount -t tmpfs -o size={size} tmpfs "$0" && cp -a . "$0""#);
        let holder =
            in_namespace.arg(format!("{mount} && echo mounted && exec sleep 1d")).arg(folder).spawn();
        holder.until_it_says("mounted");
        Some(Self { holder, folder: folder.into() })
    }

    pub fn runs(&self, command: Invocation) -> Invocation {
        let target = format!("--target={}", self.holder.pid().0);
        command.under(["nsenter", &target, "-U", "-m", "--preserve-credentials"])
    }

    /// The folder as it is on this disk.
    pub fn contents(&self) -> PathBuf {
        self.holder.pid().path(&format!("root{}", self.folder.display()))
    }

    #[track_caller]
    pub fn fill(&self) {
        let filled = io::copy(&mut io::repeat(1), &mut fs::File::create(self.ballast()).unwrap());
        assert_eq!(filled.unwrap_err().kind(), io::ErrorKind::StorageFull);
    }

    /// Fills all but so many `bytes`.
    pub fn leave(&self, bytes: u64) {
        let disk = rustix::fs::statvfs(self.contents()).unwrap();
        let ballast = fs::File::create(self.ballast()).unwrap();
        let length = disk.f_bavail * disk.f_frsize - bytes;
        rustix::fs::fallocate(ballast, rustix::fs::FallocateFlags::empty(), 0, length).unwrap();
    }

    pub fn free(&self) {
        fs::remove_file(self.ballast()).unwrap();
    }

    fn ballast(&self) -> PathBuf {
        self.contents().join("ballast")
    }
}
