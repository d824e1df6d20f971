//! Why a call failed.

use std::{io, path::PathBuf};

use muster_model::{Span, api::Problem};

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No cluster file was named, and none is in the usual places.
    #[error(
        "no cluster file was found at {searched}, and MUSTER_CLUSTER_FILE is not set; start a cluster with \
         `muster up`, or join one with `muster login`"
    )]
    NoClusterFile {
        /// The places tried.
        searched: String,
    },
    /// A cluster file, token or data folder is missing or unusable.
    #[error("{0}")]
    Setup(String),
    /// A file could not be read or written.
    #[error("cannot {action} {}: {cause}", path.display())]
    File {
        /// What was tried.
        action: &'static str,
        /// On which file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// No leader answered in time. A change may or may not have been made.
    #[error("no cluster answered in {waited}: {cause}")]
    Unreachable {
        /// How long was waited.
        waited: Span,
        /// The last thing that went wrong.
        cause: String,
    },
    /// What answered is not the credential's cluster, so no secret was sent to it.
    #[error("{0}")]
    Untrusted(String),
    /// The cluster answered, and said no.
    #[error(transparent)]
    Refused(#[from] Problem),
}

impl Error {
    /// Makes an I/O error say which file it is about.
    pub fn file(action: &'static str, path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File { action, path: path.into(), cause }
    }
}
