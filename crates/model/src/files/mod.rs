//! Stored files.
//!
//! Bytes are kept in *blocks*, each named by its checksum. A *bundle* is a tree of files, whose
//! [`Page`]s are blocks too, so the ledger needs one checksum for any number of files. Every block
//! lies in a [`Space`], and a checksum means nothing outside it: no owner or attempt can name
//! another's block, or learn that it exists.

mod page;
mod path;
mod transfer;

use std::{fmt, str::FromStr};

use minicbor::{Decode, Encode};
use ring::digest::{SHA256, digest};

pub use self::{
    page::{Content, Entry, Page, Paginator},
    path::{check_path, for_task, plain_path},
    transfer::{Listing, ListingQuery, Part, PartContent, Sealed, UploadQuery},
};
use crate::{
    Digest, GroupId, JobId, NodeId, OsText, ParseError, Size, Stream, Ticket, UserId,
    api::{Problem, ProblemCode},
    limits,
    textual::json_as_text,
};

/// The folder of an attempt's bundle that holds its declared outputs.
pub const OUTPUTS_FOLDER: &str = "outputs/";

/// The name of a captured stream in an attempt's bundle.
pub fn stream_file(stream: Stream) -> &'static str {
    match stream {
        Stream::Stdout => "stdout",
        Stream::Stderr => "stderr",
    }
}

/// The name of a segment of captured output in what a node hands over. `account` is the one that a
/// root agent kept it for.
pub fn segment_file(account: Option<&str>, segment: u64) -> String {
    account.map_or_else(|| segment.to_string(), |account| format!("{account}/{segment}"))
}

/// The SHA-256 hash of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct Checksum(#[cbor(n(0), with = "minicbor::bytes")] pub [u8; 32]);

impl Checksum {
    /// The checksum of `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        Self(*digest(&SHA256, bytes).as_ref().first_chunk().expect("SHA-256 has 32 bytes"))
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl FromStr for Checksum {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(text, &mut bytes)
            .map_err(|_| ParseError("a checksum is 64 hexadecimal digits".into()))?;
        Ok(Self(bytes))
    }
}

json_as_text!(Checksum, "a SHA-256 hash in hexadecimal");

/// Whose blocks. Only its holder may add to a space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub enum Space {
    /// What a user has uploaded.
    #[n(0)]
    User(#[n(0)] UserId),
    /// What came of one ticket for the task at that position.
    #[n(1)]
    Attempt(#[n(0)] GroupId, #[n(1)] u32, #[n(2)] Ticket),
    /// A job's captured output, as a node handed it over before it left.
    #[n(2)]
    Node(#[n(0)] JobId, #[n(1)] NodeId),
}

/// Its folder in a store.
impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User(user) => write!(f, "users/{user}"),
            Self::Attempt(group, _, ticket) => write!(f, "jobs/{}/ticket-{ticket}", group.job),
            Self::Node(job, node) => write!(f, "jobs/{job}/node-{node}"),
        }
    }
}

/// A tree of files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct Bundle {
    /// Where its blocks are.
    #[n(0)]
    pub space: Space,
    /// Its first [`Page`].
    #[n(1)]
    pub root: Checksum,
}

/// Some of a bundle, and where it goes in a folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attachment {
    /// The bundle.
    pub bundle: Bundle,
    /// The only folder of it that may be seen, ending in `/`, or nothing for all of it.
    pub within: String,
    /// The folder that its contents go to, ending in `/`, or nothing for the top.
    pub at: String,
    /// Whether they appear at the top as well.
    pub also_at_top: bool,
}

impl Attachment {
    /// All of a bundle, at the top.
    pub fn whole(bundle: Bundle) -> Self {
        Self { bundle, within: String::new(), at: String::new(), also_at_top: false }
    }

    /// The declared outputs in an attempt's bundle, in the folder `at`.
    pub fn outputs(bundle: Bundle, at: String) -> Self {
        Self { within: OUTPUTS_FOLDER.into(), at, ..Self::whole(bundle) }
    }
}

/// What a server found in the bundle that an attempt sent back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Findings {
    /// Stands for the names, bytes and executable bits of the outputs, or for standard output if none are declared.
    #[n(0)]
    pub digest: Digest,
    /// Whether every declared output is there.
    #[n(1)]
    pub is_complete: bool,
    /// How much standard output came with them.
    #[n(2)]
    pub stdout_bytes: u64,
}

impl Findings {
    /// Those of an attempt that has no declared outputs and wrote nothing.
    pub const NOTHING: Self = Self { digest: Digest([0; 16]), is_complete: true, stdout_bytes: 0 };

    /// Takes the next of the files that count into the digest.
    pub fn add(&mut self, entry: &Entry) {
        self.digest = Digest::of(&crate::codec::encode(&(self.digest, entry)));
    }
}

/// What a node must know of a group whose tasks run in scratch folders.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Staging {
    /// The patterns of [`crate::GroupSpec::outputs`].
    #[n(0)]
    pub outputs: Vec<OsText>,
    /// The most that they may hold together.
    #[n(1)]
    pub limit: Size,
    /// Whether captured output comes back with them.
    #[n(2)]
    pub sends_streams: bool,
}

impl Staging {
    /// Whether an attempt has anything to send back.
    pub fn sends_anything(&self) -> bool {
        self.sends_streams || !self.outputs.is_empty()
    }

    /// The outputs of the task of that index.
    pub fn outputs_of(&self, index: u32) -> Vec<Vec<u8>> {
        self.outputs.iter().map(|pattern| for_task(&plain_path(&pattern.0), index)).collect()
    }

    /// Refuses outputs that hold so many bytes, if that is too many.
    pub fn admit(&self, bytes: u64) -> Result<(), Problem> {
        if bytes <= self.limit.0 {
            return Ok(());
        }
        let why = format!("they hold more than the limit of {}; give the group a larger `disk`", self.limit);
        Err(ProblemCode::TooLarge.because(why))
    }

    /// The most that one attempt may upload: its outputs, its streams and the pages that list them.
    pub fn allowance(&self) -> u64 {
        let streams = if self.sends_streams { 2 * limits::SENT_STREAM_BYTES } else { 0 };
        self.limit.0.saturating_add(streams + limits::PAGES_BYTES)
    }
}
