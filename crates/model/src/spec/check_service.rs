//! What makes a service's spec valid.

use std::collections::BTreeMap;

use super::{
    Command, GroupSpec, HealthCheck, JobSpec, Region, Scope, SpecError, WorkerSpec,
    check::{Checked, check_command, only_for, require},
};
use crate::{NODE_LABEL, Size, Span, check_name, limits};

/// Checks that come faster than this would be a load of their own.
const SHORTEST_INTERVAL: Span = Span::millis(50);

impl JobSpec {
    pub(super) fn check_service(&self) -> Result<(), SpecError> {
        self.check_service_keys().map_err(|(key, fault)| SpecError::at(&[key], fault))?;
        if let Some(worker) = &self.worker {
            worker.check().map_err(|(key, fault)| SpecError::at(&["worker", key], fault))?;
        }
        let mut regions = BTreeMap::new();
        self.groups.0.iter().try_for_each(|(name, group)| {
            let checked = match self.is_service() {
                true => self.check_component(group).and_then(|()| check_regions(group, &mut regions)),
                false => only_for("service", group.service_keys()),
            };
            checked.map_err(|(key, fault)| SpecError::at(&["groups", name, key], fault))
        })
    }

    fn check_service_keys(&self) -> Checked {
        if !self.is_service() {
            return only_for(
                "service",
                [
                    ("worker", self.worker.is_some()),
                    ("prefer", self.prefer.is_some()),
                    ("avoid", self.avoid.is_some()),
                    ("search_budget", self.search_budget.is_some()),
                    ("steady", self.steady.is_some()),
                    ("update_batch", self.update_batch.is_some()),
                ],
            );
        }
        self.check_service_size().map_err(|fault| ("groups", fault))?;
        for (key, nodes) in [("prefer", &self.prefer), ("avoid", &self.avoid)] {
            let nodes = nodes.as_deref().unwrap_or_default();
            require(nodes.len() <= limits::NAMED_NODES, key, || {
                format!("it may name {} nodes at most", limits::NAMED_NODES)
            })?;
            nodes.iter().try_for_each(|node| check_name("node", node)).map_err(|fault| (key, fault.0))?;
        }
        if let Some(node) = self.prefer.iter().flatten().find(|node| self.avoids(node)) {
            return Err(("avoid", format!("node {node} is both preferred and avoided")));
        }
        let is_in_bounds = |steps| (1..=limits::SEARCH_BUDGET).contains(&steps);
        require(self.search_budget.is_none_or(is_in_bounds), "search_budget", || {
            format!("it must be from 1 to {}", limits::SEARCH_BUDGET)
        })?;
        require(self.update_batch != Some(0), "update_batch", || {
            "an update must be allowed to replace at least one process".into()
        })
    }

    /// Checks how many groups and tasks a service has.
    pub fn check_service_size(&self) -> Result<(), String> {
        let tasks: u64 = self.groups.0.iter().map(|(_, group)| u64::from(group.tasks())).sum();
        if self.groups.0.len() > limits::SERVICE_GROUPS {
            return Err(format!("a service may have {} groups at most", limits::SERVICE_GROUPS));
        }
        if tasks > limits::SERVICE_TASKS.into() {
            return Err(format!(
                "the service would have {tasks} tasks, and the limit is {}",
                limits::SERVICE_TASKS
            ));
        }
        Ok(())
    }

    /// Whether a service uses the node of that name only when no other will do.
    pub fn avoids(&self, node: &str) -> bool {
        self.avoid.iter().flatten().any(|avoided| avoided == node)
    }

    fn check_component(&self, group: &GroupSpec) -> Checked {
        group.check_as_lasting()?;
        for (key, names) in [("reads", &group.reads), ("apart_from", &group.apart_from)] {
            let names = names.as_deref().unwrap_or_default();
            for (at, name) in names.iter().enumerate() {
                require(self.group_number(name).is_some(), key, || format!("there is no group {name:?}"))?;
                require(!names[..at].contains(name), key, || format!("{name} is given twice"))?;
            }
        }
        require(group.max_per_node != Some(0), "max_per_node", || {
            "at least one task must be allowed on a node".into()
        })?;
        if let Some(node) = group.requires.get(NODE_LABEL).filter(|node| crate::is_one_value(node)) {
            require(!self.avoids(node), "requires", || format!("node {node} is both required and avoided"))?;
            let (tasks, most) = (group.tasks(), group.max_per_node.unwrap_or(u32::MAX));
            require(tasks <= most, "max_per_node", || {
                format!("all {tasks} tasks require node {node}, and only {most} may be on one node")
            })?;
        }
        let (first_name, first) = &self.groups.0[0];
        require(group.time == first.time, "time", || {
            format!("a service has one time limit, so give every group that of {first_name}")
        })?;
        group.health.iter().try_for_each(|health| health.check())?;
        self.worker.iter().try_for_each(|worker| group.check_as_packed(worker, first_name, first))
    }
}

/// Checks a group's regions, also against those `seen` in earlier groups.
fn check_regions<'a>(group: &'a GroupSpec, seen: &mut BTreeMap<&'a str, &'a Region>) -> Checked {
    let regions = group.shared.as_deref().unwrap_or_default();
    require(regions.len() <= limits::REGIONS, "shared", || {
        format!("a group may share {} regions at most", limits::REGIONS)
    })?;
    regions.iter().enumerate().try_for_each(|(at, region @ Region { name, memory, .. })| {
        check_name("region", name).map_err(|fault| ("shared", fault.0))?;
        require((Size::MIB..=limits::MEMORY_PER_NODE).contains(memory), "shared", || {
            format!("the region {name} cannot have {memory}; give a size such as 512M")
        })?;
        require(*seen.entry(name).or_insert(region) == region, "shared", || {
            format!("the region {name} was given before with another size or scope")
        })?;
        require(!regions[..at].contains(region), "shared", || format!("the region {name} is given twice"))
    })
}

impl GroupSpec {
    fn service_keys(&self) -> [(&'static str, bool); 5] {
        [
            ("reads", self.reads.is_some()),
            ("max_per_node", self.max_per_node.is_some()),
            ("apart_from", self.apart_from.is_some()),
            ("shared", self.shared.is_some()),
            ("health", self.health.is_some()),
        ]
    }

    fn check_as_lasting(&self) -> Checked {
        for (key, given) in [("array", self.array.is_some()), ("entries", self.entries.is_some())] {
            require(!given, key, || "a service can be resized, so its groups have a `count`".into())?;
        }
        for (key, given) in [
            ("after", !self.after.is_empty()),
            ("after_each", !self.after_each.is_empty()),
            ("max_running", self.max_running.is_some()),
            ("retries", self.retries.is_some()),
            ("rerun", !self.may_rerun()),
        ] {
            require(!given, key, || {
                format!("all of a service's tasks are kept running, so it has no `{key}`")
            })?;
        }
        Ok(())
    }

    fn check_as_packed(&self, worker: &WorkerSpec, first_name: &str, first: &Self) -> Checked {
        for (key, given) in [
            ("command", self.command != Command::default()),
            ("health", self.health.is_some()),
            ("env", !self.env.is_empty()),
            ("cwd", self.cwd.is_some()),
            ("whole_node", self.takes_whole_node()),
            ("pin", self.pin == Some(true)),
        ] {
            require(!given, key, || {
                format!("tasks that are packed into workers have no `{key}` of their own")
            })?;
        }
        for (key, agrees) in [
            ("grace", self.grace == first.grace),
            ("signal", self.signal == first.signal),
            ("warn", self.warn == first.warn),
            ("warn_signal", self.warn_signal == first.warn_signal),
            ("warn_to", self.warn_to == first.warn_to),
            ("image", self.image == first.image),
            ("fence", self.fence == first.fence),
            ("stdout", self.stdout == first.stdout),
            ("stderr", self.stderr == first.stderr),
        ] {
            require(agrees, key, || {
                format!("groups share workers, so each needs the `{key}` of {first_name}")
            })?;
        }
        let regions = self.regions(Scope::Worker).map(|region| region.memory.0);
        let memory = Size(regions.fold(self.request().memory.0, u64::saturating_add));
        match worker.max_memory.filter(|&most| memory > most) {
            Some(most) => {
                Err(("memory", format!("one task needs {memory}, and a worker's `max_memory` is {most}")))
            }
            None => Ok(()),
        }
    }
}

impl WorkerSpec {
    fn check(&self) -> Checked {
        check_command(&self.command, &Default::default())?;
        require(self.max_memory.is_none_or(|memory| memory >= Size::MIB), "max_memory", || {
            "give a unit, as in 512M".into()
        })?;
        self.health.iter().try_for_each(HealthCheck::check)
    }
}

impl HealthCheck {
    fn check(&self) -> Checked {
        let is_path = |path: &String| {
            path.starts_with('/')
                && path.len() <= limits::LABEL_BYTES
                && path.bytes().all(|it| it.is_ascii_graphic())
        };
        require(self.http.as_ref().is_none_or(is_path), "health", || {
            format!("`http` must be a path such as /ready, of {} bytes at most", limits::LABEL_BYTES)
        })?;
        require(self.period() >= SHORTEST_INTERVAL, "health", || {
            format!("`interval` must be at least {SHORTEST_INTERVAL}")
        })?;
        require(self.fatal_failures() > 0, "health", || "`failures` must be at least 1".into())?;
        require(self.start_period() > Span(0), "health", || "`start_within` must be more than 0".into())
    }
}
