//! The Raft log: read from memory, and written to segment files by a thread of its own.

mod contents;
mod segment;
mod writer;

use std::{
    fmt::Debug,
    io,
    ops::{Bound, RangeBounds},
    path::Path,
    sync::{Arc, mpsc},
    thread::{self, JoinHandle},
};

use anyhow::Context;
use openraft::{
    LogState, RaftLogReader,
    storage::{IOFlushed, RaftLogStorage},
    type_config::TypeConfigExt,
};
use parking_lot::Mutex;
use tokio::sync::watch;

pub(super) use self::contents::weight;
pub(crate) use self::writer::Disk;
use self::{
    contents::{Contents, Record},
    writer::{Write, Writer},
};
use super::{Entry, LogId, Types, Vote};
use crate::metrics::Latency;

/// Entries handed to replication at once, unless one alone is larger.
const REPLICATION_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub(crate) struct LogStore(Arc<Mutex<Inner>>);

struct Inner {
    contents: Contents,
    disk: watch::Receiver<Disk>,
    syncs: Latency,
    writer: Option<(mpsc::Sender<Write>, JoinHandle<()>)>,
}

impl LogStore {
    pub fn open(folder: &Path) -> anyhow::Result<Self> {
        let (report, disk) = watch::channel(Disk::Healthy);
        let (writer, contents) = Writer::recover(folder, report).context("cannot open the log")?;
        let syncs = writer.syncs.clone();
        let (sender, writes) = mpsc::channel();
        let thread = thread::Builder::new().name("log".into()).spawn(move || writer.run(&writes))?;
        Ok(Self(Arc::new(Mutex::new(Inner { contents, disk, syncs, writer: Some((sender, thread)) }))))
    }

    pub fn disk(&self) -> watch::Receiver<Disk> {
        self.0.lock().disk.clone()
    }

    pub fn syncs(&self) -> Latency {
        self.0.lock().syncs.clone()
    }

    /// Whether it holds a vote, and the lowest index that it holds or would hold next.
    pub fn beginning(&self) -> (bool, u64) {
        let Contents { vote, purged, entries } = &self.0.lock().contents;
        (
            vote.is_some(),
            entries.front().map(|entry| entry.log_id.index).or(purged.map(|id| id.index + 1)).unwrap_or(0),
        )
    }

    /// Waits for the last writes, and refuses any more.
    pub async fn close(&self) {
        let writer = self.0.lock().writer.take();
        if let Some(thread) = writer.map(|(_, thread)| thread) {
            let _ = tokio::task::spawn_blocking(|| thread.join()).await;
        }
    }

    /// The newest entry that has more than `bytes` of log from it up to `index`.
    pub fn index_before(&self, index: u64, bytes: usize) -> Option<u64> {
        let mut kept = 0;
        let inner = self.0.lock();
        let found = inner.contents.range(0..index + 1).rfind(|entry| {
            kept += weight(entry);
            kept > bytes
        });
        found.map(|entry| entry.log_id.index)
    }

    /// Changes memory now and the files in order, and calls back once the change is durable.
    fn change(&self, record: impl Fn() -> Record, callback: IOFlushed<Types>) -> io::Result<()> {
        let mut inner = self.0.lock();
        inner.contents.apply(record());
        inner.write(vec![record()], callback)
    }
}

impl Inner {
    fn write(&self, records: Vec<Record>, callback: IOFlushed<Types>) -> io::Result<()> {
        let sent = self.writer.as_ref().and_then(|(writes, _)| writes.send((records, callback)).ok());
        sent.ok_or_else(|| io::Error::other("the log is closed"))
    }
}

impl RaftLogReader<Types> for LogStore {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<Entry>> {
        let start = match range.start_bound() {
            Bound::Included(&index) => index,
            Bound::Excluded(&index) => index.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let inner = self.0.lock();
        Ok(inner
            .contents
            .range(start..u64::MAX)
            .take_while(|entry| range.contains(&entry.log_id.index))
            .cloned()
            .collect())
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        let mut bytes = 0;
        let has_room = |entry: &&Entry| {
            let before = bytes;
            bytes += weight(entry);
            before < REPLICATION_BYTES
        };
        Ok(self.0.lock().contents.range(start..end).take_while(has_room).cloned().collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.0.lock().contents.vote)
    }
}

impl RaftLogStorage<Types> for LogStore {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let Contents { purged, entries, .. } = &self.0.lock().contents;
        Ok(LogState {
            last_purged_log_id: *purged,
            last_log_id: entries.back().map(|entry| entry.log_id).or(*purged),
        })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        let (done, durable) = Types::oneshot();
        self.change(|| Record::Vote((*vote).into()), IOFlushed::signal(done))?;
        durable.await.map_err(io::Error::other)?
    }

    async fn append<I: IntoIterator<Item = Entry> + Send>(
        &mut self,
        entries: I,
        callback: IOFlushed<Types>,
    ) -> io::Result<()> {
        let mut inner = self.0.lock();
        let mut records = Vec::new();
        for entry in entries {
            records.push(Record::Entry((&entry).into()));
            inner.contents.push(entry);
        }
        inner.write(records, callback)
    }

    /// Needs no wait: nothing relies on it before a later write, which follows it to disk.
    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        self.change(|| Record::Truncate(last.map_or(0, |last| last.index + 1)), IOFlushed::noop())
    }

    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        self.change(|| Record::Purge(last.into()), IOFlushed::noop())
    }
}
