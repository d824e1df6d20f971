//! Groups whose tasks run in scratch folders: what goes in, and what comes back.

use std::collections::BTreeSet;

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Dependencies, GroupSpec, JobSpec, SpecError,
    check::{Checked, require},
};
use crate::{
    OsText, Size,
    files::{Checksum, Staging, check_path, plain_path},
    limits,
};

/// The uploaded bundles that a group's `inputs` have become. The `muster` command fills this in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Staged {
    /// The files that every task gets.
    #[n(0)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared: Option<Checksum>,
    /// A folder for each task, named by its index, with the files that only that task gets.
    #[n(1)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub each: Option<Checksum>,
}

/// A group whose outputs another's tasks are given, as `GROUP/INDEX/NAME`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Feed {
    /// Its number.
    pub group: u32,
    /// Whether a task gets only those of the task of its own index.
    pub is_paired: bool,
    /// Whether they come from one task, and so can go by their bare names too.
    pub is_direct: bool,
}

/// The first name in a path.
fn top(pattern: &OsText) -> Vec<u8> {
    plain_path(&pattern.0).into_iter().take_while(|&byte| byte != b'/').collect()
}

impl GroupSpec {
    /// The patterns of its inputs.
    pub fn inputs(&self) -> &[OsText] {
        self.inputs.as_deref().unwrap_or_default()
    }

    /// The patterns of its outputs.
    pub fn outputs(&self) -> &[OsText] {
        self.outputs.as_deref().unwrap_or_default()
    }

    /// Whether its tasks' captured output is uploaded with each result, since their nodes cannot be
    /// relied on to keep it. Such a group is staged even if it has no files.
    pub fn sends_streams(&self) -> bool {
        self.is_for_volunteers() || self.verify.is_some()
    }

    /// What a node must know, if the group is staged.
    pub fn staging(&self) -> Option<Staging> {
        self.staged.as_ref()?;
        let sends_streams = self.sends_streams();
        let usual = if sends_streams { limits::UNTRUSTED_OUTPUTS } else { limits::OUTPUTS };
        Some(Staging { outputs: self.outputs().into(), limit: self.disk.unwrap_or(usual), sends_streams })
    }

    pub(super) fn check_staging(&self, job: &JobSpec) -> Checked {
        let is_service = job.is_service();
        for (key, patterns) in [("inputs", self.inputs()), ("outputs", self.outputs())] {
            require(patterns.len() <= limits::STAGED_PATTERNS, key, || {
                format!("a group may name {} {key} at most; name their folder", limits::STAGED_PATTERNS)
            })?;
            for pattern in patterns {
                match &plain_path(&pattern.0)[..] {
                    [] if key == "inputs" && !pattern.0.is_empty() => {}
                    [] => return Err((key, "name a file or a folder inside the task's folder".into())),
                    path => check_path(path).map_err(|fault| (key, fault.0))?,
                }
            }
        }
        require(!is_service || self.outputs().is_empty(), "outputs", || {
            "a service's tasks never finish, so they have no outputs".into()
        })?;
        require(
            job.worker.is_none() || (self.inputs().is_empty() && self.staged.is_none()),
            "inputs",
            || "tasks that are packed into workers share a folder, so they cannot have inputs".into(),
        )?;
        require(!is_service || self.disk.is_none(), "disk", || "a service cannot ask for disk".into())?;
        require(self.disk.is_none_or(|disk| disk >= Size::MIB), "disk", || {
            "give the scratch space a unit, as in 512M".into()
        })
    }
}

impl JobSpec {
    /// Bounds the work of [`Self::feeds`] over all groups, which grows as outputs times followers.
    pub(super) fn check_feeds(&self, dependencies: &Dependencies) -> Result<(), SpecError> {
        let (limit, mut passed) = (limits::PASSED_OUTPUTS, 0);
        for (number, (name, group)) in (0..).zip(&self.groups.0) {
            let edges = &dependencies[number];
            let weights =
                group.outputs().iter().map(|path| path.0.len().div_ceil(limits::PASSED_OUTPUT_BYTES));
            passed += weights.sum::<usize>() * (edges.before.len() + edges.before_each.len());
            if passed > limit {
                let fault = format!(
                    "a job may pass {limit} outputs on at most, counted for each group that follows; name their folder"
                );
                return Err(SpecError::at(&["groups", name, "outputs"], fault));
            }
        }
        Ok(())
    }

    /// Gives `staged` to every group that is to run in scratch folders, which is how all else tells.
    pub fn mark_staged(&mut self, dependencies: &Dependencies) {
        for number in 0..self.groups.0.len() {
            let has_outputs = |other: u32| !self.groups.0[other as usize].1.outputs().is_empty();
            let is_fed = dependencies[number as u32].followed().any(has_outputs);
            let group = &mut self.groups.0[number].1;
            if is_fed || group.is_dispatched() || !group.outputs().is_empty() {
                group.staged.get_or_insert_default();
            }
        }
    }

    /// The groups that feed `group`, in order.
    pub fn feeds(&self, dependencies: &Dependencies, group: u32) -> Vec<Feed> {
        let (edges, spec) = (&dependencies[group], |number: u32| &self.groups.0[number as usize].1);
        let paired = edges.after_each.iter().filter(|other| edges.after.binary_search(other).is_err());
        let all = edges.after.iter().map(|&other| (other, false)).chain(paired.map(|&other| (other, true)));
        let mut sources = Vec::from_iter(all.filter(|&(other, _)| !spec(other).outputs().is_empty()));
        if sources.is_empty() {
            return Vec::new();
        }
        sources.sort_unstable();

        // A bare name must mean one file. Nor may a task's output be there before it has run, unless it
        // asks for that, or one that wrote nothing would seem to have succeeded.
        let own = spec(group);
        let asked_for = BTreeSet::from_iter(own.inputs().iter().map(top));
        let mut names = Vec::from_iter(own.outputs().iter().map(top).filter(|it| !asked_for.contains(it)));
        for &(other, _) in &sources {
            names.push(self.groups.0[other as usize].0.clone().into_bytes());
            names.extend(BTreeSet::from_iter(spec(other).outputs().iter().map(top)));
        }
        names.sort_unstable();
        let is_unique = |name: Vec<u8>| names.get(names.partition_point(|it| *it < name) + 1) != Some(&name);
        let feed = |(other, is_paired): (u32, bool)| Feed {
            group: other,
            is_paired,
            is_direct: (is_paired || spec(other).tasks() == 1)
                && spec(other).outputs().iter().map(top).all(is_unique),
        };
        sources.into_iter().map(feed).collect()
    }

    /// The patterns among `group`'s inputs that must be uploaded, as no other group gives them.
    pub fn own_inputs(&self, dependencies: &Dependencies, group: u32) -> Vec<Vec<u8>> {
        let feeds = self.feeds(dependencies, group).into_iter().filter(|feed| feed.is_direct);
        let fed = feeds.flat_map(|feed| self.groups.0[feed.group as usize].1.outputs());
        let fed = BTreeSet::from_iter(fed.map(|pattern| plain_path(&pattern.0)));
        let inputs = self.groups.0[group as usize].1.inputs().iter().map(|pattern| plain_path(&pattern.0));
        inputs.filter(|input| !fed.contains(input)).collect()
    }
}
