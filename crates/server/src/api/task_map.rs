//! The states of a job's tasks in buckets. The cost is by runs of equal tasks, not by tasks.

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

/// A job's tasks, numbered from 0 through all its groups.
struct Numbering<'a> {
    job: &'a Job,
    /// The number of each group's first task, and then how many tasks there are.
    starts: Vec<u64>,
}

impl<'a> Numbering<'a> {
    fn of(job: &'a Job) -> Self {
        let mut starts = vec![0];
        job.groups.iter().for_each(|group| starts.push(starts[starts.len() - 1] + group.counts().total()));
        Self { job, starts }
    }

    fn total(&self) -> u64 {
        self.starts[self.job.groups.len()]
    }

    fn group_of(&self, task: u64) -> usize {
        self.starts.partition_point(|&start| start <= task) - 1
    }

    fn name(&self, task: u64) -> TaskName {
        let group = self.group_of(task);
        let index = self.job.group_spec(group as u32).index_at((task - self.starts[group]) as u32);
        TaskName { group: self.job.group_name(group as u32).into(), index }
    }

    /// The states of some tasks, with those that run counted as pending.
    fn resting_counts(&self, tasks: &Range<u64>) -> TaskCounts {
        let mut counts = TaskCounts::default();
        for group in self.group_of(tasks.start)..=self.group_of(tasks.end - 1) {
            let position = |task: u64| task.saturating_sub(self.starts[group]) as u32;
            for (run, state) in self.job.groups[group].runs(position(tasks.start)..position(tasks.end)) {
                *count_of(&mut counts, state.phase) += run.len() as u64;
            }
        }
        counts
    }

    /// The tasks that run, in order.
    fn running(&self, ledger: &Ledger) -> Vec<u64> {
        // A replica that was not needed may run on after its task has finished.
        let is_open = |task: &TaskId| {
            let mut own = self.job.groups[task.group as usize].runs(task.position..task.position + 1);
            own.any(|(_, state)| resting_state(state.phase) == State::Pending)
        };
        let tasks = ledger.live_attempts(self.job).map(|live| live.task).filter(is_open);
        let mut numbers =
            Vec::from_iter(tasks.map(|task| self.starts[task.group as usize] + u64::from(task.position)));
        numbers.sort_unstable();
        numbers.dedup();
        numbers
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
    let replica = context.replica.read();
    let job = replica.job(id)?;
    let numbering = Numbering::of(&job);
    let end = query.offset.saturating_add(query.count.unwrap_or(u64::MAX)).min(numbering.total());
    let size = end.saturating_sub(query.offset).div_ceil(most).max(1);

    let running = numbering.running(&replica.ledger);
    let running_before = |task| running.partition_point(|&other| other < task) as u64;
    let bucket = |start: u64| {
        let range = start..end.min(start + size);
        let mut tasks = numbering.resting_counts(&range);
        tasks.running = running_before(range.end) - running_before(start);
        tasks.pending -= tasks.running;
        TaskBucket { first: numbering.name(start), last: numbering.name(range.end - 1), tasks }
    };
    Ok(Json((query.offset..end).step_by(size as usize).map(bucket).collect()))
}
