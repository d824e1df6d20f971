//! What scrapers and load balancers ask. Each server answers for itself, with a leader or without.

use axum::{
    extract::Request,
    http::{Method, StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use muster_client::random;
use muster_ledger::Command;
use muster_model::{
    Secret, Token,
    api::{IssuedToken, Problem, ProblemCode, ScraperRequest},
    check_name,
};

use super::{
    Answer, Shared,
    caller::{Admin, Caller, Member},
    extract::{Json, invalid},
};
use crate::{context::Context, metrics, raft::Disk};

const HEALTH_PATH: &str = "/health";
pub(super) const METRICS_PATH: &str = "/metrics";

/// The answer, if `request` asks how this server is. Anyone may, so it says nothing else.
pub(super) fn health(context: &Context, request: &Request) -> Option<Response> {
    (request.uri().path() == HEALTH_PATH && [Method::GET, Method::HEAD].contains(request.method())).then(
        || {
            let has_leader = {
                let directory = context.directory.borrow();
                directory.leader.is_some() && !context.is_left_out_of(&directory.connection)
            };
            match has_leader && *context.consensus.disk.borrow() == Disk::Healthy {
                true => (StatusCode::OK, "ok\n").into_response(),
                false => (StatusCode::SERVICE_UNAVAILABLE, "unavailable\n").into_response(),
            }
        },
    )
}

pub(super) fn scrape(context: &Context, caller: Caller) -> Result<Response, Problem> {
    if !matches!(caller, Caller::Scraper | Caller::Member(Member { admin: true, .. })) {
        return Err(ProblemCode::Forbidden.because("only a scraper or an admin may read the metrics"));
    }
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], metrics::render(context))
        .into_response())
}

/// Make a token for a scraper
///
/// It reads `/metrics` on any server, and can do nothing else.
#[utoipa::path(
    post, path = "/v1/scrapers", tag = "access", request_body = ScraperRequest,
    responses((status = OK, description = "The token, which is never shown again", body = IssuedToken))
)]
pub(super) async fn admit_scraper(
    context: Shared,
    Admin(by): Admin,
    Json(ScraperRequest { name }): Json<ScraperRequest>,
) -> Answer<Json<IssuedToken>> {
    check_name("scraper", &name).map_err(invalid)?;
    let token = Token { authority: context.keyring.trusted(), secret: Secret(random()) };
    context.commit_for(by, Command::AdmitScraper(token.secret.digest(), name)).await?;
    let id = context.replica.read().ledger.access().credential(&token.secret.digest()).map(|it| it.id);
    Ok(Json(IssuedToken {
        id: id.ok_or_else(|| ProblemCode::Conflict.because("the token was revoked"))?,
        token,
    }))
}
