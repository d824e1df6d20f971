//! A published program, of which each node runs the version that suits it best.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Amount, Command, GroupSpec, Labels, OsText, ParseError, Shape, codec::Shared, files::Checksum, limits,
    textual::refuse,
};

/// The folders in which a `compare` program finds its two results.
pub const COMPARED_FOLDERS: [&str; 2] = ["result-a", "result-b"];

/// One version of an app, for one kind of node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Build {
    /// The program and its first arguments. A job's `args` follow.
    #[n(0)]
    pub command: Vec<OsText>,
    /// The publisher's uploaded files, which every task finds in its folder.
    #[n(1)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<Checksum>,
    /// The labels that a node must have. Its platform is the labels `os` and `arch`.
    #[n(2)]
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, String>)]
    pub requires: Labels,
    /// The devices and other named resources that each task holds.
    #[n(3)]
    #[serde(default)]
    pub resources: BTreeMap<String, Amount>,
    /// How many times faster it is than jobs' estimates assume. Default 1.
    #[n(4)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub speed: Option<Amount>,
    /// Whether only nodes that have opted in to beta run it.
    #[n(5)]
    #[serde(default)]
    pub beta: bool,
}

impl Build {
    /// How many times faster it is than estimates assume.
    pub fn speed(&self) -> Amount {
        self.speed.unwrap_or(Amount::ONE)
    }

    /// What it asks of a node, beside what the job does.
    pub fn needs(&self) -> Shape {
        let mut shape = self.as_group().shape();
        shape.request.cpus.0 = 0;
        shape
    }

    /// Checks it as a group's command and request are checked.
    pub fn check(&self) -> Result<(), ParseError> {
        if self.speed() == Amount(0) {
            refuse!("a version's speed must be more than 0");
        }
        let bytes: usize = self.command.iter().map(|word| word.0.len() + 1).sum();
        if bytes > limits::APP_COMMAND_BYTES {
            refuse!("a version's command may have {} bytes at most", limits::APP_COMMAND_BYTES);
        }
        self.as_group().check_alone().map_err(ParseError)
    }

    fn as_group(&self) -> GroupSpec {
        GroupSpec {
            command: Command::Program(self.command.clone()),
            requires: self.requires.clone(),
            resources: self.resources.clone(),
            ..GroupSpec::default()
        }
    }
}

/// How one replica's launch differs from what its group's spec says.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Errand {
    /// Whether it goes to a volunteer, who must learn nothing of the submitter.
    pub is_abroad: bool,
    /// The version of the app that it runs, with that version's number.
    pub build: Option<(u32, Shared<Build>)>,
    /// Whether it runs the `compare` program instead.
    pub compares: bool,
}
