//! What a task runs, and with which variables.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};
use serde::Serialize;
use utoipa::ToSchema;

use crate::OsText;

/// What a task runs.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, Serialize, ToSchema)]
#[serde(untagged)]
pub enum Command {
    /// A script for `sh -c`.
    #[n(0)]
    Shell(#[n(0)] OsText),
    /// A program and its arguments, run as they are.
    #[n(1)]
    Program(#[n(0)] Vec<OsText>),
}

impl Default for Command {
    fn default() -> Self {
        Self::Program(Vec::new())
    }
}

impl Command {
    /// The program and its arguments, as they are executed.
    pub fn argv(&self) -> Vec<OsText> {
        match self {
            Self::Shell(script) => vec!["/bin/sh".into(), "-c".into(), script.clone()],
            Self::Program(argv) => argv.clone(),
        }
    }

    /// Every user sees a job's name, so a script, which may start with `KEY=secret`, gives none of its text.
    pub(crate) fn program_name(&self) -> String {
        let Self::Program(argv) = self else { return "sh".into() };
        if argv.is_empty() {
            return "allocation".into();
        }
        let file = argv.first().and_then(|path| std::path::Path::new(path.as_os_str()).file_name());
        file.unwrap_or_default().to_string_lossy().chars().take(64).collect()
    }
}

/// Variables. In JSON a table, or a list of name and value pairs when a name is not UTF-8.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct Environment(#[n(0)] pub BTreeMap<OsText, OsText>);

impl Environment {
    /// Whether there are no variables.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
