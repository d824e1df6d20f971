//! `muster jobs`.

use clap::Args;
use muster_client::{Client, Error};
use muster_model::{
    api::{JobSummary, JobsQuery, State},
    limits,
};

use super::{Target, jobs::state, limit::Limit};
use crate::{
    exit::{DONE, Outcome},
    show::{self, Format},
};

#[derive(Args)]
pub struct JobsArgs {
    /// Include finished jobs
    #[arg(short, long)]
    all: bool,
    /// Only jobs in this state, finished or not
    #[arg(long, value_parser = state())]
    state: Option<State>,
    /// Only this user's jobs
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Only this queue's jobs
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    #[command(flatten)]
    limit: Limit,
    #[command(flatten)]
    format: Format,
}

impl JobsArgs {
    pub async fn run(self, target: &Target) -> Outcome {
        let Self { all, state, user, queue, limit, format } = self;
        let client = target.client()?;
        let mut query = JobsQuery { all, state, owner: user, queue, ..JobsQuery::default() };
        let sees_finished = all || state.is_some();
        let if_empty =
            if sees_finished { "no jobs" } else { "no unfinished jobs; --all lists finished ones too" };
        let Some(rows) = limit.rows(format) else {
            let fetch = async |last: Option<JobSummary>| {
                query.after = last.map(|job| job.id);
                client.jobs(&query).await
            };
            format.list_pages(fetch, if_empty).await?;
            return DONE;
        };
        let (jobs, has_older) = newest(&client, query.clone(), rows).await?;
        format.list(&jobs, if_empty)?;
        if has_older {
            let total = total(&client, &query).await?;
            // Jobs may have finished since they were listed.
            let older = total.map(|total| total.saturating_sub(rows as u64)).filter(|&older| older > 0);
            let older = older.map_or("older jobs".into(), |older| show::plural(older, "older job"));
            show::note(format_args!(
                "{older} left out: --limit all lists every job, and --state, --user or --queue picks some"
            ));
        }
        DONE
    }
}

/// The last `rows` jobs in order of id, and whether any come before them.
async fn newest(
    client: &Client,
    mut query: JobsQuery,
    rows: usize,
) -> Result<(Vec<JobSummary>, bool), Error> {
    let mut jobs: Vec<JobSummary> = Vec::new();
    query.newest_first = true;
    while jobs.len() <= rows {
        let length = (rows - jobs.len()).saturating_add(1).min(limits::PAGE_ROWS);
        (query.after, query.limit) = (jobs.last().map(|job| job.id), Some(length));
        let page = client.jobs(&query).await?;
        let is_last = page.len() < length;
        jobs.extend(page);
        if is_last {
            break;
        }
    }
    let has_older = jobs.len() > rows;
    Ok((jobs.into_iter().take(rows).rev().collect(), has_older))
}

/// How many jobs match, if the queues' totals tell. Any other count would take a walk of them all.
async fn total(client: &Client, query: &JobsQuery) -> Result<Option<u64>, Error> {
    if query.owner.is_some() || query.state.map_or(query.all, State::is_final) {
        return Ok(None);
    }
    let queues = client.queues().await?.into_iter();
    let queues = queues.filter(|queue| query.queue.as_ref().is_none_or(|only| *only == queue.name));
    let counts = queues.flat_map(|it| [(State::Pending, it.jobs.pending), (State::Running, it.jobs.running)]);
    let counts = counts.filter(|&(state, _)| query.state.is_none_or(|only| only == state));
    Ok(Some(counts.map(|(_, count)| count).sum()))
}
