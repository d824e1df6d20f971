//! The states of a job's tasks in buckets. The cost is by runs of equal tasks, not by tasks, and
//! the ledger is let go of between stretches of them.

use std::ops::Range;

use muster_ledger::{Job, Ledger, Phase, TaskId};
use muster_model::{
    JobId,
    api::{State, TaskBucket, TaskCounts, TaskMapQuery, TaskName},
};

use super::{
    Answer, Shared,
    caller::Member,
    extract::{Json, Path, Query, page_length},
    tasks::resting_state,
};

const DEFAULT_BUCKETS: usize = 1_000;
/// Runs of equal tasks that are counted under one hold of the ledger's lock.
const RUNS_AT_ONCE: usize = 1 << 14;

/// A job's tasks are numbered from 0 through all its groups. This has the number of each group's first
/// task, and then how many tasks there are.
struct Numbering(Vec<u64>);

/// A map in the making.
struct Survey {
    numbering: Numbering,
    /// The tasks that it covers.
    tasks: Range<u64>,
    /// How many of them a bucket has.
    size: u64,
    /// The first that is yet to be counted.
    next: u64,
    /// Tasks that run are counted as pending until the end.
    buckets: Vec<TaskBucket>,
    /// Those that ran at the start, once for each attempt and in no order.
    running: Vec<u64>,
}

impl Numbering {
    fn of(job: &Job) -> Self {
        let mut starts = vec![0];
        job.groups.iter().for_each(|group| starts.push(starts[starts.len() - 1] + group.counts().total()));
        Self(starts)
    }

    fn total(&self) -> u64 {
        self.0[self.0.len() - 1]
    }

    fn number(&self, task: TaskId) -> u64 {
        self.0[task.group as usize] + u64::from(task.position)
    }

    fn task(&self, number: u64) -> TaskId {
        let group = self.0.partition_point(|&start| start <= number) - 1;
        TaskId { group: group as u32, position: (number - self.0[group]) as u32 }
    }

    fn name(&self, job: &Job, number: u64) -> TaskName {
        let TaskId { group, position } = self.task(number);
        TaskName { group: job.group_name(group).into(), index: job.group_spec(group).index_at(position) }
    }
}

impl Survey {
    fn begin(ledger: &Ledger, job: &Job, query: &TaskMapQuery, most_buckets: u64) -> Self {
        let numbering = Numbering::of(job);
        let end = query.offset.saturating_add(query.count.unwrap_or(u64::MAX)).min(numbering.total());
        let tasks = query.offset..end;
        let size = end.saturating_sub(tasks.start).div_ceil(most_buckets).max(1);
        let buckets = Vec::from_iter(tasks.clone().step_by(size as usize).map(|start| TaskBucket {
            first: numbering.name(job, start),
            last: numbering.name(job, end.min(start + size) - 1),
            tasks: TaskCounts::default(),
        }));

        // A replica that was not needed may run on after its task has finished.
        let is_spare = |task: &TaskId| {
            let own = || job.groups[task.group as usize].runs(task.position..task.position + 1);
            job.dispatches(task.group) && own().all(|(_, state)| resting_state(state.phase) != State::Pending)
        };
        let running = ledger.live_attempts(job).map(|live| live.task).filter(|task| !is_spare(task));
        let running =
            running.map(|task| numbering.number(task)).filter(|task| tasks.contains(task)).collect();
        Self { numbering, next: tasks.start, tasks, size, buckets, running }
    }

    fn is_complete(&self) -> bool {
        self.next >= self.tasks.end
    }

    fn bucket_of(&self, task: u64) -> usize {
        ((task - self.tasks.start) / self.size) as usize
    }

    /// Counts the next stretch of runs.
    fn advance(&mut self, job: &Job) {
        let mut allowance = RUNS_AT_ONCE;
        while !self.is_complete() {
            // As far as the bucket and the group both reach.
            let (bucket, TaskId { group, position }) =
                (self.bucket_of(self.next), self.numbering.task(self.next));
            let end_of_bucket = self.tasks.start + (bucket as u64 + 1) * self.size;
            let end = end_of_bucket.min(self.tasks.end).min(self.numbering.0[group as usize + 1]);
            for (run, state) in job.groups[group as usize].runs(position..position + (end - self.next) as u32)
            {
                if allowance == 0 {
                    return;
                }
                allowance -= 1;
                *count_of(&mut self.buckets[bucket].tasks, state.phase) += run.len() as u64;
                self.next += run.len() as u64;
            }
            self.next = end;
        }
    }

    fn finish(mut self) -> Vec<TaskBucket> {
        self.running.sort_unstable();
        self.running.dedup();
        for &task in &self.running {
            let bucket = self.bucket_of(task);
            let counts = &mut self.buckets[bucket].tasks;
            // It may have finished between two stretches.
            if counts.pending > 0 {
                counts.pending -= 1;
                counts.running += 1;
            }
        }
        self.buckets
    }
}

fn count_of(counts: &mut TaskCounts, phase: Phase) -> &mut u64 {
    match resting_state(phase) {
        State::Pending | State::Running => &mut counts.pending,
        State::Succeeded => &mut counts.succeeded,
        State::Failed => &mut counts.failed,
        State::Cancelled => &mut counts.cancelled,
    }
}

/// Map the states of a job's tasks
#[utoipa::path(
    get, path = "/v1/jobs/{id}/map", tag = "jobs", params(("id" = JobId, Path), TaskMapQuery),
    responses((status = OK, description = "The buckets, in the order of the tasks", body = Vec<TaskBucket>))
)]
pub(super) async fn task_map(
    context: Shared,
    _: Member,
    Path(id): Path<JobId>,
    Query(query): Query<TaskMapQuery>,
) -> Answer<Json<Vec<TaskBucket>>> {
    let most = page_length(query.limit.or(Some(DEFAULT_BUCKETS)))? as u64;
    let mut survey = {
        let replica = context.replica.read();
        let job = replica.job(id)?;
        let mut survey = Survey::begin(&replica.ledger, &job, &query, most);
        survey.advance(&job);
        survey
    };
    while !survey.is_complete() {
        tokio::task::yield_now().await;
        let replica = context.replica.read();
        survey.advance(&*replica.job(id)?);
    }
    Ok(Json(survey.finish()))
}
