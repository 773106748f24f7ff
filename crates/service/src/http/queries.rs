//! `/api/queries`: registering, listing and dropping queries, and reading their reports.

use super::extract::{Named, Parameters, Posted};
use super::openapi::{BadParameter, BadRegistration, Name, NoQuery, NoStore, Report};
use super::{Failure, Shared};
use crate::entry::Reader;
use crate::registration::{Encoding, Problem, QueryInfo, Registration};
use crate::registry::Refusal;
use crate::tasks::Tasks;
use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use eywa_model::Diagnostic;
use futures_util::stream::{self, TryStreamExt};
use serde::Deserialize;
use utoipa::IntoParams;

/// The header that says how many undelivered reports went with a dropped query.
pub(crate) const DISCARDED_REPORTS: &str = "eywa-discarded-reports";

/// Lists the registered queries.
#[utoipa::path(get, path = "/api/queries", tag = "queries", responses(
    (status = 200, description = "All queries", body = [QueryInfo]),
    NoStore,
))]
pub(super) async fn list(State(registry): Shared) -> Result<Json<Vec<QueryInfo>>, Failure> {
    Ok(Json(registry.list().await?))
}

/// Registers a query. It is stored before the answer is sent.
#[utoipa::path(post, path = "/api/queries", tag = "queries", request_body = Registration, responses(
    (status = 201, description = "The query is registered", body = QueryInfo),
    (status = 409, description = "A query or a stream has the name", body = Problem),
    BadRegistration, NoStore,
))]
pub(super) async fn register(
    State(registry): Shared,
    Posted(registration): Posted<Registration>,
) -> Result<(StatusCode, Json<QueryInfo>), Failure> {
    let tasks = registry.tasks.clone();
    let change = async move { registry.info(&*registry.register(registration).await?).await };
    Ok((StatusCode::CREATED, Json(completely(&tasks, change).await?)))
}

/// Shows one query.
#[utoipa::path(get, path = "/api/queries/{name}", tag = "queries", params(Name), responses(
    (status = 200, description = "The query", body = QueryInfo),
    BadParameter, NoQuery, NoStore,
))]
pub(super) async fn show(
    State(registry): Shared,
    Named(entry): Named,
) -> Result<Json<QueryInfo>, Failure> {
    Ok(Json(registry.info(&entry).await?))
}

/// Stops a query, and deletes its reports.
#[utoipa::path(delete, path = "/api/queries/{name}", tag = "queries", params(Name), responses(
    (status = 204, description = "The query is dropped", headers(("Eywa-Discarded-Reports" = u64,
        description = "The reports that were pending or set aside, added up over the outputs"))),
    BadParameter, NoQuery, NoStore,
))]
pub(super) async fn remove(
    State(registry): Shared,
    Named(entry): Named,
) -> Result<impl IntoResponse, Failure> {
    let tasks = registry.tasks.clone();
    let change = async move { registry.remove(&entry.heading.iri).await };
    let undelivered = completely(&tasks, change).await?;
    Ok((StatusCode::NO_CONTENT, [(DISCARDED_REPORTS, undelivered)]))
}

/// A handler is cancelled when its client goes away, which must not leave a change half made.
async fn completely<T: Send + 'static>(
    tasks: &Tasks,
    change: impl Future<Output = Result<T, Refusal>> + Send + 'static,
) -> Result<T, Refusal> {
    let stopped = || Refusal::Broken(Diagnostic::new("the service stopped during the change"));
    tasks.spawn(change).await.ok().flatten().ok_or_else(stopped)?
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
#[utoipa::path(get, path = "/api/queries/{name}/reports", tag = "queries", params(
    Name,
    ("Last-Event-ID" = Option<u64>, Header, nullable = false, description = "Takes the place of `after`"),
    Reading,
), responses(
    (status = 200, description = "Server-sent events", content_type = "text/event-stream", body = Report),
    (status = 400, description = "A parameter is malformed, or no report has had that number yet", body = Problem),
    NoQuery,
))]
pub(super) async fn reports(
    State(registry): Shared,
    Named(entry): Named,
    headers: HeaderMap,
    Parameters(reading): Parameters<Reading>,
) -> Result<impl IntoResponse, Failure> {
    let after = match headers.get("last-event-id") {
        Some(id) => id.to_str().ok().and_then(|id| id.parse().ok()),
        None => reading.after.or(Some(0)),
    };
    let (name, last) = (&entry.heading.name, entry.last_number());
    let after =
        after.filter(|after| reading.after.unwrap_or(0).max(*after) <= last).ok_or_else(|| {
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
