//! Reaching some of a job's tasks: `signal`, `requeue` and `cancel`.

use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};
use muster_client::Client;
use muster_model::{
    JobId, Recipients, Signal, TaskArray,
    api::{JobSummary, SignalRequest, TaskChoice},
};

use super::{Target, jobs::ManyJobs};
use crate::{
    exit::{DONE, Outcome},
    process::StopSignals,
    show::{self, Format},
};

#[derive(Args)]
struct Choice {
    /// Only this group's tasks
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// Only tasks of these indices, as in 7 or 1-100:2,200
    #[arg(long = "task", value_name = "INDICES")]
    tasks: Option<TaskArray>,
}

#[derive(Args)]
pub struct SignalArgs {
    /// The job
    id: JobId,
    /// The signal's name, as in USR1
    signal: Signal,
    /// Which processes of each task get it: all, its first, or those of its steps
    #[arg(long, value_parser = recipients(), default_value = "all")]
    to: Recipients,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub struct ChosenTasks {
    #[command(flatten)]
    jobs: ManyJobs,
    #[command(flatten)]
    choice: Choice,
}

/// Reads the value of a `--to` or a `--warn-to`.
pub fn recipients() -> impl TypedValueParser<Value = Recipients> {
    PossibleValuesParser::new(["all", "main", "steps"]).try_map(|word| serde_json::from_value(word.into()))
}

impl From<Choice> for TaskChoice {
    fn from(Choice { group, tasks }: Choice) -> Self {
        Self { group, tasks }
    }
}

impl SignalArgs {
    pub async fn run(self, target: &Target) -> Outcome {
        let Self { id, signal, to, choice: Choice { group, tasks }, format } = self;
        let sent = target.client()?.signal(id, &SignalRequest { signal, to, group, tasks }).await?;
        anyhow::ensure!(sent.tasks > 0, "no such task of job {id} is running");
        format.confirm(
            &sent,
            format_args!("sent {signal} to {} of job {id}", show::plural(sent.tasks, "task")),
        )?;
        DONE
    }
}

impl ChosenTasks {
    pub async fn requeue(self, target: &Target) -> Outcome {
        // A task that requeues itself must learn that it has, however slow this process is.
        let _survives = std::env::var_os(muster_client::SOCKET_VARIABLE).map(|_| StopSignals::catch());
        let choice = self.choice.into();
        let request = async |client: &Client, id| client.requeue(id, &choice).await;
        let describe = |job: &JobSummary| match job.tasks.running {
            0 => format!("job {} has no task running\n", job.id),
            _ => format!("job {} is requeued\n", job.id),
        };
        self.jobs.each(target, request, describe).await
    }

    pub async fn cancel(self, target: &Target) -> Outcome {
        let choice = TaskChoice::from(self.choice);
        if choice == TaskChoice::default() {
            return self.jobs.cancel(target).await;
        }
        let request = async |client: &Client, id| client.cancel_tasks(id, &choice).await;
        let describe = |job: &JobSummary| {
            format!("those tasks of job {} are cancelled or stopping, unless they had finished\n", job.id)
        };
        self.jobs.each(target, request, describe).await
    }
}
