//! `muster submit`. With `--wait` this is the latency path: two requests on one connection.

use clap::{Args, builder::NonEmptyStringValueParser};

use muster_client::Client;
use muster_model::{JobId, JobSpec};

use super::{Target, services, wait};
use crate::{
    exit::{DONE, Outcome},
    job::JobArgs,
    show::{self, Format},
    watch,
};

#[derive(Args)]
pub struct SubmitArgs {
    /// Wait for the job too, and exit with 0 only if it succeeds; with --update, wait for the update
    #[arg(long)]
    wait: bool,
    /// Roll this out as a new version of that service, and go back if its processes are unhealthy
    #[arg(long, value_name = "ID", conflicts_with_all = ["text", "hold", "after", "after_any", "after_failure", "after_start"])]
    update: Option<JobId>,
    #[command(flatten)]
    key: Key,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    job: JobArgs,
}

#[derive(Args)]
pub struct Key {
    /// Make a repeat with the same key find the first job, and submit no other
    #[arg(long = "key", value_name = "KEY", value_parser = NonEmptyStringValueParser::new())]
    pub text: Option<String>,
}

impl SubmitArgs {
    pub async fn run(self, target: &Target) -> Outcome {
        let mut spec = self.job.into_spec()?;
        let client = target.client()?;
        watch::stage(&client, &mut spec).await?;
        if let Some(id) = self.update {
            return update(&client, id, &spec, self.wait, self.format).await;
        }
        let submitted = client.submit(&spec, self.key.text.as_deref()).await?;
        let id = submitted.id;
        show::job::warnings(&submitted).for_each(show::note);
        if !self.wait {
            self.format.print(&submitted, || format!("{id}\n"))?;
            return DONE;
        }
        if !self.format.json {
            show::print(format!("{id}\n"))?;
        }
        let job = wait::and_explain(&client, id, None).await?;
        self.format.print(&job, String::new)?;
        Ok(wait::status(&[job]))
    }
}

async fn update(client: &Client, id: JobId, spec: &JobSpec, waits: bool, format: Format) -> Outcome {
    let submitted = client.update(id, spec).await?;
    show::job::warnings(&submitted).for_each(show::note);
    if waits {
        services::await_update(client, id).await?;
    }
    format.print(&submitted, || format!("{id}\n"))?;
    DONE
}
