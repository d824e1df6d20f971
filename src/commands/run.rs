//! `muster run`: a job that behaves like a command in the foreground.

use std::process::ExitCode;

use clap::Args;
use muster_client::{Client, Error};
use muster_model::{
    JobSpec,
    api::{JobDetail, State},
};
use tracing::Level;

use super::{Target, submit::Key};
use crate::{
    daemon::embedded,
    exit::{self, DONE, Outcome},
    job::JobArgs,
    process::{StopSignals, as_client, as_daemon},
    show::{self, Format, job::Stderr},
    watch::{Ending, Foreground},
};

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    key: Key,
    /// Print the finished job as JSON, in place of its output
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    job: JobArgs,
}

struct Run {
    spec: JobSpec,
    key: Option<String>,
    format: Format,
}

impl RunArgs {
    pub fn run(self, target: &Target) -> Outcome {
        let run = Run { spec: self.job.into_spec()?, key: self.key.text, format: Format { json: self.json } };
        match target.client() {
            Err(Error::NoClusterFile { .. }) => as_daemon(Level::WARN, async {
                let signals = StopSignals::catch()?;
                show::note("no cluster file was found, so this runs on an embedded cluster on this machine");
                embedded::with_cluster(&run.spec, async |client| run.on(client, signals).await).await
            }),
            client => as_client(async { run.on(&client?, StopSignals::catch()?).await }),
        }
    }
}

impl Run {
    async fn on(&self, client: &Client, mut signals: StopSignals) -> Outcome {
        let submit = client.submit(&self.spec, self.key.as_deref());
        let with_output = !self.format.json;
        match Foreground::new(client, with_output).attend(submit, &mut signals).await? {
            Ending::Finished(id) => self.conclude(&client.job(id).await?),
            Ending::Unread(id) => match client.job(id).await? {
                job if job.summary.state != State::Cancelled => self.conclude(&job),
                _ => {
                    show::note(format_args!("job {id} is cancelled, since its output was no longer read"));
                    DONE
                }
            },
            Ending::Left => Ok(exit::FAILED.into()),
        }
    }

    fn conclude(&self, job: &JobDetail) -> Outcome {
        let stderr = if self.format.json { Stderr::Quote } else { Stderr::AlreadyShown };
        show::eprint(show::job::failures(job, stderr) + &show::job::verdict(&job.summary));
        self.format.print(job, String::new)?;
        Ok(status(job))
    }
}

/// A lone task's own status, unless it failed without one, as when a child was killed for memory.
fn status(job: &JobDetail) -> ExitCode {
    if job.summary.state == State::Succeeded {
        return ExitCode::SUCCESS;
    }
    let lone = job.failures.first().filter(|_| job.summary.tasks.total() == 1);
    lone.and_then(|failure| failure.attempt.exit_code).unwrap_or(0).max(exit::FAILED).into()
}
