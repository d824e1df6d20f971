//! Staying with a job while it runs: its state, its output and a progress bar.

mod foreground;
mod output;
mod ranks;
mod screen;
mod transfer;

use std::time::{Duration, Instant};

use muster_client::{Client, Error};
use muster_model::{JobId, api::JobSummary};

pub use self::{
    foreground::{Ending, Foreground},
    output::{Layout, Piece},
    transfer::{Transfer, stage},
};

/// The least time between questions about a running job, so that watching a fast array does not slow it.
const PACE: Duration = Duration::from_millis(125);
/// How long a server is asked to hold one request for a job's end.
const HOLD: Duration = Duration::from_secs(30);

/// The job once it has finished, or as it is at the `deadline`.
pub async fn until_finished(
    client: &Client,
    id: JobId,
    deadline: Option<Instant>,
) -> Result<JobSummary, Error> {
    loop {
        let left =
            deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
        let job = client.wait(id, left.min(HOLD)).await?;
        if job.state.is_final() || left.is_zero() {
            return Ok(job);
        }
    }
}
