//! Passing the API's calls on to the cluster.

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    http::header::{CONTENT_DISPOSITION, CONTENT_TYPE},
    response::Response,
    routing::any,
};
use bytes::Bytes;
use muster_client::{Client, Forwarded};
use muster_model::{
    Size,
    api::{ProblemCode, header},
    limits,
};

use super::Failure;

/// Serves everything under `/v1` with the rights of `client`, to anyone.
pub fn api(client: Client) -> Router {
    Router::new().route("/v1/{*path}", any(forward)).with_state(client)
}

async fn forward(State(client): State<Client>, request: Request) -> Result<Response, Failure> {
    let (head, body) = request.into_parts();
    let request = Request::from_parts(head, read_body(body).await?);
    let Forwarded { headers, body } = client.forward(request).await?;
    let mut response = Response::new(Body::from_stream(body));
    for (name, value) in &headers {
        // Where the servers are and whom to trust is the client's business, which it has seen to.
        let is_for_client = name == header::DIRECTORY || name == header::AUTHORITY;
        let is_musters = name.as_str().starts_with("muster-") && !is_for_client;
        if is_musters || name == CONTENT_TYPE || name == CONTENT_DISPOSITION {
            response.headers_mut().append(name, value.clone());
        }
    }
    Ok(response)
}

/// The whole of a request's body, since it may have to be sent again.
pub(super) async fn read_body(body: Body) -> Result<Bytes, Failure> {
    axum::body::to_bytes(body, limits::JOB_BYTES).await.map_err(|_| {
        let limit = Size(limits::JOB_BYTES as u64);
        Failure(ProblemCode::TooLarge.because(format!("the request is past the limit of {limit}")))
    })
}
