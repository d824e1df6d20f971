//! Looking at jobs, and stopping and restarting them: `job`, `why`, `tasks`, `cancel` and `retry`.

use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};
use futures_util::StreamExt;
use muster_client::{Client, Error, own_job, several};
use muster_model::{
    JobId,
    api::{JobSummary, State, TaskView, TasksQuery},
};

use super::{Target, limit::Limit};
use crate::{
    exit::{self, DONE, Outcome},
    show::{self, Format},
};

#[derive(Args)]
pub struct JobArgs {
    /// The job
    id: JobId,
    #[command(flatten)]
    limit: Limit,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub struct RetryArgs {
    /// The job
    id: JobId,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub struct WhyArgs {
    /// The job
    #[arg(required_unless_present = "node")]
    id: Option<JobId>,
    /// Say instead why this node is given no work
    #[arg(long, value_name = "NAME", conflicts_with = "id")]
    node: Option<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub struct TasksArgs {
    /// The job
    id: JobId,
    /// Only this group's tasks
    #[arg(long)]
    group: Option<String>,
    /// Only tasks of this index
    #[arg(long, value_name = "N")]
    task: Option<u32>,
    /// Only tasks in this state
    #[arg(long, value_parser = state())]
    state: Option<State>,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub struct ManyJobs {
    /// The jobs
    #[arg(value_name = "ID", required = true)]
    pub ids: Vec<JobId>,
    #[command(flatten)]
    pub format: Format,
}

pub(super) fn state() -> impl TypedValueParser<Value = State> {
    let states = [State::Pending, State::Running, State::Succeeded, State::Failed, State::Cancelled];
    PossibleValuesParser::new(states.map(State::as_str)).try_map(|word| serde_json::from_value(word.into()))
}

impl WhyArgs {
    pub async fn run(self, target: &Target) -> Outcome {
        let client = target.client()?;
        if let Some(id) = self.id {
            let why = client.why(id).await?;
            self.format.print(&why, || show::why::page(&why))?;
        } else if let Some(name) = &self.node {
            let why = client.why_node(name).await?;
            self.format.print(&why, || show::why::node_page(&why))?;
        }
        DONE
    }
}

impl JobArgs {
    pub async fn run(self, target: &Target) -> Outcome {
        let rows = self.limit.rows(self.format);
        let mut job = target.client()?.job_with(self.id, rows.map(|rows| rows.saturating_add(1))).await?;
        let has_more = job.groups.len() > rows.unwrap_or(usize::MAX);
        job.groups.truncate(rows.unwrap_or(usize::MAX));
        self.format.print(&job, || show::job::page(&job))?;
        if has_more {
            let shown = show::plural(job.groups.len() as u64, "group");
            show::note(format_args!("all but the first {shown} left out: --limit all shows every group"));
        }
        DONE
    }
}

impl RetryArgs {
    pub async fn run(self, target: &Target) -> Outcome {
        let job = target.client()?.retry(self.id).await?;
        let tasks = show::plural(job.tasks.pending + job.tasks.running, "task");
        self.format.confirm(&job, format_args!("job {} has {tasks} to run", job.id))?;
        DONE
    }
}

impl TasksArgs {
    pub async fn run(self, target: &Target) -> Outcome {
        let Self { id, group, task, state, format } = self;
        let client = target.client()?;
        let mut query = TasksQuery { group, task, state, ..TasksQuery::default() };
        let fetch = async |last: Option<TaskView>| {
            query.after = last.map(|task| format!("{}/{}", task.group, task.index));
            client.tasks(id, &query).await
        };
        format.list_pages(fetch, "no such tasks").await?;
        DONE
    }
}

impl ManyJobs {
    pub async fn cancel(mut self, target: &Target) -> Outcome {
        // Its own job goes last, or this process could be stopped before it had asked for the rest.
        let own = own_job();
        self.ids.sort_by_key(|&id| Some(id) == own);
        self.each(target, Client::cancel, cancellation).await
    }

    /// Makes one `request` for each job, and says what became of it.
    pub async fn each(
        self,
        target: &Target,
        request: impl AsyncFn(&Client, JobId) -> Result<JobSummary, Error>,
        describe: impl Fn(&JobSummary) -> String,
    ) -> Outcome {
        let client = target.client()?;
        let mut outcome = DONE;
        let mut jobs = Vec::new();
        let mut answers = several(self.ids, |id| request(&client, id));
        while let Some(answer) = answers.next().await {
            match answer {
                Ok(job) => jobs.push(job),
                // One wrong id must not leave the other jobs as they were.
                Err(refusal @ Error::Refused(_)) => outcome = Ok(exit::report(&refusal.into())),
                Err(error) => return Err(error.into()),
            }
        }
        self.format.confirm(&jobs, jobs.iter().map(describe).collect::<String>())?;
        outcome
    }
}

fn cancellation(job: &JobSummary) -> String {
    match job.state {
        State::Cancelled => format!("job {} is cancelled\n", job.id),
        State::Succeeded | State::Failed => format!("job {} had already {}\n", job.id, job.state.as_str()),
        State::Pending | State::Running => {
            format!("job {} is stopping {}\n", job.id, show::plural(job.tasks.running, "task"))
        }
    }
}
