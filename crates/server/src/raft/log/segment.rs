//! One file of the log: checksummed blocks, then zeros.
//!
//! Each sync writes exactly one block, and the next is not written until it returns. So after a
//! crash only the last block can be torn, and a bad block with a good one after it is damage.
//! The zeros are written ahead of time: a sync that need not grow the file is several times
//! quicker, and a full disk shows while there is still room to record results.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use muster_client::files;

const MAGIC: [u8; 4] = *b"MLOG";
/// The magic, the payload's length and checksum, and a checksum of those with the block's place.
const HEADER_BYTES: usize = 16;
/// Zeros are added, this many at a time, whenever fewer than half as many are left.
const RESERVE_BYTES: u64 = 512 << 10;

#[derive(Debug)]
pub(super) struct Segment {
    pub number: u64,
    /// Where the next block goes.
    pub end: u64,
    file: File,
    length: u64,
}

pub(super) fn path_of(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("{number:012}.log"))
}

/// The numbers of the segments in `folder`, in order.
pub(super) fn list(folder: &Path) -> io::Result<Vec<u64>> {
    let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    let mut numbers: Vec<u64> =
        names.iter().filter_map(|name| name.to_str()?.strip_suffix(".log")?.parse().ok()).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

fn header(number: u64, offset: u64, length: u32, checksum: u32) -> [u8; HEADER_BYTES] {
    let fields = [MAGIC, length.to_le_bytes(), checksum.to_le_bytes()];
    let seal =
        crc32fast::hash(&[fields.as_flattened(), &number.to_le_bytes(), &offset.to_le_bytes()].concat());
    let words = [fields[0], fields[1], fields[2], seal.to_le_bytes()];
    words.as_flattened().try_into().expect("four words")
}

/// The payload of the block at `offset`, if a whole one is there.
fn block_at(bytes: &[u8], number: u64, offset: usize) -> Option<&[u8]> {
    let (found, rest) = bytes.get(offset..)?.split_first_chunk::<HEADER_BYTES>()?;
    let [MAGIC, length, checksum, _] = *found.as_chunks::<4>().0 else { return None };
    let (length, checksum) = (u32::from_le_bytes(length), u32::from_le_bytes(checksum));
    let payload =
        rest.get(..length as usize).filter(|_| *found == header(number, offset as u64, length, checksum))?;
    (crc32fast::hash(payload) == checksum).then_some(payload)
}

impl Segment {
    /// Creates a segment with its first block. It gets its name only once that is durable.
    pub fn create(folder: &Path, number: u64, payload: &[u8]) -> io::Result<Self> {
        // Opened first: once the segment has its name, there is no going back to the one before.
        let (names, draft) = (File::open(folder)?, folder.join("next"));
        let file =
            File::options().write(true).create(true).truncate(true).mode(files::PRIVATE).open(&draft)?;
        let mut segment = Self { number, end: 0, file, length: 0 };
        let made = segment.reserve().and_then(|()| segment.append(payload));
        made.and_then(|()| fs::rename(&draft, path_of(folder, number)))
            .inspect_err(|_| drop(fs::remove_file(&draft)))?;
        names.sync_all()?;
        Ok(segment)
    }

    /// Opens a segment and hands each block's payload to `visit`, up to the end or a torn block.
    pub fn open(
        folder: &Path,
        number: u64,
        mut visit: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<Self> {
        let path = path_of(folder, number);
        let bytes = fs::read(&path)?;
        let mut end = 0;
        while let Some(payload) = block_at(&bytes, number, end) {
            visit(payload)?;
            end += HEADER_BYTES + payload.len();
        }
        let written = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        if end == 0 || (end..written).any(|offset| block_at(&bytes, number, offset).is_some()) {
            return Err(damaged(&path, end as u64));
        }
        let file = File::options().write(true).open(&path)?;
        Ok(Self {
            number,
            end: end as u64,
            file,
            length: if written > end { end } else { bytes.len() } as u64,
        })
    }

    /// Readies the last segment for more blocks: cuts a torn one off, and syncs what was read, which
    /// may so far be only in the page cache of a process that was killed.
    pub fn resume(&mut self) -> io::Result<()> {
        if self.file.metadata()?.len() > self.length {
            tracing::warn!(
                event = "log_trimmed",
                "trimmed a write to the log that was cut short and never acknowledged"
            );
            self.file.set_len(self.length)?;
        }
        self.file.sync_all()
    }

    /// Durably adds a block. After a failure, the same call may be tried again.
    pub fn append(&mut self, payload: &[u8]) -> io::Result<()> {
        let length = u32::try_from(payload.len()).map_err(io::Error::other)?;
        let block = [&header(self.number, self.end, length, crc32fast::hash(payload)), payload].concat();
        self.file.write_all_at(&block, self.end)?;
        self.file.sync_data()?;
        self.end += block.len() as u64;
        self.length = self.length.max(self.end);
        Ok(())
    }

    /// Adds zeros if few are left.
    pub fn reserve(&mut self) -> io::Result<()> {
        if self.length - self.end < RESERVE_BYTES / 2 {
            self.file.write_all_at(&vec![0; RESERVE_BYTES as usize], self.length)?;
            self.length += RESERVE_BYTES;
        }
        Ok(())
    }
}

pub(super) fn damaged(path: &Path, offset: u64) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("{} is damaged at byte {offset}", path.display()))
}
