//! `muster usage`.

use clap::Args;
use muster_model::{Timestamp, api::UsageQuery};

use super::Target;
use crate::{
    exit::{DONE, Outcome},
    moment,
    show::{self, Format},
};

#[derive(Args)]
pub struct UsageArgs {
    /// The period's start, as in 2027-01-08, '2027-01-08 09:00' or 7d (ago) [default: a week before its end]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = moment::parse)]
    since: Option<Timestamp>,
    /// The period's end [default: now]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = moment::parse)]
    until: Option<Timestamp>,
    /// Only this user's
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Only in this queue
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl UsageArgs {
    pub async fn run(self, target: &Target) -> Outcome {
        let Self { since, until, user, queue, format } = self;
        let report = target.client()?.usage(&UsageQuery { since, until, user, queue }).await?;
        format.print(&report, || show::sharing::usage(&report))?;
        DONE
    }
}
