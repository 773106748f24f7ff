//! `/health` and `/metrics`.

use super::openapi::NoStore;
use super::{Failure, Shared};
use crate::registration::{Problem, QueryInfo, State as QueryState};
use crate::registry::Refusal;
use axum::extract::State;
use eywa_http::{Metrics, Sample};
use eywa_model::Diagnostic;

/// A metric's name, its meaning, and its value for a query that has one.
type Metric = (&'static str, &'static str, fn(&QueryInfo) -> Option<Sample>);

const METRICS: &[Metric] = &[
    ("eywa_query_up", "0 while it has failed or waits for a source.", |query| {
        let well = matches!(query.health.state, QueryState::Running | QueryState::Finished);
        Some((well && query.health.waiting_for.is_empty()).into())
    }),
    ("eywa_query_rows_total", "Rows that it has read.", |query| Some(query.health.rows.into())),
    ("eywa_query_late_rows_total", "Rows that were late.", |query| Some(query.health.late.into())),
    ("eywa_query_reports_total", "The number of its latest report.", |query| {
        Some(query.last_report.into())
    }),
    ("eywa_query_memory_bytes", "The size of its state.", |query| Some(query.health.memory.into())),
    ("eywa_query_lag_seconds", "How far its progress is behind the clock.", |query| {
        query.health.lag_seconds.map(Sample::Real)
    }),
    (
        "eywa_query_undelivered_reports",
        "Reports that its slowest output has yet to deliver.",
        |query| query.outputs.iter().map(|output| output.pending).max().map(Sample::Whole),
    ),
    (
        "eywa_query_lost_reports_total",
        "Reports deleted before an output delivered them.",
        |query| Some(query.outputs.iter().map(|output| output.lost).sum::<u64>().into()),
    ),
];

/// Says whether the service can store reports. It needs no token.
#[utoipa::path(get, path = "/health", tag = "service", security(()), responses(
    (status = 200, description = "All is well", body = String),
    (status = 503, description = "All queries wait", body = Problem),
))]
pub(super) async fn health(State(registry): Shared) -> Result<&'static str, Failure> {
    let trouble = registry.runner.trouble();
    trouble.map_or(Ok("ok\n"), |message| Err(Refusal::Broken(Diagnostic::new(message)).into()))
}

/// Gives the service's figures as OpenMetrics text, which Prometheus reads.
#[utoipa::path(get, path = "/metrics", tag = "service", responses(
    (status = 200, description = "The figures", content_type = "application/openmetrics-text", body = String),
    NoStore,
))]
pub(super) async fn metrics(State(registry): Shared) -> Result<Metrics, Failure> {
    let queries = registry.list().await?;
    let metrics = registry.settings.node.metrics((registry.settings.metrics)());
    Ok(METRICS.iter().fold(metrics, |metrics, (name, help, sample)| {
        let samples = queries.iter().filter_map(|query| Some((&query.name, sample(query)?)));
        metrics.with_each(name, help, "query", samples)
    }))
}
