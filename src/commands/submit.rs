//! `muster submit`. With `--wait` this is the latency path: two requests on one connection.

use clap::{Args, builder::NonEmptyStringValueParser};

use super::{Target, wait};
use crate::{
    exit::{DONE, Outcome},
    job::JobArgs,
    show::{self, Format},
};

#[derive(Args)]
pub struct SubmitArgs {
    /// Wait for the job too, and exit with 0 only if it succeeds
    #[arg(long)]
    wait: bool,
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
        let spec = self.job.into_spec()?;
        let client = target.client()?;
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
