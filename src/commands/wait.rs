//! `muster wait`.

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

use clap::Args;
use futures_util::TryStreamExt;
use muster_client::{Client, Error, several};
use muster_model::{
    JobId, Span,
    api::{JobSummary, State},
};

use super::Target;
use crate::{
    exit::{self, Outcome},
    show::{self, Format, job::Stderr},
    watch,
};

/// How long after a `--timeout` the jobs' last state may take to come.
const LAST_ANSWER: Duration = Duration::from_secs(2);

#[derive(Args)]
pub struct WaitArgs {
    /// The jobs
    #[arg(value_name = "ID", required = true)]
    ids: Vec<JobId>,
    /// Give up after this long, with exit status 4; the jobs carry on
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
    #[command(flatten)]
    format: Format,
}

impl WaitArgs {
    pub async fn run(self, target: &Target) -> Outcome {
        let client = target.client()?;
        let deadline = self.timeout.map(|timeout| Instant::now() + Duration::from(timeout));
        let wait_for_all = async {
            // A mistyped id should not come to light only after the jobs before it have finished.
            let others = several(self.ids[1..].into(), |id| client.wait(id, Duration::ZERO));
            let others: Vec<_> = others.try_collect().await?;
            let mut jobs = vec![and_explain(&client, self.ids[0], deadline).await?];
            for job in others {
                // One that had failed may have been retried since.
                jobs.push(match job.state {
                    State::Succeeded => explain(&client, job).await?,
                    _ => and_explain(&client, job.id, deadline).await?,
                });
            }
            Ok::<_, Error>(jobs)
        };
        let patience = self.timeout.map_or(Duration::MAX, |timeout| Duration::from(timeout) + LAST_ANSWER);
        let Ok(jobs) = tokio::time::timeout(patience, wait_for_all).await else {
            show::note("the time ran out while the cluster did not answer");
            return Ok(exit::TIMED_OUT.into());
        };
        let jobs = jobs?;
        self.format.print(&jobs, String::new)?;
        Ok(status(&jobs))
    }
}

/// Waits for a job until the `deadline`, and says on stderr how it went.
pub async fn and_explain(client: &Client, id: JobId, deadline: Option<Instant>) -> Result<JobSummary, Error> {
    explain(client, watch::until_finished(client, id, deadline).await?).await
}

async fn explain(client: &Client, job: JobSummary) -> Result<JobSummary, Error> {
    if job.tasks.failed > 0 {
        show::eprint(show::job::failures(&client.job_with(job.id, Some(0)).await?, Stderr::Quote));
    }
    show::eprint(show::job::verdict(&job));
    Ok(job)
}

/// The exit status of having waited for `jobs`.
pub fn status(jobs: &[JobSummary]) -> ExitCode {
    if jobs.iter().any(|job| !job.state.is_final()) {
        exit::TIMED_OUT.into()
    } else if jobs.iter().any(|job| job.state != State::Succeeded) {
        exit::FAILED.into()
    } else {
        ExitCode::SUCCESS
    }
}
