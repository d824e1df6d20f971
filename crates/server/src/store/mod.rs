//! The bytes of stored files, of which the ledger has only the records.
//!
//! | Module | Job |
//! |---|---|
//! | `blocks`, `bucket` | This server's own blocks, on its disk or in a bucket |
//! | `errands` | What servers ask of each other about blocks |
//! | `reading` | Blocks, pages and files, from whichever server has them |
//! | `inspection` | Checking a bundle before it is accepted |
//! | `copies` | Getting blocks and bundles onto a majority, and keeping them there |
//! | `sweep` | Deleting what nothing keeps |
//! | `quota` | How much of the disk one user or volunteer may fill |
//! | `archive` | The files in a backup |

pub(crate) mod archive;
mod blocks;
mod bucket;
mod copies;
mod errands;
mod inspection;
mod quota;
mod reading;
mod sweep;

use std::{
    collections::HashMap,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::Result;
use muster_model::{
    NodeId,
    files::{Bundle, Space},
};
use parking_lot::Mutex;
use tokio::sync::RwLock;

pub use self::bucket::Bucket;
use self::{
    blocks::Blocks,
    errands::{Errand, Lines},
    quota::Holdings,
    reading::Pages,
};
pub(crate) use self::{copies::keep_copies, inspection::Terms, sweep::keep_sweeping};
use crate::{settings::Settings, turns::Turns};

/// The folder of blocks in a data folder.
const FOLDER: &str = "files";
/// How long a bundle that was secured may take to reach the ledger, at most.
const LONGEST_PIN: Duration = Duration::from_secs(600);

pub(crate) struct Store {
    blocks: Blocks,
    pages: Mutex<Pages>,
    lines: Lines,
    holdings: Mutex<Holdings>,
    /// Users' bundles that this server has lately vouched for, which the ledger may not have yet.
    pins: Mutex<HashMap<Bundle, Instant>>,
    /// Shared while users' bundles are secured or backed up, and held alone to delete users' blocks.
    deleting: RwLock<()>,
    /// What each open attempt has uploaded to this leader, with its node.
    pub spent: Mutex<HashMap<Space, (NodeId, u64)>>,
    pub arrivals: Turns,
    pub departures: Turns,
}

impl Store {
    pub fn open(data: &Path, settings: &Settings) -> Result<Self> {
        Ok(Self {
            blocks: Blocks::open(&data.join(FOLDER), settings.bucket.as_ref())?,
            pages: Mutex::default(),
            lines: Lines::default(),
            holdings: Mutex::default(),
            pins: Mutex::default(),
            deleting: RwLock::default(),
            spent: Mutex::default(),
            arrivals: Turns::for_blocks(),
            departures: Turns::for_blocks(),
        })
    }
}
