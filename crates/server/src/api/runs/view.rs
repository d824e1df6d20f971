//! One job, as runs.

use std::{
    collections::{BTreeSet, HashSet},
    ops::{ControlFlow, Range},
};

use muster_ledger::{Hold, Job, Phase};
use muster_model::{
    AttemptState, Resources, Span, TaskArray,
    api::{AttemptView, Problem, Run, RunsQuery, Spread, State, Terms, Wait},
    limits,
};

use crate::{
    api::{
        caller::Member,
        tasks::{Place, Selection, Task},
        views::AttemptViewer,
    },
    replica::Replica,
};

/// Gathers a page.
pub(super) struct Viewer<'a> {
    pub replica: &'a Replica,
    pub caller: Member,
    pub query: &'a RunsQuery,
    pub runs: Vec<Run>,
}

impl Viewer<'_> {
    /// Adds a job's runs from `start` on. If the page fills first, returns where to go on.
    pub fn add(&mut self, job: &Job, start: Place) -> Result<Option<Place>, Problem> {
        if self.query.name.as_ref().is_some_and(|name| *name != job.recipe.spec.title()) {
            return Ok(None);
        }
        if job.is_one_piece() {
            return self.add_whole(job).map(|()| None);
        }
        // A task that starts between two pages is then shown twice, and never left out.
        if start == Place::default() {
            self.add_unstarted(job);
        }
        let (tasks, takes_finished) = (job.counts(), self.query.since.is_some());
        if tasks.running == 0 && (!takes_finished || tasks.finished() == 0) {
            return Ok(None);
        }
        let is_over = |phase| matches!(phase, Phase::Succeeded | Phase::Failed | Phase::Cancelled(_));
        let wanted =
            |phase, has_run| phase == Phase::Granted || (takes_finished && has_run && is_over(phase));
        let mut attempts = AttemptViewer::new(self.replica, job, self.caller);
        let mut visits = self.runs.len();
        Selection::new(self.replica, job, None, None)?.walk(start, wanted, |task| {
            if let Some(attempt) = latest(&task, &mut attempts)?
                && self.is_recent(&task, &attempt)
            {
                let Place { group, position } = task.place;
                let run =
                    self.of_tasks(job, group, task.state(), std::slice::from_ref(&(position..position + 1)));
                self.runs.push(Run { attempt: Some(attempt.into()), ..run });
            }
            visits += 1;
            Ok(if visits < limits::PAGE_ROWS {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(task.place.next())
            })
        })
    }

    /// A task that was cancelled while it waited to run again ended at some time after its attempt.
    fn is_recent(&self, task: &Task<'_>, attempt: &AttemptView) -> bool {
        attempt.finished.is_none_or(|finished| Some(finished) >= self.query.since)
            || (task.state() == State::Cancelled && attempt.state != AttemptState::Cancelled)
    }

    /// Adds a run for each group's tasks that wait, and one for those that were cancelled with no attempt.
    fn add_unstarted(&mut self, job: &Job) {
        let running = (job.counts().running > 0).then(|| self.replica.ledger.live_attempts(job));
        let running =
            BTreeSet::from_iter(running.into_iter().flatten().map(|it| (it.task.group, it.task.position)));
        for (number, group) in (0..).zip(&job.groups) {
            let (mut pending, mut cancelled) = (Vec::new(), Vec::new());
            for (positions, task) in group.runs(0..u32::MAX) {
                match task.phase {
                    Phase::Blocked | Phase::Ready => pending.push(positions),
                    Phase::Granted => {
                        let successors = positions.filter(|&position| !running.contains(&(number, position)));
                        pending.extend(successors.map(|position| position..position + 1));
                    }
                    Phase::Cancelled(_) if task.attempts == 0 && self.query.since.is_some() => {
                        cancelled.push(positions)
                    }
                    _ => {}
                }
            }
            for (state, positions) in [(State::Pending, pending), (State::Cancelled, cancelled)] {
                if !positions.is_empty() {
                    self.runs.push(Run {
                        finished: job.finished,
                        ..self.of_tasks(job, number, state, &positions)
                    });
                }
            }
        }
    }

    fn add_whole(&mut self, job: &Job) -> Result<(), Problem> {
        let mut attempts = AttemptViewer::new(self.replica, job, self.caller);
        let live = Vec::from_iter(self.replica.ledger.live_attempts(job));
        let state = if live.is_empty() && job.finished.is_none() { State::Pending } else { job.state() };
        let attempt = match live.iter().min_by_key(|live| live.since) {
            Some(&first) => Some(attempts.running(first)?),
            None if state == State::Pending => None,
            None => self.in_sum(job, &mut attempts)?,
        };
        let berths = job.gang.iter().flat_map(|gang| &gang.berths).map(|berth| berth.node);
        let mut seen = HashSet::new();
        let nodes = berths.chain(live.iter().map(|live| live.node)).filter(|&node| seen.insert(node));
        let nodes = nodes.map(|node| attempts.node_name(node)).collect::<Result<_, _>>()?;
        let (mut all, mut fewest_nodes) = (Resources::default(), 1);
        for (_, group) in &job.recipe.spec.groups.0 {
            all.add(&group.request(), group.tasks());
            fewest_nodes = fewest_nodes.max(group.per_node.map_or(1, |each| group.fewest_members() / each));
        }
        self.runs.push(Run {
            finished: job.finished.filter(|_| attempt.is_none()),
            attempt: attempt.map(Box::new),
            spread: Some(Spread { nodes, fewest_nodes }.into()),
            time: job.limit(0),
            ..self.run(job, 0, state, all)
        });
        Ok(())
    }

    /// The last attempt of the member that failed a job, or else of the first, with the figures of all.
    fn in_sum(&self, job: &Job, attempts: &mut AttemptViewer<'_>) -> Result<Option<AttemptView>, Problem> {
        let mut sum: Option<AttemptView> = None;
        let selection = Selection::new(self.replica, job, None, None)?;
        selection.walk(
            Place::default(),
            |_, has_run| has_run,
            |task| {
                match (&mut sum, latest(&task, attempts)?) {
                    (Some(sum), Some(member)) => add_figures(sum, member),
                    (None, member) => sum = member,
                    _ => {}
                }
                Ok(ControlFlow::<()>::Continue(()))
            },
        )?;
        let cause =
            job.gang.as_ref().and_then(|gang| gang.cause.as_ref()).filter(|_| job.state() == State::Failed);
        if let Some((sum, cause)) = sum.as_mut().zip(cause) {
            let cause = attempts.finished(&cause.attempt)?;
            (sum.state, sum.exit_code, sum.message) = (cause.state, cause.exit_code, cause.message);
        }
        Ok(sum)
    }

    fn of_tasks(&self, job: &Job, group: u32, state: State, positions: &[Range<u32>]) -> Run {
        let spec = job.group_spec(group);
        let is_array = spec.array.is_some() || spec.tasks() > 1;
        Run {
            group: (job.groups.len() > 1).then(|| job.group_name(group).into()),
            tasks: is_array.then(|| TaskArray::part_of(spec.array.as_ref(), positions)),
            ..self.run(job, group, state, spec.request())
        }
    }

    fn run(&self, job: &Job, group: u32, state: State, request: Resources) -> Run {
        let (ledger, spec) = (&self.replica.ledger, job.group_spec(group));
        Run {
            job: job.id,
            name: job.recipe.spec.title(),
            owner: ledger.access().user(job.owner).map_or("", |user| &user.name).into(),
            queue: ledger.queue(job.queue).name.clone(),
            priority: job.recipe.spec.priority,
            submitted: job.submitted,
            state,
            group: None,
            tasks: None,
            max_running: spec.max_running,
            waits: wait(job, group, state),
            attempt: None,
            finished: None,
            spread: None,
            cpus: request.cpus,
            memory: Some(request.memory).filter(|memory| memory.0 > 0),
            resources: request.named,
            time: spec.time,
            terms: self.query.terms.then(|| self.terms(job, group).into()),
        }
    }

    fn terms(&self, job: &Job, group: u32) -> Terms {
        let (spec, group) = (&job.recipe.spec, job.group_spec(group));
        let is_owner = self.caller.speaks_for(job.owner);
        let private = |path: &Option<_>| path.clone().filter(|_| is_owner);
        Terms {
            notes: spec.notes.clone().unwrap_or_default(),
            after: spec.after.clone(),
            after_any: spec.after_any.clone().unwrap_or_default(),
            after_failure: spec.after_failure.clone().unwrap_or_default(),
            after_start: spec.after_start.clone().unwrap_or_default(),
            not_before: spec.not_before,
            reservation: spec.reservation.clone(),
            requires: group.requires.clone(),
            whole_node: group.takes_whole_node(),
            rerun: group.may_rerun(),
            command: is_owner.then(|| spec.command_of(group).clone()),
            cwd: private(&spec.cwd),
            stdout: private(&group.stdout),
            stderr: private(&group.stderr),
        }
    }
}

/// The attempt that a task runs, or that it finished with.
fn latest(task: &Task<'_>, attempts: &mut AttemptViewer<'_>) -> Result<Option<AttemptView>, Problem> {
    match (task.running.last().copied(), task.finished.last()) {
        (Some(live), _) => attempts.running(live).map(Some),
        (None, Some(last)) if task.state().is_final() => attempts.finished(last).map(Some),
        _ => Ok(None),
    }
}

fn add_figures(sum: &mut AttemptView, member: AttemptView) {
    sum.cpu_time = sum.cpu_time.zip(member.cpu_time).map(|(own, more)| Span(own.0.saturating_add(more.0)));
    sum.peak_memory = sum.peak_memory.max(member.peak_memory);
    for step in member.steps {
        let Some(own) = sum.steps.iter_mut().find(|own| own.number == step.number) else {
            sum.steps.push(step);
            continue;
        };
        own.processes = own.processes.saturating_add(step.processes);
        own.cpu_time.0 = own.cpu_time.0.saturating_add(step.cpu_time.0);
        (own.ran, own.peak_memory) = (own.ran.max(step.ran), own.peak_memory.max(step.peak_memory));
        own.exit_code = own.exit_code.max(step.exit_code);
    }
    sum.steps.sort_by_key(|step| step.number);
    sum.steps.truncate(limits::STEPS_KEPT);
}

fn wait(job: &Job, group: u32, state: State) -> Option<Wait> {
    let (progress, cap) = (&job.groups[group as usize], job.group_spec(group).max_running);
    Some(match job.held {
        _ if state == State::Running && job.stop_reason().is_some() => Wait::Stopping,
        _ if state != State::Pending => return None,
        Some(Hold::Owner) => Wait::Held,
        Some(_) => Wait::HeldByAdmin,
        None if job.deferred.is_some() => Wait::Time,
        None if progress.count(Phase::Ready) == 0 && progress.count(Phase::Blocked) > 0 => Wait::Dependency,
        None if job.awaits_booking => Wait::Reservation,
        None if cap.is_some_and(|cap| progress.count(Phase::Granted) >= cap) => Wait::MaxRunning,
        None => return None,
    })
}
