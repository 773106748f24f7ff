//! `/api/queries`: registering, listing and dropping queries, and reading their reports.

use super::{Failure, Shared};
use crate::entry::Reader;
use crate::registration::{Encoding, Problem, QueryInfo, Registration};
use crate::registry::Refusal;
use axum::Json;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use eywa_model::Diagnostic;
use futures_util::stream::{self, TryStreamExt};
use serde::Deserialize;
use utoipa::IntoParams;

/// Lists the registered queries.
#[utoipa::path(get, path = "/api/queries", responses((status = 200, description = "All queries", body = [QueryInfo])))]
pub(super) async fn list(State(registry): Shared) -> Json<Vec<QueryInfo>> {
    Json(registry.all().await.iter().map(|entry| entry.info()).collect())
}

/// Registers a query. It is stored before the answer is sent.
#[utoipa::path(post, path = "/api/queries", request_body = Registration, responses(
    (status = 201, description = "The query is registered", body = QueryInfo),
    (status = 400, description = "The query cannot run", body = Problem),
    (status = 409, description = "The name is taken", body = Problem),
))]
pub(super) async fn register(
    State(registry): Shared,
    body: Result<Json<Registration>, JsonRejection>,
) -> Result<(StatusCode, Json<QueryInfo>), Failure> {
    let Json(registration) = body?;
    let entry = completely(async move { registry.register(registration).await }).await?;
    Ok((StatusCode::CREATED, Json(entry.info())))
}

/// Shows one query.
#[utoipa::path(get, path = "/api/queries/{name}", params(("name" = String, Path)), responses(
    (status = 200, description = "The query", body = QueryInfo),
    (status = 404, description = "No query has this name", body = Problem),
))]
pub(super) async fn show(
    State(registry): Shared,
    Path(name): Path<String>,
) -> Result<Json<QueryInfo>, Failure> {
    Ok(Json(registry.get(&name).await?.info()))
}

/// Stops a query, and deletes its reports.
#[utoipa::path(delete, path = "/api/queries/{name}", params(("name" = String, Path)), responses(
    (status = 204, description = "The query is dropped"),
    (status = 404, description = "No query has this name", body = Problem),
))]
pub(super) async fn remove(
    State(registry): Shared,
    Path(name): Path<String>,
) -> Result<StatusCode, Failure> {
    completely(async move { registry.remove(&name).await }).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// A handler is cancelled when its client goes away, which must not leave a change half made.
async fn completely<T: Send + 'static>(
    change: impl Future<Output = Result<T, Refusal>> + Send + 'static,
) -> Result<T, Refusal> {
    let stopped = |error| Refusal::Broken(Diagnostic::new(format!("the change stopped: {error}")));
    tokio::spawn(change).await.map_err(stopped)?
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Reading {
    /// Begin after the report with this number. By default, begin with the oldest that is kept.
    after: Option<u64>,
    /// By default `jsonl`.
    #[param(inline)]
    format: Option<Encoding>,
}

/// Sends a query's reports as server-sent events.
///
/// Each event's id is the report's number, and its data is the report. An event named `end`
/// follows the last report of a query that has finished or is dropped.
#[utoipa::path(get, path = "/api/queries/{name}/reports", params(
    ("name" = String, Path),
    ("Last-Event-ID" = Option<u64>, Header, description = "Takes the place of `after`"),
    Reading,
), responses(
    (status = 200, description = "The reports", content_type = "text/event-stream", body = String),
    (status = 400, description = "No report has had that number yet", body = Problem),
    (status = 404, description = "No query has this name", body = Problem),
))]
pub(super) async fn reports(
    State(registry): Shared,
    Path(name): Path<String>,
    headers: HeaderMap,
    reading: Result<Query<Reading>, QueryRejection>,
) -> Result<impl IntoResponse, Failure> {
    let (entry, Query(reading)) = (registry.get(&name).await?, reading?);
    let after = match headers.get("last-event-id") {
        Some(id) => id.to_str().ok().and_then(|id| id.parse().ok()),
        None => reading.after.or(Some(0)),
    };
    let last = entry.last_number();
    let after = after.filter(|after| *after <= last).ok_or_else(|| {
        let problem = Diagnostic::new(format!("`{name}` has made no report with that number"));
        Refusal::Invalid(problem.help(format!("its latest is {last}")))
    })?;
    let encoding = reading.format.unwrap_or(Encoding::Jsonl);
    let reader = Reader::new(registry.store.clone(), entry, after, encoding);
    let pages = stream::try_unfold(Some(reader), |reader| async move {
        let Some(mut reader) = reader else { return Ok::<_, Diagnostic>(None) };
        let event = |(id, line): (u64, String)| Event::default().id(id.to_string()).data(line);
        Ok(Some(match reader.next().await? {
            Some(reports) => (reports.into_iter().map(event).collect(), Some(reader)),
            None => (vec![Event::default().event("end").data("{}")], None),
        }))
    });
    let events = pages.map_ok(|page| stream::iter(page.into_iter().map(Ok::<_, Diagnostic>)));
    Ok(Sse::new(events.try_flatten()).keep_alive(KeepAlive::default()))
}
