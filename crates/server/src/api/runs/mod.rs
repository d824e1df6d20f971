//! The listing of runs across jobs: which jobs a page takes in, and where it ends.

mod view;

use std::{collections::BTreeSet, iter};

use muster_ledger::{Ledger, Tombstone};
use muster_model::{
    JobId, UserId,
    api::{Problem, RunsPage, RunsQuery},
    limits,
};

use self::view::Viewer;
use super::{
    Answer, Shared,
    caller::Member,
    extract::{Json, Query, invalid},
    tasks::Place,
};
use crate::replica::Replica;

/// What a page may cost under the replica's lock, where looking at one job costs 1,
const EFFORT: usize = limits::PAGE_ROWS * RUN_COST;
/// showing one run,
const RUN_COST: usize = 20;
/// and reading one job from history.
const READ_COST: usize = 100;

/// A job as the ledger knows it, with its tombstone if it has finished.
type Candidate<'a> = (JobId, UserId, Option<&'a Tombstone>);

/// List runs
///
/// A run is a task with its latest attempt, the tasks of a group that have none, or a whole gang or service.
#[utoipa::path(
    get, path = "/v1/runs", tag = "jobs", params(RunsQuery),
    responses((status = OK, description = "One page", body = RunsPage))
)]
pub(super) async fn runs(
    context: Shared,
    caller: Member,
    Query(query): Query<RunsQuery>,
) -> Answer<Json<RunsPage>> {
    let page = page(&context.replica.read(), caller, &query)?;
    Ok(Json(page))
}

fn page(replica: &Replica, caller: Member, query: &RunsQuery) -> Result<RunsPage, Problem> {
    let ledger = &replica.ledger;
    let (first, start) = query.cursor.as_deref().map_or(Ok(Default::default()), read_cursor)?;
    let owner = query.owner.as_ref().map(|name| ledger.access().user_named(name)).transpose()?;
    let is_wanted = |(_, its_owner, tombstone): Candidate| {
        owner.is_none_or(|owner| owner == its_owner)
            && (!query.mine || caller.id == its_owner)
            && tombstone.is_none_or(|it| query.since.is_some_and(|since| since <= it.finished))
    };
    let mut viewer = Viewer { replica, caller, query, runs: Vec::new() };
    let mut effort = 0;
    for candidate in candidates(ledger, query, first)? {
        let (id, _, tombstone) = candidate;
        let start = if id == first { start } else { Place::default() };
        if effort + viewer.runs.len() * RUN_COST >= EFFORT {
            return Ok(viewer.ending_at(id, start));
        }
        effort += 1;
        if !is_wanted(candidate) {
            continue;
        }
        let stopped = match ledger.job(id) {
            Some(job) => viewer.add(job, start)?,
            // A summary is far smaller than its job.
            None if query.name.is_some() && Some(replica.summary(id)?.name) != query.name => None,
            None => viewer.add(&*replica.job(id)?, start)?,
        };
        effort += tombstone.map_or(0, |_| READ_COST);
        if let Some(place) = stopped {
            return Ok(viewer.ending_at(id, place));
        }
    }
    Ok(RunsPage { runs: viewer.runs, next: None })
}

/// The jobs from `first` on that the query could mean, in order.
fn candidates<'a>(
    ledger: &'a Ledger,
    query: &RunsQuery,
    first: JobId,
) -> Result<Box<dyn Iterator<Item = Candidate<'a>> + 'a>, Problem> {
    let takes_finished = query.since.is_some();
    let between = move |first, last| {
        let mut live = ledger.jobs(first..=last).map(|job| (job.id, job.owner, None)).peekable();
        let finished = ledger.finished_jobs(first..=last).take_while(move |_| takes_finished);
        let mut finished = finished.map(|(id, tombstone)| (id, tombstone.owner, Some(tombstone))).peekable();
        iter::from_fn(move || {
            let next_live = live.peek().map_or(JobId(u64::MAX), |job| job.0);
            finished.next_if(|job| job.0 < next_live).or_else(|| live.next())
        })
    };
    let Some(list) = &query.jobs else { return Ok(Box::new(between(first, JobId(u64::MAX)))) };
    let ids: Result<BTreeSet<JobId>, _> = list.split(',').map(str::parse).collect();
    let ids = ids.map_err(|_| invalid("jobs must be ids with commas between them"))?;
    Ok(Box::new(ids.into_iter().filter(move |&id| id >= first).flat_map(move |id| between(id, id))))
}

impl Viewer<'_> {
    fn ending_at(self, job: JobId, Place { group, position }: Place) -> RunsPage {
        RunsPage { runs: self.runs, next: Some(format!("{job}/{group}/{position}")) }
    }
}

fn read_cursor(text: &str) -> Result<(JobId, Place), Problem> {
    let read = || {
        let (job, place) = text.split_once('/')?;
        let (group, position) = place.split_once('/')?;
        Some((job.parse().ok()?, Place { group: group.parse().ok()?, position: position.parse().ok()? }))
    };
    read().ok_or_else(|| invalid("cursor must be the `next` of an earlier page"))
}
