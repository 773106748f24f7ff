//! `/health` and `/metrics`.

use super::{Failure, Shared};
use crate::registration::{Problem, QueryInfo, State as QueryState};
use crate::registry::Refusal;
use axum::extract::State;
use eywa_model::Diagnostic;

/// A metric's name after `eywa_query_`, its meaning, and its value for a query that has one.
type Metric = (&'static str, &'static str, fn(&QueryInfo) -> Option<f64>);

const METRICS: [Metric; 8] = [
    ("up", "0 while it has failed or waits for a source.", |query| {
        let well = matches!(query.health.state, QueryState::Running | QueryState::Finished);
        Some((well && query.health.waiting_for.is_empty()).into())
    }),
    ("rows_total", "Rows that it has read.", |query| Some(query.health.rows as f64)),
    ("late_rows_total", "Rows that were late.", |query| Some(query.health.late as f64)),
    ("reports_total", "The number of its latest report.", |query| Some(query.last_report as f64)),
    ("memory_bytes", "The size of its state.", |query| Some(query.health.memory as f64)),
    ("lag_seconds", "How far its progress is behind the clock.", |query| query.health.lag_seconds),
    ("undelivered_reports", "Reports that its slowest output has yet to deliver.", |query| {
        let delivered = query.outputs.iter().map(|output| output.delivered).min()?;
        Some(query.last_report.saturating_sub(delivered) as f64)
    }),
    ("lost_reports_total", "Reports deleted before an output delivered them.", |query| {
        Some(query.outputs.iter().map(|output| output.lost).sum::<u64>() as f64)
    }),
];

/// Says whether the service can store reports. It needs no token.
#[utoipa::path(get, path = "/health", security(()), responses(
    (status = 200, description = "All is well", body = String),
    (status = 503, description = "All queries wait", body = Problem),
))]
pub(super) async fn health(State(registry): Shared) -> Result<&'static str, Failure> {
    let trouble = registry.runner.trouble();
    trouble.map_or(Ok("ok\n"), |message| Err(Refusal::Broken(Diagnostic::new(message)).into()))
}

/// Gives the service's figures in Prometheus's text format.
#[utoipa::path(get, path = "/metrics", responses(
    (status = 200, description = "The figures", body = String),
))]
pub(super) async fn metrics(State(registry): Shared) -> String {
    let queries: Vec<_> = registry.all().await.iter().map(|entry| entry.info()).collect();
    let mut text = registry.settings.node.metrics((registry.settings.metrics)()).to_string();
    for (name, help, value) in METRICS {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        text += &format!("# HELP eywa_query_{name} {help}\n# TYPE eywa_query_{name} {kind}\n");
        // A name is part of an IRI, which has no quote, backslash or line break to escape.
        for (query, value) in queries.iter().filter_map(|query| Some((&query.name, value(query)?)))
        {
            text += &format!("eywa_query_{name}{{query=\"{query}\"}} {value}\n");
        }
    }
    text
}
