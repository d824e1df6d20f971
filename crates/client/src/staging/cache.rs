//! Blocks that a node keeps for its next tasks, within a budget.
//!
//! A task gets a copy, and a block is checked each time that it is read. So nothing that a task does
//! to its inputs, or even to this folder, reaches another task.

use std::{
    collections::{BTreeMap, HashMap},
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use bytes::Bytes;
use muster_model::{Digest, Size, files::Checksum, limits};
use parking_lot::Mutex;
use rustix::fs::{CWD, Mode, OFlags, openat};

use super::on_disk;
use crate::Error;

/// What the smallest file takes of a disk.
const GRAIN: u64 = 4 << 10;

/// A folder of blocks, of which the least recently used make way.
#[derive(Debug)]
pub struct Cache {
    folder: PathBuf,
    budget: u64,
    contents: Mutex<Contents>,
    /// By a checksum's first byte. Tasks that start together download a block once.
    turns: [tokio::sync::Mutex<()>; 256],
}

#[derive(Debug, Default)]
struct Contents {
    /// When each was last used, and its size.
    blocks: HashMap<String, (u64, u64)>,
    by_use: BTreeMap<u64, String>,
    uses: u64,
    bytes: u64,
}

impl Contents {
    fn touch(&mut self, name: &str, length: u64) {
        let size = length.next_multiple_of(GRAIN);
        self.uses += 1;
        if let Some((used, size)) = self.blocks.insert(name.into(), (self.uses, size)) {
            self.by_use.remove(&used);
            self.bytes -= size;
        }
        self.by_use.insert(self.uses, name.into());
        self.bytes += size;
    }

    fn pop_past(&mut self, budget: u64) -> Option<String> {
        let (_, name) = (self.bytes > budget).then(|| self.by_use.pop_first()).flatten()?;
        self.bytes -= self.blocks.remove(&name)?.1;
        Some(name)
    }
}

impl Cache {
    /// Takes over what is in `folder`, and cuts it down to `budget`. This blocks.
    pub fn open(folder: &Path, Size(budget): Size) -> io::Result<Self> {
        let mut found = Vec::new();
        for entry in fs::read_dir(folder)? {
            let (name, file) = entry.and_then(|entry| Ok((entry.file_name(), entry.metadata()?)))?;
            found.push((file.modified()?, name.to_string_lossy().into_owned(), file.len()));
        }
        found.sort();
        let turns = std::array::from_fn(|_| Default::default());
        let cache = Self { folder: folder.into(), budget, contents: Mutex::default(), turns };
        found.iter().for_each(|(_, name, length)| cache.make_room(name, *length));
        Ok(cache)
    }

    /// A block of that `space`: from here if it is here and whole, and otherwise by `download`.
    pub(super) async fn get_or(
        self: &Arc<Self>,
        space: &str,
        checksum: Checksum,
        download: impl Future<Output = Result<Bytes, Error>>,
    ) -> Result<Bytes, Error> {
        let name = format!("{:032x}-{checksum}", u128::from_be_bytes(Digest::of(space.as_bytes()).0));
        let _turn = self.turns[usize::from(checksum.0[0])].lock().await;
        let (cache, wanted) = (self.clone(), name.clone());
        if let Some(bytes) = on_disk(move || cache.read(&wanted, checksum)).await {
            return Ok(bytes);
        }
        let (cache, bytes) = (self.clone(), download.await?);
        on_disk(move || {
            // The task can do without the cache.
            if let Err(error) = cache.write(&name, &bytes) {
                tracing::debug!("cannot cache a block: {error}");
            }
            Ok(bytes)
        })
        .await
    }

    fn read(&self, name: &str, checksum: Checksum) -> Option<Bytes> {
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(openat(CWD, self.folder.join(name), flags, Mode::empty()).ok()?);
        let mut bytes = Vec::with_capacity(file.metadata().ok()?.len().min(limits::BLOCK_BYTES) as usize);
        file.take(limits::BLOCK_BYTES).read_to_end(&mut bytes).ok()?;
        let is_whole = Checksum::of(&bytes) == checksum;
        is_whole.then(|| self.make_room(name, bytes.len() as u64)).map(|()| bytes.into())
    }

    fn write(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let path = self.folder.join(name);
        let _ = fs::remove_file(&path);
        if (bytes.len() as u64).next_multiple_of(GRAIN) > self.budget {
            return Ok(());
        }
        self.make_room(name, bytes.len() as u64);
        // Under the lock, or a block that has already had to make way would be left uncounted.
        let contents = self.contents.lock();
        let file = contents.blocks.contains_key(name).then(|| File::create_new(path)).transpose()?;
        drop(contents);
        file.map_or(Ok(()), |mut file| file.write_all(bytes))
    }

    /// Counts a block as just used, and deletes what no longer fits.
    fn make_room(&self, name: &str, length: u64) {
        let mut contents = self.contents.lock();
        contents.touch(name, length);
        while let Some(oldest) = contents.pop_past(self.budget) {
            let _ = fs::remove_file(self.folder.join(oldest));
        }
    }
}
