//! The thread that writes the log. Whatever arrives during one sync goes into the next, so commits
//! are grouped under load and a lone one waits for no timer.

use std::{
    collections::VecDeque,
    fs, io,
    path::{Path, PathBuf},
    sync::mpsc::{Receiver, RecvTimeoutError},
    time::{Duration, Instant},
};

use muster_client::files;
use muster_model::codec;
use openraft::storage::IOFlushed;
use rustix::io::Errno;
use tokio::sync::watch;

use super::{
    contents::{Contents, Record},
    segment::{self, Segment},
};
use crate::{
    metrics::Latency,
    raft::{
        Types,
        formats::{EntryForm, LogIdForm, VoteForm},
    },
};

const SEGMENT_BYTES: u64 = 2 << 20;
const FULL_DISK_PAUSE: Duration = Duration::from_millis(100);

/// Whether the log has room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Disk {
    Healthy,
    /// The disk is full, and the log lives on its reserve: enough for results, not for new jobs.
    Full,
    /// The reserve is spent too. Nothing commits until space is freed.
    Stalled,
}

/// Records to write, and whom to tell once they are durable.
pub(super) type Write = (Vec<Record>, IOFlushed<Types>);

pub(super) struct Writer {
    folder: PathBuf,
    current: Segment,
    /// Each segment's number and the highest index in it or before it, oldest first.
    segments: VecDeque<(u64, Option<u64>)>,
    vote: Option<VoteForm>,
    purged: Option<LogIdForm>,
    disk: watch::Sender<Disk>,
    pub syncs: Latency,
}

fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// Connections may take them all for a while. The current segment then just grows on.
fn lacks_descriptors(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}

fn index_of(record: &Record) -> Option<u64> {
    match record {
        Record::Entry(EntryForm::Blank(id) | EntryForm::Batch(id, _) | EntryForm::Membership(id, _)) => {
            Some(id.index)
        }
        _ => None,
    }
}

impl Writer {
    /// Reads the log in `folder`, or starts one.
    pub fn recover(folder: &Path, disk: watch::Sender<Disk>) -> io::Result<(Self, Contents)> {
        fs::create_dir_all(folder)?;
        let mut contents = Contents::default();
        let mut segments = VecDeque::new();
        let mut highest = None;
        let mut last: Option<Segment> = None;
        for number in segment::list(folder)? {
            let segment = Segment::open(folder, number, |payload| {
                for record in codec::decode_all(payload).map_err(io::Error::other)? {
                    if let (Record::Start { previous_end, .. }, Some(last)) = (&record, &last)
                        && (last.number + 1, last.end) != (number, *previous_end)
                    {
                        return Err(segment::damaged(&segment::path_of(folder, last.number), last.end));
                    }
                    highest = highest.max(index_of(&record));
                    contents.apply(record);
                }
                Ok(())
            })?;
            segments.push_back((number, highest));
            last = Some(segment);
        }
        let mut current = match last {
            Some(last) => last,
            None => {
                segments.push_back((1, None));
                folder.parent().map(files::sync_folder).transpose()?;
                Segment::create(
                    folder,
                    1,
                    &codec::encode(&Record::Start { previous_end: 0, vote: None, purged: None }),
                )?
            }
        };
        current.resume()?;
        let (vote, purged) = (contents.vote.map(Into::into), contents.purged.map(Into::into));
        Ok((
            Self { folder: folder.into(), current, segments, vote, purged, disk, syncs: Latency::default() },
            contents,
        ))
    }

    /// Writes until the log is closed, or fails for another cause than a full disk.
    pub fn run(mut self, writes: &Receiver<Write>) {
        let mut failure = None;
        loop {
            let patience = if *self.disk.borrow() == Disk::Healthy { Duration::MAX } else { FULL_DISK_PAUSE };
            let mut group = match writes.recv_timeout(patience) {
                Ok(first) => std::iter::once(first).chain(writes.try_iter()).collect(),
                Err(RecvTimeoutError::Timeout) => Vec::new(),
                Err(RecvTimeoutError::Disconnected) => break,
            };
            // After a failed sync nothing is known of the file, so no later write may succeed.
            failure = failure.or_else(|| self.write(&mut group, writes).err());
            for (_, callback) in group {
                callback.io_completed(
                    failure.as_ref().map_or(Ok(()), |error| Err(io::Error::other(error.to_string()))),
                );
            }
            failure = failure.or_else(|| self.tidy().err().filter(|error| !lacks_descriptors(error)));
        }
        // With an empty block after it, damage to the last real one cannot pass for a torn write.
        if failure.is_none() {
            let _ = self.current.append(&[]);
        }
    }

    fn write(&mut self, group: &mut Vec<Write>, writes: &Receiver<Write>) -> io::Result<()> {
        while !group.is_empty() {
            let mut payload = Vec::new();
            group
                .iter()
                .flat_map(|(records, _)| records)
                .for_each(|record| codec::encode_into(record, &mut payload));
            let start = Instant::now();
            match self.current.append(&payload).inspect(|()| self.syncs.note(start)) {
                Err(error) if is_full(&error) => self.report(Disk::Stalled),
                written => return written.map(|()| self.note(group)),
            }
            match writes.recv_timeout(FULL_DISK_PAUSE) {
                Ok(more) => group.push(more),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(io::ErrorKind::StorageFull.into()),
            }
        }
        Ok(())
    }

    fn note(&mut self, group: &[Write]) {
        for record in group.iter().flat_map(|(records, _)| records) {
            match record {
                Record::Vote(vote) => self.vote = Some(*vote),
                Record::Purge(last) => self.purged = Some(*last),
                _ => self
                    .segments
                    .back_mut()
                    .into_iter()
                    .for_each(|(_, highest)| *highest = index_of(record).max(*highest)),
            }
        }
    }

    /// Deletes purged segments and makes room for more, after those who waited have been told.
    fn tidy(&mut self) -> io::Result<()> {
        let purged = self.purged.map(|last| last.index);
        while let Some(&(number, _)) = self
            .segments
            .front()
            .filter(|&&(number, highest)| number < self.current.number && highest <= purged)
        {
            let names = fs::File::open(&self.folder)?;
            fs::remove_file(segment::path_of(&self.folder, number))?;
            names.sync_all()?;
            self.segments.pop_front();
        }
        let room = if self.current.end < SEGMENT_BYTES { self.current.reserve() } else { self.roll() };
        match room {
            Ok(()) => self.report(Disk::Healthy),
            Err(error) if is_full(&error) => self.report(Disk::Full),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn roll(&mut self) -> io::Result<()> {
        let start = Record::Start { previous_end: self.current.end, vote: self.vote, purged: self.purged };
        self.current = Segment::create(&self.folder, self.current.number + 1, &codec::encode(&start))?;
        self.segments
            .push_back((self.current.number, self.segments.back().and_then(|&(_, highest)| highest)));
        Ok(())
    }

    fn report(&self, disk: Disk) {
        if self.disk.send_if_modified(|old| std::mem::replace(old, disk) != disk) {
            match disk {
                Disk::Healthy => tracing::info!(event = "disk_has_room", "the disk has room again"),
                Disk::Full => tracing::error!(
                    event = "disk_full",
                    "the disk is full: no job is accepted until space is freed"
                ),
                Disk::Stalled => {
                    tracing::error!(
                        event = "disk_stalled",
                        "the disk is full: nothing is recorded until space is freed"
                    )
                }
            }
        }
    }
}
