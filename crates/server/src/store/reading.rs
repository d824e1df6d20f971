//! Blocks, pages and files, from whichever server has them.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    ops::Range,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use muster_client::staging::on_disk;
use muster_model::{
    api::{Problem, ProblemCode},
    files::{Bundle, Checksum, Content, Page, Space},
    limits,
};

use super::Errand;
use crate::context::Context;

/// How long another server may take to send a block.
const READ_PATIENCE: Duration = Duration::from_secs(10);
/// The pages that are kept decoded, by their size when encoded.
const PAGE_BYTES_KEPT: usize = 16 << 20;
/// And by their number: each attempt's outputs make a tiny one, which is seldom read twice.
const PAGES_KEPT: usize = 1_024;
/// Blocks that one [`Reader`] keeps.
const BLOCKS_KEPT: usize = 8;

/// The pages that were decoded last.
#[derive(Default)]
pub(super) struct Pages {
    by_name: HashMap<(Space, Checksum), Arc<Page>>,
    oldest_first: VecDeque<((Space, Checksum), usize)>,
    bytes: usize,
}

impl Pages {
    fn insert(&mut self, name: (Space, Checksum), page: Arc<Page>, bytes: usize) {
        if self.by_name.insert(name, page).is_none() {
            self.oldest_first.push_back((name, bytes));
            self.bytes += bytes;
        }
        while (self.bytes > PAGE_BYTES_KEPT || self.by_name.len() > PAGES_KEPT)
            && let Some((name, bytes)) = self.oldest_first.pop_front()
        {
            self.by_name.remove(&name);
            self.bytes -= bytes;
        }
    }
}

/// One of a bundle's pages of entries.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Leaf {
    pub number: usize,
    pub checksum: Checksum,
}

/// Reads stretches of a bundle's files.
pub(crate) struct Reader<'a> {
    context: &'a Context,
    bundle: Bundle,
    blocks: BTreeMap<Checksum, Bytes>,
}

impl Context {
    /// A block. One that a voter has lost is taken from another, and kept again.
    pub async fn block(&self, space: Space, checksum: Checksum) -> Result<Bytes, Problem> {
        let mut trouble = match self.own_block(space, checksum).await {
            Ok(Some(bytes)) => return Ok(bytes),
            other => other.err(),
        };
        let leader = self.directory.borrow().leader.clone();
        let mut others = Vec::from_iter(self.consensus.members());
        others.retain(|(id, seat)| seat.votes && *id != self.settings.id);
        others.sort_by_key(|(_, seat)| Some(&seat.address) != leader.as_ref());
        for (id, _) in others {
            match self.send_errand(id, Errand::Read(space, checksum).encode(), READ_PATIENCE).await {
                Ok(bytes) => {
                    let (found, bytes) = on_disk(move || (Checksum::of(&bytes), bytes)).await;
                    if found != checksum {
                        continue;
                    }
                    if !self.settings.no_vote {
                        // The reader need not go without because this disk is full.
                        let _ = self.keep_block(space, checksum, bytes.clone()).await;
                    }
                    return Ok(bytes);
                }
                Err(Problem { code: ProblemCode::NotFound, .. }) => {}
                Err(problem) => trouble = Some(problem),
            }
        }
        let lost = || ProblemCode::NotFound.because(format!("no server has the block {checksum} whole"));
        Err(trouble.unwrap_or_else(lost))
    }

    pub async fn page(&self, space: Space, checksum: Checksum) -> Result<Arc<Page>, Problem> {
        if let Some(page) = self.store.pages.lock().by_name.get(&(space, checksum)) {
            return Ok(page.clone());
        }
        self.decode_page(space, checksum, self.block(space, checksum).await?).await
    }

    /// Checks a page whose `bytes` are at hand, and keeps it for [`Self::page`].
    pub(super) async fn decode_page(
        &self,
        space: Space,
        checksum: Checksum,
        bytes: Bytes,
    ) -> Result<Arc<Page>, Problem> {
        let length = bytes.len();
        let page = on_disk(move || Page::read(&bytes)).await;
        let page = Arc::new(page.map_err(|fault| ProblemCode::Invalid.because(fault))?);
        self.store.pages.lock().insert((space, checksum), page.clone(), length);
        Ok(page)
    }

    /// The pages of a bundle that could have a path which starts with `prefix`.
    pub async fn leaves(&self, bundle: Bundle, prefix: &[u8]) -> Result<Vec<Leaf>, Problem> {
        let root = self.page(bundle.space, bundle.root).await?;
        let Page::Index(pages) = &*root else { return Ok(vec![Leaf { number: 0, checksum: bundle.root }]) };
        let first = pages.partition_point(|(start, _)| &start.0[..] <= prefix).saturating_sub(1);
        let end = pages.partition_point(|(start, _)| &start.0[..] < prefix || start.0.starts_with(prefix));
        Ok((first..end).map(|number| Leaf { number, checksum: pages[number].1 }).collect())
    }

    /// Every block of a bundle, with its length unless it is a page.
    pub(super) async fn blocks_of(&self, bundle: Bundle) -> Result<BTreeMap<Checksum, Option<u64>>, Problem> {
        let mut blocks = BTreeMap::from([(bundle.root, None)]);
        for Leaf { checksum, .. } in self.leaves(bundle, b"").await? {
            blocks.entry(checksum).or_default();
            let page = self.page(bundle.space, checksum).await?;
            for (block, length) in page.entries().iter().flat_map(|entry| entry.content.blocks()) {
                if blocks.insert(block, Some(length)).flatten().is_some_and(|other| other != length) {
                    return Err(
                        ProblemCode::Invalid.because(format!("the block {block} is given two lengths"))
                    );
                }
            }
        }
        Ok(blocks)
    }

    pub fn reader(&self, bundle: Bundle) -> Reader<'_> {
        Reader { context: self, bundle, blocks: BTreeMap::new() }
    }
}

impl Reader<'_> {
    /// Adds exactly that stretch of the file at `path` to `bytes`. It is a conflict if the bundle lacks it.
    pub async fn read(
        &mut self,
        path: &str,
        mut stretch: Range<u64>,
        bytes: &mut Vec<u8>,
    ) -> Result<(), Problem> {
        let absent = || ProblemCode::Conflict.because("it is not among what was uploaded");
        let leaves = self.context.leaves(self.bundle, path.as_bytes()).await?;
        let page = self.context.page(self.bundle.space, leaves.first().ok_or_else(absent)?.checksum).await?;
        let found = page.entries().binary_search_by(|entry| entry.path.0[..].cmp(path.as_bytes()));
        let content = found.ok().map(|at| &page.entries()[at].content);
        match content.filter(|content| stretch.end <= content.size()).ok_or_else(absent)? {
            Content::Folder => {}
            Content::Inline(all) => bytes.extend(&all.0[stretch.start as usize..stretch.end as usize]),
            Content::Blocks { blocks, .. } => {
                while !stretch.is_empty() {
                    let block = self.block(blocks[(stretch.start / limits::BLOCK_BYTES) as usize]).await?;
                    let within = stretch.start % limits::BLOCK_BYTES;
                    let length = (stretch.end - stretch.start).min(limits::BLOCK_BYTES - within);
                    bytes.extend(block.get(within as usize..(within + length) as usize).ok_or_else(absent)?);
                    stretch.start += length;
                }
            }
        }
        Ok(())
    }

    async fn block(&mut self, checksum: Checksum) -> Result<Bytes, Problem> {
        if let Some(block) = self.blocks.get(&checksum) {
            return Ok(block.clone());
        }
        if self.blocks.len() >= BLOCKS_KEPT {
            self.blocks.pop_first();
        }
        let block = self.context.block(self.bundle.space, checksum).await?;
        Ok(self.blocks.entry(checksum).or_insert(block).clone())
    }
}

#[cfg(test)]
mod tests {
    use muster_model::UserId;

    use super::*;

    #[test]
    fn the_pages_that_are_kept_are_bounded_in_number_and_in_size() {
        for (bytes, kept) in [(100, PAGES_KEPT), (1 << 20, 16)] {
            let mut pages = Pages::default();
            for number in 0..2 * PAGES_KEPT {
                let name = (Space::User(UserId(0)), Checksum::of(&number.to_be_bytes()));
                pages.insert(name, Page::Index(Vec::new()).into(), bytes);
            }
            assert_eq!(pages.by_name.len(), kept);
        }
    }
}
