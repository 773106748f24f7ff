//! `/sparql`: one-time queries, by the query operation of the SPARQL 1.1 Protocol.

mod graphs;
mod rdf_xml;
mod results;

use super::{ApiFailure, SharedRegistry};
use crate::registry::Registry;
use crate::status::Problem;
use crate::tasks;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use eywa_format::{Heading, describe_marks};
use eywa_model::{Diagnostic, Duration, Result};
use eywa_session::Options;
use eywa_syntax::{StandingQuery, parse_duration, parse_query, resolve_iri};
use graphs::WithPresentTriples;
use results::ResultFormat;
use std::sync::Arc;
use tokio::sync::Semaphore;

const LARGEST_REQUEST: usize = 2 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(30);
/// For a query's rows and operators, and once more for its answer.
const MEMORY_LIMIT: usize = 256 << 20;
/// The longest wait for a source to offer what a query names.
const WAIT: Duration = Duration::from_secs(2);

/// Further queries wait for their turn, so that together they cannot take the machine's memory.
static RUNNING: Semaphore = Semaphore::const_new(4);

/// The protocol's parameters. Others, which many clients add, are passed over.
#[derive(Default)]
struct Operation {
    queries: Vec<String>,
    default_graphs: Vec<String>,
    named_graphs: Vec<String>,
    timeout: Option<String>,
}

/// Answers a SPARQL query once.
#[utoipa::path(get, path = "/sparql", tag = "queries", params(
    ("query" = String, Query, description = "SELECT, CONSTRUCT or ASK, with or without windows"),
    ("default-graph-uri" = Option<String>, Query, description = "Takes the place of FROM"),
    ("named-graph-uri" = Option<String>, Query, description = "Takes the place of FROM NAMED"),
    ("timeout" = Option<String>, Query, description = "A time limit below the usual 30s"),
), responses(
    (status = 200, description = "The results, in the format that `Accept` prefers", content_type = "application/sparql-results+json", body = Object),
    (status = 400, description = "The query is wrong, or needs too much memory", body = Problem),
    (status = 406, description = "No format fits `Accept`", body = Problem),
    (status = 503, description = "The query took too long", body = Problem),
))]
pub(super) async fn ask(
    registry: SharedRegistry,
    request: Request,
) -> Result<Response, ApiFailure> {
    answer(registry, request).await
}

/// Answers a SPARQL query once. The body is the query, or a form with the parameters of GET.
#[utoipa::path(post, path = "/sparql", tag = "queries",
    request_body(content((String = "application/sparql-query"), (String = "application/x-www-form-urlencoded"))),
    responses(
    (status = 200, description = "The results, in the format that `Accept` prefers", content_type = "application/sparql-results+json", body = Object),
    (status = 400, description = "The query is wrong, or needs too much memory", body = Problem),
    (status = 406, description = "No format fits `Accept`", body = Problem),
    (status = 413, description = "The body is larger than 2 MiB", body = Problem),
    (status = 415, description = "The body is neither a query nor a form", body = Problem),
    (status = 503, description = "The query took too long", body = Problem),
))]
pub(super) async fn post(
    registry: SharedRegistry,
    request: Request,
) -> Result<Response, ApiFailure> {
    answer(registry, request).await
}

async fn answer(State(registry): SharedRegistry, request: Request) -> Result<Response, ApiFailure> {
    let accept = request.headers().get(header::ACCEPT).and_then(|accept| accept.to_str().ok());
    let (accept, operation) = (accept.unwrap_or("*/*").to_owned(), Operation::read(request).await?);
    let timeout = operation.timeout.as_deref().map(parse_duration).transpose().map_err(invalid)?;
    let limit = timeout.map_or(TIME_LIMIT, |timeout| timeout.min(TIME_LIMIT));
    tokio::time::timeout(limit.to_std(), evaluate(registry, operation, accept)).await.map_err(|_| {
        let problem = Diagnostic::new(format!("the query has no answer within {limit}"));
        let help = "narrow it, and check that its streams make progress; `eywa run --once` has no time limit";
        ApiFailure(StatusCode::SERVICE_UNAVAILABLE, problem.help(help))
    })?
}

async fn evaluate(
    registry: Arc<Registry>,
    operation: Operation,
    accept: String,
) -> Result<Response, ApiFailure> {
    let permit = RUNNING.acquire().await;
    let query = registry.aside(move |_| operation.parse()).await.map_err(invalid)?;
    let heading = Heading::new(&query);
    let format = ResultFormat::choose(&accept, heading.triples)
        .map_err(|problem| ApiFailure(StatusCode::NOT_ACCEPTABLE, problem))?;
    let sources = WithPresentTriples::new(&registry, &query).await?;
    let options = Options {
        wait: registry.settings.wait.min(WAIT),
        memory_limit: MEMORY_LIMIT,
        ..Options::default()
    };
    // This future is dropped when the time is up or the client hangs up, and the thread then stops.
    let asker = Arc::new(());
    let waiting = Arc::downgrade(&asker);
    let answered = tasks::aside(move || {
        let _permit = permit;
        let go_on = || {
            waiting
                .upgrade()
                .map(drop)
                .ok_or_else(|| Diagnostic::new("nobody waits for the answer"))
        };
        let report = eywa_session::once(&sources, query, &options, &go_on)?.report;
        Ok((format.write(&heading.columns, &report.results, MEMORY_LIMIT)?, report.marks))
    });
    let (body, marks) = answered.await.map_err(invalid)?;
    let mut response =
        ([(header::CONTENT_TYPE, format.content_type()), (header::VARY, "Accept".into())], body)
            .into_response();
    if let Some(marks) =
        HeaderValue::try_from(describe_marks(&marks)).ok().filter(|marks| !marks.is_empty())
    {
        response.headers_mut().insert("eywa-marks", marks);
    }
    Ok(response)
}

fn invalid(problem: Diagnostic) -> ApiFailure {
    ApiFailure(StatusCode::BAD_REQUEST, problem)
}

impl Operation {
    async fn read(request: Request) -> Result<Self, ApiFailure> {
        let ((head, body), mut operation) = (request.into_parts(), Self::default());
        operation.add(head.uri.query().unwrap_or_default().as_bytes())?;
        if head.method != axum::http::Method::POST {
            return Ok(operation);
        }
        let kind = head.headers.get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        let kind = kind.and_then(|kind| kind.split(';').next()).unwrap_or_default().trim();
        let body = eywa_http::read_body(body, LARGEST_REQUEST).await?;
        match &*kind.to_ascii_lowercase() {
            "application/x-www-form-urlencoded" => operation.add(&body)?,
            "application/sparql-query" => {
                let text = String::from_utf8(body.into())
                    .map_err(|_| invalid(Diagnostic::new("the query is not UTF-8")))?;
                operation.queries.push(text);
            }
            _ => {
                let problem = Diagnostic::new(
                    "the body is neither a query nor a form, and updates are not taken",
                );
                let help = "send the header `Content-Type: application/sparql-query`";
                return Err(ApiFailure(StatusCode::UNSUPPORTED_MEDIA_TYPE, problem.help(help)));
            }
        }
        Ok(operation)
    }

    fn add(&mut self, form: &[u8]) -> Result<(), ApiFailure> {
        for (name, value) in url::form_urlencoded::parse(form).into_owned() {
            match &*name {
                "query" => self.queries.push(value),
                "default-graph-uri" => {
                    self.default_graphs.extend((!value.is_empty()).then_some(value))
                }
                "named-graph-uri" => self.named_graphs.extend((!value.is_empty()).then_some(value)),
                "timeout" => self.timeout = Some(value).filter(|value| !value.is_empty()),
                "update" => {
                    return Err(invalid(
                        Diagnostic::new("updates are not supported")
                            .help("edit the graph's file or database"),
                    ));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn parse(self) -> Result<StandingQuery> {
        let [text] = &*self.queries else {
            return Err(
                Diagnostic::new("a request has one query").help("give it as the parameter `query`")
            );
        };
        let mut query = parse_query(text, "query")?;
        let iris = |names: &[String]| {
            names.iter().map(|name| resolve_iri(name)).collect::<Result<Vec<_>>>()
        };
        match self.default_graphs.len() + self.named_graphs.len() {
            0 => {}
            1..=500 => {
                (query.default_graphs, query.named_graphs) =
                    (iris(&self.default_graphs)?, iris(&self.named_graphs)?)
            }
            _ => return Err(Diagnostic::new("a request names at most 500 graphs")),
        }
        Ok(query.into())
    }
}
