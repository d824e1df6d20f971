//! What a server is told at start, and remembers so that a restart needs only its data folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use muster_client::{Error, files};
use muster_leader::QuarantineRules;
use muster_ledger::{ABSENCES_KEPT, Retention};
use muster_model::{Address, Invite, Span};

use serde::{Deserialize, Serialize};

use crate::{Bucket, cluster::changes::Application, raft::LOG_FOLDER};

const SETTINGS_FILE: &str = "settings.json";
const DEFAULT_LISTEN: ([u8; 4], u16) = ([127, 0, 0, 1], 7700);
const SHORTEST_NODE_TIMEOUT: Span = Span::seconds(1);
/// Bounds history on disk to about a gigabyte, however large the jobs.
const ATTEMPTS_KEPT: u64 = 20_000_000;

/// How to start a server. What is absent stays as it was last given.
#[derive(Clone, Debug, Default)]
pub struct Config {
    /// The data folder.
    pub data: PathBuf,
    /// Where to listen. Port 0 picks a free port, which is then remembered.
    pub listen: Option<Address>,
    /// The address that others dial, where it is not the one listened on.
    pub advertise: Option<Address>,
    /// How long a node may be silent before it is lost.
    pub node_timeout: Option<Span>,
    /// How long finished jobs are kept.
    pub keep_for: Option<Span>,
    /// How many finished jobs are kept.
    pub keep_jobs: Option<u32>,
    /// How often a node may drop out within the window before it is quarantined.
    pub quarantine_after: Option<usize>,
    /// That window.
    pub quarantine_window: Option<Span>,
    /// How long a quarantine lasts. With 0 there is none.
    pub quarantine_time: Option<Span>,
    /// The bucket to keep files in, in place of the servers' disks.
    pub bucket: Option<Bucket>,
    /// How long an upload that no job uses is kept.
    pub keep_unused: Option<Span>,
    /// An invite to the cluster to join, for an empty folder.
    pub join: Option<Invite>,
    /// Join as a server that never votes.
    pub no_vote: bool,
    /// A backup, or the data folder of a stopped server, to fill an empty folder from.
    pub restore: Option<PathBuf>,
}

/// How far a data folder has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Standing {
    Blank,
    Founding,
    Joining,
    Restoring,
    /// Its files are damaged and are being set aside, after which it joins again.
    Discarding,
    Member,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Settings {
    /// This server's name in Raft. Random, so that a wiped server can never pass for its old self.
    pub id: u64,
    pub standing: Standing,
    pub no_vote: bool,
    pub listen: Address,
    pub advertise: Option<Address>,
    pub node_timeout: Span,
    pub keep_for: Span,
    pub keep_jobs: u32,
    pub bucket: Option<Bucket>,
    keep_unused: Option<Span>,
    quarantine_after: Option<usize>,
    quarantine_window: Option<Span>,
    quarantine_time: Option<Span>,
}

impl Settings {
    /// What `folder` remembers, overridden by `config`.
    pub fn load(folder: &Path, config: &Config) -> Result<Self> {
        let path = folder.join(SETTINGS_FILE);
        let old = match std::fs::read(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Self::fresh(),
            read => {
                let parsed = read.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
                parsed.with_context(|| format!("cannot read {}", path.display()))?
            }
        };
        let is_other = |new: &Bucket| old.bucket.as_ref().is_some_and(|old| old.url != new.url);
        let moves_files = old.standing != Standing::Blank && config.bucket.as_ref().is_some_and(is_other);
        let settings = Self {
            id: old.id,
            standing: old.standing,
            no_vote: old.no_vote || config.no_vote,
            listen: config.listen.clone().unwrap_or(old.listen),
            advertise: config.advertise.clone().or(old.advertise),
            node_timeout: config.node_timeout.unwrap_or(old.node_timeout),
            keep_for: config.keep_for.unwrap_or(old.keep_for),
            keep_jobs: config.keep_jobs.unwrap_or(old.keep_jobs),
            bucket: config.bucket.clone().or(old.bucket),
            keep_unused: config.keep_unused.or(old.keep_unused),
            quarantine_after: config.quarantine_after.or(old.quarantine_after),
            quarantine_window: config.quarantine_window.or(old.quarantine_window),
            quarantine_time: config.quarantine_time.or(old.quarantine_time),
        };
        let fault = if settings.node_timeout < SHORTEST_NODE_TIMEOUT {
            format!("--node-timeout must be at least {SHORTEST_NODE_TIMEOUT}")
        } else if settings.keep_jobs == 0 {
            "--keep-jobs must be at least 1".into()
        } else if settings.keep_unused() < Span::seconds(1) {
            "--keep-unused must be at least 1s".into()
        } else if moves_files {
            "this server's files are in another bucket; to move them, restore a backup with the new --store"
                .into()
        } else if let Some(Err(error)) = settings.bucket.as_ref().map(Bucket::open) {
            return Err(error.into());
        } else if !(1..=ABSENCES_KEPT).contains(&settings.quarantine().absences) {
            format!("--quarantine-after must be from 1 to {ABSENCES_KEPT}")
        } else if settings.quarantine_window == Some(Span(0)) {
            "--quarantine-window must be more than 0; --quarantine-time 0 turns quarantine off".into()
        } else if settings.advertise.as_ref().is_some_and(|address| address.port() == 0) {
            "--advertise needs the port that others dial".into()
        } else if settings.no_vote != old.no_vote && old.standing != Standing::Blank {
            "this server has joined as one that votes; remove it, and join an empty folder with --no-vote"
                .into()
        } else if old.standing == Standing::Blank && folder.join(LOG_FOLDER).exists() {
            format!("{} is missing, though the folder holds a log", path.display())
        } else {
            return Ok(settings);
        };
        Err(Error::Setup(fault).into())
    }

    fn fresh() -> Self {
        Self {
            id: Self::new_id(),
            standing: Standing::Blank,
            no_vote: false,
            listen: Address::Ip(DEFAULT_LISTEN.into()),
            advertise: None,
            node_timeout: Span::seconds(60),
            keep_for: Span::seconds(30 * 86_400),
            keep_jobs: 200_000,
            bucket: None,
            keep_unused: None,
            quarantine_after: None,
            quarantine_window: None,
            quarantine_time: None,
        }
    }

    /// Small enough to survive any JSON tool.
    pub fn new_id() -> u64 {
        u64::from_be_bytes(muster_client::random()) >> 16
    }

    pub fn advance(&mut self, folder: &Path, standing: Standing) -> Result<()> {
        self.standing = standing;
        self.save(folder)
    }

    pub fn application(&self) -> Result<Application> {
        Ok(Application { id: self.id, address: self.address()?, votes: !self.no_vote })
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        Ok(files::write_atomically(
            &folder.join(SETTINGS_FILE),
            &serde_json::to_vec_pretty(self)?,
            files::PUBLIC,
        )?)
    }

    /// The address that others dial. For a server that listens everywhere, that is its host name.
    pub fn address(&self) -> Result<Address> {
        match (&self.advertise, &self.listen) {
            (Some(address), _) => Ok(address.clone()),
            (None, Address::Ip(socket)) if socket.ip().is_unspecified() => {
                let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
                format!("{host}:{}", socket.port())
                    .parse()
                    .context("give the address that others dial with --advertise")
            }
            (None, address) => Ok(address.clone()),
        }
    }

    pub fn quarantine(&self) -> QuarantineRules {
        let usual = QuarantineRules::default();
        QuarantineRules {
            absences: self.quarantine_after.unwrap_or(usual.absences),
            window: self.quarantine_window.unwrap_or(usual.window),
            length: self.quarantine_time.unwrap_or(usual.length),
        }
    }

    pub fn keep_unused(&self) -> Span {
        self.keep_unused.unwrap_or(Span::seconds(86_400))
    }

    pub fn retention(&self) -> Retention {
        Retention { age: self.keep_for, jobs: self.keep_jobs, attempts: ATTEMPTS_KEPT }
    }
}
