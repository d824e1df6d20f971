//! The two files in which a client keeps what it has found: its cluster file, and a cache.

use std::{
    fs,
    path::PathBuf,
    time::{Duration, Instant},
};

use muster_model::{ConnectionString, api::Directory};
use serde::{Deserialize, Serialize};

use crate::{ClusterFile, files};

/// How often a busy client looks whether its cluster file was edited.
const REREAD_INTERVAL: Duration = Duration::from_secs(1);

/// A cluster file that a client keeps up to date.
#[derive(Debug)]
pub(super) struct KeptFile {
    path: PathBuf,
    /// What it said when it was last read, and when that was.
    holds: (Option<ConnectionString>, Instant),
    /// What it said when the client last acted on it. Anything else there is somebody's edit.
    heeded: ConnectionString,
    /// The last string that was to be written, so that a failure is reported once.
    offered: ConnectionString,
}

impl KeptFile {
    pub fn new(ClusterFile { path, connection, .. }: ClusterFile) -> Self {
        Self {
            path,
            holds: (Some(connection.clone()), Instant::now()),
            heeded: connection.clone(),
            offered: connection,
        }
    }

    fn reread(&mut self) -> Option<&ConnectionString> {
        self.holds = (ClusterFile::read(&self.path).ok().map(|file| file.connection), Instant::now());
        self.holds.0.as_ref()
    }

    pub fn is_stale(&mut self, in_use: &ConnectionString) -> bool {
        if self.holds.1.elapsed() > REREAD_INTERVAL {
            self.reread();
        }
        self.holds.0.as_ref() != Some(in_use)
    }

    /// Writes a string whose servers have answered, unless the file has something better by now.
    pub fn offer(&mut self, connection: &ConnectionString) {
        if self.offered == *connection {
            return;
        }
        self.offered = connection.clone();
        if self.reread().is_some_and(|held| held.is_foreign_to(connection) || !connection.supersedes(held)) {
            return;
        }
        match ClusterFile::write(&self.path, connection) {
            Ok(()) => (self.holds.0, self.heeded) = (Some(connection.clone()), connection.clone()),
            Err(error) => {
                tracing::warn!(event = "cluster_file_not_saved", cluster = %connection, "the cluster file is out of date, and should now say {connection}; {error}")
            }
        }
    }

    /// What somebody has put in the file since it was last heeded, if it may be the same cluster.
    pub fn take_edit(&mut self) -> Option<ConnectionString> {
        let edit = self
            .reread()
            .cloned()
            .filter(|held| *held != self.heeded && !held.is_foreign_to(&self.heeded))?;
        (self.heeded, self.offered) = (edit.clone(), edit.clone());
        Some(edit)
    }
}

/// What one command leaves for the next, so that it needs only one connection.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Cached {
    pub directory: Directory,
    pub seed: u64,
}

/// Where the cache of one cluster lies. Losing it costs only a hop, so its errors are passed over.
#[derive(Debug)]
pub(super) struct Cache(PathBuf);

impl Cache {
    pub fn of(connection: &ConnectionString) -> Option<Self> {
        let folder = files::user_folder("XDG_CACHE_HOME", ".cache")?;
        Some(Self(folder.join(format!("{}.json", connection.lineage()?.0))))
    }

    pub fn read(&self) -> Option<Cached> {
        serde_json::from_slice(&fs::read(&self.0).ok()?).ok()
    }

    pub fn write(&self, cached: &Cached) -> Option<()> {
        let Directory { connection, relays, .. } = &cached.directory;
        if connection.addresses().len() + relays.len() == 1 {
            return fs::remove_file(&self.0).ok();
        }
        let folder = self.0.parent()?;
        fs::create_dir_all(folder).ok()?;
        let file = tempfile::NamedTempFile::new_in(folder).ok()?;
        fs::write(&file, serde_json::to_vec(cached).ok()?).ok()?;
        file.persist(&self.0).ok().map(drop)
    }
}
