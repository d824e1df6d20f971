//! Choosing runs by the options that `squeue`, `sacct` and `scancel` share.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use muster_client::{Client, Error};
use muster_model::{
    JobId, Span, TaskArray, Timestamp,
    api::{ProblemCode, Run, RunsQuery},
};
use nix::unistd::{Uid, User};

use super::{JobState, job};
use crate::{
    allocation::{note, only_this_cluster},
    options::Given,
    terminal,
    values::{JobRef, hostlist, moment},
};

/// How long `squeue` and `scontrol` know a finished job. Workflow engines must poll within it.
pub const MIN_JOB_AGE: Span = Span::seconds(300);
/// As many ids as surely fit the head of a request.
const JOBS_PER_REQUEST: usize = 2_000;

/// The start of the time in which finished jobs are still known.
pub fn recently() -> Timestamp {
    Timestamp(moment::now().0.saturating_sub(MIN_JOB_AGE.0))
}

/// Which runs are meant. An empty list rules nothing out.
#[derive(Default)]
pub struct Selection {
    /// For each job, the sets of tasks that were named, where `None` is all of them.
    pub jobs: BTreeMap<JobId, Vec<Option<TaskArray>>>,
    pub mine: bool,
    pub users: Vec<String>,
    pub states: Vec<JobState>,
    pub nodes: BTreeSet<String>,
    /// Also what finished at this time or later.
    pub since: Option<Timestamp>,
    /// Whether the runs are to come with their terms.
    pub terms: bool,
    names: Vec<String>,
    partitions: Vec<String>,
    accounts: Vec<String>,
    reservations: Vec<String>,
}

/// A user's name, also from the number of their Unix account.
fn user_name(word: String) -> String {
    let account = word.parse().ok().and_then(|uid| User::from_uid(Uid::from_raw(uid)).ok()?);
    account.map_or(word, |account| account.name)
}

fn only(list: &[String]) -> Option<String> {
    list.first().filter(|_| list.len() == 1).cloned()
}

impl Selection {
    /// The runs of these jobs.
    pub fn of_jobs(jobs: impl IntoIterator<Item = JobRef>) -> Self {
        let mut selection = Self::default();
        jobs.into_iter().for_each(|it| selection.jobs.entry(it.job).or_default().push(it.tasks));
        selection
    }

    /// Those of them that the options select.
    pub fn new(given: &Given, jobs: impl IntoIterator<Item = JobRef>) -> Result<Self> {
        only_this_cluster(given)?;
        let states: Vec<_> =
            given.list("states").iter().map(|word| JobState::named(word)).collect::<Result<_>>()?;
        let (accounts, reservations) = (given.list("account"), given.list("reservation"));
        Ok(Self {
            mine: given.has("me"),
            users: given.list("user").into_iter().map(user_name).collect(),
            states: states.concat(),
            nodes: given.value("nodelist", hostlist::expand)?.into_iter().flatten().collect(),
            terms: !accounts.is_empty() || !reservations.is_empty(),
            names: given.list("name"),
            partitions: given.list("partition"),
            accounts,
            reservations,
            ..Self::of_jobs(jobs)
        })
    }

    /// The selected runs, by job.
    pub async fn fetch(&self, client: &Client) -> Result<Vec<Run>> {
        let mut runs = self.fetch_roughly(client).await?;
        self.narrow(&mut runs);
        Ok(runs)
    }

    /// Those, and whatever else of their jobs the server cannot rule out.
    pub async fn fetch_roughly(&self, client: &Client) -> Result<Vec<Run>> {
        let Self { mine, since, terms, .. } = *self;
        let (owner, name) = (only(&self.users), only(&self.names));
        let query = RunsQuery { mine, owner, name, since, terms, ..RunsQuery::default() };
        match self.ask(&query, client).await {
            Err(Error::Refused(problem)) if problem.code == ProblemCode::NotFound => match query.owner {
                // `-u $USER` means the caller, whose name on the cluster may be another.
                Some(name) if name == terminal::account() => {
                    Ok(self.ask(&RunsQuery { owner: None, mine: true, ..query }, client).await?)
                }
                Some(name) => bail!("Invalid user: {name}"),
                None => Err(problem.into()),
            },
            runs => Ok(runs?),
        }
    }

    async fn ask(&self, query: &RunsQuery, client: &Client) -> Result<Vec<Run>, Error> {
        if self.jobs.is_empty() {
            return client.runs(query.clone()).await;
        }
        let mut runs = Vec::new();
        for ids in Vec::from_iter(self.jobs.keys().map(JobId::to_string)).chunks(JOBS_PER_REQUEST) {
            runs.extend(client.runs(RunsQuery { jobs: Some(ids.join(",")), ..query.clone() }).await?);
        }
        Ok(runs)
    }

    /// Keeps what is selected of `runs`.
    pub fn narrow(&self, runs: &mut Vec<Run>) {
        let allows = |list: &[String], value: Option<&str>| {
            list.is_empty() || list.iter().any(|it| Some(&**it) == value)
        };
        runs.retain_mut(|run| {
            let reservation = run.terms.as_ref().and_then(|it| Some(it.reservation.as_ref()?.to_string()));
            (self.users.len() == 1 || allows(&self.users, Some(&run.owner)))
                && allows(&self.names, Some(&run.name))
                && allows(&self.partitions, Some(&run.queue))
                && allows(&self.accounts, job::noted(run, note::ACCOUNT))
                && allows(&self.reservations, reservation.as_deref())
                && (self.states.is_empty() || self.states.contains(&JobState::of(run)))
                && (self.nodes.is_empty() || job::nodes(run).iter().any(|node| self.nodes.contains(node)))
                && self.keep_named_tasks(run)
        });
    }

    /// Cuts a run down to the tasks that were named, and returns whether any is left.
    fn keep_named_tasks(&self, run: &mut Run) -> bool {
        let Some(named) = self.jobs.get(&run.job).filter(|named| !named.contains(&None)) else { return true };
        let Some(own) = &run.tasks else { return false };
        let mut positions = BTreeSet::new();
        for tasks in named.iter().flatten() {
            let fewer = if tasks.count() < own.count() { tasks } else { own };
            let indices = (0..fewer.count()).map(|position| fewer.index_at(position));
            positions
                .extend(indices.filter_map(|index| tasks.position_of(index).and(own.position_of(index))));
        }
        let positions = Vec::from_iter(positions.into_iter().map(|position| position..position + 1));
        run.tasks = Some(TaskArray::part_of(Some(own), &positions));
        !positions.is_empty()
    }
}
