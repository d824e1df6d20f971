//! `muster run`: a job that behaves like a command in the foreground.

use std::path::PathBuf;

use clap::{Args, ValueHint};
use muster_client::{Client, Error};
use muster_model::{
    JobSpec,
    api::{JobSummary, State, Submitted, TasksQuery},
    files::ListingQuery,
};
use tracing::Level;

use super::{Target, fetch, submit::Key};
use crate::{
    daemon::embedded,
    exit::{self, BadInput, DONE, Outcome},
    job::JobArgs,
    process::{StopSignals, as_client, as_daemon},
    show::{self, Format, job::Stderr},
    watch::{self, Ending, Foreground, Layout},
};

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    key: Key,
    /// Print the finished job as JSON, in place of its output
    #[arg(long)]
    json: bool,
    /// Fetch the outputs into this folder; an embedded cluster always fetches them, by default to here
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    to: Option<PathBuf>,
    #[command(flatten)]
    layout: Layout,
    #[command(flatten)]
    job: JobArgs,
}

struct Run {
    spec: JobSpec,
    format: Format,
    layout: Layout,
    to: Option<PathBuf>,
}

impl RunArgs {
    pub fn run(self, target: &Target) -> Outcome {
        let mut run = Run {
            spec: self.job.into_spec()?,
            format: Format { json: self.json },
            layout: self.layout,
            to: self.to,
        };
        if run.layout.ranks && !run.spec.is_gang() {
            return Err(BadInput("only the members of a gang have ranks: give --gang too".into()).into());
        }
        match target.client() {
            Err(Error::NoClusterFile { .. }) => as_daemon(Level::WARN, || async {
                let signals = StopSignals::catch()?;
                show::note("no cluster file was found, so this runs on an embedded cluster on this machine");
                // Or the outputs would go with the cluster.
                run.to.get_or_insert_with(|| ".".into());
                let submit = async |client: &Client, spec: &JobSpec| embedded::submit(client, spec).await;
                embedded::with_cluster(async |client| run.on(client, submit, signals).await).await
            }),
            client => as_client(|| async {
                let client = client?;
                let key = self.key.text.as_deref();
                let submit = async |client: &Client, spec: &JobSpec| Ok(client.submit(spec, key).await?);
                run.on(&client, submit, StopSignals::catch()?).await
            }),
        }
    }
}

impl Run {
    async fn on(
        &mut self,
        client: &Client,
        submit: impl AsyncFnOnce(&Client, &JobSpec) -> anyhow::Result<Submitted>,
        mut signals: StopSignals,
    ) -> Outcome {
        tokio::select! {
            biased;
            staged = watch::stage(client, &mut self.spec) => staged?,
            () = signals.next() => return Ok(exit::FAILED.into()),
        }
        let submit = submit(client, &self.spec);
        let with_output = !self.format.json;
        let ending =
            Foreground::new(client, with_output.then_some(self.layout)).attend(submit, &mut signals).await?;
        let Ending::Finished { id, unread } = ending else { return Ok(exit::FAILED.into()) };
        let job = client.job_with(id, with_output.then_some(0)).await?;
        if unread && job.summary.state == State::Cancelled {
            show::note(format_args!("job {id} is cancelled, since its output was no longer read"));
            return DONE;
        }
        let stderr = if with_output { Stderr::AlreadyShown } else { Stderr::Quote };
        show::eprint(show::job::failures(&job, stderr) + &show::job::verdict(&job.summary));
        let has_outputs = self.spec.groups.0.iter().any(|(_, group)| !group.outputs().is_empty());
        match self.to.as_ref().filter(|_| has_outputs) {
            Some(folder) => {
                let all = ListingQuery::default();
                tokio::select! {
                    fetched = fetch::download(client, id, &all, folder) => drop(fetched?),
                    () = signals.next() => return Ok(exit::FAILED.into()),
                }
            }
            None if has_outputs && job.summary.tasks.succeeded > 0 => {
                show::note(format_args!("`muster fetch {id}` downloads the outputs"));
            }
            None => {}
        }
        self.format.print(&job, String::new)?;
        status(client, &job.summary).await
    }
}

/// A lone task's own status, unless it failed without one, as when a child was killed for memory.
async fn status(client: &Client, job: &JobSummary) -> Outcome {
    if job.state == State::Succeeded {
        return DONE;
    }
    if job.tasks.total() > 1 {
        return Ok(exit::FAILED.into());
    }
    let tasks = client.tasks(job.id, &TasksQuery::default()).await?;
    let code = tasks.first().and_then(|task| task.attempts.last()?.exit_code);
    Ok(code.filter(|&code| code != 0).unwrap_or(exit::FAILED).into())
}
