//! Publishing, listing and removing apps.

use axum::http::StatusCode;
use muster_ledger::{App, Command};
use muster_model::{
    Build,
    api::{AppView, Publication, RemoveAppQuery, VersionView},
};

use super::{
    Answer, Shared,
    caller::{Admin, Member},
    extract::{Json, Path, Query},
};

fn view(name: &str, app: &App) -> AppView {
    let versions = app.versions().map(|version| VersionView {
        version: version.number,
        published: version.published,
        superseded: app.is_superseded(version),
        build: Build::clone(&version.build),
    });
    AppView {
        name: name.into(),
        beta: app.versions().all(|version| version.build.beta),
        non_cpu_intensive: app.is_background,
        versions: versions.collect(),
    }
}

/// List apps
#[utoipa::path(get, path = "/v1/apps", tag = "volunteers", responses((status = OK, description = "By name", body = Vec<AppView>)))]
pub(super) async fn apps(context: Shared, _: Member) -> Json<Vec<AppView>> {
    Json(context.replica.ledger().apps().map(|(name, app)| view(name, app)).collect())
}

/// Show an app
#[utoipa::path(
    get, path = "/v1/apps/{name}", tag = "volunteers", params(("name" = String, Path)),
    responses((status = OK, description = "The app", body = AppView))
)]
pub(super) async fn app(context: Shared, _: Member, Path(name): Path<String>) -> Answer<Json<AppView>> {
    Ok(Json(view(&name, context.replica.ledger().app(&name)?)))
}

/// Publish a version of an app
///
/// Its files must have been uploaded by the caller.
#[utoipa::path(
    post, path = "/v1/apps/{name}", tag = "volunteers", params(("name" = String, Path)), request_body = Publication,
    responses((status = OK, description = "The app", body = AppView))
)]
pub(super) async fn publish(
    context: Shared,
    Admin(admin): Admin,
    Path(name): Path<String>,
    Json(publication): Json<Publication>,
) -> Answer<Json<AppView>> {
    context.commit_for(admin, Command::Publish(name.clone(), admin, publication.into())).await?;
    Ok(Json(view(&name, context.replica.ledger().app(&name)?)))
}

/// Remove an app, or one version of it
///
/// An app that an unfinished job runs must keep a version.
#[utoipa::path(
    delete, path = "/v1/apps/{name}", tag = "volunteers", params(("name" = String, Path), RemoveAppQuery),
    responses((status = NO_CONTENT, description = "Removed"))
)]
pub(super) async fn remove_app(
    context: Shared,
    Admin(admin): Admin,
    Path(name): Path<String>,
    Query(query): Query<RemoveAppQuery>,
) -> Answer<StatusCode> {
    context.commit_for(admin, Command::Withdraw(name, query.version)).await?;
    Ok(StatusCode::NO_CONTENT)
}
