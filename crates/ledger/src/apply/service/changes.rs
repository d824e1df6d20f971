//! Resizing and updating a service.

use std::collections::{BTreeMap, BTreeSet};

use muster_model::{
    Dependencies, JobId, JobSpec, Recipe,
    api::{EventKind, Problem, ProblemCode, Subject},
};

use crate::{Blueprint, Effects, Job, Ledger, Load, Note, Record, Reply, Submission};

fn invalid(fault: impl ToString) -> Problem {
    ProblemCode::Invalid.because(fault)
}

/// Only groups with tasks count: one that an update removed need not agree with the version after it.
fn check_sizes(mut spec: JobSpec) -> Result<(), String> {
    spec.groups.0.retain(|(_, group)| group.tasks() > 0);
    spec.groups.0.iter_mut().for_each(|(_, group)| (group.reads, group.apart_from) = (None, None));
    if spec.groups.0.is_empty() { Ok(()) } else { spec.check().map_err(|fault| fault.to_string()) }
}

impl Ledger {
    /// A service that is neither finished nor being cancelled.
    pub(super) fn service(&self, id: JobId) -> Result<&Job, Problem> {
        match self.unfinished(id)? {
            job if job.service.is_none() => Err(invalid(format!("job {id} is not a service"))),
            job if job.cancelled => {
                Err(ProblemCode::Conflict.because(format!("job {id} is being cancelled")))
            }
            job => Ok(job),
        }
    }

    pub(in crate::apply) fn scale(
        &mut self,
        id: JobId,
        counts: &BTreeMap<String, u32>,
        effects: &mut Effects,
    ) -> Result<(), Problem> {
        let mut spec = self.service(id)?.recipe.spec.clone();
        for (name, &count) in counts {
            let missing = || ProblemCode::NotFound.because(format!("job {id} has no group {name:?}"));
            let number = spec.group_number(name).ok_or_else(missing)?;
            spec.groups.0[number as usize].1.count = Some(count);
        }
        check_sizes(spec).map_err(invalid)?;
        self.revise_service(id, |job| job.scale(counts, &mut effects.orders));
        self.settle(id, effects);
        Ok(())
    }

    /// An update to what the service already runs changes nothing, so a repeat is harmless.
    pub(in crate::apply) fn update(
        &mut self,
        id: JobId,
        Submission { mut spec, environment, environment_bytes, .. }: Submission,
        effects: &mut Effects,
    ) -> Result<Reply, Problem> {
        let job = self.service(id)?;
        let account = self.access().present_user(job.owner)?.account.clone();
        let dependencies = Dependencies::none(spec.groups.0.len());
        let inputs = self.enter_staging(job.owner, &mut spec, &dependencies)?;
        let recipe =
            Recipe { spec: self.next_spec(job, spec)?, environment, account, edition: job.recipe.edition };
        if recipe == *job.recipe {
            return Ok(Reply::Job(id));
        }
        if !self.has_environment(&environment) {
            let Some(bytes) = environment_bytes else { return Ok(Reply::Outdated) };
            effects.records.push(Record::Environment(environment, bytes.0));
        }
        effects.notes.push(Note::new(Subject::Job(id), EventKind::Changed).with("a new version"));
        self.indexes.environments.add(environment, 1);
        inputs.into_iter().for_each(|bundle| self.state.files.retain_for(id, bundle));
        self.revise_service(id, |job| job.update(recipe, &mut effects.orders));
        self.settle(id, effects);
        Ok(Reply::Job(id))
    }

    fn next_spec(&self, job: &Job, spec: JobSpec) -> Result<JobSpec, Problem> {
        let old = &job.recipe.spec;
        spec.check().map_err(invalid)?;
        if !spec.is_service() {
            return Err(invalid("kind: an update must be a service too"));
        }
        if spec.worker.is_some() != old.worker.is_some() {
            return Err(invalid("worker: an update cannot add or remove `worker`; submit a new service"));
        }
        let queue = spec.queue.clone().or_else(|| old.queue.clone());
        let mut spec = JobSpec { queue, hold: old.hold, ..spec.following_as(old) };
        if self.enter_queue(&mut spec)? != job.queue {
            return Err(invalid("queue: an update cannot move a service to another queue"));
        }
        let spec = job.aligned(spec);
        spec.check_service_size().map_err(invalid)?;
        self.check_successors(job, &spec)?;
        Ok(spec)
    }

    /// A process is stopped before its successor is placed, so one that no node could hold would take it down.
    fn check_successors(&self, job: &Job, spec: &JobSpec) -> Result<(), Problem> {
        let blueprint = Blueprint::of_version(job, spec);
        let members = job.processes().flat_map(|(_, process)| &process.members);
        let mut homeless = BTreeSet::from_iter(members.map(|member| member.task.group));
        homeless.retain(|&group| spec.groups.0[group as usize].1.tasks() > 0);
        for (id, node) in self.nodes() {
            let site = blueprint.site(id, node, node.room_when_empty().clone());
            homeless.retain(|&group| blueprint.holds(&site, &Load::default(), group).is_err());
        }
        homeless.first().map_or(Ok(()), |&group| {
            Err(ProblemCode::Conflict.because(format!(
                "no node could hold a task of group {} after this update, even if it were empty",
                job.group_name(group)
            )))
        })
    }

    /// Changes what a service asks for, and with that the line that it stands in.
    pub(super) fn revise_service(&mut self, id: JobId, revise: impl FnOnce(&mut Job)) {
        if let Some(job) = self.state.jobs.get_mut(&id) {
            self.indexes.set_waiting(job, 0, false);
            revise(job);
        }
    }
}
