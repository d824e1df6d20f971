//! `muster logs`.

use clap::Args;
use muster_model::{JobId, Stream, api::LogsQuery};

use super::Target;
use crate::{
    exit::{self, DONE, Outcome},
    show::{self, Pipe},
    watch::Output,
};

#[derive(Args)]
pub struct LogsArgs {
    /// The job
    id: JobId,
    /// Only this group's tasks
    #[arg(long)]
    group: Option<String>,
    /// Only tasks of this index
    #[arg(long, value_name = "N")]
    task: Option<u32>,
    /// This attempt of each task, from 1 [default: the last]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    attempt: Option<u32>,
    /// Print standard error in place of standard output
    #[arg(long)]
    stderr: bool,
    /// Keep printing until the tasks have finished
    #[arg(short, long)]
    follow: bool,
}

impl LogsArgs {
    pub async fn run(self, target: &Target) -> Outcome {
        let Self { id, group, task, attempt, stderr, follow } = self;
        let stream = if stderr { Stream::Stderr } else { Stream::Stdout };
        let client = target.client()?;
        let mut output = Output::new(
            &client,
            id,
            LogsQuery { group, task, attempt, stream, follow, ..LogsQuery::default() },
        );
        let mut outcome = DONE;
        while let Some(page) = output.next().await?
            && show::print(page.bytes)? == Pipe::Open
        {
            // The rest is still worth having, but a script must learn that it is not everything.
            if let Some(gap) = page.gap {
                show::error(gap);
                outcome = Ok(exit::FAILED.into());
            }
        }
        outcome
    }
}
