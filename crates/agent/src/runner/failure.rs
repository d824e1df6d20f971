//! Why a task could not be started, and whose fault that is.

use std::{fmt::Display, io, path::Path};

use muster_model::{AttemptState, Ending, limits, printable};
use rustix::io::Errno;

use crate::protocol::shelf::Obstacle;

/// What a shell exits with when a program is missing, and when it cannot be run.
const NOT_FOUND: u8 = 127;
const CANNOT_RUN: u8 = 126;

#[derive(Clone, Debug)]
pub struct Failure {
    /// `None` if the node is at fault, not the task.
    exit_code: Option<u8>,
    /// What was tried, as in "cannot ...".
    attempt: String,
    cause: String,
}

impl Failure {
    pub fn missing(attempt: String, cause: impl Display) -> Self {
        Self { exit_code: Some(NOT_FOUND), attempt, cause: cause.to_string() }
    }

    pub fn impossible(attempt: String, cause: impl Display) -> Self {
        Self { exit_code: Some(CANNOT_RUN), attempt, cause: cause.to_string() }
    }

    pub fn of_node(attempt: impl Into<String>, cause: impl Display) -> Self {
        Self { exit_code: None, attempt: attempt.into(), cause: cause.to_string() }
    }

    /// A failure to `verb` a path that the job named.
    pub fn at(verb: &str, path: &Path, error: io::Error) -> Self {
        let attempt = format!("{verb} {}", shown(path));
        match Errno::from_io_error(&error) {
            Some(Errno::NOENT | Errno::NOTDIR) => Self::missing(attempt, error),
            Some(Errno::AGAIN | Errno::NOMEM | Errno::MFILE | Errno::NFILE | Errno::NOSPC | Errno::IO) => {
                Self::of_node(attempt, error)
            }
            _ => Self::impossible(attempt, error),
        }
    }

    pub fn message(&self, node: &str) -> String {
        format!("cannot {} on node {node}: {}", self.attempt, self.cause)
    }

    pub fn ending(&self, node: &str) -> Ending {
        let state = if self.exit_code.is_some() { AttemptState::Failed } else { AttemptState::Lost };
        Ending { exit_code: self.exit_code, ..Ending::unstarted(state, self.message(node)) }
    }
}

/// Errors that are about nothing of the job's are the node's.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::of_node("start the task", error)
    }
}

impl From<&Obstacle> for Failure {
    fn from(Obstacle { cause, is_nodes_fault }: &Obstacle) -> Self {
        let (attempt, cause) = (
            "lay out the task's inputs".to_owned(),
            &cause[..cause.floor_char_boundary(limits::MESSAGE_BYTES)],
        );
        if *is_nodes_fault { Self::of_node(attempt, cause) } else { Self::impossible(attempt, cause) }
    }
}

/// `path` made safe to print, and short enough to leave room for the rest of a message.
pub fn shown(path: &Path) -> String {
    let text = printable(&path.to_string_lossy()).into_owned();
    let (kept, cut) = text.split_at(text.floor_char_boundary(limits::MESSAGE_BYTES / 2));
    format!("`{kept}{}`", if cut.is_empty() { "" } else { "..." })
}
