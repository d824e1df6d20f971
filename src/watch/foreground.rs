//! Attending a job from its submission to its end, and cancelling it if the user loses interest.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use muster_client::{Client, Error};
use muster_model::{
    JobId, JobKind, Stream,
    api::{LogsQuery, Submitted},
};
use tokio_util::sync::CancellationToken;

use super::{Layout, PACE, Piece, screen::Screen, until_finished};
use crate::{
    process::StopSignals,
    show::{self, Pipe},
};

/// How long a job stands still before it is first asked why. The wait then doubles, as the answer
/// describes every group.
const FIRST_INQUIRY: Duration = Duration::from_millis(500);
const SLOWEST_INQUIRY: Duration = Duration::from_secs(60);
/// How long the rest of a cancelled job's output may take to show.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// How attending a job ended.
pub enum Ending {
    /// The job reached a final state.
    Finished {
        id: JobId,
        /// Stdout was closed, which cancels a job as it stops a pipeline's writer.
        unread: bool,
    },
    /// The user would not wait for the job to stop.
    Left,
}

/// A job in the foreground.
pub struct Foreground<'a> {
    client: &'a Client,
    /// Absent if the job's output is not shown.
    output: Option<Layout>,
    screen: Screen,
    unwanted: CancellationToken,
    unread: Cell<bool>,
}

impl<'a> Foreground<'a> {
    pub fn new(client: &'a Client, output: Option<Layout>) -> Self {
        let unwanted = CancellationToken::new();
        Self { client, output, screen: Screen::new(), unwanted, unread: Cell::new(false) }
    }

    /// Follows the job that `submit` makes. One signal cancels it, and a second leaves at once.
    pub async fn attend(
        self,
        submit: impl Future<Output = anyhow::Result<Submitted>>,
        signals: &mut StopSignals,
    ) -> anyhow::Result<Ending> {
        // The first signal lets a submission finish, since a job without an id cannot be cancelled.
        let follow = async { self.follow(submit.await?).await };
        let leave = async {
            signals.next().await;
            self.screen.note("cancelling; Ctrl-C again leaves without waiting for the tasks to stop");
            self.unwanted.cancel();
            signals.next().await;
        };
        tokio::select! {
            ending = follow => ending,
            () = leave => Ok(Ending::Left),
        }
    }

    async fn follow(&self, submitted: Submitted) -> anyhow::Result<Ending> {
        let id = submitted.id;
        show::job::warnings(&submitted).for_each(|warning| self.screen.note(&warning));
        let show_all = async {
            tokio::try_join!(
                self.show_progress(id, !submitted.warnings.is_empty()),
                self.show_output(id, Stream::Stdout),
                self.show_output(id, Stream::Stderr)
            )
        };
        tokio::select! {
            shown = show_all => drop(shown?),
            cancelled = self.cancel_once_unwanted(id) => cancelled?,
        }
        Ok(Ending::Finished { id, unread: self.unread.get() })
    }

    async fn cancel_once_unwanted(&self, id: JobId) -> Result<(), Error> {
        self.unwanted.cancelled().await;
        self.client.cancel(id).await?;
        until_finished(self.client, id, None).await?;
        tokio::time::sleep(LAST_WORDS).await;
        Ok(())
    }

    /// Keeps the bar current until the job has finished, and says once if it cannot run anywhere.
    async fn show_progress(&self, id: JobId, is_warned: bool) -> anyhow::Result<()> {
        let pace = if self.screen.has_bar() { PACE } else { FIRST_INQUIRY };
        let mut patience = FIRST_INQUIRY;
        let mut next_inquiry = (!is_warned).then(|| Instant::now() + patience);
        let mut last_reason = None;
        loop {
            let job = self.client.wait(id, pace).await?;
            if job.state.is_final() {
                return Ok(());
            }
            self.screen.update(&job.tasks);
            // Or a gang's restart would show only as its output beginning again.
            if job.kind == JobKind::Gang && job.reason != last_reason {
                job.reason.iter().for_each(|reason| self.screen.note(format!("job {id}: {reason}")));
                last_reason = job.reason;
            }
            if job.tasks.running == 0 && next_inquiry.is_some_and(|due| due <= Instant::now()) {
                let unfit = show::job::unfit(&self.client.job(id).await?).next();
                patience = SLOWEST_INQUIRY.min(patience * 2);
                next_inquiry = unfit.is_none().then(|| Instant::now() + patience);
                unfit.inspect(|why| self.screen.note(why));
            }
        }
    }

    async fn show_output(&self, id: JobId, stream: Stream) -> anyhow::Result<()> {
        let Some(layout) = self.output else { return Ok(()) };
        let query = LogsQuery { stream, follow: true, all_attempts: true, ..LogsQuery::default() };
        let pass_on = async |piece: Piece| {
            let pipe = self.screen.pass_on(stream, piece.bytes).await?;
            if pipe == Pipe::Closed {
                self.unread.set(true);
                self.unwanted.cancel();
            } else if let Some(gap) = piece.gap {
                self.screen.note(&gap);
            }
            Ok(pipe)
        };
        layout.read(self.client, id, query, pass_on).await
    }
}
