//! A job's way in, and out to history.

use muster_model::{
    Dependencies, Digest, JobId, JobSpec, Order, Recipe, StopReason, UserId,
    api::{EventKind, Problem, ProblemCode, State, Subject},
    limits,
};

use crate::{Cause, Effects, Job, Ledger, Note, Record, Reply, Retention, Submission, Tombstone};

/// Bounds the work of one command. The leader sends another if more is due.
const JOBS_PER_PURGE: usize = 10_000;

impl Ledger {
    pub(super) fn submit(&mut self, submission: Submission, effects: &mut Effects) -> Result<Reply, Problem> {
        let Submission { owner, key, mut spec, environment, environment_bytes } = submission;
        if let Some(&id) = key.and_then(|key| self.indexes.keys.get(&key)) {
            return Ok(Reply::Job(id));
        }
        let account = self.access().present_user(owner)?.account.clone();
        if self.live_jobs_of(owner) >= limits::LIVE_JOBS_PER_USER {
            let limit = limits::LIVE_JOBS_PER_USER;
            return Err(
                ProblemCode::TooLarge.because(format!("a user may have {limit} unfinished jobs at most"))
            );
        }
        let dependencies =
            Dependencies::of(&spec.groups).map_err(|fault| ProblemCode::Invalid.because(fault))?;
        for other in spec.followed() {
            self.owner_of(other).map_err(|fault| ProblemCode::Invalid.because(format!("after: {fault}")))?;
        }
        self.follow_namesakes(owner, &mut spec)?;
        let inputs = self.enter_staging(owner, &mut spec, &dependencies)?;
        self.check_apps(&spec)?;
        let awaits_booking = self.enter_booking(owner, &mut spec)?;
        let queue = self.enter_queue(&mut spec)?;
        if !self.has_environment(&environment) {
            let Some(bytes) = environment_bytes else { return Ok(Reply::Outdated) };
            effects.records.push(Record::Environment(environment, bytes.0));
        }

        self.state.jobs_made += 1;
        let id = JobId(self.state.jobs_made);
        inputs.into_iter().for_each(|bundle| self.state.files.retain_for(id, bundle));
        let recipe = Recipe { spec, environment, account, edition: 0 };
        let mut job = Job::new(id, owner, recipe, dependencies, self.time());
        (job.key, job.queue, job.awaits_booking) = (key, queue, awaits_booking);
        self.indexes.remember(id, key, environment);
        effects.notes.push(Note::new(Subject::Job(id), EventKind::Submitted));
        self.admit(job, effects);
        Ok(Reply::Job(id))
    }

    /// Makes a singleton wait for its namesakes. Only here can two that are submitted together see each other.
    fn follow_namesakes(&self, owner: UserId, spec: &mut JobSpec) -> Result<(), Problem> {
        if spec.singleton != Some(true) {
            return Ok(());
        }
        let title = spec.title();
        let own =
            self.jobs(..).rev().filter(|job| job.owner == owner).take(self.live_jobs_of(owner) as usize);
        let mut namesakes =
            Vec::from_iter(own.filter(|job| job.recipe.spec.title() == title).map(|job| job.id));
        namesakes.reverse();
        spec.after_any.get_or_insert_default().append(&mut namesakes);
        let limit = limits::JOB_DEPENDENCIES;
        if spec.followed().count() > limit {
            return Err(ProblemCode::TooLarge.because(format!(
                "singleton: too many unfinished jobs have this name; a job may wait for {limit} others at most"
            )));
        }
        Ok(())
    }

    /// Puts a job into the ledger, and lets it go as far as the jobs that it follows allow.
    fn admit(&mut self, mut job: Job, effects: &mut Effects) {
        let id = job.id;
        job.release_all();
        for other in job.awaited.clone() {
            if let Some(tombstone) = self.state.finished.get(&other) {
                job.hear_of(other, tombstone.state == State::Succeeded);
            } else if self.job(other).is_some_and(|other| other.started.is_some())
                && job.recipe.spec.needs_only_the_start_of(other)
            {
                job.stop_awaiting(other);
            }
        }
        self.indexes.add_live(&job);
        self.state.jobs.insert(id, job.into());
        self.settle(id, effects);
    }

    pub(super) fn cancel(&mut self, id: JobId, effects: &mut Effects) -> Result<(), Problem> {
        self.owner_of(id)?;
        let Some(job) = self.state.jobs.get_mut(&id).filter(|job| !job.cancelled) else { return Ok(()) };
        effects.notes.push(Note::new(Subject::Job(id), EventKind::Cancelled));
        (job.cancelled, job.must_stop) = (true, true);
        job.cancel_waiting(Cause::Request);
        self.settle(id, effects);
        Ok(())
    }

    fn stop(&self, id: JobId, reason: StopReason, effects: &mut Effects) {
        for (holder, node) in self.holders(id) {
            let tickets = node.open().filter(|held| held.group.job == id).map(|held| held.tickets);
            effects.orders.push((holder, Order::Stop(tickets.collect(), reason)));
        }
    }

    pub(super) fn retry(
        &mut self,
        id: JobId,
        key: Option<Digest>,
        archived: Option<Box<Job>>,
        effects: &mut Effects,
    ) -> Result<Reply, Problem> {
        let mut job = match (self.job(id), self.state.finished.get(&id), archived) {
            (Some(live), ..) => Job::clone(live),
            (_, Some(tombstone), Some(job)) if job.revision == tombstone.revision => *job,
            (_, Some(_), _) => return Ok(Reply::Outdated),
            (None, None, _) => return Err(self.no_such_job(id)),
        };
        if key.is_some() && job.retry_key == key {
            return Ok(Reply::Done);
        }
        self.check_retry(&job)?;

        match self.state.finished.remove(&id) {
            Some(tombstone) => self.indexes.remove_finished(id, &tombstone),
            None => self.indexes.remove_live(&job),
        }
        effects.notes.push(Note::new(Subject::Job(id), EventKind::Retried));
        job.retry_key = key;
        job.reopen();
        if job.service.is_some() {
            job.fit_to_sizes(&mut effects.orders);
        }
        self.admit(job, effects);
        Ok(Reply::Done)
    }

    fn check_retry(&self, job: &Job) -> Result<(), Problem> {
        let id = job.id;
        let user = self.access().present_user(job.owner)?;
        let rules_it_out = |&&other: &&JobId| {
            let allows = |end: &Tombstone| job.recipe.spec.may_follow(other, end.state == State::Succeeded);
            self.job(other).is_none() && !self.state.finished.get(&other).is_some_and(allows)
        };
        let obstacle = if job.cancelled && job.finished.is_none() {
            format!("job {id} is still being cancelled; retry it once it has stopped")
        } else if !job.has_something_to_retry() {
            format!("job {id} has no failed or cancelled task to retry")
        } else if let Some(other) = job.awaited.iter().find(rules_it_out) {
            match job.recipe.spec.after.contains(other) {
                true => format!("job {id} depends on job {other}, which did not succeed; retry that first"),
                false => {
                    format!("job {id} depends on job {other}, which is not known to have ended as it needs")
                }
            }
        } else if self.queue(job.queue).removed {
            format!("job {id} was in the queue {}, which has been removed", self.queue(job.queue).name)
        } else if user.account != job.recipe.account {
            format!(
                "job {id} ran as the account {}, which is no longer its owner's; submit it anew",
                job.recipe.account
            )
        } else {
            return Ok(());
        };
        Err(ProblemCode::Conflict.because(obstacle))
    }

    /// Ends every change to a job's tasks: brings the indexes up to date and, if the job has
    /// finished, moves it to history and tells those that follow it.
    pub(super) fn settle(&mut self, id: JobId, effects: &mut Effects) {
        // Iterative, as one failure may cancel a chain of any length.
        let mut unsettled = Vec::new();
        let mut next = Some(id);
        while let Some(id) = next.take().or_else(|| unsettled.pop()) {
            let Some(mut job) = self.state.jobs.get_mut(&id) else { continue };
            self.state.trust.restocks += u64::from(job.trials.is_some());
            if job.should_close() {
                self.close_trials(id, effects);
                let Some(closed) = self.state.jobs.get_mut(&id) else { continue };
                job = closed;
            }
            if job.service.is_some() {
                self.tend(id, effects);
                let Some(tended) = self.state.jobs.get_mut(&id) else { continue };
                job = tended;
            }
            job.regroup(&mut effects.orders);
            for group in job.take_touched() {
                self.indexes.set_waiting(job, group, job.waits(group));
            }
            self.indexes.totals.count(job);
            let (state, has_just_started) = (job.state(), std::mem::take(&mut job.has_just_started));
            if std::mem::take(&mut job.must_stop)
                && let Some(reason) = job.stop_reason()
            {
                self.stop(id, reason, effects);
            }
            if has_just_started {
                unsettled.extend(self.tell_of_start(id));
            }
            if !state.is_final() {
                continue;
            }
            self.archive(id, effects);
            let followers = (id, JobId(0))..=(id, JobId(u64::MAX));
            for (_, follower) in self.indexes.followers.extract_if(followers, |_| true) {
                if let Some(job) = self.state.jobs.get_mut(&follower) {
                    job.hear_of(id, state == State::Succeeded);
                    unsettled.push(follower);
                }
            }
        }
    }

    /// Lets go of the followers that needed a job only to start, and returns them.
    fn tell_of_start(&mut self, id: JobId) -> Vec<JobId> {
        let mut told = Vec::new();
        let mut tell = |&(_, follower): &(JobId, JobId)| {
            let job = self.state.jobs.get_mut(&follower);
            let Some(job) = job.filter(|job| job.recipe.spec.needs_only_the_start_of(id)) else {
                return false;
            };
            job.stop_awaiting(id);
            told.push(follower);
            true
        };
        self.indexes.followers.extract_if((id, JobId(0))..=(id, JobId(u64::MAX)), &mut tell).for_each(drop);
        told
    }

    fn archive(&mut self, id: JobId, effects: &mut Effects) {
        let Some(mut job) = self.state.jobs.remove(&id) else { return };
        (job.finished, job.held, job.promised) = (Some(self.time()), None, false);
        for sample in job.samples() {
            self.state.accounts.entry(job.account()).or_default().remember(sample);
        }
        let tombstone = job.tombstone(self.time());
        self.indexes.remove_live(&job);
        (job.booking, job.awaits_booking) = (None, false);
        job.trials.iter_mut().for_each(|trials| trials.unchecked.clear());
        self.indexes.add_finished(id, &tombstone);
        self.state.finished.insert(id, tombstone);
        effects.notes.push(Note::new(Subject::Job(id), EventKind::Finished).with(tombstone.state.as_str()));
        let summary = self.summary(&job).into();
        effects.records.push(Record::Archive(job, summary));
    }

    pub(super) fn purge(&mut self, retention: &Retention, effects: &mut Effects) {
        self.state.chronicle.purge(retention, effects);
        for _ in 0..JOBS_PER_PURGE {
            let due = self.next_to_purge(retention, self.time());
            let Some((id, tombstone)) = due.and_then(|id| self.state.finished.remove_entry(&id)) else {
                return;
            };
            self.indexes.remove_finished(id, &tombstone);
            if let Some(key) = &tombstone.key {
                self.indexes.keys.remove(key);
            }
            effects.records.push(Record::Purge(id));
            self.state.files.purge(id);
            self.indexes.environments.subtract(tombstone.environment, 1);
            if !self.has_environment(&tombstone.environment) {
                effects.records.push(Record::PurgeEnvironment(tombstone.environment));
            }
        }
    }
}
