//! The HTTP API. Routes and their OpenAPI document are declared together, so they cannot drift apart.

mod access;
mod agents;
mod apps;
mod caller;
mod changes;
mod events;
mod extract;
mod files;
mod gangs;
mod gate;
mod halts;
mod jobs;
mod listing;
mod logs;
mod monitoring;
mod nodes;
mod queues;
mod relay;
mod reservations;
mod runs;
mod search;
mod servers;
mod services;
mod shares;
mod status;
mod steps;
mod task_map;
mod tasks;
mod trend;
mod usage;
mod views;
mod volunteers;
mod warnings;
mod why;

use std::{
    convert::Infallible,
    sync::{Arc, LazyLock},
    time::Duration,
};

use axum::{
    Router,
    body::Body,
    extract::Request,
    response::IntoResponse,
    routing::{get, post},
};
use futures_util::{FutureExt, future::BoxFuture};
use hyper::{body::Incoming, server::conn::http1};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use muster_model::{
    Span,
    api::{Problem, ProblemCode, path},
};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use utoipa::{
    OpenApi,
    openapi::{
        self,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};
use utoipa_axum::{router::OpenApiRouter, routes};

pub(crate) use self::{access::make_invite, gate::Origin, shares::Shares, steps::Switchboard};
use self::{extract::Failure, relay::Relay};
use crate::context::Context;

/// How long a connection may be idle, or take over a request's head.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const HEAD_BYTES: usize = 64 << 10;
/// How long a request may ask to be held.
const LONGEST_WAIT: Span = Span::seconds(300);

type Shared = axum::extract::State<Arc<Context>>;
type Answer<T> = Result<T, Failure>;

/// Where a route leaves what is to be done with its connection after HTTP. The connection's own task
/// then does it, so the connection stays counted and ends with the server.
#[derive(Clone, Default)]
struct Sequel(Arc<Mutex<Option<BoxFuture<'static, ()>>>>);

#[derive(Clone)]
pub(crate) struct Api {
    context: Arc<Context>,
    router: TowerToHyperService<Router>,
    relay: Relay,
}

#[derive(OpenApi)]
#[openapi(
    info(title = "Muster", description = "Every answer that is not a success is a `Problem`."),
    components(schemas(Problem, muster_model::Stream)),
    security(("token" = []))
)]
struct Document;

fn documented_routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(jobs::submit, listing::list))
        .routes(routes!(jobs::show, changes::change))
        .routes(routes!(jobs::wait))
        .routes(routes!(jobs::cancel))
        .routes(routes!(jobs::retry))
        .routes(routes!(steps::attach))
        .routes(routes!(halts::signal))
        .routes(routes!(halts::requeue))
        .routes(routes!(halts::cancel_tasks))
        .routes(routes!(changes::hold))
        .routes(routes!(changes::release))
        .routes(routes!(changes::release_many))
        .routes(routes!(why::why))
        .routes(routes!(services::scale))
        .routes(routes!(services::update))
        .routes(routes!(services::peers))
        .routes(routes!(queues::queues))
        .routes(routes!(queues::set_queue, queues::remove_queue))
        .routes(routes!(reservations::list))
        .routes(routes!(reservations::show, reservations::create, reservations::update, reservations::delete))
        .routes(routes!(usage::usage))
        .routes(routes!(events::events))
        .routes(routes!(events::follow))
        .routes(routes!(trend::trend))
        .routes(routes!(tasks::tasks))
        .routes(routes!(task_map::task_map))
        .routes(routes!(runs::runs))
        .routes(routes!(logs::logs))
        .routes(routes!(files::upload::missing_blocks))
        .routes(routes!(files::upload::upload_block))
        .routes(routes!(files::upload::seal_bundle))
        .routes(routes!(files::download::outputs))
        .routes(routes!(files::download::output_block))
        .routes(routes!(status::status))
        .routes(routes!(servers::directory))
        .routes(routes!(servers::remove_server))
        .routes(routes!(servers::authority, servers::rotate_authority))
        .routes(routes!(servers::back_up))
        .routes(routes!(nodes::nodes))
        .routes(routes!(nodes::drain_node))
        .routes(routes!(nodes::resume_node))
        .routes(routes!(nodes::node, nodes::remove_node))
        .routes(routes!(why::why_node))
        .routes(routes!(apps::apps))
        .routes(routes!(apps::app, apps::publish, apps::remove_app))
        .routes(routes!(volunteers::volunteers))
        .routes(routes!(access::identity))
        .routes(routes!(access::invite))
        .routes(routes!(access::login))
        .routes(routes!(access::users))
        .routes(routes!(access::change_user, access::remove_user))
        .routes(routes!(monitoring::admit_scraper))
        .routes(routes!(access::tokens))
        .routes(routes!(access::revoke))
}

async fn document() -> impl IntoResponse {
    static DOCUMENT: LazyLock<openapi::OpenApi> = LazyLock::new(|| {
        let mut document = documented_routes().into_openapi();
        let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
        document.components.get_or_insert_default().add_security_scheme("token", bearer);
        let problem = openapi::Content::new(Some(openapi::Ref::from_schema_name("Problem")));
        let failure = openapi::Response::builder()
            .description("A failure")
            .content("application/json", problem)
            .build();
        for item in document.paths.paths.values_mut() {
            for operation in [&mut item.get, &mut item.post, &mut item.put, &mut item.patch, &mut item.delete]
                .into_iter()
                .flatten()
            {
                operation.responses.responses.insert("default".into(), failure.clone().into());
            }
        }
        document
    });
    axum::Json(&*DOCUMENT)
}

impl Api {
    pub fn new(context: Arc<Context>) -> Self {
        let no_route =
            async || Failure(ProblemCode::NotFound.because("there is no such route; see /v1/openapi.json"));
        let router = Router::from(documented_routes())
            .route("/v1/openapi.json", get(document))
            .route(path::AGENT_LINK, get(agents::link))
            .route(&format!("{}/{{ticket}}", path::AGENT_TUNNEL), get(agents::tunnel))
            .route(&format!("{}/{{number}}", path::AGENT_ANSWER), get(steps::answer))
            .route(&format!("{}/{{ticket}}", path::AGENT_INPUTS), get(files::download::inputs))
            .route(
                &format!("{}/{{ticket}}/{{part}}/{{checksum}}", path::AGENT_INPUTS),
                get(files::download::input_block),
            )
            .route(&format!("{}/{{server}}", path::SERVER_FILES), post(files::errand))
            .route(path::SERVER_KEYS, post(servers::keys))
            .route(path::SERVER_ENLIST, post(servers::enlist))
            .fallback(no_route)
            .method_not_allowed_fallback(no_route)
            .with_state(context.clone());
        Self { context, router: TowerToHyperService::new(router), relay: Relay::default() }
    }

    /// Serves requests until the connection ends, or is turned over to what is returned.
    pub async fn serve_http(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        origin: Origin<'_>,
    ) -> Option<BoxFuture<'static, ()>> {
        let sequel = Sequel::default();
        let service = hyper::service::service_fn(|mut request: Request<Incoming>| {
            if request.headers().contains_key(axum::http::header::UPGRADE) {
                request.extensions_mut().insert((sequel.clone(), self.clone()));
            }
            self.answer(request.map(Body::new), &origin).map(Ok::<_, Infallible>)
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .max_buf_size(HEAD_BYTES)
            .auto_date_header(false);
        http.serve_connection(TokioIo::new(stream), service).with_upgrades().await.ok()?;
        sequel.0.lock().take()
    }
}
