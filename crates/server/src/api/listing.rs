//! Listing jobs. A listing goes through them a stretch at a time and lets go of the ledger in between,
//! so a filter that matches little holds up nobody.

use std::{collections::BTreeSet, ops::Bound};

use muster_ledger::Ledger;
use muster_model::{
    JobId, QueueId, UserId,
    api::{JobSummary, JobsQuery, Problem, State},
};

use super::{
    Answer, Shared,
    caller::Member,
    extract::{Json, Query, invalid, page_length},
    search::{self, STRETCH},
};
use crate::replica::Replica;

/// What the ledger knows of any job, finished or not.
struct Candidate {
    id: JobId,
    owner: UserId,
    queue: QueueId,
    state: State,
}

/// A query with its names looked up.
struct Filter {
    query: JobsQuery,
    owner: Option<UserId>,
    queue: Option<QueueId>,
    on_node: Option<BTreeSet<JobId>>,
    /// In lower case.
    words: Vec<String>,
}

impl Filter {
    fn new(query: JobsQuery, ledger: &Ledger) -> Result<Self, Problem> {
        let jobs_on = |node| {
            let lanes = ledger.node(node).into_iter().flat_map(|node| node.lanes.values());
            lanes.flat_map(|lane| lane.running()).map(|running| running.group().job).collect()
        };
        Ok(Self {
            owner: query.owner.as_ref().map(|name| ledger.access().user_named(name)).transpose()?,
            queue: query
                .queue
                .as_ref()
                .map(|name| ledger.queue_ever_named(name))
                .transpose()
                .map_err(invalid)?,
            on_node: query.node.as_ref().map(|name| ledger.node_named(name).map(jobs_on)).transpose()?,
            words: search::words(query.search.as_deref())?,
            query,
        })
    }

    /// The next jobs past `last` that might match, in the order of the listing.
    fn stretch(&self, ledger: &Ledger, last: Option<JobId>) -> Vec<Candidate> {
        let (past, open) = (last.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        let ids = if self.query.newest_first { (open, past) } else { (past, open) };
        let live = match (&self.on_node, self.query.state) {
            (Some(jobs), _) => self.front(jobs.range(ids).filter_map(|&id| Some(&**ledger.job(id)?))),
            (None, Some(State::Running)) => self.front(ledger.running_jobs(ids)),
            (None, Some(State::Pending) | None) => self.front(ledger.jobs(ids)),
            (None, Some(_)) => Vec::new(),
        };
        let live = live.iter().map(|it| Candidate {
            id: it.id,
            owner: it.owner,
            queue: it.queue,
            state: it.state(),
        });
        let mut stretch = Vec::from_iter(live);
        if self.on_node.is_none() && self.query.state.map_or(self.query.all, State::is_final) {
            let finished = self.front(ledger.finished_jobs(ids)).into_iter();
            stretch.extend(finished.map(|(id, it)| Candidate {
                id,
                owner: it.owner,
                queue: it.queue,
                state: it.state,
            }));
            stretch.sort_by_key(|job| if self.query.newest_first { !job.id.0 } else { job.id.0 });
            stretch.truncate(STRETCH);
        }
        stretch
    }

    fn front<T>(&self, jobs: impl DoubleEndedIterator<Item = T>) -> Vec<T> {
        if self.query.newest_first {
            jobs.rev().take(STRETCH).collect()
        } else {
            jobs.take(STRETCH).collect()
        }
    }

    /// The job's summary if it matches. That is read, maybe from history, only once all else agrees.
    fn admit(&self, replica: &Replica, job: &Candidate) -> Result<Option<JobSummary>, Problem> {
        let may_match = self.owner.is_none_or(|owner| owner == job.owner)
            && self.queue.is_none_or(|queue| queue == job.queue)
            && self.query.state.is_none_or(|state| state == job.state);
        Ok(may_match.then(|| replica.summary(job.id)).transpose()?.filter(|job| self.matches(job)))
    }

    fn matches(&self, job: &JobSummary) -> bool {
        let JobsQuery { name, since, until, .. } = &self.query;
        let is_found = |word: &String| {
            word.parse() == Ok(job.id.0) || search::is_in(word, [&*job.name, &job.owner, &job.queue])
        };
        name.as_ref().is_none_or(|name| *name == job.name)
            && since.zip(job.finished).is_none_or(|(since, finished)| finished >= since)
            && until.is_none_or(|until| job.submitted <= until)
            && self.words.iter().all(is_found)
    }
}

/// List jobs
#[utoipa::path(
    get, path = "/v1/jobs", tag = "jobs", operation_id = "jobs", params(JobsQuery),
    responses((status = OK, description = "One page", body = Vec<JobSummary>))
)]
pub(super) async fn list(
    context: Shared,
    _: Member,
    Query(query): Query<JobsQuery>,
) -> Answer<Json<Vec<JobSummary>>> {
    let (length, mut last) = (page_length(query.limit)?, query.after);
    let filter = Filter::new(query, &context.replica.ledger())?;
    let mut page = Vec::new();
    loop {
        {
            let replica = context.replica.read();
            let stretch = filter.stretch(&replica.ledger, last);
            for job in &stretch {
                page.extend(filter.admit(&replica, job)?);
                if page.len() == length {
                    return Ok(Json(page));
                }
            }
            if stretch.len() < STRETCH {
                return Ok(Json(page));
            }
            last = stretch.last().map(|job| job.id);
        }
        tokio::task::yield_now().await;
    }
}
