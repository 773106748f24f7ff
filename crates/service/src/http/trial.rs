//! `/api/trial`: runs a query on its streams' history, and registers nothing.

use super::extract::Posted;
use super::openapi::{BadRegistration, ReportSchema};
use super::{ApiFailure, SharedRegistry};
use crate::registration::Registration;
use crate::registry::RegistryRefusal;
use crate::store::is_sendable;
use crate::tasks;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use eywa_clock::{instant, since};
use eywa_format::Terms;
use eywa_model::{Diagnostic, Result, Sources, Time};
use eywa_session::{Event, Options, Session};
use serde::Serialize;
use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::sync::Semaphore;
use utoipa::ToSchema;

const SPAN: eywa_model::Duration = eywa_model::Duration::from_secs(3600);
const TIME_LIMIT: Duration = Duration::from_secs(30);
/// A stream's progress can stay short of `until` for long, by its `lateness` or its clock. A trial
/// that has had nothing to do for this long gives what it has.
const STANDSTILL: Duration = Duration::from_secs(3);
const TURN: Duration = Duration::from_millis(100);
const MEMORY_LIMIT: usize = 256 << 20;
/// The answer has the latest reports, as far as they fit in this count and these bytes.
const KEPT: (usize, usize) = (600, 4 << 20);

/// Further trials wait for their turn, so that together they cannot take the machine's memory.
static RUNNING: Semaphore = Semaphore::const_new(2);

/// What a query would have reported.
#[derive(Serialize, ToSchema)]
pub(super) struct Trial {
    /// The selected variables, the three parts of a triple, or `boolean`.
    columns: Vec<String>,
    /// Those of the columns that its GROUP BY names.
    group_by: Vec<String>,
    /// Each prefix of the query, and its IRI.
    prefixes: Vec<(String, String)>,
    /// The time at which it began.
    #[schema(format = DateTime)]
    since: String,
    /// How far it came. Null if it had not begun.
    #[schema(format = DateTime)]
    reached: Option<String>,
    /// Whether that is `until`. It stops earlier after 30 s, or when its streams' progress stands.
    complete: bool,
    /// How many reports it made.
    count: u64,
    /// The latest 600 of them, as far as they fit in 4 MiB, in the format `jsonl`.
    #[serde(skip_serializing_if = "VecDeque::is_empty")]
    #[schema(value_type = Vec<ReportSchema>, required = true)]
    reports: VecDeque<String>,
}

/// Runs a query from `since`, by default an hour ago, to `until`, by default now.
///
/// It registers nothing, and sends nothing to outputs.
#[utoipa::path(post, path = "/api/trial", tag = "queries", request_body = Registration, responses(
    (status = 200, description = "What it would have reported", body = Trial),
    BadRegistration,
))]
pub(super) async fn trial(
    State(registry): SharedRegistry,
    Posted(request): Posted<Registration>,
) -> Result<impl IntoResponse, ApiFailure> {
    let permit = RUNNING.acquire().await;
    // This future is dropped when the client hangs up, and the thread then stops.
    let asker = Arc::new(());
    let waiting = Arc::downgrade(&asker);
    let tried = tasks::aside(move || {
        let _permit = permit;
        let usual = request.options()?;
        let until = usual.until.unwrap_or_else(Time::now);
        let options = Options {
            history: usual.history.or(Some(until - SPAN)),
            until: Some(until),
            wait: registry.settings.wait,
            memory_limit: usual.memory_limit.min(MEMORY_LIMIT),
            corrections: None,
            ..usual
        };
        run(registry.sources.clone(), &request, options, &waiting)
    });
    let mut trial = tried.await.map_err(RegistryRefusal::Invalid)?;
    // The reports are JSON already.
    let reports = Vec::from(std::mem::take(&mut trial.reports)).join(",");
    let rest = serde_json::json!(trial).to_string();
    let body = rest.replacen('{', &format!("{{\"reports\":[{reports}],"), 1);
    Ok(([(header::CONTENT_TYPE, "application/json")], body))
}

fn run(
    sources: Arc<dyn Sources>,
    request: &Registration,
    options: Options,
    asker: &Weak<()>,
) -> Result<Trial> {
    let query = request.parse()?;
    let heading = request.heading(&query);
    let (first, until) = (options.history.unwrap_or(Time::START), options.until);
    let mut session = Session::new(sources);
    let id = session.register(query, options);
    let (mut reports, mut bytes, mut count) = (VecDeque::<String>::new(), 0, 0);
    let (mut failure, mut reached) = (None::<Diagnostic>, None);
    let (began, mut moved, mut work) = (instant(), instant(), (0, 0, None));
    while let Some(status) = session.status(id) {
        reached = status.time.filter(|time| *time > Time::START).min(until);
        // Until the sources have sent something, they may be searching their spools.
        let has_begun = reached > Some(first) || !status.waiting_for.is_empty();
        // Progress that only follows the clock is too slow to count as work.
        let done = (status.rows, count, reached.map(|time| (time - first).to_std().as_secs() / 60));
        if std::mem::replace(&mut work, done) != done {
            moved = instant();
        }
        let stands = has_begun && since(moved) > STANDSTILL;
        if stands || since(began) > TIME_LIMIT || asker.strong_count() == 0 {
            break;
        }
        session.turn(TURN, &mut |_, event| match event {
            Event::Report(report) if is_sendable(report) => {
                count += 1;
                let line = Terms::Sparql.numbered(&heading.columns, &heading.name, count, report);
                bytes += line.len();
                reports.push_back(line);
                while reports.len() > KEPT.0 || (bytes > KEPT.1 && reports.len() > 1) {
                    bytes -= reports.pop_front().map_or(0, |old| old.len());
                }
            }
            Event::Failed(why) => failure = Some(why),
            _ => {}
        });
    }
    failure.map_or(Ok(()), Err)?;
    let complete = session.is_empty();
    Ok(Trial {
        columns: heading.columns,
        group_by: heading.group_by,
        prefixes: heading.prefixes,
        since: first.to_string(),
        reached: if complete { until } else { reached }.map(|time| time.to_string()),
        complete,
        count,
        reports,
    })
}
