//! What makes a gang's spec valid, and the keys that only a gang has.

use super::{
    GroupSpec, JobKind, JobSpec, SpecError,
    check::{Checked, only_for, require},
};
use crate::{check_name, limits};

impl JobSpec {
    /// Whether its tasks start together and share one fate.
    pub fn is_gang(&self) -> bool {
        self.kind == JobKind::Gang
    }

    pub(super) fn check_gang(&self) -> Result<(), SpecError> {
        self.check_gang_keys().map_err(|(key, fault)| SpecError::at(&[key], fault))?;
        self.groups.0.iter().try_for_each(|(name, group)| {
            let checked = if self.is_gang() { group.check_as_members() } else { group.check_as_batch() };
            checked.map_err(|(key, fault)| SpecError::at(&["groups", name, key], fault))
        })
    }

    fn check_gang_keys(&self) -> Checked {
        if !self.is_gang() {
            return only_for(
                "gang",
                [("restarts", self.restarts.is_some()), ("ends_with", self.ends_with.is_some())],
            );
        }
        let members: u64 = self.groups.0.iter().map(|(_, group)| u64::from(group.tasks())).sum();
        require(members <= limits::GANG_MEMBERS.into(), "groups", || {
            format!("this gang has {members} members, and the limit is {}", limits::GANG_MEMBERS)
        })?;
        require(self.groups.0.len() <= limits::GANG_GROUPS, "groups", || {
            format!("a gang may have {} groups at most", limits::GANG_GROUPS)
        })?;
        require(self.restarts.unwrap_or(0) <= limits::RETRIES, "restarts", || {
            format!("a gang may have {} restarts at most", limits::RETRIES)
        })?;
        let is_group = |wanted: &&String| self.groups.0.iter().any(|(name, _)| name == *wanted);
        match self.ends_with.as_ref().filter(|name| !is_group(name)) {
            Some(name) => Err(("ends_with", format!("there is no group {name:?}"))),
            None => Ok(()),
        }
    }
}

impl GroupSpec {
    /// The fewest members with which a gang may start this group.
    pub fn fewest_members(&self) -> u32 {
        self.min_count.unwrap_or_else(|| self.tasks())
    }

    fn check_as_batch(&self) -> Checked {
        only_for(
            "gang",
            [
                ("roles", self.roles.is_some()),
                ("min_count", self.min_count.is_some()),
                ("per_node", self.per_node.is_some()),
                ("first_only", self.first_only.is_some()),
            ],
        )
    }

    fn check_as_members(&self) -> Checked {
        for (key, given) in [
            ("after", !self.after.is_empty()),
            ("after_each", !self.after_each.is_empty()),
            ("max_running", self.max_running.is_some()),
        ] {
            require(!given, key, || format!("a gang's members all start together, so it has no `{key}`"))?;
        }
        require(self.retries.is_none(), "retries", || {
            "a gang starts again as a whole: give the job `restarts` in place of `retries`".into()
        })?;
        require(self.first_only != Some(true) || self.index_at(0) == 0, "first_only", || {
            "the members must be numbered from 0".into()
        })?;
        let (members, fewest) = (self.tasks(), self.fewest_members());
        require((1..=members).contains(&fewest), "min_count", || {
            format!("it must be from 1 to the group's {members} members")
        })?;
        if let Some(each) = self.per_node {
            require(each > 0, "per_node", || "it must be at least 1".into())?;
            require(members % each == 0 && fewest % each == 0, "per_node", || {
                format!("the group's members, and any `min_count`, must be a multiple of {each}")
            })?;
            require(each == 1 || !self.takes_whole_node(), "per_node", || {
                "a member that takes a whole node is alone on it".into()
            })?;
        }
        let roles = self.roles.as_deref().unwrap_or_default();
        require(roles.len() <= limits::ROLES, "roles", || {
            format!("a member may hold {} roles at most", limits::ROLES)
        })?;
        roles.iter().enumerate().try_for_each(|(at, role)| {
            check_name("role", role).map_err(|fault| ("roles", fault.0))?;
            require(!roles[..at].contains(role), "roles", || format!("{role} is given twice"))
        })
    }
}
