//! `/health` and `/metrics`.

use super::openapi::NoStore;
use super::{ApiFailure, SharedRegistry};
use crate::outputs::OutputInfo;
use crate::registry::RegistryRefusal;
use crate::status::{Health, Problem, QueryInfo, State as QueryState};
use axum::extract::State;
use eywa_http::{MetricLabels, Metrics, Sample};
use eywa_model::Diagnostic;
use std::collections::BTreeSet;

/// A metric's name, its meaning, and its value for a query that has one.
type Metric = (&'static str, &'static str, fn(&QueryInfo) -> Option<Sample>);

#[rustfmt::skip]
const METRICS: &[Metric] = &[
    ("eywa_query_up", "0 while it has failed, or waits, or one of its streams has a problem.",
        |query| Some(is_up(&query.health).into())),
    ("eywa_query_filling", "1 while it is silent because its windows are filling.",
        |query| Some(query.health.filling.into())),
    ("eywa_query_rows_total", "Rows that its sources have sent it.",
        |query| Some(query.health.rows.into())),
    ("eywa_query_late_rows_total", "Rows that were late.",
        |query| Some(query.health.late.into())),
    ("eywa_query_reports_total", "The number of its latest report.",
        |query| Some(query.last_report.into())),
    ("eywa_query_memory_bytes", "The size of its state.",
        |query| Some(query.health.memory.into())),
    ("eywa_query_cpu_seconds_total", "The CPU time that it has taken on this client.",
        |query| Some(Sample::Real(query.health.cpu_seconds))),
    ("eywa_query_lag_seconds", "How far its progress is behind the clock.",
        |query| query.health.lag_seconds.map(Sample::Real)),
    ("eywa_query_failing_outputs", "Outputs that are being tried again, or are out of step.",
        |query| total(query, |output| output.error.is_some().into())),
    ("eywa_query_undelivered_reports", "Reports that its slowest output has yet to deliver.",
        |query| query.outputs.iter().map(|output| output.pending).max().map(Sample::Whole)),
    ("eywa_query_set_aside_reports", "Reports that its outputs have set aside.",
        |query| total(query, |output| output.set_aside)),
    ("eywa_query_lost_reports_total", "Reports deleted before an output delivered them.",
        |query| total(query, |output| output.lost)),
];

fn is_up(health: &Health) -> bool {
    matches!(health.state, QueryState::Running | QueryState::Finished)
        && health.waiting_for.is_empty()
        && health.problems.is_empty()
}

fn total(query: &QueryInfo, figure: fn(&OutputInfo) -> u64) -> Option<Sample> {
    Some(Sample::Whole(query.outputs.iter().map(figure).sum()))
}

/// A sample for each of the query's streams that cannot be reached, or whose rows are wrong.
fn stream_problems(query: &QueryInfo) -> impl Iterator<Item = (MetricLabels, Sample)> {
    let Health { waiting_for, problems, .. } = &query.health;
    let troubled = problems.iter().map(|problem| &problem.stream);
    let streams: BTreeSet<_> = waiting_for.iter().chain(troubled).collect();
    streams.into_iter().map(|stream| {
        let cause = if waiting_for.contains(stream) { "unreachable" } else { "bad_rows" };
        let labels = vec![
            ("query", query.name.clone()),
            ("stream", stream.clone()),
            ("cause", cause.into()),
        ];
        (labels, Sample::Whole(1))
    })
}

/// Says whether the service can store reports, and no input has failed for good. It needs no token.
#[utoipa::path(get, path = "/health", tag = "service", security(()), responses(
    (status = 200, description = "All is well", body = String),
    (status = 503, description = "All queries wait, or an input has failed", body = Problem),
))]
pub(super) async fn health(State(registry): SharedRegistry) -> Result<&'static str, ApiFailure> {
    let problem = match registry.runner.trouble() {
        Some(trouble) => Diagnostic::new(trouble),
        // Anyone may ask, so the answer names neither the stream nor the cause.
        None if registry.settings.node.figures().iter().any(|stream| stream.has_failed) => {
            Diagnostic::new("an input has failed for good").help("the log and /api/network say why")
        }
        None => return Ok("ok\n"),
    };
    Err(RegistryRefusal::Broken(problem).into())
}

/// Gives the service's figures as OpenMetrics text, which Prometheus reads.
#[utoipa::path(get, path = "/metrics", tag = "service", responses(
    (status = 200, description = "The figures", content_type = "application/openmetrics-text", body = String),
    NoStore,
))]
pub(super) async fn metrics(State(registry): SharedRegistry) -> Result<Metrics, ApiFailure> {
    let queries = registry.list().await?;
    let metrics = registry.settings.node.metrics((registry.settings.metrics)());
    let metrics = METRICS.iter().fold(metrics, |metrics, (name, help, sample)| {
        let labelled =
            |query: &QueryInfo| Some((vec![("query", query.name.clone())], sample(query)?));
        metrics.with_each(name, help, queries.iter().filter_map(labelled))
    });
    let help = "1 for each of its streams that cannot be reached, or whose rows are wrong.";
    Ok(metrics.with_each(
        "eywa_query_stream_problem",
        help,
        queries.iter().flat_map(stream_problems),
    ))
}
