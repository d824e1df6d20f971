//! Steering jobs that have not finished: `hold`, `release` and `change`.

use std::str::FromStr;

use clap::{ArgGroup, Args};
use muster_client::Client;
use muster_model::{
    Amount, Cpus, JobId, ParseError, Size, Span,
    api::{JobChange, JobDetail, JobSummary},
};

use super::{Target, jobs::ManyJobs};
use crate::{
    exit::{BadInput, DONE, Outcome},
    job,
    show::{self, Format},
};

#[derive(Args)]
#[command(group = ArgGroup::new("which").required(true))]
pub struct ReleaseArgs {
    /// The jobs
    #[arg(value_name = "ID", group = "which")]
    ids: Vec<JobId>,
    /// Every job that has been held since the cluster was restored
    #[arg(long, group = "which", conflicts_with = "json")]
    all: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
#[command(group = ArgGroup::new("change").required(true).multiple(true))]
pub struct ChangeArgs {
    /// The job
    id: JobId,
    /// What listings call it
    #[arg(long, group = "change")]
    name: Option<String>,
    /// The priority of its tasks that have yet to start
    #[arg(long, value_name = "N", group = "change", allow_negative_numbers = true)]
    priority: Option<i32>,
    /// Its queue, while none of its tasks runs
    #[arg(long, value_name = "NAME", group = "change")]
    queue: Option<String>,
    /// The group that the flags below change [default: every group]
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// The time limit, also of tasks that run; +1h adds to the present one
    #[arg(long, value_name = "[+]DURATION", group = "change")]
    time: Option<TimeLimit>,
    /// How many of its tasks may run at once; 0 lifts the cap
    #[arg(long, value_name = "N", group = "change")]
    max_running: Option<u32>,
    /// Cpus for each task, while none of the group's runs
    #[arg(long, value_name = "N", group = "change", allow_negative_numbers = true)]
    cpus: Option<Cpus>,
    /// Memory for each task, while none of the group's runs
    #[arg(long, value_name = "SIZE", group = "change")]
    memory: Option<Size>,
    /// A named resource for each task, while none of the group's runs; 0 takes it away
    #[arg(long = "resource", value_name = "NAME=AMOUNT", group = "change")]
    #[arg(value_delimiter = ',', value_parser = job::resource)]
    resources: Vec<(String, Amount)>,
    #[command(flatten)]
    format: Format,
}

#[derive(Clone, Copy)]
enum TimeLimit {
    Of(Span),
    LongerBy(Span),
}

impl FromStr for TimeLimit {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text.trim().strip_prefix('+') {
            Some(more) => more.parse().map(Self::LongerBy),
            None => text.parse().map(Self::Of),
        }
    }
}

pub async fn hold(target: &Target, jobs: ManyJobs) -> Outcome {
    let describe = |job: &JobSummary| match job.tasks.running {
        0 => format!("job {} is held\n", job.id),
        running => format!("job {} is held, with {} still running\n", job.id, show::plural(running, "task")),
    };
    jobs.each(target, Client::hold, describe).await
}

impl ReleaseArgs {
    pub async fn run(self, target: &Target) -> Outcome {
        if self.all {
            target.client()?.release_restored().await?;
            show::note("the jobs that the restore held are released");
            return DONE;
        }
        let describe = |job: &JobSummary| match job.state.is_final() {
            true => format!("job {} has already finished\n", job.id),
            false => format!("job {} is released\n", job.id),
        };
        ManyJobs { ids: self.ids, format: self.format }.each(target, Client::release, describe).await
    }
}

impl ChangeArgs {
    pub async fn run(self, target: &Target) -> Outcome {
        let Self { id, name, priority, queue, group, time, cpus, memory, resources, max_running, format } =
            self;
        let resources = job::table_of("--resource", resources)?;
        let client = target.client()?;
        let time = match time {
            None => None,
            Some(TimeLimit::Of(time)) => Some(time),
            // Added here, so that a request that has to be sent again adds once.
            Some(TimeLimit::LongerBy(more)) => {
                Some(Span(present_limit(&client.job(id).await?, group.as_deref())?.0 + more.0))
            }
        };
        let change = JobChange { name, priority, queue, group, time, cpus, memory, resources, max_running };
        let job = client.change_job(id, &change).await?;
        let limit = time.map(|time| format!("; the time limit is now {time}")).unwrap_or_default();
        format.confirm(&job, format_args!("job {id} is changed{limit}"))?;
        if change.queue.is_some() || cpus.is_some() || memory.is_some() || !change.resources.is_empty() {
            let detail = client.job(id).await?;
            show::job::unfit(&detail).take(1).for_each(|why| show::note(format_args!("warning: {why}")));
        }
        DONE
    }
}

/// The time limit of the group named, or else the one that all of the job's groups have.
fn present_limit(job: &JobDetail, only: Option<&str>) -> anyhow::Result<Span> {
    let id = job.summary.id;
    let chosen = job.groups.iter().filter(|group| only.is_none_or(|only| only == group.name));
    let mut limits = chosen.map(|group| group.time);
    let fault = match limits.next() {
        None => anyhow::bail!("job {id} has no group {:?}", only.unwrap_or_default()),
        Some(first) if limits.any(|other| other != first) => {
            format!("the groups of job {id} have different time limits; name one with --group")
        }
        Some(None) => format!("job {id} has no time limit to add to; leave out the `+` to give it one"),
        Some(Some(limit)) => return Ok(limit),
    };
    Err(BadInput(fault).into())
}
