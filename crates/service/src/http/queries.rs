//! `/api/queries`: registering, listing, replacing and dropping queries.

use super::extract::{Named, PathName, Posted};
use super::openapi::{BadParameter, BadRegistration, NameParameter, NoQuery, NoStore};
use super::{ApiFailure, SharedRegistry};
use crate::plan::Difference;
use crate::registration::Registration;
use crate::registry::RegistryRefusal;
use crate::status::{Problem, QueryInfo};
use crate::tasks::Tasks;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use eywa_model::Diagnostic;

/// The header that says how many undelivered reports went with a dropped query.
pub(crate) const DISCARDED_REPORTS: &str = "eywa-discarded-reports";

/// Lists the registered queries.
#[utoipa::path(get, path = "/api/queries", tag = "queries", responses(
    (status = 200, description = "All queries", body = [QueryInfo]),
    NoStore,
))]
pub(super) async fn list(
    State(registry): SharedRegistry,
) -> Result<Json<Vec<QueryInfo>>, ApiFailure> {
    Ok(Json(registry.list().await?))
}

/// Registers a query. It is stored before the answer is sent.
#[utoipa::path(post, path = "/api/queries", tag = "queries", request_body = Registration, responses(
    (status = 201, description = "The query is registered", body = QueryInfo),
    (status = 409, description = "A query or a stream has the name", body = Problem),
    BadRegistration, NoStore,
))]
pub(super) async fn register(
    State(registry): SharedRegistry,
    Posted(registration): Posted<Registration>,
) -> Result<(StatusCode, Json<QueryInfo>), ApiFailure> {
    let tasks = registry.tasks.clone();
    let change = async move { registry.info(&*registry.register(registration).await?).await };
    Ok((StatusCode::CREATED, Json(completely(&tasks, change).await?)))
}

/// Replaces a query in one step, or leaves it as it was.
///
/// Its outputs, options and report numbers stay, unless new ones are given. If no query has the
/// name, one is registered.
#[utoipa::path(put, path = "/api/queries/{name}", tag = "queries", params(NameParameter), request_body = Registration, responses(
    (status = 200, description = "The query is replaced", body = QueryInfo),
    (status = 201, description = "The query is registered", body = QueryInfo),
    (status = 409, description = "A stream has the name", body = Problem),
    BadRegistration, NoStore,
))]
pub(super) async fn replace(
    State(registry): SharedRegistry,
    PathName(name): PathName,
    Posted(registration): Posted<Registration>,
) -> Result<(StatusCode, Json<QueryInfo>), ApiFailure> {
    let tasks = registry.tasks.clone();
    let change = async move {
        let (entry, is_new) = registry.replace(&name, registration).await?;
        let status = if is_new { StatusCode::CREATED } else { StatusCode::OK };
        Ok((status, Json(registry.info(&entry).await?)))
    };
    Ok(completely(&tasks, change).await?)
}

/// Says what a replacement would change, and changes nothing.
///
/// It checks the query's syntax, its options and its outputs, but not its streams.
#[utoipa::path(post, path = "/api/queries/{name}/differences", tag = "queries", params(NameParameter), request_body = Registration, responses(
    (status = 200, description = "How it differs from the query, or from the defaults if there is none", body = [Difference]),
    BadRegistration,
))]
pub(super) async fn differences(
    State(registry): SharedRegistry,
    PathName(name): PathName,
    Posted(registration): Posted<Registration>,
) -> Result<Json<Vec<Difference>>, ApiFailure> {
    Ok(Json(registry.compare(&name, registration).await.map_err(RegistryRefusal::Invalid)?))
}

/// Shows one query.
#[utoipa::path(get, path = "/api/queries/{name}", tag = "queries", params(NameParameter), responses(
    (status = 200, description = "The query", body = QueryInfo),
    BadParameter, NoQuery, NoStore,
))]
pub(super) async fn show(
    State(registry): SharedRegistry,
    Named(entry): Named,
) -> Result<Json<QueryInfo>, ApiFailure> {
    Ok(Json(registry.info(&entry).await?))
}

/// Stops a query, and deletes its reports.
#[utoipa::path(delete, path = "/api/queries/{name}", tag = "queries", params(NameParameter), responses(
    (status = 204, description = "The query is dropped", headers(("Eywa-Discarded-Reports" = u64,
        description = "The reports that were pending or set aside, added up over the outputs"))),
    BadParameter, NoQuery, NoStore,
))]
pub(super) async fn remove(
    State(registry): SharedRegistry,
    Named(entry): Named,
) -> Result<impl IntoResponse, ApiFailure> {
    let tasks = registry.tasks.clone();
    let change = async move { registry.remove(&entry.heading.iri).await };
    let undelivered = completely(&tasks, change).await?;
    Ok((StatusCode::NO_CONTENT, [(DISCARDED_REPORTS, undelivered)]))
}

/// A handler is cancelled when its client goes away, which must not leave a change half made.
async fn completely<T: Send + 'static>(
    tasks: &Tasks,
    change: impl Future<Output = Result<T, RegistryRefusal>> + Send + 'static,
) -> Result<T, RegistryRefusal> {
    let stopped =
        || RegistryRefusal::Broken(Diagnostic::new("the service stopped during the change"));
    tasks.spawn(change).await.ok().flatten().ok_or_else(stopped)?
}
