//! Resizing a service, and bringing it from one version to another.

use std::collections::{BTreeMap, BTreeSet};

use muster_model::{Dependencies, Digest, GroupSpec, JobSpec, Recipe, codec::Shared, service::Stage};

use super::{Orders, Service};
use crate::{Cause, Group, Job, Phase, Process, job::table::TaskTable, service::Fate};

impl Job {
    /// The recipe of one of a service's versions.
    pub(crate) fn recipe_of(&self, version: u32) -> &Shared<Recipe> {
        self.service.as_ref().and_then(|service| service.other_versions.get(&version)).unwrap_or(&self.recipe)
    }

    /// The environments of a service's other versions.
    pub(crate) fn other_environments(&self) -> impl Iterator<Item = Digest> {
        self.service.iter().flat_map(|it| it.other_versions.values()).map(|recipe| recipe.environment)
    }

    /// `spec` with the job's groups under their present numbers. One that it lacks has no tasks.
    pub(crate) fn aligned(&self, mut spec: JobSpec) -> JobSpec {
        let mut given = std::mem::take(&mut spec.groups.0);
        let time = given.first().and_then(|(_, group)| group.time);
        for (name, old) in &self.recipe.spec.groups.0 {
            let found = given.iter().position(|(own, _)| own == name).map(|at| given.remove(at));
            spec.groups.0.push(
                found.unwrap_or_else(|| (name.clone(), GroupSpec { count: Some(0), time, ..old.clone() })),
            );
        }
        spec.groups.0.extend(given);
        spec
    }

    /// Gives groups these sizes, also in the version that an update would go back to.
    pub(crate) fn scale(&mut self, counts: &BTreeMap<String, u32>, orders: &mut Orders) {
        let fallback = self.service.as_mut().and_then(|it| it.other_versions.get_mut(&it.fallback?));
        for recipe in fallback.into_iter().chain([&mut self.recipe]) {
            for (name, group) in &mut recipe.spec.groups.0 {
                group.count = counts.get(name).copied().or(group.count);
            }
        }
        self.recipe.edition += 1;
        self.fit_to_sizes(orders);
    }

    /// Puts a new version, whose groups are [`Self::aligned`], on trial.
    pub(crate) fn update(&mut self, recipe: Recipe, orders: &mut Orders) {
        let Some(service) = &mut self.service else { return };
        service.fallback.get_or_insert(service.version);
        service.setback = None;
        service.latest_version += 1;
        let version = service.latest_version;
        self.adopt(version, recipe, orders);
    }

    /// Stops the update on trial, and goes back to the version before it.
    pub(crate) fn go_back(&mut self, why: &str, orders: &mut Orders) {
        let Some(service) = &mut self.service else { return };
        let fallback = service.fallback.take().and_then(|it| service.other_versions.remove_entry(&it));
        let Some((version, recipe)) = fallback else { return };
        let (failed, kept) = (service.version + 1, version + 1);
        service.setback =
            Some(format!("the update to version {failed} was stopped, as {why}; version {kept} stays"));
        let JobSpec { name, priority, queue, .. } = self.recipe.spec.clone();
        let spec = self.aligned(JobSpec { name, priority, queue, ..recipe.spec.clone() });
        self.adopt(version, Recipe { spec, ..Recipe::clone(&recipe) }, orders);
    }

    fn adopt(&mut self, version: u32, mut recipe: Recipe, orders: &mut Orders) {
        let Some(service) = &mut self.service else { return };
        recipe.edition = self.recipe.edition + 1;
        let old = std::mem::replace(&mut self.recipe, recipe.into());
        service.other_versions.insert(std::mem::replace(&mut service.version, version), old);
        let unchanged: BTreeMap<_, _> = service
            .other_versions
            .iter()
            .map(|(&other, old)| (other, unchanged_groups(old, &self.recipe)))
            .collect();
        for process in service.processes.values_mut() {
            let is_unchanged =
                |groups: &BTreeSet<u32>| process.members.iter().all(|it| groups.contains(&it.task.group));
            if unchanged.get(&process.version).is_some_and(is_unchanged) {
                process.version = version;
            }
            process.is_on_trial &= service.fallback.is_some() && process.version == version;
        }
        self.dependencies = Dependencies::none(self.recipe.spec.groups.0.len()).into();
        self.fit_to_sizes(orders);
    }

    /// Lets the tasks within each group's size run, and no others. The others keep their records.
    pub(crate) fn fit_to_sizes(&mut self, orders: &mut Orders) {
        let sizes: Vec<_> = self.recipe.spec.groups.0.iter().map(|(_, group)| group.tasks()).collect();
        let empty = || Group { tasks: TaskTable::blocked(0), running: 0, unmet: 0, typical: None };
        self.groups.resize_with(sizes.len(), empty);
        for (group, &size) in (0..).zip(&sizes) {
            let added = self.groups[group as usize].tasks.grow_to(size);
            self.tally.add(Phase::Blocked, added);
            let surplus = Phase::Cancelled(Cause::ScaledDown);
            self.change(group, 0..size, |task| (task.phase == surplus).then(|| task.to(Phase::Blocked)));
            self.change(group, size..u32::MAX, |task| {
                matches!(task.phase, Phase::Blocked | Phase::Ready).then(|| task.to(surplus))
            });
        }
        self.release_all();
        if let Some(service) = &mut self.service {
            service.dismiss(|task| task.position >= sizes[task.group as usize], orders);
            service.loose_ends.is_resized = true;
        }
    }

    /// Replaces the next outdated processes, or ends the trial if all are current and steady.
    pub(crate) fn roll(&mut self, orders: &mut Orders) {
        let lacks_tasks = self.tally.of(Phase::Ready) > 0;
        let may_roll = !self.cancelled && self.held.is_none();
        let Some(service) = self.service.as_mut().filter(|it| may_roll && !it.other_versions.is_empty())
        else {
            return;
        };
        let is_current = |process: &Process| process.version == service.version;
        let is_settling = |it: &Process| {
            it.fate.is_some() || (is_current(it) && it.stage < Stage::Steady && it.crashes == 0)
        };
        let settling = service.processes.values().filter(|it| is_settling(it)).count();
        let outdated = service.processes.iter().filter(|(_, it)| !is_current(it) && it.fate.is_none());
        // Replacing a process that is down anyway costs nothing.
        let (down, up): (Vec<_>, Vec<_>) =
            outdated.partition(|(_, it)| it.crashes > 0 && it.stage != Stage::Steady);
        if down.is_empty() && up.is_empty() && settling == 0 && !lacks_tasks {
            return service.end_trial();
        }
        let batch = if lacks_tasks { 0 } else { self.recipe.spec.update_batch.unwrap_or(1) as usize };
        let next = up.iter().take(batch.saturating_sub(settling + down.len())).chain(&down);
        for ticket in next.map(|&(&ticket, _)| ticket).collect::<Vec<_>>() {
            service.doom(ticket, Fate::Replaced, orders);
        }
    }

    /// Forgets the versions that are no longer needed, and returns their environments.
    pub(crate) fn forget_versions(&mut self) -> Vec<Digest> {
        let has_finished = self.state().is_final();
        let Some(service) = self.service.as_mut().filter(|it| !it.other_versions.is_empty()) else {
            return Vec::new();
        };
        if has_finished {
            service.end_trial();
        }
        let needed: BTreeSet<_> =
            service.processes.values().map(|it| it.version).chain(service.fallback).collect();
        let unneeded = service.other_versions.extract_if(.., |version, _| !needed.contains(version));
        unneeded.map(|(_, recipe)| recipe.environment).collect()
    }
}

impl Service {
    pub(crate) fn is_updating(&self) -> bool {
        self.fallback.is_some()
    }

    fn end_trial(&mut self) {
        self.fallback = None;
        self.processes.values_mut().for_each(|process| process.is_on_trial = false);
    }
}

/// The groups whose processes are the same under both recipes.
fn unchanged_groups(old: &Recipe, new: &Recipe) -> BTreeSet<u32> {
    let common =
        |it: &Recipe| (it.environment, it.account.clone(), it.spec.cwd.clone(), it.spec.worker.clone());
    let own = |group: &GroupSpec| GroupSpec { count: None, reads: None, ..group.clone() };
    let agree = common(old) == common(new);
    let pairs = (0..).zip(old.spec.groups.0.iter().zip(&new.spec.groups.0));
    pairs
        .filter(|(_, ((_, old), (_, new)))| agree && own(old) == own(new))
        .map(|(number, _)| number)
        .collect()
}
