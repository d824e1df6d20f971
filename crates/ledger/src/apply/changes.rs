//! Holding, releasing and changing jobs that have not finished.

use muster_model::{
    GroupId, JobId, JobSpec, Order, QueueId,
    api::{DEFAULT_QUEUE, EventKind, JobChange, Problem, ProblemCode, Subject},
};

use crate::{Effects, Hold, Job, Ledger, Note, Phase};

impl Ledger {
    pub(super) fn unfinished(&self, id: JobId) -> Result<&Job, Problem> {
        self.owner_of(id)?;
        let job =
            self.job(id).ok_or_else(|| ProblemCode::Conflict.because(format!("job {id} has finished")))?;
        Ok(job)
    }

    pub(super) fn hold(&mut self, id: JobId, by: Hold, effects: &mut Effects) -> Result<(), Problem> {
        let held = self.unfinished(id)?.held.max(Some(by));
        self.set_held(id, held, effects);
        Ok(())
    }

    pub(super) fn release(
        &mut self,
        jobs: Option<Vec<JobId>>,
        by: Hold,
        effects: &mut Effects,
    ) -> Result<(), Problem> {
        let is_out_of_reach = |job: &Job| by == Hold::Owner && job.held > Some(Hold::Owner);
        let restored = || self.jobs(..).filter(|job| job.held == Some(Hold::Restore)).map(|job| job.id);
        let jobs = jobs.unwrap_or_else(|| restored().collect());
        for &id in &jobs {
            self.owner_of(id)?;
            if self.job(id).is_some_and(|job| is_out_of_reach(job)) {
                return Err(ProblemCode::Forbidden.because(format!("only an admin may release job {id}")));
            }
        }
        jobs.into_iter().for_each(|id| self.set_held(id, None, effects));
        Ok(())
    }

    pub(super) fn set_held(&mut self, id: JobId, held: Option<Hold>, effects: &mut Effects) {
        let Some(job) = self.state.jobs.get_mut(&id) else { return };
        if job.held.is_some() != held.is_some() {
            let kind = if held.is_some() { EventKind::Held } else { EventKind::Released };
            effects.notes.push(Note::new(Subject::Job(id), kind));
        }
        self.indexes.stock.set_job(job, false);
        job.held = held;
        self.indexes.stock.set_job(job, true);
        job.touch_all();
        self.settle(id, effects);
        if held.is_some() {
            self.recall_successors_of(id, effects);
        }
    }

    fn recall_successors_of(&mut self, job: JobId, effects: &mut Effects) {
        for node in self.holders(job).map(|(id, _)| id).collect::<Vec<_>>() {
            self.recall(node, |_, lane| lane.successors().any(|(group, _)| group.job == job), effects);
        }
    }

    /// Finds a job's queue, and gives its groups the time limits that they have there.
    pub(super) fn enter_queue(&self, spec: &mut JobSpec) -> Result<QueueId, Problem> {
        let id = self.queue_named(spec.queue.as_deref().unwrap_or(DEFAULT_QUEUE));
        let id = id.map_err(|fault| ProblemCode::Invalid.because(format!("queue: {fault}")))?;
        for (_, group) in &mut spec.groups.0 {
            group.time = self.queue(id).time_for(group.time)?;
        }
        Ok(id)
    }

    pub(super) fn change_job(
        &mut self,
        id: JobId,
        change: &JobChange,
        effects: &mut Effects,
    ) -> Result<(), Problem> {
        let job = self.unfinished(id)?;
        let mut spec = changed(job, change)?;
        let is_reconsidered = change.queue.is_some() || change.time.is_some();
        let queue = if is_reconsidered { self.enter_queue(&mut spec)? } else { job.queue };
        self.keep_bookings_from(job, &spec)?;
        if queue != job.queue && job.is_on_nodes() {
            return Err(ProblemCode::Conflict
                .because(format!("job {id} has tasks running, so its queue cannot change")));
        }
        let times =
            (0..).zip(&spec.groups.0).filter(|(number, (_, new))| new.time != job.group_spec(*number).time);
        let times: Vec<_> =
            times.filter_map(|(number, (_, new))| Some((GroupId { job: id, number }, new.time?))).collect();

        let job = self.state.jobs.get_mut(&id).expect("it is unfinished");
        (0..job.groups.len() as u32).for_each(|group| self.indexes.set_waiting(job, group, false));
        self.indexes.stock.set_job(job, false);
        job.revise(spec, queue);
        self.indexes.stock.set_job(job, true);
        self.settle(id, effects);
        self.recall_successors_of(id, effects);
        for (holder, node) in self.holders(id) {
            let held = times.iter().filter(|(group, _)| node.open().any(|held| held.group == *group));
            effects.orders.extend(held.map(|&(group, time)| (holder, Order::Limit(group, time))));
        }
        Ok(())
    }
}

fn changed(job: &Job, change: &JobChange) -> Result<JobSpec, Problem> {
    let is_new_version = change.time.is_some()
        || change.cpus.is_some()
        || change.memory.is_some()
        || !change.resources.is_empty();
    if job.service.is_some() && is_new_version {
        let fault =
            format!("job {0} is a service: change its file, and submit that with --update {0}", job.id);
        return Err(ProblemCode::Invalid.because(fault));
    }
    let mut spec = job.recipe.spec.clone();
    spec.name = change.name.clone().or(spec.name);
    spec.priority = change.priority.unwrap_or(spec.priority);
    spec.queue = change.queue.clone().or(spec.queue);
    let is_chosen = |name: &String| change.group.as_ref().is_none_or(|only| only == name);
    if !spec.groups.0.iter().any(|(name, _)| is_chosen(name)) {
        let name = change.group.as_deref().unwrap_or_default();
        return Err(ProblemCode::NotFound.because(format!("job {} has no group {name:?}", job.id)));
    }
    for ((name, group), progress) in
        spec.groups.0.iter_mut().zip(&job.groups).filter(|((name, _), _)| is_chosen(name))
    {
        let old = group.shape();
        group.time = change.time.or(group.time);
        group.max_running = change.max_running.or(group.max_running).filter(|&most| most > 0);
        group.cpus = change.cpus.or(group.cpus);
        group.memory = change.memory.or(group.memory);
        group.resources.extend(change.resources.clone());
        group.resources.retain(|_, amount| amount.0 > 0);
        if group.shape() != old && progress.count(Phase::Granted) > 0 {
            let fault = format!(
                "group {name} has tasks running, so what they ask for cannot change; hold the job until they end"
            );
            return Err(ProblemCode::Conflict.because(fault));
        }
    }
    spec.check().map_err(|fault| ProblemCode::Invalid.because(fault))?;
    Ok(spec)
}
