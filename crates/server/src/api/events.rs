//! Events, a page at a time or as a stream. Their ids come from the ledger, so any server can go on from one.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    http::HeaderMap,
    response::{
        IntoResponse,
        sse::{self, KeepAlive, Sse},
    },
};
use futures_util::{StreamExt, stream};
use muster_ledger::EVENTS_PER_BUCKET;
use muster_model::{
    Span, Timestamp,
    api::{Event, EventsPage, EventsQuery, Problem},
};

use super::{
    Answer, LONGEST_WAIT, Shared,
    caller::Member,
    extract::{Json, Query, invalid},
};
use crate::{
    context::Context,
    replica::{SharedReplica, internal},
};

/// Bounds the work for one page, whatever the filters let through.
const BUCKETS_PER_PAGE: usize = 8;
/// How long events gather after the first, so that a busy cluster does not answer once for each.
const GATHERING: Duration = Duration::from_millis(25);
/// How often a quiet stream checks that this server still keeps up, and that its reader is still a user.
const STREAM_CHECK: Span = Span::seconds(5);

/// Read events
///
/// To follow them, call again with `after` set to the page's `next`, and with `wait`.
#[utoipa::path(
    get, path = "/v1/events", tag = "events", params(EventsQuery),
    responses((status = OK, description = "One page", body = EventsPage))
)]
pub(super) async fn events(
    context: Shared,
    caller: Member,
    Query(query): Query<EventsQuery>,
) -> Answer<Json<EventsPage>> {
    Ok(Json(await_page(&context, caller, query).await?))
}

/// Follow events
///
/// Server-sent events, each with its id. The stream ends when this server loses its leader: connect to
/// any server with the last id seen, and none is missed or repeated. An event named `missed` says that
/// some had been forgotten by then.
#[utoipa::path(
    get, path = "/v1/events/stream", tag = "events", operation_id = "event_stream",
    params(EventsQuery, ("Last-Event-ID" = Option<u64>, Header, description = "In place of `after`")),
    responses((status = OK, description = "Each `data` is an `Event`", content_type = "text/event-stream"))
)]
pub(super) async fn follow(
    context: Shared,
    caller: Member,
    headers: HeaderMap,
    Query(mut query): Query<EventsQuery>,
) -> Answer<impl IntoResponse> {
    if let Some(last) = headers.get("last-event-id") {
        let last = last.to_str().ok().and_then(|last| last.parse().ok());
        query.after = Some(last.ok_or_else(|| invalid("Last-Event-ID must be the id of an event"))?);
    }
    let first = await_page(&context, caller, EventsQuery { wait: None, ..query.clone() }).await?;
    let query = EventsQuery { wait: Some(STREAM_CHECK), within: None, ..query };
    let later = stream::unfold(first.next, move |after| {
        let (context, query) = (context.0.clone(), EventsQuery { after: Some(after), ..query.clone() });
        async move {
            let leader = context.directory.borrow().leader.clone()?;
            context.catch_up(&leader).await.ok()?;
            let page = await_page(&context, caller, query).await.ok()?;
            let next = page.next;
            Some((page, next))
        }
    });
    let messages = stream::once(async { first }).chain(later).flat_map(|page| stream::iter(messages(page)));
    Ok(Sse::new(messages.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default()))
}

fn messages(page: EventsPage) -> impl Iterator<Item = sse::Event> {
    let missed = page.missed.then(|| sse::Event::default().event("missed").data("{}"));
    missed.into_iter().chain(page.events.into_iter().map(|event| {
        sse::Event::default().id(event.id.to_string()).json_data(event).expect("an event has text keys")
    }))
}

/// The next page, waiting as the query allows if nothing has happened yet.
async fn await_page(
    context: &Arc<Context>,
    caller: Member,
    query: EventsQuery,
) -> Result<EventsPage, Problem> {
    let (start, is_nearly_current, happening) = {
        let replica = context.replica.read();
        let last_id = replica.ledger.chronicle().last_id;
        if query.after.is_some_and(|after| after > last_id) {
            return Err(invalid(format!("there has been no such event: the latest is {last_id}")));
        }
        let start = Start::of(&query, context.now(), last_id);
        (start, last_id - start.after < EVENTS_PER_BUCKET, replica.happening_after(start.after))
    };
    if let Some(wait) = query.wait.filter(|_| is_nearly_current)
        && tokio::time::timeout(wait.min(LONGEST_WAIT).into(), happening).await.is_ok()
    {
        tokio::time::sleep(GATHERING).await;
    }
    let caller = caller.as_of_now(&context.replica.ledger())?;
    let replica = context.replica.clone();
    let read = tokio::task::spawn_blocking(move || read_page(&replica, start, &query));
    let mut page = read.await.map_err(|error| internal(error.into()))?.map_err(internal)?;
    page.events.retain(|event| caller.admin || !event.subject.is_private());
    Ok(page)
}

/// Where a page begins. Ids and times both rise, so the events from there on are a tail of them all.
#[derive(Clone, Copy)]
struct Start {
    after: u64,
    since: Timestamp,
}

impl Start {
    fn of(query: &EventsQuery, now: Timestamp, last_id: u64) -> Self {
        let (after, since) = (query.after.unwrap_or(0), query.since.unwrap_or_default());
        match query.within.filter(|_| query.after.is_none()) {
            Some(Span(0)) => Self { after: last_id, since },
            Some(within) => Self { after, since: since.max(Timestamp(now.0.saturating_sub(within.0))) },
            None => Self { after, since },
        }
    }

    fn includes(self, event: &Event) -> bool {
        event.id > self.after && event.time >= self.since
    }
}

/// Blocks, though it holds the replica for only one bucket at a time.
fn read_page(replica: &SharedReplica, start: Start, query: &EventsQuery) -> anyhow::Result<EventsPage> {
    let chronicle = replica.ledger().chronicle().clone();
    let bucket = |number| replica.read().history.events(number);
    let kept = chronicle.buckets();

    // The first bucket that reaches the start. A follower of events needs only the first guess.
    let (mut first, mut end) = (chronicle.bucket_after(start.after).max(kept.start), kept.end);
    let mut guess = first;
    while first < end {
        match bucket(guess)?.last().is_some_and(|last| start.includes(last)) {
            true => end = guess,
            false => first = guess + 1,
        }
        guess = first.midpoint(end);
    }

    let mut page = EventsPage { events: Vec::new(), next: chronicle.last_id, more: false, missed: false };
    for number in (first..kept.end).take(BUCKETS_PER_PAGE) {
        let events = bucket(number)?;
        // A bucket is empty if it was purged during this read.
        let is_oldest_left = number == kept.start && number > 0;
        let follows_gap = events.first().is_none_or(|first| is_oldest_left && first.id > start.after + 1);
        page.missed |= follows_gap && start.after > 0;
        page.more = number + 1 < kept.end;
        page.next = events.last().map_or(page.next, |last| last.id);
        page.events.extend(events.into_iter().filter(|event| start.includes(event) && query.matches(event)));
    }
    Ok(page)
}
