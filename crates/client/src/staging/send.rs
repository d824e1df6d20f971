//! Uploading files as one bundle.

use std::{
    fs::{File, Metadata},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::Method;
use muster_model::{
    OsText, Size,
    api::ProblemCode,
    files::{Checksum, Content, Entry, Paginator, Sealed, UploadQuery, check_path},
    limits,
};

use super::{BLOCKS_IN_FLIGHT, FILES_IN_FLIGHT, SERVER_HOLD, Transfers, on_disk};
use crate::{Error, call::Call};

/// How long one block may take to go up a slow line.
const BLOCK_HOLD: Duration = Duration::from_secs(600);

/// A file or a folder to upload.
#[derive(Clone)]
pub struct Item {
    /// Its path in the bundle.
    pub path: Vec<u8>,
    /// Absent for a folder.
    pub source: Option<Source>,
}

/// Where an item's bytes are. Files are opened one by one, since there may be millions.
#[derive(Clone)]
pub struct Source {
    /// What errors call it.
    pub name: PathBuf,
    /// Opens the file.
    pub open: Arc<dyn Fn() -> io::Result<File> + Send + Sync>,
    /// Where in it they start.
    pub offset: u64,
    /// How many there are.
    pub size: u64,
    /// Whether it may be run.
    pub executable: bool,
    /// When it was last written, if it must not be written again before it is read.
    pub modified: Option<SystemTime>,
}

impl Source {
    /// All of the file that was `found`.
    pub fn of(
        name: PathBuf,
        found: &Metadata,
        open: impl Fn() -> io::Result<File> + Send + Sync + 'static,
    ) -> Self {
        let (size, executable, modified) = (found.len(), found.mode() & 0o100 != 0, found.modified().ok());
        Self { name, open: Arc::new(open), offset: 0, size, executable, modified }
    }

    /// The block that starts at `start`.
    fn read(&self, start: u64) -> Result<Vec<u8>, Error> {
        let read = || {
            let (file, mut bytes) =
                ((self.open)()?, vec![0; limits::BLOCK_BYTES.min(self.size - start) as usize]);
            let read = file.read_exact_at(&mut bytes, self.offset.saturating_add(start));
            if self.modified.is_some() && file.metadata()?.modified().ok() != self.modified {
                return Err(io::Error::other("it changed while it was being uploaded"));
            }
            read.map(|()| bytes)
        };
        read().map_err(Error::file("read", &self.name))
    }
}

fn too_large(message: String) -> Error {
    ProblemCode::TooLarge.because(message).into()
}

/// Puts items in order, and refuses what a bundle cannot hold.
fn arrange(items: &mut Vec<Item>) -> Result<(), Error> {
    items.sort_by(|one, other| one.path.cmp(&other.path));
    items.dedup_by(|next, one| one.path == next.path);
    if items.len() > limits::FILES_PER_BUNDLE {
        return Err(too_large(format!(
            "{} files are past the limit of {}",
            items.len(),
            limits::FILES_PER_BUNDLE
        )));
    }
    for Item { path, source } in items {
        check_path(path).map_err(|fault| ProblemCode::Invalid.because(fault))?;
        if source.as_ref().is_some_and(|source| source.size > limits::FILE_BYTES) {
            let (path, limit) = (OsText(path.clone()), Size(limits::FILE_BYTES));
            return Err(too_large(format!("`{path}` is past the limit of {limit} for one file")));
        }
    }
    Ok(())
}

impl Transfers {
    /// Uploads `items`, and returns the root of their bundle once that is durable.
    pub async fn send(&self, to: UploadQuery, mut items: Vec<Item>) -> Result<Checksum, Error> {
        arrange(&mut items)?;
        let mut entries =
            stream::iter(items).map(|item| self.send_item(to, item)).buffered(FILES_IN_FLIGHT).boxed();
        let (mut paginator, mut inline) = (Paginator::default(), 0);
        while let Some(entry) = entries.try_next().await? {
            inline += if let Content::Inline(bytes) = &entry.content { bytes.0.len() as u64 } else { 0 };
            if let Some(page) = paginator.push(entry) {
                let was_there = self.send_block(to, Checksum::of(&page), page).await?;
                self.progress.advance(std::mem::take(&mut inline), was_there);
            }
        }
        let (last, root) = paginator.finish();
        let was_there = match last {
            Some(page) => self.send_block(to, Checksum::of(&page), page).await?,
            None => false,
        };
        let seal = Call::new(Method::POST, "/v1/files").query(&to).body(root.into());
        let Sealed { root } = self.client.fetch(seal.direct().held(BLOCK_HOLD)).await?;
        self.progress.advance(inline, was_there);
        Ok(root)
    }

    async fn send_item(&self, to: UploadQuery, Item { path, source }: Item) -> Result<Entry, Error> {
        let executable = source.as_ref().is_some_and(|source| source.executable);
        let content = match source {
            None => Content::Folder,
            Some(source) if source.size <= limits::INLINE_BYTES => {
                Content::Inline(OsText(on_disk(move || source.read(0)).await?))
            }
            Some(source) => {
                let size = source.size;
                let starts = stream::iter((0..size).step_by(limits::BLOCK_BYTES as usize));
                let blocks = starts.map(|start| self.send_part(to, source.clone(), start));
                Content::Blocks {
                    size,
                    blocks: blocks.buffered(BLOCKS_IN_FLIGHT).boxed().try_collect().await?,
                }
            }
        };
        Ok(Entry { path: OsText(path), executable, content })
    }

    async fn send_part(&self, to: UploadQuery, source: Source, start: u64) -> Result<Checksum, Error> {
        let _room = self.room.acquire().await;
        let (checksum, bytes) = on_disk(move || source.read(start).map(|it| (Checksum::of(&it), it))).await?;
        let length = bytes.len() as u64;
        self.progress.advance(length, self.send_block(to, checksum, bytes).await?);
        Ok(checksum)
    }

    /// Returns whether the block was there already.
    async fn send_block(&self, to: UploadQuery, checksum: Checksum, bytes: Vec<u8>) -> Result<bool, Error> {
        let ask = Call::new(Method::POST, "/v1/files/missing").query(&to).json(&[checksum]);
        let missing: Vec<Checksum> = self.client.fetch(ask.direct().held(SERVER_HOLD)).await?;
        if !missing.is_empty() {
            let put = Call::new(Method::PUT, format!("/v1/files/blocks/{checksum}")).query(&to);
            self.client.send(&put.body(Bytes::from(bytes)).direct().held(BLOCK_HOLD)).await?;
        }
        Ok(missing.is_empty())
    }
}
