//! `muster logs`.

use clap::Args;
use muster_model::{JobId, Stream, api::LogsQuery};

use super::Target;
use crate::{
    exit::{self, DONE, Outcome},
    show::{self, Pipe},
    watch::{Layout, Piece},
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
    #[command(flatten)]
    layout: Layout,
}

impl LogsArgs {
    pub async fn run(self, target: &Target) -> Outcome {
        let Self { id, group, task, attempt, stderr, follow, layout } = self;
        let stream = if stderr { Stream::Stderr } else { Stream::Stdout };
        let client = target.client()?;
        let query = LogsQuery { group, task, attempt, stream, follow, ..LogsQuery::default() };
        let mut outcome = DONE;
        let print = async |piece: Piece| {
            let pipe = show::print(piece.bytes)?;
            // The rest is still worth having, but a script must learn that it is not everything.
            if let Some(gap) = piece.gap.filter(|_| pipe == Pipe::Open) {
                show::error(gap);
                outcome = Ok(exit::FAILED.into());
            }
            Ok(pipe)
        };
        layout.read(&client, id, query, print).await?;
        outcome
    }
}
