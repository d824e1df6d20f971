//! This server's own blocks, as `SPACE/CHECKSUM`: on its disk, or in the bucket.

use std::{
    fs::DirBuilder,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context as _, Result};
use bytes::Bytes;
use muster_client::{files, staging::on_disk};
use muster_model::{
    Size,
    api::{Problem, ProblemCode},
    files::{Checksum, Space},
};
use object_store::{
    ObjectStore, ObjectStoreExt, aws::AmazonS3, local::LocalFileSystem, path::Path as Key,
    prefix::PrefixStore,
};

use super::Bucket;
use crate::context::Context;

/// What files leave free of a server's disk, so that they can never stop its log.
const RESERVE: Size = Size(512 << 20);

pub(super) type Place = Arc<dyn ObjectStore>;

pub(super) struct Blocks {
    folder: PathBuf,
    disk: Place,
    bucket: Option<(AmazonS3, String)>,
}

pub(super) fn key(space: Space, checksum: Checksum) -> Key {
    format!("{space}/{checksum}").into()
}

/// A store that cannot be reached may be back. One that refuses needs an admin.
pub(super) fn trouble(error: object_store::Error) -> Problem {
    use object_store::Error::{Generic, NotFound};
    let code = match error {
        Generic { store: "S3", .. } => ProblemCode::Unavailable,
        NotFound { .. } => ProblemCode::NotFound,
        _ => ProblemCode::Internal,
    };
    code.because(format!("the file store failed: {error}"))
}

fn if_there<T>(found: object_store::Result<T>) -> Result<Option<T>, Problem> {
    match found {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        found => found.map(Some).map_err(trouble),
    }
}

impl Blocks {
    pub fn open(folder: &Path, bucket: Option<&Bucket>) -> Result<Self> {
        let bucket = bucket.map(Bucket::open).transpose()?;
        Ok(Self { folder: folder.into(), disk: open_disk(folder)?, bucket })
    }

    pub fn has_bucket(&self) -> bool {
        self.bucket.is_some()
    }

    /// The bytes that files may yet take, unless they go to a bucket.
    pub fn room(&self) -> Option<u64> {
        let disk = self.bucket.is_none().then(|| rustix::fs::statvfs(&self.folder))?.ok()?;
        Some(disk.f_bavail.saturating_mul(disk.f_frsize).saturating_sub(RESERVE.0))
    }
}

pub(super) fn open_disk(folder: &Path) -> Result<Place> {
    if !folder.exists() {
        let made = DirBuilder::new().mode(0o700).create(folder);
        made.and_then(|()| folder.parent().map_or(Ok(()), files::sync_folder))
            .with_context(|| format!("cannot create {}", folder.display()))?;
    }
    Ok(Arc::new(LocalFileSystem::new_with_prefix(folder)?.with_fsync(true).with_automatic_cleanup(true)))
}

impl Context {
    /// Where this server keeps blocks, and after that where it may still have some from before.
    pub(super) fn places(&self) -> Vec<Place> {
        let Blocks { disk, bucket, .. } = &self.store.blocks;
        let in_bucket = bucket.as_ref().map(|(bucket, prefix)| {
            // Two clusters, or one and its restored copy, would collect each other's files in one folder.
            let cluster = self.replica.ledger().connection().unwrap_or_else(|| self.connection());
            let lineage = cluster.lineage().map_or("", |(lineage, _)| lineage);
            Arc::new(PrefixStore::new(bucket.clone(), format!("{prefix}/{lineage}-{}", cluster.epoch())))
                as Place
        });
        in_bucket.into_iter().chain([disk.clone()]).collect()
    }

    /// The length of a block, if it is where this server keeps them.
    pub(super) async fn own_length(&self, space: Space, checksum: Checksum) -> Result<Option<u64>, Problem> {
        Ok(if_there(self.places()[0].head(&key(space, checksum)).await)?.map(|found| found.size))
    }

    /// Whether a block need not be uploaded. On a disk it is read, so that an upload mends one that is damaged.
    pub async fn has_block(&self, space: Space, checksum: Checksum) -> Result<bool, Problem> {
        Ok(match self.store.blocks.has_bucket() {
            true => self.own_length(space, checksum).await?.is_some(),
            false => self.own_block(space, checksum).await?.is_some(),
        })
    }

    /// A block, if this server has it whole. A damaged one is deleted.
    pub(super) async fn own_block(&self, space: Space, checksum: Checksum) -> Result<Option<Bytes>, Problem> {
        let key = key(space, checksum);
        for place in self.places() {
            let Some(bytes) = if_there(async { place.get(&key).await?.bytes().await }.await)? else {
                continue;
            };
            if let Some(bytes) = on_disk(move || (Checksum::of(&bytes) == checksum).then_some(bytes)).await {
                return Ok(Some(bytes));
            }
            tracing::error!(event = "block_damaged", "the block {key} is damaged, and is deleted");
            if_there(place.delete(&key).await)?;
        }
        Ok(None)
    }

    /// Returns once a block, which has that checksum, is synced here.
    pub(super) async fn keep_block(
        &self,
        space: Space,
        checksum: Checksum,
        bytes: Bytes,
    ) -> Result<(), Problem> {
        let length = bytes.len() as u64;
        if self.store.blocks.room().is_some_and(|room| room <= length) {
            return Err(ProblemCode::DiskFull.because(format!(
                "the server at {} has no room for files: it keeps {RESERVE} of its disk free",
                self.address
            )));
        }
        self.places()[0].put(&key(space, checksum), bytes.into()).await.map_err(trouble)?;
        self.count_kept(space, length);
        Ok(())
    }
}
