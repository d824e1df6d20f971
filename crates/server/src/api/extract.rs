//! The parts of a request, read so that every fault in them is answered as a [`Problem`].

use std::time::Duration;

use axum::{
    body::Body,
    extract::{FromRequest, FromRequestParts, Request},
    http::{HeaderMap, StatusCode, request::Parts},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Body as _;
use muster_model::{
    Digest, Size, UserId,
    api::{Problem, ProblemCode, header},
    limits,
};
use serde::de::DeserializeOwned;

const BODY_TIMEOUT: Duration = Duration::from_secs(120);
/// Any body but a job's.
const SMALL_BODY_BYTES: usize = 64 << 10;

/// An answer that is not a success.
pub(super) struct Failure(pub Problem);

pub(super) struct Path<T>(pub T);
pub(super) struct Query<T>(pub T);
pub(super) struct Json<T>(pub T);

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self(problem)
    }
}

impl IntoResponse for Failure {
    fn into_response(mut self) -> Response {
        shorten(&mut self.0.message);
        let status = StatusCode::from_u16(self.0.code.status()).expect("a valid status");
        (status, axum::Json(self.0)).into_response()
    }
}

/// Cuts the middle out of a message that repeats a long input. Its two ends say where and why.
fn shorten(message: &mut String) {
    if message.len() > limits::REFUSAL_BYTES {
        let half = limits::REFUSAL_BYTES / 2;
        let middle = message.floor_char_boundary(half)..message.ceil_char_boundary(message.len() - half);
        message.replace_range(middle, "...");
    }
}

pub(super) fn invalid(fault: impl ToString) -> Problem {
    ProblemCode::Invalid.because(fault)
}

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Failure> {
        Ok(Self(axum::extract::Path::from_request_parts(parts, state).await.map_err(invalid)?.0))
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Failure> {
        Ok(Self(
            axum::extract::Query::try_from_uri(&parts.uri).map_err(|fault| invalid(fault.body_text()))?.0,
        ))
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Json<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &S) -> Result<Self, Failure> {
        Ok(Self(
            serde_json::from_slice(&read_body(request.into_body(), SMALL_BODY_BYTES).await?)
                .map_err(invalid)?,
        ))
    }
}

impl<T: serde::Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        axum::Json(self.0).into_response()
    }
}

/// Reads a body of at most `limit` bytes. One that is announced as larger is refused unread.
pub(super) async fn read_body(body: Body, limit: usize) -> Result<Bytes, Problem> {
    read_body_within(body, limit, BODY_TIMEOUT).await
}

/// The same, for a body that may take that long.
pub(super) async fn read_body_within(body: Body, limit: usize, patience: Duration) -> Result<Bytes, Problem> {
    let too_large =
        || ProblemCode::TooLarge.because(format!("the request is past the limit of {}", Size(limit as u64)));
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    match tokio::time::timeout(patience, Limited::new(body, limit).collect()).await {
        Ok(Ok(collected)) => Ok(collected.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(error)) => Err(invalid(format!("the request was cut short: {error}"))),
        Err(_) => Err(invalid("the request took too long to arrive")),
    }
}

/// The key that makes a repeat of `user`'s request change nothing, if it has one.
pub(super) fn request_key(headers: &HeaderMap, user: UserId) -> Result<Option<Digest>, Problem> {
    let Some(value) = headers.get(header::KEY) else { return Ok(None) };
    let key: Vec<u8> = percent_encoding::percent_decode(value.as_bytes()).collect();
    if key.is_empty() || key.len() > limits::LABEL_BYTES {
        return Err(invalid(format!("a request's key must have from 1 to {} bytes", limits::LABEL_BYTES)));
    }
    Ok(Some(Digest::owned(user, &key)))
}

/// The length of a page, if `limit` is within bounds.
pub(super) fn page_length(limit: Option<usize>) -> Result<usize, Problem> {
    match limit.unwrap_or(limits::PAGE_ROWS) {
        length @ 1..=limits::PAGE_ROWS => Ok(length),
        _ => Err(invalid(format!("limit must be from 1 to {}", limits::PAGE_ROWS))),
    }
}
