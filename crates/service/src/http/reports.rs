//! `/api/queries/{name}/reports` and `/results`: what a query has found.

use super::extract::{Named, Parameters};
use super::openapi::{BadParameter, NameParameter, NoQuery, ReportSchema};
use super::{ApiFailure, SharedRegistry};
use crate::registration::Encoding;
use crate::registry::RegistryRefusal;
use crate::status::Problem;
use crate::store::{Ledger, NumberedReport, ReportCursor};
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use eywa_model::{Diagnostic, Result, Time};
use futures_util::stream::{self, TryStreamExt};
use serde::Deserialize;
use tokio::sync::watch;
use utoipa::IntoParams;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct ReadOptions {
    /// Begin after the report with this number. By default, begin with the oldest that is kept.
    after: Option<u64>,
    /// By default `jsonl`.
    #[param(inline)]
    format: Option<Encoding>,
    /// With `false`, the answer ends after the reports that there are now, and has no event `end`.
    follow: Option<bool>,
}

/// Sends a query's reports as server-sent events.
///
/// Each event's id is the report's number, and its data is the report. An event named `end`
/// follows the last report of a query that has finished or is dropped.
#[utoipa::path(get, path = "/api/queries/{name}/reports", tag = "queries", params(
    NameParameter,
    ("Last-Event-ID" = Option<u64>, Header, nullable = false, description = "Takes the place of `after`"),
    ReadOptions,
), responses(
    (status = 200, description = "Server-sent events", content_type = "text/event-stream", body = ReportSchema),
    (status = 400, description = "A parameter is malformed, or no report has had that number yet", body = Problem),
    NoQuery,
))]
pub(super) async fn reports(
    State(registry): SharedRegistry,
    Named(entry): Named,
    headers: HeaderMap,
    Parameters(reading): Parameters<ReadOptions>,
) -> Result<impl IntoResponse, ApiFailure> {
    let after = match headers.get("last-event-id") {
        Some(id) => id.to_str().ok().and_then(|id| id.parse().ok()),
        None => reading.after.or(Some(0)),
    };
    let (name, last) = (&entry.heading.name, entry.account.last_number());
    let after =
        after.filter(|after| reading.after.unwrap_or(0).max(*after) <= last).ok_or_else(|| {
            let problem = Diagnostic::new(format!("`{name}` has made no report with that number"));
            RegistryRefusal::Invalid(problem.help(format!("its latest is {last}")))
        })?;
    let (name, terms) = (name.clone(), reading.format.unwrap_or(Encoding::Jsonl).terms());
    let cursor =
        ReportCursor::new(registry.store.clone(), entry.account.clone(), |at| at.reports, after);
    let follows = reading.follow.unwrap_or(true);
    let reader = Some((cursor, entry.account.ledger.subscribe(), name));
    let pages = stream::try_unfold(reader, move |reader| async move {
        let Some((mut cursor, mut ledger, name)) = reader else { return Ok::<_, Diagnostic>(None) };
        if !follows && cursor.passed >= last {
            return Ok(None);
        }
        let page = match follows {
            true => next_page(&mut cursor, &mut ledger).await?,
            false => cursor.next().await?,
        };
        let event = |next: &NumberedReport| {
            Event::default().id(next.tally.reports.to_string()).data(next.to_json(&name, terms))
        };
        Ok(Some(match page.is_empty() {
            false => (page.iter().map(event).collect(), Some((cursor, ledger, name))),
            true if !follows => (Vec::new(), None),
            true => (vec![Event::default().event("end").data("{}")], None),
        }))
    });
    let events = pages.map_ok(|page| stream::iter(page.into_iter().map(Ok::<_, Diagnostic>)));
    Ok(Sse::new(events.try_flatten()).keep_alive(KeepAlive::default()))
}

/// Waits for the next few reports. There are none once the query has finished or is dropped.
async fn next_page(
    cursor: &mut ReportCursor,
    ledger: &mut watch::Receiver<Ledger>,
) -> Result<Vec<NumberedReport>> {
    loop {
        let has_more = |ledger: &Ledger| ledger.tally.reports > cursor.passed;
        let news =
            ledger.wait_for(|at| has_more(at) || at.position.finished || at.is_dropped).await;
        if !news.is_ok_and(|ledger| has_more(&ledger)) {
            return Ok(Vec::new());
        }
        let page = cursor.next().await?;
        if !page.is_empty() {
            return Ok(page);
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct FormatParameters {
    /// By default `jsonl`.
    #[param(inline)]
    format: Option<Encoding>,
    /// For a query that reports changes: add `since`, which says when each result came.
    with_since: Option<bool>,
}

/// Gives a query's present results as one report.
///
/// Its `number` is that of the report which they follow.
#[utoipa::path(get, path = "/api/queries/{name}/results", tag = "queries", params(NameParameter, FormatParameters), responses(
    (status = 200, description = "The present results", body = ReportSchema),
    (status = 503, description = "They are not known just now", body = Problem),
    BadParameter, NoQuery,
))]
pub(super) async fn results(
    State(registry): SharedRegistry,
    Named(entry): Named,
    Parameters(writing): Parameters<FormatParameters>,
) -> Result<impl IntoResponse, ApiFailure> {
    let (number, report) = registry.present(&entry).await?;
    let terms = writing.format.unwrap_or(Encoding::Jsonl).terms();
    let mut body = terms.numbered(&entry.heading.columns, &entry.heading.name, number, &report);
    if writing.with_since == Some(true) && entry.registration.reports_changes() {
        let times = registry
            .since(&entry, number, &report.results)
            .await
            .map_err(RegistryRefusal::Broken)?;
        let times: Vec<_> = times.iter().map(|time| time.as_ref().map(Time::to_string)).collect();
        // The key goes in as text, since reading the report as JSON would round its decimals.
        let end = body.rfind('}').unwrap_or_default();
        body.insert_str(end, &format!(",\"since\":{}", serde_json::json!(times)));
    }
    Ok(([(header::CONTENT_TYPE, "application/json")], body))
}
