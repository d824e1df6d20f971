//! `muster fetch`.

use std::path::{Path, PathBuf};

use clap::{Args, ValueHint};
use muster_client::{Client, staging::Tally};
use muster_model::{JobId, Size, api::State, files::ListingQuery};

use super::Target;
use crate::{
    exit::{self, DONE, Outcome},
    show::{self, Format},
    watch::Transfer,
};

#[derive(Args)]
pub struct FetchArgs {
    /// The job
    id: JobId,
    /// The folder that GROUP/INDEX/NAME goes into, created if need be
    #[arg(long, value_name = "DIR", default_value = ".", value_hint = ValueHint::DirPath)]
    to: PathBuf,
    /// Only this group's tasks
    #[arg(long)]
    group: Option<String>,
    /// Only tasks of this index
    #[arg(long, value_name = "N")]
    task: Option<u32>,
    #[command(flatten)]
    format: Format,
}

impl FetchArgs {
    pub async fn run(self, target: &Target) -> Outcome {
        let Self { id, to, group, task, format } = self;
        let client = target.client()?;
        // Asked first, so that a job which finishes meanwhile is not taken for all fetched.
        let job = client.job_with(id, Some(0)).await?.summary;
        let tally = download(&client, id, &ListingQuery { group, task, cursor: None }, &to).await?;
        format.print(&tally, String::new)?;
        if job.state != State::Succeeded {
            let (done, all) = (job.tasks.succeeded, job.tasks.total());
            show::note(format_args!(
                "only {done} of the {all} tasks of job {id} have succeeded, and the rest have no outputs"
            ));
        }
        if tally.files == 0 && job.state != State::Succeeded {
            return Ok(exit::FAILED.into());
        }
        DONE
    }
}

/// Downloads outputs with a bar, and says what came.
pub async fn download(
    client: &Client,
    id: JobId,
    query: &ListingQuery,
    folder: &Path,
) -> anyhow::Result<Tally> {
    let transfer = Transfer::new("fetching");
    let tally = client.fetch_outputs(id, query, folder, &transfer.progress).await;
    drop(transfer);
    let tally = tally?;
    show::note(match tally.files {
        0 => format!("job {id} has no outputs to fetch"),
        files => format!(
            "fetched {}, {}, into {}",
            show::plural(files, "file"),
            Size(tally.bytes),
            show::path(folder)
        ),
    });
    Ok(tally)
}
