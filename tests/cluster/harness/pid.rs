//! A process that a test caused but is not the parent of, seen through `/proc`.

use std::{fs, path::PathBuf};

use rustix::process::{self, Signal};

use super::until;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pid(pub i32);

impl Pid {
    pub fn all() -> impl Iterator<Item = Self> {
        let entries = fs::read_dir("/proc").unwrap().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Self)
    }

    /// One of its entries in `/proc`.
    pub fn path(self, entry: &str) -> PathBuf {
        format!("/proc/{}/{entry}", self.0).into()
    }

    /// A zombie is not alive.
    pub fn is_alive(self) -> bool {
        self.status("State:").is_some_and(|state| !state.starts_with(['Z', 'X']))
    }

    #[track_caller]
    pub fn until_dead(self) {
        until(&format!("process {} has ended", self.0), || !self.is_alive());
    }

    pub fn parent(self) -> Self {
        Self(self.status("PPid:").expect("the process exists").parse().unwrap())
    }

    pub fn descriptors(self) -> usize {
        fs::read_dir(self.path("fd")).map_or(0, Iterator::count)
    }

    /// Empty once it has ended.
    pub fn arguments(self) -> Vec<String> {
        let line = fs::read(self.path("cmdline")).unwrap_or_default();
        String::from_utf8_lossy(&line).split_terminator('\0').map(String::from).collect()
    }

    /// Its own memory, without the files that it maps.
    pub fn resident_bytes(self) -> u64 {
        self.status("RssAnon:").unwrap().strip_suffix(" kB").unwrap().parse::<u64>().unwrap() << 10
    }

    /// Does nothing if it has ended.
    pub fn signal(self, signal: Signal) {
        let _ = process::kill_process(process::Pid::from_raw(self.0).unwrap(), signal);
    }

    fn status(self, label: &str) -> Option<String> {
        let status = fs::read_to_string(self.path("status")).ok()?;
        status.lines().find_map(|line| Some(line.strip_prefix(label)?.trim().into()))
    }
}
