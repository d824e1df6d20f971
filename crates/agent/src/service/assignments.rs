//! The files in which processes read their tasks, their ports and their peers.

use std::{
    collections::BTreeMap,
    env,
    fs::{self, DirBuilder, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use muster_client::random;
use muster_link::agent::{Peers, Process};
use muster_model::{JobId, Ticket, service::addresses};
use serde_json::json;

use crate::os::is_open_to_all;

/// The folder of the files. It exists only while it has any, and its path outlasts the agent.
#[derive(Debug)]
pub struct Assignments(PathBuf);

/// Files that are written together, so that each service's peers are put into words once.
pub struct Batch<'a> {
    assignments: &'a Assignments,
    peers: BTreeMap<JobId, String>,
}

impl Assignments {
    /// No other account has a path into the `data` folder, so `for_any_account` that holds only a link.
    pub fn open(data: &Path, for_any_account: bool) -> io::Result<Self> {
        let inside = std::path::absolute(data.join("assignments"))?;
        if let Ok(outside) = fs::read_link(&inside) {
            return Ok(Self(outside));
        }
        let public = [env::temp_dir(), "/dev/shm".into()].into_iter().filter_map(|it| it.canonicalize().ok());
        let Some(parent) =
            public.filter(|_| for_any_account && !inside.exists()).find(|it| is_open_to_all(it))
        else {
            return Ok(Self(inside));
        };
        let outside = parent.join(format!("muster-assignments-{:032x}", u128::from_be_bytes(random())));
        symlink(&outside, inside).map(|()| Self(outside))
    }

    pub fn path(&self, ticket: Ticket) -> PathBuf {
        self.0.join(format!("{ticket}.json"))
    }

    pub fn batch(&self) -> Batch<'_> {
        Batch { assignments: self, peers: BTreeMap::new() }
    }

    /// What cannot be removed now is found again by [`Self::keep_only`].
    pub fn remove(&self, ticket: Ticket) {
        if self.is_ours() {
            let _ = fs::remove_file(self.path(ticket));
            let _ = fs::remove_dir(&self.0);
        }
    }

    pub fn keep_only(&self, is_open: impl Fn(Ticket) -> bool) {
        let files = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let tickets = files
            .filter_map(|file| file.file_name().to_str()?.strip_suffix(".json")?.parse().ok().map(Ticket));
        tickets.filter(|&ticket| !is_open(ticket)).for_each(|ticket| self.remove(ticket));
    }

    /// While the folder is absent, anyone who has seen its name could make one of their own.
    fn is_ours(&self) -> bool {
        fs::symlink_metadata(&self.0)
            .is_ok_and(|it| it.is_dir() && it.uid() == rustix::process::geteuid().as_raw())
    }

    fn create(&self) -> io::Result<()> {
        if self.is_ours() {
            return Ok(());
        }
        DirBuilder::new().mode(0o700).create(&self.0)?;
        fs::set_permissions(&self.0, Permissions::from_mode(0o711))
    }
}

impl Batch<'_> {
    /// Replaces a process's file in one step, so that no reader sees a part of it.
    pub fn write(&mut self, ticket: Ticket, process: &Process, peers: &Peers) -> io::Result<()> {
        let list = self
            .peers
            .entry(process.job)
            .or_insert_with(|| json!(addresses(peers.processes.values())).to_string());
        let endpoint = process.endpoint.clone().unwrap_or_default();
        let own = json!({
            "job": process.job,
            "slot": process.brief.slot,
            "host": endpoint.host,
            "port": endpoint.port,
            "tasks": process.brief.tasks,
            "groups": peers.sizes,
        });
        let own = own.to_string();
        let text = format!("{},\"peers\":{list}}}\n", own.strip_suffix('}').unwrap_or(&own));

        self.assignments.create()?;
        let (draft, path) = (self.assignments.0.join("draft"), self.assignments.path(ticket));
        fs::write(&draft, text)?;
        fs::set_permissions(&draft, Permissions::from_mode(0o644))?;
        fs::rename(draft, path)
    }
}
