//! The pages that list a bundle's files.

use muster_model::files::{Checksum, Content, Entry, Page};

pub fn pages() -> [Page; 2] {
    let blocks = Content::Blocks { size: 1, blocks: vec![Checksum([1; 32])] };
    let entry = |content| Entry { path: "p".into(), executable: true, content };
    let entries = [Content::Folder, Content::Inline("x".into()), blocks].map(entry);
    [Page::Entries(entries.into()), Page::Index(vec![("p".into(), Checksum([2; 32]))])]
}
