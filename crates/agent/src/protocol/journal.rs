//! A runner's journal: the one record of what it started and how that ended.
//!
//! The agent learns everything from here, whether the runner is its own or an earlier agent's, alive
//! or dead. The file is never synced, since it is trusted only until the next boot.
//!
//! A lane's queue is a pipe of ready-made [`Note::Started`] blocks, and a runner takes a ticket by
//! splicing one into its journal. Taking and noting are thus one system call: wherever either side
//! is killed, a ticket is in the queue or in exactly one journal.

use std::{
    fs::File,
    io::{self, Write},
    os::{
        fd::AsFd,
        unix::fs::{FileExt, OpenOptionsExt},
    },
    path::Path,
};

use minicbor::{Decode, Encode};
use muster_model::{Extent, JobId, LaneId, Stream, Ticket, codec, wire::Finished};
use rustix::{
    fs::{FallocateFlags, fallocate},
    io::Errno,
    pipe::{SpliceFlags, splice},
};

use super::shelf::Place;

/// Notes are padded to whole blocks, and a claim fills one. It then never straddles a page, so the
/// kernel moves all of it or none.
pub const BLOCK_BYTES: usize = 64;
/// At this length, some 8,000 tasks, a runner is replaced so that its journal can be deleted.
const FULL_BYTES: u64 = 1 << 20;
/// Disk space is set aside for the last task's notes too, so that a full disk loses no result.
const RESERVED_BYTES: u64 = FULL_BYTES + (16 << 10);

/// One entry of a journal.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Note {
    /// The runner has taken a ticket, and may have started its task.
    #[n(0)]
    Started(#[n(0)] Claim),
    /// The task's captured output of that stream begins at that extent.
    #[n(1)]
    Writing(#[n(0)] Stream, #[n(1)] Extent),
    /// No process of the task is left.
    #[n(2)]
    Ended(#[n(0)] Finished),
    /// The runner has stopped serving its lane.
    #[n(3)]
    Left,
}

/// The right to start one ticket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Claim {
    #[n(0)]
    pub ticket: Ticket,
    #[n(1)]
    pub lane: LaneId,
    #[n(2)]
    pub job: JobId,
    /// The task's [`super::shelf::Particulars`].
    #[n(3)]
    pub particulars: Place,
    /// Shows that an agent offered the ticket to the runner's account.
    #[n(4)]
    pub seal: u64,
}

impl Note {
    /// Appends the note to whole `blocks`: its length in two bytes, its CBOR, and padding.
    pub fn append_to(&self, blocks: &mut Vec<u8>) {
        let start = blocks.len();
        blocks.extend([0; 2]);
        codec::encode_into(self, blocks);
        let length = u16::try_from(blocks.len() - start - 2).expect("messages and tails are bounded");
        blocks[start..start + 2].copy_from_slice(&length.to_be_bytes());
        blocks.resize(blocks.len().next_multiple_of(BLOCK_BYTES), 0);
    }

    /// The first note in `blocks` and its padded length, if all of it is there.
    fn first_in(blocks: &[u8]) -> io::Result<Option<(Self, usize)>> {
        let Some(&length) = blocks.first_chunk() else { return Ok(None) };
        let end = 2 + usize::from(u16::from_be_bytes(length));
        let Some(padded) = blocks.get(..end.next_multiple_of(BLOCK_BYTES)) else { return Ok(None) };
        Ok(Some((codec::decode(&padded[2..end]).map_err(io::Error::other)?, padded.len())))
    }
}

/// The runner's side of a journal.
#[derive(Debug)]
pub struct Writer {
    file: File,
    length: u64,
}

impl Writer {
    /// Opens the empty journal that the agent made.
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { file: File::options().read(true).write(true).open(path)?, length: 0 })
    }

    /// Moves the next claim from `queue` into the journal, if there is one and there is room.
    pub fn pull(&mut self, queue: impl AsFd) -> io::Result<Option<Claim>> {
        if self.length >= FULL_BYTES {
            return Ok(None);
        }
        match splice(queue, None, &self.file, None, BLOCK_BYTES, SpliceFlags::NONBLOCK) {
            Ok(0) | Err(Errno::AGAIN) => return Ok(None),
            moved => moved?,
        };
        let mut block = [0; BLOCK_BYTES];
        self.file.read_exact_at(&mut block, self.length)?;
        self.length += BLOCK_BYTES as u64;
        match Note::first_in(&block)? {
            Some((Note::Started(claim), _)) => Ok(Some(claim)),
            _ => Err(io::Error::other("the queue holds something that is not a claim")),
        }
    }

    pub fn note(&mut self, note: &Note) -> io::Result<()> {
        let mut blocks = Vec::with_capacity(2 * BLOCK_BYTES);
        note.append_to(&mut blocks);
        self.length += blocks.len() as u64;
        self.file.write_all(&blocks)
    }
}

/// The agent's side of a journal.
#[derive(Debug)]
pub struct Reader {
    file: File,
    position: u64,
    /// The start of a note whose end has not been written yet.
    unparsed: Vec<u8>,
}

impl Reader {
    /// Makes an empty journal.
    pub fn create(path: &Path) -> io::Result<Self> {
        let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(path)?;
        match fallocate(&file, FallocateFlags::KEEP_SIZE, 0, RESERVED_BYTES) {
            Ok(()) | Err(Errno::OPNOTSUPP) => Ok(Self::of(file)),
            Err(error) => Err(error.into()),
        }
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        File::open(path).map(Self::of)
    }

    fn of(file: File) -> Self {
        Self { file, position: 0, unparsed: Vec::new() }
    }

    /// The notes that were added since the last call.
    pub fn read_new(&mut self) -> io::Result<Vec<Note>> {
        let mut notes = Vec::new();
        let mut chunk = [0; 4096];
        loop {
            let length = self.file.read_at(&mut chunk, self.position)?;
            self.position += length as u64;
            if self.position > RESERVED_BYTES {
                return Err(io::Error::other("the journal is longer than any runner would make it"));
            }
            self.unparsed.extend_from_slice(&chunk[..length]);
            let mut parsed = 0;
            while let Some((note, length)) = Note::first_in(&self.unparsed[parsed..])? {
                notes.push(note);
                parsed += length;
            }
            self.unparsed.drain(..parsed);
            if length < chunk.len() {
                return Ok(notes);
            }
        }
    }

    /// Whether the runner may refuse further tickets.
    pub fn is_full(&self) -> bool {
        self.position >= FULL_BYTES
    }
}

#[cfg(test)]
mod tests {
    use muster_model::{AttemptState, Ending, wire::Uptime};
    use proptest::prelude::*;

    use super::*;

    fn claim(number: u64) -> Claim {
        let particulars = Place { offset: u32::MAX, length: u32::MAX };
        Claim { ticket: Ticket(number), lane: LaneId(number), job: JobId(number), particulars, seal: number }
    }

    fn blocks_of(notes: &[Note]) -> Vec<u8> {
        let mut blocks = Vec::new();
        notes.iter().for_each(|note| note.append_to(&mut blocks));
        blocks
    }

    fn journal() -> (Reader, Writer) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        (Reader::create(&path).unwrap(), Writer::open(&path).unwrap())
    }

    #[test]
    fn the_largest_claim_fits_one_block() {
        assert_eq!(blocks_of(&[Note::Started(claim(u64::MAX))]).len(), BLOCK_BYTES);
    }

    #[test]
    fn each_claim_lands_in_exactly_one_journal() {
        let (queue, mut feed) = io::pipe().unwrap();
        feed.write_all(&blocks_of(&Vec::from_iter((0..100).map(|n| Note::Started(claim(n)))))).unwrap();
        let pull_all = || {
            let (mut reader, mut writer) = journal();
            let pulled = Vec::from_iter(std::iter::from_fn(|| writer.pull(&queue).unwrap()));
            assert_eq!(reader.read_new().unwrap(), Vec::from_iter(pulled.iter().copied().map(Note::Started)));
            pulled
        };
        let mut pulled = std::thread::scope(|scope| {
            [scope.spawn(pull_all), scope.spawn(pull_all)].map(|runner| runner.join().unwrap()).concat()
        });
        pulled.sort_by_key(|claim| claim.ticket);
        assert_eq!(pulled, Vec::from_iter((0..100).map(claim)));
    }

    #[test]
    fn damage_is_an_error() {
        let (mut reader, mut writer) = journal();
        writer.file.write_all(&[0; BLOCK_BYTES]).unwrap();
        assert!(reader.read_new().is_err());
    }

    proptest! {
        #[test]
        fn notes_are_read_whole_however_the_writes_are_cut(
            lengths in prop::collection::vec(0..3000usize, 1..8),
            cut in 1..5000usize,
        ) {
            let notes = Vec::from_iter(lengths.into_iter().map(|length| {
                let ending = Ending::bare(AttemptState::Failed).because("x".repeat(length));
                Note::Ended(Finished { ticket: Ticket(1), started: Uptime(2), ending })
            }));
            let (mut reader, mut writer) = journal();
            let mut read = Vec::new();
            for piece in blocks_of(&notes).chunks(cut) {
                writer.file.write_all(piece).unwrap();
                read.extend(reader.read_new().unwrap());
            }
            prop_assert_eq!(read, notes);
        }
    }
}
