//! What a user asks the service to run, and what the service says about it.

use crate::outputs::{OutputInfo, Target};
use eywa_format::Terms;
use eywa_model::{Diagnostic, Iri, Result};
use eywa_session::Options;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A query, and how to run it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Registration {
    /// The query's text. An OMQ query goes in as a string, too.
    pub query: String,
    /// A word or an IRI. By default, the name in the REGISTER header, or else the file's.
    pub name: Option<String>,
    /// The name of the query's file, for messages.
    pub file: Option<String>,
    /// Report both what appears and what goes.
    #[serde(default)]
    pub changes: bool,
    /// Report before the windows have been open for their whole range.
    #[serde(default)]
    pub partial: bool,
    /// Go on without a source that has been unreachable for this long, such as `30s`.
    pub max_wait: Option<String>,
    /// How much work goes to the sources: `none`, `projection` or `all`.
    #[schema(pattern = "^(none|projection|all)$")]
    pub pushdown: Option<String>,
    /// Stop the query when its state takes more than this many bytes.
    pub memory_limit: Option<usize>,
    /// Where each report is sent: `mqtt[s]://HOST/TOPIC` or a webhook's `http[s]://` URL.
    #[serde(default)]
    #[schema(max_items = 16)]
    pub outputs: Vec<String>,
    /// How reports are written for the outputs. By default `json`.
    pub format: Option<Encoding>,
}

/// How a report is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    /// With plain JSON values.
    Json,
    /// With RDF terms as in SPARQL 1.1 JSON results.
    Jsonl,
}

/// A registered query.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct QueryInfo {
    /// The IRI, without `eywa://local/`.
    pub name: String,
    /// Its reports are a stream under this IRI.
    pub iri: String,
    /// Its text.
    pub query: String,
    /// The selected variables, the three parts of a triple, or `boolean`.
    pub columns: Vec<String>,
    /// Whether it is a CONSTRUCT query.
    pub triples: bool,
    /// Whether it reports what goes, too.
    pub changes: bool,
    /// Each prefix of the query, and its IRI.
    pub prefixes: Vec<(String, String)>,
    /// When it was registered.
    #[schema(format = DateTime)]
    pub registered: String,
    /// The number of the latest report, or 0.
    pub last_report: u64,
    #[serde(flatten)]
    pub health: Health,
    /// In the order in which they were given.
    pub outputs: Vec<OutputInfo>,
}

/// How a query is doing. The counts begin when the query last started.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Health {
    pub state: State,
    /// Why the query failed.
    pub error: Option<Problem>,
    /// What is doubtful about it, though it runs.
    pub warnings: Vec<Problem>,
    /// When the first report is due, if the query waits for its windows to fill.
    pub first_report: Option<String>,
    /// Whether it is silent until `first_report`, because its windows are still filling.
    pub filling: bool,
    /// The streams and graphs that cannot be reached.
    pub waiting_for: Vec<String>,
    /// Why those cannot be reached, and what is wrong with the rows of the others.
    pub problems: Vec<StreamProblem>,
    /// The rows that sources have sent for it.
    pub rows: u64,
    /// The rows that arrived behind their stream's progress.
    pub late: u64,
    /// The bytes that the query's state takes.
    pub memory: u64,
    /// How far the query's progress is behind the clock.
    pub lag_seconds: Option<f64>,
}

/// What keeps one of a query's streams from giving right or current rows.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct StreamProblem {
    /// The stream's IRI.
    pub stream: String,
    /// The cause, and the way out.
    pub problem: String,
}

/// A query is `starting` until its streams are offered, and `finished` once they have ended. One
/// that has `failed` is tried again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Its streams have not all been offered yet.
    #[default]
    Starting,
    Running,
    /// Its streams have ended.
    Finished,
    /// It met an error, and will be tried again.
    Failed,
}

/// An error or a warning.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// What is wrong.
    pub message: String,
    /// The file that it is in.
    pub file: Option<String>,
    /// Counts from 1.
    pub line: Option<u64>,
    /// Counts characters from 1.
    pub column: Option<u64>,
    /// The way out.
    pub help: Option<String>,
}

impl Registration {
    const MAX_OUTPUTS: usize = 16;

    pub(crate) fn options(&self) -> Result<Options> {
        let mut options =
            Options { changes: self.changes, partial: self.partial, ..Options::default() };
        if let Some(max_wait) = &self.max_wait {
            options.max_wait = Some(eywa_syntax::parse_duration(max_wait)?);
        }
        if let Some(pushdown) = &self.pushdown {
            options.pushdown = pushdown.parse().map_err(|e| Diagnostic::new(format!("{e}")))?;
        }
        options.memory_limit = self.memory_limit.unwrap_or(options.memory_limit);
        Ok(options)
    }

    pub(crate) fn targets(&self) -> Result<Vec<Target>> {
        if self.outputs.len() > Self::MAX_OUTPUTS {
            let message = format!("a query can have at most {} outputs", Self::MAX_OUTPUTS);
            return Err(Diagnostic::new(message).help("send to one MQTT topic, and fan out there"));
        }
        self.outputs.iter().map(|url| Target::parse(url)).collect()
    }
}

impl Encoding {
    pub(crate) fn terms(self) -> Terms {
        match self {
            Self::Json => Terms::Plain,
            Self::Jsonl => Terms::Sparql,
        }
    }
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Running => "running",
            Self::Finished => "finished",
            Self::Failed => "failed",
        }
    }
}

impl From<(Iri, Diagnostic)> for StreamProblem {
    fn from((stream, problem): (Iri, Diagnostic)) -> Self {
        Self { stream: stream.to_string(), problem: in_one_line(problem) }
    }
}

/// A diagnostic's cause and its way out.
pub(crate) fn in_one_line(Diagnostic { message, help, .. }: Diagnostic) -> String {
    match help {
        Some(help) => format!("{message}; {help}"),
        None => message,
    }
}

impl From<Diagnostic> for Problem {
    fn from(Diagnostic { message, place, help }: Diagnostic) -> Self {
        let (line, column) = place.as_ref().map_or((0, 0), |place| (place.line, place.column));
        let known = |number| (number > 0).then_some(number);
        let file = place.map(|place| place.file);
        Self { message, file, line: known(line), column: known(column), help }
    }
}

impl From<Problem> for Diagnostic {
    fn from(Problem { message, file, line, column, help }: Problem) -> Self {
        let (line, column) = (line.unwrap_or(0), column.unwrap_or(0));
        Self { message, place: file.map(|file| eywa_model::Place { file, line, column }), help }
    }
}
