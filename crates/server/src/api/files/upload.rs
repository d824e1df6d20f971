//! Taking blocks in, and making bundles of them.

use std::time::Duration;

use axum::{
    body::Body,
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
};
use bytes::Bytes;
use muster_client::staging::on_disk;
use muster_ledger::{Command, Upload};
use muster_model::{
    NodeId,
    api::{Problem, ProblemCode},
    files::{Bundle, Checksum, Sealed, Space, UploadQuery},
    limits,
};

use super::attempt_of;
use crate::{
    api::{
        Answer, Shared,
        caller::Caller,
        extract::{Failure, Json, Path, Query, invalid, read_body_within},
    },
    context::Context,
    store::Terms,
    turns::Turn,
};

/// How long one block may take to come up a slow line.
const BLOCK_TIMEOUT: Duration = Duration::from_secs(600);

/// A user, or an agent with what it uploads for.
pub(in crate::api) struct Uploader(Caller, UploadQuery);

/// Where an upload goes.
struct Destination {
    space: Space,
    sender: Option<NodeId>,
    /// Present if it is an attempt's.
    terms: Option<Terms>,
}

impl<S: Send + Sync> FromRequestParts<S> for Uploader {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Failure> {
        let Query::<UploadQuery>(query) = Query::from_request_parts(parts, state).await?;
        match (parts.extensions.get::<Caller>().copied(), query.ticket.is_some() || query.job.is_some()) {
            (Some(caller @ Caller::Member(_)), false) | (Some(caller @ Caller::Agent(_)), true) => {
                Ok(Self(caller, query))
            }
            _ => Err(forbidden("only a user may upload files, and an agent what its tasks have made").into()),
        }
    }
}

fn forbidden(why: &str) -> Problem {
    ProblemCode::Forbidden.because(why)
}

impl Uploader {
    async fn turn(&self, context: &Context) -> Turn {
        let party = self.0.party(&context.replica.ledger());
        context.store.arrivals.take(party, 1).await
    }

    fn destination(&self, context: &Context) -> Result<Destination, Problem> {
        let ledger = context.replica.ledger();
        match *self {
            Self(Caller::Member(user), _) => {
                Ok(Destination { space: Space::User(user.id), sender: None, terms: None })
            }
            Self(Caller::Agent(agent), UploadQuery { ticket: Some(ticket), .. }) => {
                let (node, attempt) = attempt_of(&ledger, agent, ticket)?;
                let staging = attempt.spec().staging().filter(|staging| staging.sends_anything());
                let staging = staging.ok_or_else(|| forbidden("this attempt has nothing to send back"))?;
                let terms = Some(Terms { staging, index: attempt.index() });
                Ok(Destination { space: attempt.space(), sender: Some(node), terms })
            }
            Self(Caller::Agent(agent), UploadQuery { job: Some(job), .. }) => {
                let node = ledger.node_with_token(&agent.0).filter(|node| !node.is_host());
                let node =
                    node.ok_or_else(|| forbidden("only the cluster's own nodes hand their output over"))?;
                ledger.owner_of(job)?;
                Ok(Destination { space: Space::Node(job, node), sender: Some(node), terms: None })
            }
            _ => Err(forbidden("only a user or an agent may upload files")),
        }
    }
}

impl Destination {
    /// Stores a block of that `length` by `store`, within the quotas of its owner and its sender.
    async fn spend<T>(
        &self,
        context: &Context,
        length: usize,
        store: impl Future<Output = Result<T, Problem>>,
    ) -> Result<T, Problem> {
        let volunteer = self.sender.and_then(|node| context.replica.ledger().node(node)?.volunteer);
        context.check_quota(self.space, volunteer)?;
        let stored = self.spend_allowance(context, length, store).await?;
        if let Some(volunteer) = volunteer {
            context.count_sent(self.space, volunteer, length as u64);
        }
        Ok(stored)
    }

    /// The same within an attempt's allowance, so that an upload that never ends is stopped too.
    async fn spend_allowance<T>(
        &self,
        context: &Context,
        length: usize,
        store: impl Future<Output = Result<T, Problem>>,
    ) -> Result<T, Problem> {
        let Some((node, Terms { staging, .. })) = self.sender.zip(self.terms.as_ref()) else {
            return store.await;
        };
        let cost = (length as u64).max(limits::INLINE_BYTES) as i64;
        let add = |bytes: i64| {
            let mut spent = context.store.spent.lock();
            let (_, spent) = spent.entry(self.space).or_insert((node, 0));
            *spent = spent.saturating_add_signed(bytes);
            *spent
        };
        if add(cost) > staging.allowance() {
            return Err(
                ProblemCode::TooLarge.because(format!("its upload is past the limit of {}", staging.limit))
            );
        }
        // What the servers could not take will come again, through no fault of the sender's.
        store.await.inspect_err(|problem| _ = add(if problem.code.status() >= 500 { -cost } else { 0 }))
    }
}

/// The body is read before anything is refused, or the sender might see only a broken connection.
async fn read_block(body: Body) -> Result<(Checksum, Bytes), Problem> {
    let bytes = read_body_within(body, limits::BLOCK_BYTES as usize, BLOCK_TIMEOUT).await?;
    Ok(on_disk(move || (Checksum::of(&bytes), bytes)).await)
}

/// Ask which blocks have yet to be uploaded
///
/// Only the caller's own uploads count.
#[utoipa::path(
    post, path = "/v1/files/missing", tag = "files", request_body = Vec<Checksum>,
    responses((status = OK, description = "Those that are not there", body = Vec<Checksum>))
)]
pub(in crate::api) async fn missing_blocks(
    context: Shared,
    uploader: Uploader,
    Json(checksums): Json<Vec<Checksum>>,
) -> Answer<Json<Vec<Checksum>>> {
    let Destination { space, .. } = uploader.destination(&context)?;
    let mut missing = Vec::new();
    for checksum in checksums {
        missing.extend((!context.has_block(space, checksum).await?).then_some(checksum));
    }
    Ok(Json(missing))
}

/// Upload a block
///
/// It has 4 MiB at most. The answer comes once it is durable.
#[utoipa::path(
    put, path = "/v1/files/blocks/{checksum}", tag = "files", params(("checksum" = Checksum, Path)),
    request_body(content_type = "application/octet-stream"), responses((status = NO_CONTENT, description = "Stored"))
)]
pub(in crate::api) async fn upload_block(
    context: Shared,
    uploader: Uploader,
    Path(checksum): Path<Checksum>,
    body: Body,
) -> Answer<StatusCode> {
    let _turn = uploader.turn(&context).await;
    let (found, bytes) = read_block(body).await?;
    let destination = uploader.destination(&context)?;
    if found != checksum {
        return Err(invalid("a block arrived damaged: it does not match its checksum").into());
    }
    let length = bytes.len();
    destination.spend(&context, length, context.spread_block(destination.space, checksum, bytes)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Make a bundle of uploaded blocks
///
/// The body is its root page. The answer comes once all of it is durable.
#[utoipa::path(
    post, path = "/v1/files", tag = "files", request_body(content_type = "application/cbor"),
    responses((status = OK, description = "For a group's `staged`", body = Sealed))
)]
pub(in crate::api) async fn seal_bundle(
    context: Shared,
    uploader: Uploader,
    body: Body,
) -> Answer<Json<Sealed>> {
    let (root, page) = {
        let _turn = uploader.turn(&context).await;
        read_block(body).await?
    };
    let destination = uploader.destination(&context)?;
    let Destination { space, sender, ref terms } = destination;
    let bundle = Bundle { space, root };
    let secure = async {
        let findings = context.inspect(bundle, page.clone(), terms.as_ref()).await?;
        Ok(Upload { bundle, holders: context.spread_bundle(bundle, &page).await?, sender, findings })
    };
    let upload = destination.spend(&context, page.len(), secure).await.map_err(|problem: Problem| {
        match problem.code {
            ProblemCode::NotFound => {
                invalid(format!("the upload is incomplete, and has to be repeated: {problem}"))
            }
            _ => problem,
        }
    })?;
    context.commit(Command::Store(upload.into())).await?;
    Ok(Json(Sealed { root }))
}
