//! The pages that list a bundle's files.

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Checksum, check_path};
use crate::{OsText, ParseError, codec, limits, textual::refuse};

/// A page ends somewhere between these sizes.
const PAGE_BYTES: (usize, usize) = (256 << 10, 1 << 20);

/// A block that lists files.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Page {
    /// Files and folders, in the order of their paths' bytes.
    #[n(0)]
    Entries(#[n(0)] Vec<Entry>),
    /// The root of a large bundle: its pages of entries, each with its first path.
    #[n(1)]
    Index(#[n(0)] Vec<(OsText, Checksum)>),
}

/// A file or a folder. A bundle cannot hold a link.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[schema(as = FileEntry)]
pub struct Entry {
    /// Where it lies.
    #[n(0)]
    pub path: OsText,
    /// Whether it may be run.
    #[n(1)]
    pub executable: bool,
    /// What it holds.
    #[n(2)]
    pub content: Content,
}

/// What a file holds. Equal bytes have only one form, so that results can be compared by it.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = FileContent)]
pub enum Content {
    /// It is a folder. One that has files in it needs no entry.
    #[n(0)]
    Folder,
    /// The bytes of a file of at most 64 KiB.
    #[n(1)]
    Inline(#[n(0)] OsText),
    /// A larger file.
    #[n(2)]
    Blocks {
        /// Its length in bytes.
        #[n(0)]
        size: u64,
        /// Each holds 4 MiB of it, and the last what is left.
        #[n(1)]
        blocks: Vec<Checksum>,
    },
}

impl Content {
    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        match self {
            Self::Folder => 0,
            Self::Inline(bytes) => bytes.0.len() as u64,
            Self::Blocks { size, .. } => *size,
        }
    }

    /// Its blocks, each with its length.
    pub fn blocks(&self) -> Vec<(Checksum, u64)> {
        let Self::Blocks { size, blocks } = self else { return Vec::new() };
        let length = |at: u64| size.saturating_sub(at * limits::BLOCK_BYTES).min(limits::BLOCK_BYTES);
        (0..).zip(blocks).map(|(at, &block)| (block, length(at))).collect()
    }
}

impl Entry {
    /// Checks that it stays inside its folder, and that its content has the one form.
    pub fn check(&self) -> Result<(), ParseError> {
        check_path(&self.path.0)?;
        let is_well_formed = match &self.content {
            Content::Folder => true,
            Content::Inline(bytes) => bytes.0.len() as u64 <= limits::INLINE_BYTES,
            Content::Blocks { size, blocks } => {
                *size > limits::INLINE_BYTES && size.div_ceil(limits::BLOCK_BYTES) == blocks.len() as u64
            }
        };
        if !is_well_formed {
            refuse!("the blocks of `{}` do not match its size", self.path);
        }
        Ok(())
    }
}

impl Page {
    /// Decodes and checks a page.
    pub fn read(bytes: &[u8]) -> Result<Self, ParseError> {
        let Ok(page) = codec::decode::<Self>(bytes) else { refuse!("a list of files is damaged") };
        let is_sorted = match &page {
            Self::Entries(entries) => {
                entries.iter().try_for_each(Entry::check)?;
                entries.is_sorted_by(|one, next| one.path < next.path)
            }
            Self::Index(pages) => pages.is_sorted_by(|one, next| one.0 < next.0),
        };
        if !is_sorted {
            refuse!("a list of files is out of order, or names one twice");
        }
        Ok(page)
    }

    /// Its entries. An index has none.
    pub fn entries(&self) -> &[Entry] {
        match self {
            Self::Entries(entries) => entries,
            Self::Index(_) => &[],
        }
    }
}

/// Cuts entries, which come in order, into pages.
#[derive(Debug, Default)]
pub struct Paginator {
    index: Vec<(OsText, Checksum)>,
    entries: Vec<Entry>,
    bytes: usize,
}

impl Paginator {
    /// Adds an entry, and returns the page that it ends, if it ends one. Pages end at paths picked by
    /// their hash, so that a change to one file leaves the other pages as they were.
    pub fn push(&mut self, entry: Entry) -> Option<Vec<u8>> {
        self.bytes += codec::encode(&entry).len();
        let is_last = self.bytes >= PAGE_BYTES.1
            || (self.bytes >= PAGE_BYTES.0 && Checksum::of(&entry.path.0).0[0].is_multiple_of(32));
        self.entries.push(entry);
        is_last.then(|| self.cut()).flatten()
    }

    /// Returns the last page, if one is left, and the root.
    pub fn finish(mut self) -> (Option<Vec<u8>>, Vec<u8>) {
        match self.index.is_empty() {
            true => (None, codec::encode(&Page::Entries(self.entries))),
            false => (self.cut(), codec::encode(&Page::Index(self.index))),
        }
    }

    fn cut(&mut self) -> Option<Vec<u8>> {
        let first = self.entries.first()?.path.clone();
        let page = codec::encode(&Page::Entries(std::mem::take(&mut self.entries)));
        self.index.push((first, Checksum::of(&page)));
        self.bytes = 0;
        Some(page)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(path: &str, size: usize) -> Entry {
        Entry { path: path.into(), executable: false, content: Content::Inline(OsText(vec![7; size])) }
    }

    fn pages(entries: Vec<Entry>) -> Vec<Vec<u8>> {
        let mut paginator = Paginator::default();
        let mut pages = Vec::from_iter(entries.into_iter().filter_map(|entry| paginator.push(entry)));
        pages.extend(paginator.finish().0);
        pages
    }

    #[test]
    fn a_changed_file_changes_few_pages() {
        let entries = Vec::from_iter((0..2_000).map(|number| file(&format!("{number:04}"), 2_000)));
        let before = pages(entries.clone());
        let read = before.iter().flat_map(|page| Page::read(page).unwrap().entries().to_vec());
        assert_eq!(Vec::from_iter(read), entries);
        let after = pages([&[file("0", 9_000)], &entries[..]].concat());
        assert!(before.len() > 8 && after.iter().filter(|page| !before.contains(page)).count() <= 2);
    }

    #[test]
    fn pages_that_could_mislead_are_refused() {
        let blocks = |size, count| Entry {
            content: Content::Blocks { size, blocks: vec![Checksum::of(b""); count] },
            ..file("a", 0)
        };
        for entries in [
            vec![file("../a", 1)],
            vec![file("/a", 1)],
            vec![file("b", 1), file("a", 1)],
            vec![file("a", 1), file("a", 1)],
            vec![file("a", limits::INLINE_BYTES as usize + 1)],
            vec![blocks(1, 1)],
            vec![blocks(limits::BLOCK_BYTES, 2)],
        ] {
            assert!(Page::read(&codec::encode(&Page::Entries(entries))).is_err());
        }
    }
}
