//! `muster events`.

use clap::Args;
use muster_client::{Client, Error};
use muster_model::{
    JobId, Span, Timestamp,
    api::{EventKind, EventsQuery},
    limits,
};

use super::Target;
use crate::{
    exit::{self, DONE, Outcome},
    moment,
    show::{self, Format, Listing, Pipe},
};

/// How far back a listing goes unless told.
const RECENT: Span = Span::seconds(86_400);
/// How long the server holds each request while nothing happens.
const HOLD: Span = Span::seconds(30);

#[derive(Args)]
pub struct EventsArgs {
    /// Keep printing events as they happen
    #[arg(short, long)]
    follow: bool,
    /// From this time, as in '2027-01-08 09:00' or 2h (ago) [default: 1d, or with -f now, or all of a job's]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = moment::parse)]
    since: Option<Timestamp>,
    /// From after the event of this id; 0 starts at the oldest kept
    #[arg(long, value_name = "ID", conflicts_with = "since")]
    after: Option<u64>,
    /// Only this job's
    #[arg(long, value_name = "ID")]
    job: Option<JobId>,
    /// Only this node's
    #[arg(long, value_name = "NAME", conflicts_with = "job")]
    node: Option<String>,
    /// Only what this user did
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Only of this kind, such as submitted, finished, cancelled, evicted or lost
    #[arg(long)]
    kind: Option<EventKind>,
    #[command(flatten)]
    format: Format,
}

impl EventsArgs {
    pub async fn run(self, target: &Target) -> Outcome {
        let Self { follow, since, after, job, node, by, kind, format } = self;
        let client = target.client()?;
        let mut query = EventsQuery { since, after, job, node, by, kind, ..EventsQuery::default() };
        let is_glance = !follow && !format.json && query == EventsQuery::default();
        match job {
            _ if since.is_some() || after.is_some() => {}
            Some(job) => query.since = Some(client.wait(job, Span(0).into()).await?.submitted),
            None => query.within = Some(if follow { Span(0) } else { RECENT }),
        }
        if is_glance {
            query.after = before_the_latest(&client).await?;
        }
        let is_cut = is_glance && query.after.is_some();
        let (mut listing, mut outcome) = (Listing::new(format), DONE);
        loop {
            let page = client.next_events(&mut query).await?;
            // The first page is not held: repeated after a failover, it would take a later "now".
            query.wait = follow.then_some(HOLD);
            if page.missed && !is_glance {
                show::error("some of the events asked for are too old to have been kept");
                outcome = Ok(exit::FAILED.into());
            }
            let text = if follow && format.json {
                show::json_lines(&page.events)
            } else {
                listing.page(&page.events)
            };
            if show::print(text)? == Pipe::Closed {
                return outcome;
            }
            if !follow && !page.more {
                listing.finish("no such events")?;
                if is_cut {
                    show::note("earlier events left out: --since 1d shows all of the last day");
                }
                return outcome;
            }
        }
    }
}

/// The event after which the latest fill one table, if there have been more than that.
async fn before_the_latest(client: &Client) -> Result<Option<u64>, Error> {
    let now =
        client.next_events(&mut EventsQuery { within: Some(Span(0)), ..EventsQuery::default() }).await?;
    Ok(now.next.checked_sub(limits::TABLE_ROWS as u64).filter(|&id| id > 0))
}
