//! Downloading files into a folder. Every block is checked against its checksum, wherever it comes from.

use std::{fs::File, os::unix::fs::FileExt, sync::Arc};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::Method;
use muster_model::{
    Ticket,
    api::{ProblemCode, path::AGENT_INPUTS},
    files::{Checksum, Content, Entry, Listing, ListingQuery, Page, Part, PartContent},
    limits,
};

use super::{BLOCKS_IN_FLIGHT, FILES_IN_FLIGHT, Folder, SERVER_HOLD, Transfers, on_disk};
use crate::{
    Error,
    call::{Call, escape},
};

/// One part of a listing on its way into a folder.
struct Delivery<'a> {
    transfers: &'a Transfers,
    route: &'a str,
    part: &'a Part,
    folder: &'a Folder,
}

fn damaged(why: impl ToString) -> Error {
    ProblemCode::Conflict.because(why).into()
}

/// Whether the block of that number in `file` is the one wanted.
fn holds(file: &File, number: u64, (checksum, length): (Checksum, u64)) -> bool {
    let mut bytes = vec![0; length as usize];
    file.read_exact_at(&mut bytes, number * limits::BLOCK_BYTES).is_ok() && Checksum::of(&bytes) == checksum
}

impl Transfers {
    /// Lays the inputs of one of this node's attempts out in `folder`.
    pub async fn receive_inputs(&self, ticket: Ticket, folder: &Folder) -> Result<(), Error> {
        let (route, query) = (format!("{AGENT_INPUTS}/{ticket}"), ListingQuery::default());
        self.receive_from(self.list(&route, &query).await?, &route, query, folder).await
    }

    pub(super) async fn list(&self, route: &str, query: &ListingQuery) -> Result<Listing, Error> {
        self.client.fetch(Call::new(Method::GET, route).query(query).held(SERVER_HOLD)).await
    }

    /// Downloads what `listing` names, and all that follows it.
    pub(super) async fn receive_from(
        &self,
        mut listing: Listing,
        route: &str,
        mut query: ListingQuery,
        folder: &Folder,
    ) -> Result<(), Error> {
        loop {
            for part in &listing.parts {
                Delivery { transfers: self, route, part, folder }.make().await?;
            }
            query.cursor = listing.next;
            if query.cursor.is_none() {
                return Ok(());
            }
            listing = self.list(route, &query).await?;
        }
    }
}

impl Delivery<'_> {
    async fn make(&self) -> Result<(), Error> {
        let entries = match &self.part.content {
            PartContent::Entries(entries) => entries.clone(),
            PartContent::Page(page) => {
                Page::read(&self.block(*page).await?).map_err(damaged)?.entries().to_vec()
            }
        };
        entries.iter().try_for_each(Entry::check).map_err(damaged)?;
        let files = entries.iter().filter(|entry| entry.content != Content::Folder);
        self.transfers.progress.expect_sizes(files.map(|entry| entry.content.size()));
        if self.transfers.progress.tally().bytes > self.transfers.most_bytes {
            return Err(ProblemCode::TooLarge.because("there is no room for these files").into());
        }

        let (large, small): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|entry| matches!(entry.content, Content::Blocks { .. }));
        let bytes = small.iter().map(|entry| entry.content.size()).sum();
        let small = Vec::from_iter(small.into_iter().map(|entry| (self.paths(&entry), entry)));
        let folder = self.folder.clone();
        on_disk(move || small.iter().try_for_each(|(paths, entry)| write_small(&folder, paths, entry)))
            .await?;
        self.transfers.progress.advance(bytes, false);
        let large = stream::iter(large).map(|entry| self.write_large(entry));
        large.buffer_unordered(FILES_IN_FLIGHT).boxed().try_collect().await
    }

    /// Where an entry goes, and its second name if it has one.
    fn paths(&self, entry: &Entry) -> Vec<Vec<u8>> {
        let path = [self.part.at.as_bytes(), &entry.path.0].concat();
        std::iter::once(path).chain(self.part.also_at_top.then(|| entry.path.0.clone())).collect()
    }

    async fn write_large(&self, entry: Entry) -> Result<(), Error> {
        let (paths, size, blocks) = (self.paths(&entry), entry.content.size(), entry.content.blocks());
        let (folder, path, wanted) = (self.folder.clone(), paths[0].clone(), blocks.clone());
        let room = self.transfers.room.acquire().await;
        let draft = on_disk(move || {
            let is_whole = |file: File| {
                file.metadata().is_ok_and(|found| found.len() == size)
                    && (0..).zip(wanted).all(|(number, block)| holds(&file, number, block))
            };
            let is_there = folder.open_file(&path).is_ok_and(is_whole);
            (!is_there).then(|| folder.draft(&path, entry.executable)).transpose()
        });
        let draft = draft.await?.map(Arc::new);
        drop(room);
        let Some(draft) = draft else {
            self.transfers.progress.advance(size, true);
            return Ok(());
        };
        let unwritable = |error| self.folder.fault("write", &paths[0], error);
        let written = draft.metadata().map_err(unwritable)?.len();
        let writes = stream::iter((0..).zip(blocks))
            .map(|(number, block)| self.write_block(draft.clone(), &paths[0], number, block, written));
        writes.buffer_unordered(BLOCKS_IN_FLIGHT).boxed().try_collect::<()>().await?;
        draft.set_len(size).map_err(unwritable)?;
        let folder = self.folder.clone();
        on_disk(move || folder.publish(&paths)).await
    }

    /// A draft that an earlier try has `written` some of may hold the block already.
    async fn write_block(
        &self,
        draft: Arc<File>,
        path: &[u8],
        number: u64,
        (checksum, length): (Checksum, u64),
        written: u64,
    ) -> Result<(), Error> {
        let _room = self.transfers.room.acquire().await;
        let (start, earlier) = (number * limits::BLOCK_BYTES, draft.clone());
        if start < written && on_disk(move || holds(&earlier, number, (checksum, length))).await {
            self.transfers.progress.advance(length, true);
            return Ok(());
        }
        let bytes = self.block(checksum).await?;
        if bytes.len() as u64 != length {
            return Err(damaged(format!("the block {checksum} is not as long as its file says")));
        }
        self.transfers.progress.advance(length, false);
        let wrote = on_disk(move || draft.write_all_at(&bytes, start)).await;
        wrote.map_err(|error| self.folder.fault("write", path, error))
    }

    async fn block(&self, checksum: Checksum) -> Result<Bytes, Error> {
        let download = async {
            let call = Call::new(Method::GET, format!("{}/{}/{checksum}", self.route, escape(&self.part.id)));
            let bytes = self.transfers.client.send(&call.held(SERVER_HOLD)).await?.body;
            on_disk(move || match Checksum::of(&bytes) == checksum {
                true => Ok(bytes),
                false => Err(damaged(format!("the block {checksum} arrived damaged"))),
            })
            .await
        };
        match &self.transfers.cache {
            Some(cache) => cache.get_or(&self.part.space, checksum, download).await,
            None => download.await,
        }
    }
}

fn write_small(folder: &Folder, paths: &[Vec<u8>], entry: &Entry) -> Result<(), Error> {
    let Content::Inline(bytes) = &entry.content else {
        return paths.iter().try_for_each(|path| folder.create_folder(path));
    };
    let draft = folder.draft(&paths[0], entry.executable)?;
    let written = draft.set_len(0).and_then(|()| draft.write_all_at(&bytes.0, 0));
    written.map_err(|error| folder.fault("write", &paths[0], error))?;
    folder.publish(paths)
}
