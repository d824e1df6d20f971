//! What is done to a server's log while Raft is not running: checking it, reading it, starting it afresh.

use std::{collections::BTreeMap, io, path::Path};

use anyhow::Result;
use muster_ledger::Command;
use muster_model::Timestamp;
use openraft::{
    EntryPayload, RaftLogReader, storage::RaftLogStorage, type_config::alias::CommittedLeaderIdOf,
};

use super::{BatchBuilder, Entry, LOG_FOLDER, LogId, LogStore, Member, Types, Vote};
use crate::{replica::SharedReplica, settings::Settings};

/// Checks that the log goes on from the checkpoint at `applied`, and that a member has not lost it.
pub(crate) fn check_whole(log: &LogStore, applied: Option<LogId>, is_member: bool) -> io::Result<()> {
    let (has_voted, first) = log.beginning();
    let fault = if is_member && !has_voted {
        "the log is missing"
    } else if first > applied.map_or(0, |id| id.index + 1) {
        "the log does not reach back to the checkpoint, so the history file or a segment is missing"
    } else {
        return Ok(());
    };
    Err(io::Error::new(io::ErrorKind::InvalidData, fault))
}

/// Every entry in the log of the stopped server in `folder`, whose checkpoint is at `applied`.
pub(crate) async fn read_log(folder: &Path, applied: Option<LogId>) -> Result<Vec<Entry>> {
    let mut log = LogStore::open(&folder.join(LOG_FOLDER))?;
    let entries = log.try_get_log_entries(..).await;
    log.close().await;
    check_whole(&log, applied, true)?;
    Ok(entries?)
}

/// Applies `first` to the replica, makes this server its only one, and starts its log from there.
/// The term comes from the clock, so that clients take this leader for newer than any of the lost cluster.
pub(crate) async fn begin_epoch(
    folder: &Path,
    replica: &SharedReplica,
    settings: &Settings,
    now: Timestamp,
    first: &Command,
) -> Result<()> {
    let last = replica.read().applied.last_log_id;
    let term = last.map_or(0, |id| id.leader_id.term + 1).max(now.0 / 1_000_000);
    let log_id =
        |step| LogId::new(CommittedLeaderIdOf::<Types>::new(term), last.map_or(0, |id| id.index) + step);
    let mut batch = BatchBuilder::default();
    batch.push(first);
    let alone = BTreeMap::from([(settings.id, Member { address: settings.address()? })]);
    for (step, payload) in
        (1..).zip([EntryPayload::Normal(batch.finish(now)), EntryPayload::Membership(alone.into())])
    {
        replica.write().apply(Entry { log_id: log_id(step), payload })?;
    }
    let checkpoint = replica.write().begin_checkpoint();
    replica.write_checkpoint(&checkpoint)?;

    let mut log = LogStore::open(&folder.join(LOG_FOLDER))?;
    log.purge(log_id(2)).await?;
    log.save_vote(&Vote::new_committed(term, settings.id)).await?;
    log.close().await;
    Ok(())
}
