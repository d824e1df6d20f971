//! The history file. Each commit is a checkpoint: the ledger and all history at one index of the log.

use std::{
    fs::File,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use muster_client::files;
use muster_ledger::State;
use muster_model::codec;
use redb::{Database, ReadOnlyTable, ReadableDatabase, ReadableTable, Table, TableDefinition, TableError};

use super::{
    Checkpoint,
    key::{self, Key},
    thinning::thin,
};
use crate::raft::{SnapshotMeta, formats::SnapshotMetaForm};

const RECORDS: TableDefinition<'_, Key, &[u8]> = TableDefinition::new("records");
/// The page cache is the real cache.
const CACHE_BYTES: usize = 4 << 20;
/// Just under a power of two, which is what redb allocates in.
const LEDGER_PIECE_BYTES: usize = (256 << 10) - 256;

pub(crate) struct HistoryFile {
    path: PathBuf,
    /// Absent after a failure, which leaves a database good for nothing but opening again.
    database: Option<Database>,
}

/// The file as of one checkpoint, whatever is written to it later.
#[derive(Clone, Default)]
pub(crate) struct Stored {
    table: Option<Arc<ReadOnlyTable<Key, &'static [u8]>>>,
    meta: SnapshotMeta,
    ledger_bytes: usize,
}

impl HistoryFile {
    pub fn at(path: &Path) -> Self {
        Self { path: path.into(), database: None }
    }

    fn database(&mut self) -> Result<&Database> {
        let open = || -> Result<Database> {
            File::options().append(true).create(true).mode(files::PRIVATE).open(&self.path)?;
            let database = Database::builder().set_cache_size(CACHE_BYTES).create(&self.path)?;
            self.path.parent().map(files::sync_folder).transpose()?;
            Ok(database)
        };
        let database = self.database.take().map_or_else(open, Ok);
        Ok(self.database.insert(database.with_context(|| format!("cannot open {}", self.path.display()))?))
    }

    /// The last checkpoint.
    pub fn stored(&mut self) -> Result<Stored> {
        let table = match self.database()?.begin_read()?.open_table(RECORDS) {
            Err(TableError::TableDoesNotExist(_)) => return Ok(Stored::default()),
            table => table?,
        };
        let head = table.get(key::META)?.map(|head| codec::decode::<(SnapshotMetaForm, usize)>(head.value()));
        let (meta, ledger_bytes) = head.context("the history file has no checkpoint")??;
        Ok(Stored { table: Some(table.into()), meta: meta.into(), ledger_bytes })
    }

    /// Adds a checkpoint to the one before.
    pub fn write(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.commit(|table| {
            for &job in &checkpoint.layer.purged {
                table.retain_in(key::all_attempts(job), |_, _| false)?;
            }
            for &key in checkpoint.layer.changes.keys() {
                match checkpoint.layer.over(key, || Ok(table.get(key)?.map(|old| old.value().into())))? {
                    Some(bytes) => table.insert(key, &thin(key, bytes, &checkpoint.state)?[..])?,
                    None => table.remove(key)?,
                };
            }
            write_ledger(table, &checkpoint.meta, &checkpoint.state)
        })
    }

    /// Replaces everything with the records of another checkpoint.
    pub fn replace(&mut self, records: impl Iterator<Item = Result<(Key, Vec<u8>)>>) -> Result<()> {
        self.commit(|table| {
            table.retain(|_, _| false)?;
            for record in records {
                let (key, bytes) = record?;
                table.insert(key, &bytes[..])?;
            }
            Ok(())
        })
    }

    fn commit(&mut self, change: impl FnOnce(&mut Table<'_, Key, &[u8]>) -> Result<()>) -> Result<()> {
        let commit = |database: &Database| -> Result<()> {
            let mut transaction = database.begin_write()?;
            // Or else opening after a crash would read the whole file.
            transaction.set_quick_repair(true);
            change(&mut transaction.open_table(RECORDS)?)?;
            Ok(transaction.commit()?)
        };
        let committed = commit(self.database()?);
        committed
            .inspect_err(|_| self.database = None)
            .with_context(|| format!("cannot write {}", self.path.display()))
    }

    pub fn close(&mut self) {
        self.database = None;
    }
}

fn write_ledger(table: &mut Table<'_, Key, &[u8]>, meta: &SnapshotMeta, state: &State) -> Result<()> {
    let bytes = codec::encode(state);
    table.retain_in(key::LEDGER, |_, _| false)?;
    for (number, piece) in (0..).zip(bytes.chunks(LEDGER_PIECE_BYTES)) {
        table.insert(key::ledger(number), piece)?;
    }
    table.insert(key::META, &codec::encode(&(SnapshotMetaForm::from(meta), bytes.len()))[..])?;
    Ok(())
}

impl Stored {
    /// Where in the log it stands.
    pub fn meta(&self) -> &SnapshotMeta {
        &self.meta
    }

    /// The size of the encoded ledger.
    pub fn ledger_bytes(&self) -> usize {
        self.ledger_bytes
    }

    pub fn ledger(&self) -> Result<State> {
        let Some(table) = &self.table else { return Ok(State::default()) };
        let mut bytes = Vec::with_capacity(self.ledger_bytes);
        for piece in table.range(key::LEDGER)? {
            bytes.extend_from_slice(piece?.1.value());
        }
        codec::decode(&bytes).context("the ledger in the history file cannot be read")
    }

    pub(super) fn get(&self, key: Key) -> Result<Option<Vec<u8>>> {
        let Some(table) = &self.table else { return Ok(None) };
        Ok(table.get(key)?.map(|value| value.value().into()))
    }

    /// Everything in it, in order.
    pub fn records(&self) -> Result<impl Iterator<Item = Result<(Key, Vec<u8>)>>> {
        let rows = self.table.as_ref().map(|table| table.iter()).transpose()?;
        Ok(rows
            .into_iter()
            .flatten()
            .map(|row| Ok(row.map(|(key, value)| (key.value(), value.value().into()))?)))
    }
}
