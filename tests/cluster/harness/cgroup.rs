//! A control group that a test makes beneath its own, and removes.

use std::{
    ffi::OsStr,
    fs, io,
    path::{Path, PathBuf},
};

use super::until;

const MOUNTS: &str = "/sys/fs/cgroup";

pub struct Cgroup(PathBuf);

impl Cgroup {
    /// One of version 2, if this account may make it and move processes there.
    pub fn unified(name: &OsStr) -> Option<Self> {
        let mounts = [MOUNTS.into(), Path::new(MOUNTS).join("unified")];
        Self::beneath_own(&mounts.into_iter().find(|it| it.join("cgroup.controllers").exists())?, "", name)
    }

    /// One of either version that allows half a cpu.
    pub fn with_half_a_cpu(name: &OsStr) -> Option<Self> {
        let limited = |cgroup: Option<Self>, file| cgroup.filter(|it| it.set(file, "50000").is_ok());
        limited(Self::beneath_own(&Path::new(MOUNTS).join("cpu"), "cpu", name), "cpu.cfs_quota_us")
            .or_else(|| limited(Self::unified(name), "cpu.max"))
    }

    fn beneath_own(mount: &Path, controller: &str, name: &OsStr) -> Option<Self> {
        let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
        let own = memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
            controllers.split(',').any(|it| it == controller).then(|| mount.join(path))
        })?;
        fs::File::options().write(true).open(own.join("cgroup.procs")).ok()?;
        fs::create_dir(own.join(name)).ok().map(|()| Self(own.join(name)))
    }

    /// The words that run a command inside it.
    pub fn entrance(&self) -> [String; 4] {
        let members = self.0.join("cgroup.procs");
        ["sh", "-c", r#"echo $$ > "$0" && exec "$@""#, members.to_str().unwrap()].map(String::from)
    }

    pub fn set(&self, file: &str, value: &str) -> io::Result<()> {
        io::Write::write_all(&mut fs::File::options().write(true).open(self.0.join(file))?, value.as_bytes())
    }

    pub fn children(&self) -> Vec<PathBuf> {
        folders_in(&self.0)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = self.set("cgroup.kill", "1");
        until("the test's cgroup is removed", || remove(&self.0));
    }
}

fn folders_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| path.is_dir()).collect()
}

fn remove(cgroup: &Path) -> bool {
    folders_in(cgroup).iter().all(|child| remove(child)) && fs::remove_dir(cgroup).is_ok()
}
