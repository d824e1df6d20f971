//! The part of the API that the pages use. The rest stays closed, so a key that is seen on a wall screen
//! cannot start a program, take a backup or make a credential that would outlast the dashboard.

use axum::{
    Router,
    extract::Request,
    http::Method,
    middleware::{Next, from_fn},
    response::Response,
};
use muster_client::Client;
use muster_model::api::ProblemCode;

use crate::proxy::{self, Failure};

pub fn routes(client: Client) -> Router {
    proxy::api(client).route_layer(from_fn(admit))
}

fn is_used(method: &Method, path: &str) -> bool {
    let parts = Vec::from_iter(path.split('/').skip(2));
    matches!(
        (method.as_str(), &parts[..]),
        ("GET", ["identity" | "status" | "trend" | "queues" | "users" | "volunteers"])
            | ("GET", ["jobs" | "nodes" | "reservations"] | ["jobs" | "nodes" | "reservations", _])
            | ("GET", ["jobs", _, "map" | "tasks" | "logs" | "why"])
            | ("POST", ["jobs", _, "cancel" | "retry" | "hold" | "release"])
            | ("POST" | "DELETE", ["reservations", _])
    )
}

async fn admit(request: Request, next: Next) -> Result<Response, Failure> {
    match is_used(request.method(), request.uri().path()) {
        true => Ok(next.run(request).await),
        false => Err(Failure(ProblemCode::Forbidden.because("the dashboard does not pass this call on"))),
    }
}
