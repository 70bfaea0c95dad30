//! The routes of the coordination API, and their OpenAPI document.

use std::sync::Arc;

use axum::{Json, Router, extract::DefaultBodyLimit, routing::get};
use serde::Serialize;
use tokio::sync::watch;
use utoipa::{
    OpenApi, ToSchema,
    openapi::{
        ContentBuilder, OpenApi as Document, Ref, ResponseBuilder, SecurityRequirement,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Backlog, Identity, Registry, reads, stream::Streams, throttle::Throttle, worker};
use crate::{
    http::PROBLEM_JSON,
    protocol::{Code, Problem},
};

/// Enough for one worker to hold every shard and release them all with their checkpoints.
pub(super) const BODY_BYTES: usize = 2 << 20;
pub(super) const CLUSTER_PATH: &str = "/v1/namespaces/{namespace}/clusters/{name}";

/// What the handlers share.
pub struct Api {
    /// Absent while this replica is not the leader.
    pub(super) registry: watch::Receiver<Option<Arc<Registry>>>,
    pub(super) replicas: watch::Receiver<Arc<[String]>>,
    pub(super) identity: Box<dyn Identity>,
    pub(super) throttle: Throttle,
    pub(super) backlog: Backlog,
    pub(super) streams: Streams,
}

impl Api {
    pub fn new(
        registry: watch::Receiver<Option<Arc<Registry>>>,
        replicas: watch::Receiver<Arc<[String]>>,
        identity: impl Identity,
        backlog: Backlog,
    ) -> Arc<Self> {
        let (throttle, streams) = Default::default();
        Arc::new(Self { registry, replicas, identity: Box::new(identity), throttle, backlog, streams })
    }

    pub(super) fn leads(&self) -> bool {
        self.registry.borrow().is_some()
    }
}

#[derive(OpenApi)]
#[openapi(
    info(
        title = "elastic-cluster coordination API",
        description = "Workers register, send heartbeats and receive their ranks and grants. \
                       Every call can be repeated safely. Ignore fields that you do not know."
    ),
    components(schemas(Problem, crate::protocol::Event))
)]
struct Info;

fn routes() -> OpenApiRouter<Arc<Api>> {
    let cluster = OpenApiRouter::new()
        .routes(routes!(worker::register))
        .routes(routes!(worker::heartbeat))
        .routes(routes!(worker::unregister))
        .routes(routes!(worker::publish_state, reads::state))
        .routes(routes!(worker::store_checkpoint, reads::checkpoint))
        .routes(routes!(worker::offer_checkpoints))
        .routes(routes!(worker::take_permit))
        .routes(routes!(reads::routes))
        .routes(routes!(reads::cluster_state))
        .routes(routes!(reads::worker))
        .routes(routes!(reads::vitals))
        .routes(routes!(reads::route))
        .routes(routes!(reads::events));
    OpenApiRouter::with_openapi(Info::openapi()).nest(CLUSTER_PATH, cluster).routes(routes!(health))
}

pub fn router(api: Arc<Api>) -> Router {
    let document = Json(Arc::new(openapi()));
    Router::from(routes())
        .route("/openapi.json", get(async move || document.clone()))
        .fallback(async || Code::NotFound.because("there is no such route"))
        .method_not_allowed_fallback(no_such_method)
        .layer(DefaultBodyLimit::max(BODY_BYTES))
        .with_state(api)
}

pub(super) async fn no_such_method() -> Problem {
    Code::MethodNotAllowed.because("see /openapi.json")
}

/// Every call under `/v1` takes a bearer token, and can be refused with a problem document.
fn openapi() -> Document {
    let mut document = routes().into_openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    let problem = ContentBuilder::new().schema(Some(Ref::from_schema_name("Problem"))).build();
    let refusal = ResponseBuilder::new().description("A refusal").content(PROBLEM_JSON, problem).build();
    for (_, item) in document.paths.paths.iter_mut().filter(|(path, _)| path.starts_with("/v1")) {
        for operation in [&mut item.get, &mut item.put, &mut item.post].into_iter().flatten() {
            operation.security = Some(vec![SecurityRequirement::new("token", [""; 0])]);
            operation.responses.responses.insert("default".into(), refusal.clone().into());
        }
    }
    document
}

#[derive(Serialize, ToSchema)]
struct Health {
    /// The operator's version.
    version: &'static str,
}

/// Says that this replica is up
#[utoipa::path(get, path = "/health", responses((status = 200, description = "It is", body = Health)))]
async fn health() -> Json<Health> {
    Json(Health { version: env!("CARGO_PKG_VERSION") })
}
