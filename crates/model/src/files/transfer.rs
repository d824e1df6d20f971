//! The bodies and queries of the routes that move files.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Checksum, Entry};
use crate::{JobId, Ticket};

/// What an agent uploads for. A user gives neither, and uploads to their own space.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UploadQuery {
    /// The attempt whose result this is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ticket: Option<Ticket>,
    /// The job whose captured output the node hands over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<JobId>,
}

/// A bundle that is durable.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Sealed {
    /// What a job names it by.
    pub root: Checksum,
}

/// Which files to list.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ListingQuery {
    /// Only this group's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// Only those of tasks of this index.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<u32>,
    /// The `next` of the page before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
}

/// One page of the files that belong in a folder.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = FileListing)]
pub struct Listing {
    /// The files.
    pub parts: Vec<Part>,
    /// The cursor of the next page, unless this is the last.
    pub next: Option<String>,
}

/// Files that go to one place.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = FilePart)]
pub struct Part {
    /// What their blocks are asked for under.
    pub id: String,
    /// Blocks of equal checksum may stand in for each other in a cache only if this is equal too.
    pub space: String,
    /// The folder that their paths start from, ending in `/`, or nothing.
    pub at: String,
    /// Whether they also belong at the top.
    pub also_at_top: bool,
    /// Which files.
    #[serde(flatten)]
    pub content: PartContent,
}

/// The files of a [`Part`].
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PartContent {
    /// These.
    Entries(Vec<Entry>),
    /// All in this page, which a node can cache. A job's outputs never come so.
    Page(Checksum),
}
