//! The files under `web`, which are built into the binary as they are.

use axum::{
    http::{StatusCode, Uri, header::CONTENT_TYPE},
    response::IntoResponse,
};
use include_dir::{Dir, include_dir};

static FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/dashboard/web");

pub async fn serve(uri: Uri) -> Result<impl IntoResponse, (StatusCode, &'static str)> {
    let path = match uri.path().trim_start_matches('/') {
        "" => "index.html",
        path => path,
    };
    let file = FILES.get_file(path).ok_or((StatusCode::NOT_FOUND, "There is no such page.\n"))?;
    let media_type = match path.rsplit_once('.') {
        Some((_, "html")) => "text/html; charset=utf-8",
        Some((_, "js")) => "text/javascript; charset=utf-8",
        Some((_, "css")) => "text/css; charset=utf-8",
        Some((_, "svg")) => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    };
    Ok(([(CONTENT_TYPE, media_type)], file.contents()))
}
