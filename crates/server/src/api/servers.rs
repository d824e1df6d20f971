//! The routes that find, change and back up the servers.

use std::time::Duration;

use axum::{
    body::Body,
    http::header::{CONTENT_TYPE, ETAG},
    response::IntoResponse,
};
use muster_ledger::Command;
use muster_model::{
    Address, OsText,
    api::{AuthorityView, Directory, DirectoryQuery, EventKind, ProblemCode, RemoveServerQuery},
    codec,
};
use tokio::time::timeout;

use super::{
    Answer, Shared,
    caller::{Admin, Server},
    extract::{Json, Path, Query, invalid},
};
use crate::{
    cluster::{backup, changes::Application},
    replica::internal,
};

/// How long a held request for the directory waits for the outcome of an election.
const ELECTION_WAIT: Duration = Duration::from_secs(2);

/// Ask this server where the cluster is
///
/// Any server answers, also one that has been removed or has no majority.
#[utoipa::path(
    get, path = "/v1/cluster/directory", tag = "cluster", params(DirectoryQuery),
    responses((status = OK, description = "This server's word", body = Directory))
)]
pub(super) async fn directory(context: Shared, Query(query): Query<DirectoryQuery>) -> impl IntoResponse {
    let mut directory = context.directory.subscribe();
    let before = directory.borrow().clone();
    if query.seen == Some(before.tag()) {
        let news = async {
            let _ = directory.wait_for(|now| *now != before).await;
            // Nobody can act on word that there is no leader, and telling a fleet would slow the election.
            let is_useful = |now: &Directory| now.leader.is_some() || now.connection != before.connection;
            let _ = timeout(ELECTION_WAIT, directory.wait_for(is_useful)).await;
        };
        let _ = timeout(Directory::HOLD.into(), news).await;
    }
    let directory = directory.borrow().clone();
    ([(ETAG, format!("\"{}\"", directory.tag()))], Json(directory))
}

/// Remove a server
///
/// Its files are copied to the others first. While that lasts the answer is 503.
#[utoipa::path(
    delete, path = "/v1/cluster/servers/{address}", tag = "cluster", params(("address" = String, Path), RemoveServerQuery),
    responses((status = OK, description = "The cluster without it", body = Directory))
)]
pub(super) async fn remove_server(
    context: Shared,
    Admin(by): Admin,
    Path(address): Path<String>,
    Query(query): Query<RemoveServerQuery>,
) -> Answer<Json<Directory>> {
    let address: Address = address.parse().map_err(invalid)?;
    context.remove_server(&address, query.force).await?;
    context.commit_for(by, Command::about_server(&address, EventKind::Removed)).await?;
    Ok(Json(context.directory.borrow().clone()))
}

/// Replace the certificate authority
///
/// The old one vouches for the new, and each client and agent pins the new one when it next hears
/// from the leader. Every voting server must be up.
#[utoipa::path(
    post, path = "/v1/cluster/authority", tag = "cluster",
    responses((status = OK, description = "The new authority", body = AuthorityView))
)]
pub(super) async fn rotate_authority(context: Shared, Admin(by): Admin) -> Answer<Json<AuthorityView>> {
    context.rotate_authority().await?;
    context.commit_for(by, Command::about_server(&context.address, EventKind::Rekeyed)).await?;
    authority_view(&context)
}

/// Show the certificate authority
#[utoipa::path(
    get, path = "/v1/cluster/authority", tag = "cluster",
    responses((status = OK, description = "The authority", body = AuthorityView))
)]
pub(super) async fn authority(context: Shared, _: super::caller::Member) -> Answer<Json<AuthorityView>> {
    authority_view(&context)
}

fn authority_view(context: &crate::context::Context) -> Answer<Json<AuthorityView>> {
    let keys = &context.keyring.tls().keys;
    Ok(Json(AuthorityView { fingerprint: keys.trusted, certificate: keys.certificate().map_err(internal)? }))
}

/// Download a backup
///
/// It holds all that was acknowledged before the request, its files, and the authority's key.
#[utoipa::path(
    get, path = "/v1/cluster/backup", tag = "cluster",
    responses((status = OK, description = "For `muster server --restore`", content_type = "application/octet-stream"))
)]
pub(super) async fn back_up(context: Shared, Admin(by): Admin) -> Answer<impl IntoResponse> {
    context.commit_for(by, Command::about_server(&context.address, EventKind::BackedUp)).await?;
    context.consensus.checkpoint().await.map_err(internal)?;
    let stored = context.replica.read().history.stored().clone();
    let bytes = backup::write(context.0.clone(), stored).await.map_err(internal)?;
    Ok(([(CONTENT_TYPE, "application/octet-stream")], Body::from_stream(bytes)))
}

pub(super) async fn keys(
    context: Shared,
    server: Server,
    Json(application): Json<Application>,
) -> Answer<Json<OsText>> {
    let own = &context.keyring.tls().keys;
    let keys = match (application.votes, server.may_vote) {
        (true, true) => own.clone(),
        (false, _) => own.for_non_voter(&application.address).map_err(internal)?,
        (true, false) => {
            let why = "this server was invited only as one that does not vote; start it with --no-vote";
            return Err(ProblemCode::Forbidden.because(why).into());
        }
    };
    Ok(Json(OsText(codec::encode(&keys))))
}

pub(super) async fn enlist(
    context: Shared,
    server: Server,
    Json(application): Json<Application>,
) -> Answer<Json<()>> {
    Ok(Json(context.enlist(server.token, application).await?))
}
