//! Listing and sending an attempt's inputs, or a job's outputs.

use std::{fmt, str::FromStr};

use axum::{
    http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS},
    response::{IntoResponse, Response},
};
use muster_ledger::SourceId;
use muster_model::{
    JobId, OsText, Ticket,
    api::{Problem, ProblemCode},
    files::{Attachment, Checksum, Content, Entry, Listing, ListingQuery, Page, Part, PartContent},
};

use super::attempt_of;
use crate::{
    api::{
        Answer, Shared,
        caller::{Agent, Caller, Member},
        extract::{Json, Path, Query, invalid},
        tasks::Selection,
    },
    context::Context,
    turns::Party,
};

/// Attachments that one page of a listing looks at.
const ATTACHMENTS_PER_PAGE: usize = 256;
/// A page of a listing ends once it is this large.
const LISTING_BYTES: usize = 1 << 20;

/// One page of one attachment. It is also a listing's cursor.
#[derive(Clone, Copy, Debug, Default)]
struct PartId {
    source: SourceId,
    page: usize,
}

impl fmt::Display for PartId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let group = self.source.0.map(|group| group.to_string()).unwrap_or_default();
        write!(f, "{}-{}-{group}", self.page, self.source.1)
    }
}

impl FromStr for PartId {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let parse = || {
            let [page, place, group] = text.split('-').collect::<Vec<_>>()[..] else { return None };
            let group = if group.is_empty() { None } else { Some(group.parse().ok()?) };
            Some(Self { source: (group, place.parse().ok()?), page: page.parse().ok()? })
        };
        parse().ok_or_else(|| invalid("this cursor or part did not come from a listing"))
    }
}

fn cursor_of(query: &ListingQuery) -> Result<PartId, Problem> {
    query.cursor.as_deref().map_or(Ok(PartId::default()), str::parse)
}

fn inputs_from(
    context: &Context,
    (agent, ticket): (Agent, Ticket),
    from: SourceId,
    most: usize,
) -> Result<Vec<(SourceId, Attachment)>, Problem> {
    let ledger = context.replica.ledger();
    let (_, attempt) = attempt_of(&ledger, agent, ticket)?;
    Ok(ledger.inputs_of(attempt, from).take(most).collect())
}

fn outputs_from(
    context: &Context,
    (caller, id): (Member, JobId),
    query: &ListingQuery,
    from: SourceId,
    most: usize,
) -> Result<Vec<(SourceId, Attachment)>, Problem> {
    let replica = context.replica.read();
    caller.must_own(&replica.ledger, id)?;
    let job = replica.job(id)?;
    let groups = Selection::new(&replica, &job, query.group.as_deref(), query.task)?.groups;
    let positions = |group| match query.task {
        Some(index) => job.group_spec(group).position_of(index).map(|position| (position, position)),
        None => Some((0, u32::MAX)),
    };
    let groups = groups.start.max(from.0.unwrap_or(0))..groups.end;
    let outputs =
        groups.filter_map(|group| Some(replica.ledger.outputs_of(&job, group, positions(group)?, from)));
    Ok(outputs.flatten().take(most).collect())
}

/// The entries of a page that lie in the folder `within`.
fn visible<'a>(page: &'a Page, within: &str) -> &'a [Entry] {
    let rest = &page.entries()[page.entries().partition_point(|it| &it.path.0[..] < within.as_bytes())..];
    &rest[..rest.partition_point(|it| it.path.0.starts_with(within.as_bytes()))]
}

/// One page of a listing. `attachments` start at `from`, and have one more than fits if there are more.
async fn list(
    context: &Context,
    attachments: Vec<(SourceId, Attachment)>,
    from: PartId,
) -> Result<Listing, Problem> {
    let (mut parts, mut bytes) = (Vec::new(), 0);
    for (count, (source, Attachment { bundle, within, at, also_at_top })) in
        attachments.into_iter().enumerate()
    {
        if count == ATTACHMENTS_PER_PAGE {
            return Ok(Listing { parts, next: Some(PartId { source, page: 0 }.to_string()) });
        }
        let first = if source == from.source { from.page } else { 0 };
        for leaf in
            context.leaves(bundle, within.as_bytes()).await?.into_iter().filter(|it| it.number >= first)
        {
            let id = PartId { source, page: leaf.number }.to_string();
            if bytes >= LISTING_BYTES {
                return Ok(Listing { parts, next: Some(id) });
            }
            let content = if within.is_empty() {
                PartContent::Page(leaf.checksum)
            } else {
                let page = context.page(bundle.space, leaf.checksum).await?;
                let inside =
                    |it: &Entry| Entry { path: OsText(it.path.0[within.len()..].into()), ..it.clone() };
                PartContent::Entries(visible(&page, &within).iter().map(inside).collect())
            };
            let part = Part { id, space: bundle.space.to_string(), at: at.clone(), also_at_top, content };
            bytes += weight(&part);
            parts.push(part);
        }
    }
    Ok(Listing { parts, next: None })
}

/// About what a part adds to a listing.
fn weight(part: &Part) -> usize {
    let of_entry = |Entry { path, content, .. }: &Entry| match content {
        Content::Blocks { blocks, .. } => 64 + path.0.len() + 67 * blocks.len(),
        small => 64 + path.0.len() + small.size() as usize,
    };
    256 + if let PartContent::Entries(entries) = &part.content {
        entries.iter().map(of_entry).sum()
    } else {
        0
    }
}

/// Sends a block if the part has it. Whether it exists anywhere else makes no difference to the answer.
async fn send(
    context: &Context,
    to: Party,
    attachments: Vec<(SourceId, Attachment)>,
    part: PartId,
    checksum: Checksum,
) -> Result<Response, Problem> {
    let absent = || ProblemCode::NotFound.because("these files have no such block");
    let attachment = attachments.into_iter().find(|(source, _)| *source == part.source);
    let (_, Attachment { bundle, within, .. }) = attachment.ok_or_else(absent)?;
    let leaves = context.leaves(bundle, within.as_bytes()).await?;
    let leaf = leaves.into_iter().find(|leaf| leaf.number == part.page).ok_or_else(absent)?;
    let has_it = |entry: &Entry| matches!(&entry.content, Content::Blocks { blocks, .. } if blocks.contains(&checksum));
    let is_the_page = within.is_empty() && leaf.checksum == checksum;
    if !is_the_page
        && !visible(&*context.page(bundle.space, leaf.checksum).await?, &within).iter().any(has_it)
    {
        return Err(absent());
    }
    let headers = [(CONTENT_TYPE, "application/octet-stream"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    let turn = context.store.departures.take(to, 1).await;
    Ok((headers, turn.see_off(context.block(bundle.space, checksum).await?)).into_response())
}

/// List a job's outputs
///
/// Those of each task's accepted attempt, as `GROUP/INDEX/NAME`. Small files come with their bytes. Ask
/// again with `next` as `cursor` until there is none.
#[utoipa::path(
    get, path = "/v1/jobs/{id}/outputs", tag = "files", params(("id" = JobId, Path), ListingQuery),
    responses((status = OK, description = "One page", body = Listing))
)]
pub(in crate::api) async fn outputs(
    context: Shared,
    caller: Member,
    Path(id): Path<JobId>,
    Query(query): Query<ListingQuery>,
) -> Answer<Json<Listing>> {
    let from = cursor_of(&query)?;
    let attachments = outputs_from(&context, (caller, id), &query, from.source, ATTACHMENTS_PER_PAGE + 1)?;
    Ok(Json(list(&context, attachments, from).await?))
}

/// Download a block of a job's outputs
#[utoipa::path(
    get, path = "/v1/jobs/{id}/outputs/{part}/{checksum}", tag = "files",
    params(("id" = JobId, Path), ("part" = String, Path, description = "A part's `id`"), ("checksum" = Checksum, Path)),
    responses((status = OK, description = "The block", content_type = "application/octet-stream"))
)]
pub(in crate::api) async fn output_block(
    context: Shared,
    caller: Member,
    Path((id, part, checksum)): Path<(JobId, String, Checksum)>,
) -> Answer<Response> {
    let part: PartId = part.parse()?;
    let attachments = outputs_from(&context, (caller, id), &ListingQuery::default(), part.source, 1)?;
    Ok(send(&context, Party::User(caller.id), attachments, part, checksum).await?)
}

pub(in crate::api) async fn inputs(
    context: Shared,
    agent: Agent,
    Path(ticket): Path<Ticket>,
    Query(query): Query<ListingQuery>,
) -> Answer<Json<Listing>> {
    let from = cursor_of(&query)?;
    let attachments = inputs_from(&context, (agent, ticket), from.source, ATTACHMENTS_PER_PAGE + 1)?;
    Ok(Json(list(&context, attachments, from).await?))
}

pub(in crate::api) async fn input_block(
    context: Shared,
    agent: Agent,
    Path((ticket, part, checksum)): Path<(Ticket, String, Checksum)>,
) -> Answer<Response> {
    let part: PartId = part.parse()?;
    let attachments = inputs_from(&context, (agent, ticket), part.source, 1)?;
    let party = Caller::Agent(agent).party(&context.replica.ledger());
    Ok(send(&context, party, attachments, part, checksum).await?)
}
