//! A job's output, gathered a page at a time from the nodes that keep it.

mod plan;
mod uploaded;

use std::{collections::BTreeMap, time::Duration};

use axum::{
    http::{HeaderMap, HeaderValue, header},
    response::IntoResponse,
};
use futures_util::{StreamExt, stream};
use muster_ledger::Presence;
use muster_model::{
    Extent, JobId, NodeId, Stream,
    api::{LogsQuery, Problem, logs_header},
    limits, printable,
    wire::{OutputRead, OutputSource},
};
use tokio::time::{Instant, sleep, timeout};

use self::plan::{Cursor, Keeper, Then};
use super::{
    Answer, Shared,
    caller::Member,
    extract::{Path, Query},
};
use crate::{
    context::Context,
    leader::{LeaderHandle, no_leader},
};

/// How long a request that follows output is held while there is none.
const FOLLOW_HOLD: Duration = Duration::from_secs(25);
/// Running tasks are asked for more after a pause that grows from the first to the second.
const POLL_PAUSES: (Duration, Duration) = (Duration::from_millis(20), Duration::from_millis(250));
/// How long a node may take to answer, or to come back from a restart or a failover.
const NODE_PATIENCE: Duration = Duration::from_secs(5);
/// Nodes or uploads that one page reads from at a time.
const READS_AT_A_TIME: usize = 1_024;

#[derive(Default)]
struct Page {
    bytes: Vec<u8>,
    gap: Option<String>,
    next: Option<Cursor>,
}

/// Why a node's output cannot be had.
enum Missing {
    /// The node is away, and may be back.
    ForNow(String),
    ForGood(String),
}

/// Reads one stream of one job from nodes.
struct Source<'a> {
    context: &'a Context,
    leader: &'a LeaderHandle,
    job: JobId,
    account: String,
    stream: Stream,
}

/// Read a job's output
///
/// The body is the bytes that tasks wrote, a page of about a mebibyte at a time. Ask again with the
/// `muster-next` header as `cursor` until there is no such header.
#[utoipa::path(
    get, path = "/v1/jobs/{id}/logs", tag = "jobs", params(("id" = JobId, Path), LogsQuery),
    responses((
        status = OK, description = "One page", content_type = "application/octet-stream",
        headers(
            ("muster-next" = String, description = "The cursor of the next page"),
            ("muster-gap" = String, description = "Percent-encoded: which output is missing from this page, and why"),
        )
    ))
)]
pub(super) async fn logs(
    context: Shared,
    caller: Member,
    Path(id): Path<JobId>,
    Query(query): Query<LogsQuery>,
) -> Answer<impl IntoResponse> {
    caller.must_own(&context.replica.read().ledger, id)?;
    let from = query.cursor.as_deref().map_or(Ok(Cursor::default()), str::parse)?;
    let leader = context.leader()?;
    // A deposed leader has no links, and must not take that for missing nodes.
    let page = tokio::select! {
        biased;
        () = leader.deposed() => Err(no_leader()),
        page = next_page(&context, &leader, id, &query, from) => page,
    }?;
    let mut headers = HeaderMap::new();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/octet-stream"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    let gap = page.gap.map(|gap| {
        percent_encoding::utf8_percent_encode(&gap, percent_encoding::NON_ALPHANUMERIC).to_string()
    });
    for (name, value) in
        [(logs_header::NEXT, page.next.map(|next| next.to_string())), (logs_header::GAP, gap)]
    {
        if let Some(value) = value {
            headers.insert(name, value.try_into().expect("plain ASCII"));
        }
    }
    Ok((headers, page.bytes))
}

/// Looks until there is something to say, or the request has been held long enough.
async fn next_page(
    context: &Context,
    leader: &LeaderHandle,
    job: JobId,
    query: &LogsQuery,
    mut from: Cursor,
) -> Result<Page, Problem> {
    let began = Instant::now();
    let mut pause = POLL_PAUSES.0;
    loop {
        let (plan, finishing) = {
            let replica = context.replica.read();
            (plan::plan(&replica, job, query, from)?, replica.ledger.job(job).map(|_| replica.finishing(job)))
        };
        let source = Source { context, leader, job, account: plan.account, stream: query.stream };
        // One who follows waits for a node until it is lost.
        let waits_for_nodes = query.follow || began.elapsed() < NODE_PATIENCE;
        let mut is_caught_up = true;
        if let Some(mut page) = source.read_stored(&plan.stored, waits_for_nodes).await {
            if let Some((cursor, then)) = plan.then {
                page.next = Some(cursor);
                is_caught_up = query.follow && !matches!(then, Then::More);
                if let Then::Live(node, ticket) = then {
                    let read = source.read(node, OutputSource::Live(ticket, cursor.offset)).await;
                    is_caught_up |= !page.add_live(read, cursor, query.follow, waits_for_nodes);
                }
            }
            match page.next {
                Some(next) if page.bytes.is_empty() && page.gap.is_none() => from = next,
                _ => return Ok(page),
            }
        }
        if began.elapsed() > FOLLOW_HOLD {
            return Ok(Page { next: Some(from), ..Page::default() });
        }
        match finishing {
            _ if !is_caught_up => tokio::task::yield_now().await,
            Some(finishing) => drop(timeout(pause, finishing).await),
            None => sleep(pause).await,
        }
        pause = POLL_PAUSES.1.min(pause.mul_f32(1.2));
    }
}

impl Page {
    /// Adds what a running attempt has written, and says whether the page got any further.
    fn add_live(
        &mut self,
        read: Result<Vec<u8>, Missing>,
        cursor: Cursor,
        follow: bool,
        waits_for_nodes: bool,
    ) -> bool {
        let next_task = Cursor { place: cursor.place.next(), ..Cursor::default() };
        match read {
            Ok(bytes) => {
                let stays = follow || bytes.len() as u64 >= limits::OUTPUT_READ_BYTES;
                self.next = Some(if stays {
                    Cursor { offset: cursor.offset + bytes.len() as u64, ..cursor }
                } else {
                    next_task
                });
                self.bytes.extend(bytes);
            }
            Err(Missing::ForNow(_)) if waits_for_nodes => return false,
            // The attempt's end will tell what there is to read.
            Err(_) if follow => return false,
            Err(Missing::ForNow(why) | Missing::ForGood(why)) => {
                (self.gap, self.next) = (Some(why), Some(next_task))
            }
        }
        true
    }
}

impl Source<'_> {
    /// Reads from all nodes at once, and joins the pieces in order. Nothing, if a node is to be waited for.
    async fn read_stored(&self, pieces: &[(Keeper, Extent)], waits_for_nodes: bool) -> Option<Page> {
        let mut wanted = BTreeMap::<Keeper, Vec<Extent>>::new();
        pieces.iter().for_each(|&(keeper, extent)| wanted.entry(keeper).or_default().push(extent));
        let reads = stream::iter(wanted).map(|(keeper, extents)| self.read_from(keeper, extents));
        let reads: Vec<_> = reads.buffer_unordered(READS_AT_A_TIME).boxed().collect().await;
        let mut page = Page::default();
        let mut unread = BTreeMap::new();
        for (keeper, read) in reads {
            match read {
                Ok(bytes) => drop(unread.insert(keeper, bytes::Bytes::from(bytes))),
                Err(Missing::ForNow(_)) if waits_for_nodes => return None,
                Err(Missing::ForNow(why) | Missing::ForGood(why)) => page.gap = Some(why),
            }
        }
        for (keeper, extent) in pieces {
            if let Some(bytes) = unread.get_mut(keeper) {
                page.bytes.extend_from_slice(&bytes.split_to(bytes.len().min(extent.length as usize)));
            }
        }
        Some(page)
    }

    async fn read_from(&self, keeper: Keeper, extents: Vec<Extent>) -> (Keeper, Result<Vec<u8>, Missing>) {
        let read = match keeper {
            Keeper::Servers(bundle) => self.read_sent(bundle, &extents).await,
            Keeper::Node(node) => match self.read_handed_over(node, &extents).await {
                Some(read) => read,
                None => self.read(node, OutputSource::Stored(extents)).await,
            },
        };
        (keeper, read)
    }

    async fn read(&self, node: NodeId, source: OutputSource) -> Result<Vec<u8>, Missing> {
        let read = OutputRead {
            number: 0,
            job: self.job,
            account: self.account.clone(),
            stream: self.stream,
            source,
        };
        let answer = timeout(NODE_PATIENCE, self.leader.read_output(node, read)).await;
        let replica = self.context.replica.read();
        let say = |why: &str| {
            format!(
                "some output is on node {}, which {why}",
                replica.history.node_name(node).unwrap_or_default()
            )
        };
        match (answer, replica.ledger.node(node).map(|node| node.presence)) {
            (Ok(Some(Ok(bytes))), _) => Ok(bytes),
            (Ok(Some(Err(fault))), _) => {
                let fault = &fault[..fault.floor_char_boundary(limits::MESSAGE_BYTES)];
                Err(Missing::ForGood(say(&format!("cannot read it: {}", printable(fault)))))
            }
            (_, None) => Err(Missing::ForGood(say("was removed"))),
            (_, Some(Presence::Lost)) => Err(Missing::ForGood(say("is lost"))),
            (_, Some(_)) => Err(Missing::ForNow(say("does not answer"))),
        }
    }
}
