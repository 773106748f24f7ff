//! The HTTP API, its description in OpenAPI, and the console.

mod catalog;
mod console;
mod extract;
mod monitor;
mod network;
mod openapi;
mod overview;
mod pulse;
mod queries;
mod reports;
mod server;
mod set_aside;
mod sparql;
mod survey;
mod trial;

pub(crate) use queries::DISCARDED_REPORTS;
pub use server::HttpSettings;
pub(crate) use set_aside::Chosen;
pub(crate) use survey::Lookout;

use crate::registry::{Registry, RegistryRefusal};
use crate::status::Problem;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use axum::{Json, Router};
use eywa_model::Diagnostic;
use std::sync::Arc;

type SharedRegistry = axum::extract::State<Arc<Registry>>;

/// Every answer that is not a success: a status and a [`Problem`].
struct ApiFailure(StatusCode, Diagnostic);

/// Every path of the API. A test holds this list against the description.
fn routes() -> Vec<(&'static str, MethodRouter<Arc<Registry>>)> {
    vec![
        ("/api/queries", get(queries::list).post(queries::register)),
        ("/api/queries/{name}", get(queries::show).put(queries::replace).delete(queries::remove)),
        ("/api/queries/{name}/differences", post(queries::differences)),
        ("/api/queries/{name}/results", get(reports::results)),
        ("/api/queries/{name}/reports", get(reports::reports)),
        ("/api/queries/{name}/set-aside", get(set_aside::inspect).delete(set_aside::discard)),
        ("/api/queries/{name}/set-aside/resend", post(set_aside::resend)),
        ("/api/streams", get(catalog::streams)),
        ("/api/network", get(network::network)),
        ("/api/rejected", get(network::rejected)),
        ("/api/overview", get(overview::overview)),
        ("/api/trial", post(trial::trial)),
        ("/api/explain", post(catalog::explain)),
        ("/api/openapi.json", get(openapi::describe)),
        ("/sparql", get(sparql::ask).post(sparql::post)),
        ("/health", get(monitor::health)),
        ("/metrics", get(monitor::metrics)),
    ]
}

pub(crate) fn router(registry: Arc<Registry>) -> Router {
    let astray = |status, message| {
        async move || ApiFailure(status, Diagnostic::new(message).help("see /api/openapi.json"))
    };
    routes()
        .into_iter()
        .fold(console::routes(), |router, (path, methods)| router.route(path, methods))
        .method_not_allowed_fallback(astray(StatusCode::METHOD_NOT_ALLOWED, "no such method here"))
        .fallback(astray(StatusCode::NOT_FOUND, "no such path"))
        .with_state(registry)
}

impl IntoResponse for ApiFailure {
    fn into_response(self) -> Response {
        (self.0, Json(Problem::from(self.1))).into_response()
    }
}

impl From<RegistryRefusal> for ApiFailure {
    fn from(refusal: RegistryRefusal) -> Self {
        match refusal {
            RegistryRefusal::Invalid(problem) => Self(StatusCode::BAD_REQUEST, problem),
            RegistryRefusal::Unknown(problem) => Self(StatusCode::NOT_FOUND, problem),
            RegistryRefusal::Taken(problem) => Self(StatusCode::CONFLICT, problem),
            RegistryRefusal::Broken(problem) => Self(StatusCode::SERVICE_UNAVAILABLE, problem),
        }
    }
}

impl From<eywa_http::Refusal> for ApiFailure {
    fn from(refusal: eywa_http::Refusal) -> Self {
        Self(refusal.status, Diagnostic::new(refusal.message))
    }
}
