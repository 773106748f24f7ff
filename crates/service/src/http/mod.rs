//! The HTTP API, its description in OpenAPI, and the console.

mod catalog;
mod console;
mod guard;
mod monitor;
mod network;
mod pulse;
mod queries;
mod server;

pub use server::HttpSettings;
pub(crate) use server::listen;

use crate::registration::Problem;
use crate::registry::{Refusal, Registry};
use axum::extract::DefaultBodyLimit;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use eywa_model::Diagnostic;
use std::sync::Arc;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};

const LARGEST_REQUEST: usize = 2 << 20;

#[derive(OpenApi)]
#[openapi(
    info(title = "Eywa", description = "Registers stream queries, and serves their reports."),
    paths(
        queries::list,
        queries::register,
        queries::show,
        queries::remove,
        queries::reports,
        catalog::streams,
        catalog::explain,
        network::network,
        monitor::health,
        monitor::metrics,
    ),
    security((), ("token" = [])),
)]
struct Api;

type Shared = axum::extract::State<Arc<Registry>>;

/// Every answer that is not a success: a status and a [`Problem`].
struct Failure(StatusCode, Diagnostic);

fn router(registry: Arc<Registry>, guard: guard::Guard) -> Router {
    console::routes()
        .route("/api/queries", get(queries::list).post(queries::register))
        .route("/api/queries/{name}", get(queries::show).delete(queries::remove))
        .route("/api/queries/{name}/reports", get(queries::reports))
        .route("/api/streams", get(catalog::streams))
        .route("/api/network", get(network::network))
        .route("/api/explain", post(catalog::explain))
        .route("/api/openapi.json", get(description))
        .route("/health", get(monitor::health))
        .route("/metrics", get(monitor::metrics))
        .fallback(async || {
            let problem = Diagnostic::new("no such path").help("see /api/openapi.json");
            Failure(StatusCode::NOT_FOUND, problem)
        })
        .layer(DefaultBodyLimit::max(LARGEST_REQUEST))
        .layer(middleware::from_fn_with_state(Arc::new(guard), guard::check))
        .with_state(registry)
}

async fn description() -> Json<utoipa::openapi::OpenApi> {
    let mut api = Api::openapi();
    let token = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    api.components.get_or_insert_default().add_security_scheme("token", token);
    Json(api)
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, Json(Problem::from(self.1))).into_response()
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Invalid(problem) => Self(StatusCode::BAD_REQUEST, problem),
            Refusal::Unknown(problem) => Self(StatusCode::NOT_FOUND, problem),
            Refusal::Taken(problem) => Self(StatusCode::CONFLICT, problem),
            Refusal::Broken(problem) => Self(StatusCode::SERVICE_UNAVAILABLE, problem),
        }
    }
}

impl From<JsonRejection> for Failure {
    fn from(rejection: JsonRejection) -> Self {
        Self(rejection.status(), Diagnostic::new(rejection.body_text()))
    }
}

impl From<QueryRejection> for Failure {
    fn from(rejection: QueryRejection) -> Self {
        Self(rejection.status(), Diagnostic::new(rejection.body_text()))
    }
}
