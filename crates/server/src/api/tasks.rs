//! Walking a job's tasks with their attempts, and the route that lists them.

use std::{collections::HashMap, ops::ControlFlow, ops::Range};

use muster_ledger::{Attempt, Job, Live, Phase, TaskState};
use muster_model::{
    GroupId, JobId,
    api::{Problem, ProblemCode, State, TaskView, TasksQuery},
};

use super::{
    Answer, Shared,
    caller::Member,
    extract::{Json, Path, Query, invalid, page_length},
    views::AttemptViewer,
};
use crate::{
    history::TASKS_PER_BUCKET,
    replica::{Replica, internal},
};

/// A task, by its group's number and its position there. They order as listings do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Place {
    pub group: u32,
    pub position: u32,
}

/// A task with all that is known of it.
pub(super) struct Task<'a> {
    pub place: Place,
    pub phase: Phase,
    pub finished: &'a [Attempt],
    /// In order of number. Only a dispatched task has more than one.
    pub running: &'a [Live],
}

/// Some of a job's tasks.
pub(super) struct Selection<'a> {
    replica: &'a Replica,
    job: &'a Job,
    pub groups: Range<u32>,
    index: Option<u32>,
}

impl Place {
    pub fn next(self) -> Self {
        Self { position: self.position + 1, ..self }
    }
}

impl Task<'_> {
    pub fn state(&self) -> State {
        // A replica that was not needed may run on after its task has succeeded.
        let runs = !self.running.is_empty() && self.phase != Phase::Succeeded;
        if runs { State::Running } else { resting_state(self.phase) }
    }
}

/// The state of a task that holds no allocation.
pub(super) fn resting_state(phase: Phase) -> State {
    match phase {
        Phase::Blocked | Phase::Ready | Phase::Granted => State::Pending,
        Phase::Succeeded => State::Succeeded,
        Phase::Failed => State::Failed,
        Phase::Cancelled(_) => State::Cancelled,
    }
}

fn group_named(job: &Job, name: &str) -> Result<u32, Problem> {
    let found = (0..job.groups.len() as u32).find(|&group| job.group_name(group) == name);
    found.ok_or_else(|| ProblemCode::NotFound.because(format!("job {} has no group {name:?}", job.id)))
}

impl<'a> Selection<'a> {
    /// The tasks of one group or of all, with one index or with any.
    pub fn new(
        replica: &'a Replica,
        job: &'a Job,
        group: Option<&str>,
        index: Option<u32>,
    ) -> Result<Self, Problem> {
        let groups = match group {
            Some(name) => group_named(job, name).map(|group| group..group + 1)?,
            None => 0..job.groups.len() as u32,
        };
        if let Some(index) = index
            .filter(|&index| groups.clone().all(|group| job.group_spec(group).position_of(index).is_none()))
        {
            return Err(ProblemCode::NotFound.because(format!("job {} has no task {index}", job.id)));
        }
        Ok(Self { replica, job, groups, index })
    }

    /// Visits the tasks from `start` on whose phase is `wanted`, until `visit` breaks. Runs of other
    /// tasks cost nothing, however long.
    pub fn walk<B>(
        &self,
        start: Place,
        wanted: impl Fn(Phase, bool) -> bool,
        mut visit: impl FnMut(Task<'_>) -> Result<ControlFlow<B>, Problem>,
    ) -> Result<Option<B>, Problem> {
        let place_of = |live: &Live| Place { group: live.task.group, position: live.task.position };
        let mut live = Vec::from_iter(self.replica.ledger.live_attempts(self.job));
        live.sort_unstable_by_key(|live| (live.task, live.number));
        let running: HashMap<_, _> =
            live.chunk_by(|a, b| a.task == b.task).map(|it| (place_of(&it[0]), it)).collect();
        for number in self.groups.start.max(start.group)..self.groups.end {
            let mut positions = match self.index {
                Some(index) => self
                    .job
                    .group_spec(number)
                    .position_of(index)
                    .map_or(0..0, |position| position..position + 1),
                None => 0..u32::MAX,
            };
            if number == start.group {
                positions.start = positions.start.max(start.position);
            }
            let mut bucket = Bucket { group: GroupId { job: self.job.id, number }, loaded: None };
            let runs = self.job.groups[number as usize].runs(positions);
            let is_dispatched = self.job.dispatches(number);
            let has_run =
                |state: &TaskState| state.attempts > 0 || (is_dispatched && state.phase == Phase::Granted);
            for (run, state) in runs.filter(|(_, state)| wanted(state.phase, has_run(state))) {
                for position in run {
                    let place = Place { group: number, position };
                    let finished =
                        if has_run(&state) { bucket.attempts(self.replica, position)? } else { &[] };
                    let task = Task {
                        place,
                        phase: state.phase,
                        finished,
                        running: running.get(&place).copied().unwrap_or_default(),
                    };
                    if let ControlFlow::Break(value) = visit(task)? {
                        return Ok(Some(value));
                    }
                }
            }
        }
        Ok(None)
    }
}

/// The finished attempts of the stretch of a group that a walk is in.
struct Bucket {
    group: GroupId,
    loaded: Option<(u32, Vec<Attempt>)>,
}

impl Bucket {
    fn attempts(&mut self, replica: &Replica, position: u32) -> Result<&[Attempt], Problem> {
        let number = position / TASKS_PER_BUCKET;
        let attempts = match self.loaded.take().filter(|(loaded, _)| *loaded == number) {
            Some((_, attempts)) => attempts,
            None => replica.history.attempts(self.group, position).map_err(internal)?,
        };
        let (_, attempts) = self.loaded.insert((number, attempts));
        let rest = &attempts[attempts.partition_point(|attempt| attempt.position < position)..];
        Ok(&rest[..rest.partition_point(|attempt| attempt.position == position)])
    }
}

/// Why those of a service's tasks wait whose process has ended and is about to be restarted.
fn pauses(job: &Job) -> HashMap<Place, String> {
    let mut reasons = HashMap::new();
    for (_, process) in job.processes().filter(|(_, process)| process.is_resting()) {
        let kind = if process.is_crash_looping() { "crash loop: " } else { "" };
        let reason = format!("{kind}restart {} in a row is due at {}", process.crashes, process.start);
        let places =
            process.members.iter().map(|it| Place { group: it.task.group, position: it.task.position });
        reasons.extend(places.map(|place| (place, reason.clone())));
    }
    reasons
}

/// The place after the task written `GROUP/INDEX`.
fn place_after(job: &Job, task: &str) -> Result<Place, Problem> {
    let malformed = || invalid("after must be a task of the job, written GROUP/INDEX");
    let (name, index) = task.split_once('/').ok_or_else(malformed)?;
    let group = group_named(job, name)?;
    // A service still lists the tasks that it has been scaled down from.
    let position_of = |index| {
        if job.service.is_some() && index < u32::MAX {
            Some(index)
        } else {
            job.group_spec(group).position_of(index)
        }
    };
    let position = index.parse().ok().and_then(position_of);
    Ok(Place { group, position: position.ok_or_else(malformed)? }.next())
}

/// List a job's tasks
#[utoipa::path(
    get, path = "/v1/jobs/{id}/tasks", tag = "jobs", params(("id" = JobId, Path), TasksQuery),
    responses((status = OK, description = "One page", body = Vec<TaskView>))
)]
pub(super) async fn tasks(
    context: Shared,
    caller: Member,
    Path(id): Path<JobId>,
    Query(query): Query<TasksQuery>,
) -> Answer<Json<Vec<TaskView>>> {
    let length = page_length(query.limit)?;
    let replica = context.replica.read();
    let job = replica.job(id)?;
    let start = query.after.map_or(Ok(Place::default()), |task| place_after(&job, &task))?;
    let is_wanted = |state| query.state.is_none_or(|only| only == state);
    let may_be_wanted =
        |phase, _| is_wanted(resting_state(phase)) || (phase == Phase::Granted && is_wanted(State::Running));

    let mut viewer = AttemptViewer::new(&replica, &job, caller);
    let pauses = pauses(&job);
    let mut page = Vec::new();
    Selection::new(&replica, &job, query.group.as_deref(), query.task)?.walk(
        start,
        may_be_wanted,
        |task| {
            if is_wanted(task.state()) {
                let (attempts, comparisons) = viewer.all_of(&job, &task)?;
                page.push(TaskView {
                    group: job.group_name(task.place.group).into(),
                    index: job.group_spec(task.place.group).index_at(task.place.position),
                    state: task.state(),
                    reason: if let Phase::Cancelled(cause) = task.phase {
                        Some(job.explain(cause))
                    } else {
                        pauses.get(&task.place).cloned()
                    },
                    attempts,
                    comparisons,
                });
            }
            Ok(if page.len() < length { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        },
    )?;
    Ok(Json(page))
}
