//! What the service says about a query.

use crate::outputs::OutputInfo;
use crate::registration::Encoding;
use eywa_format::Heading;
use eywa_model::{Diagnostic, Iri};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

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
    /// Those of the columns that its GROUP BY names.
    #[serde(default)]
    pub group_by: Vec<String>,
    /// Whether it is a CONSTRUCT query.
    pub triples: bool,
    /// Whether it reports what goes, too.
    pub changes: bool,
    #[serde(flatten)]
    pub options: QueryOptions,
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

/// The other options that a query runs with, each as a registration would give it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct QueryOptions {
    /// How long a result has to last before it is reported. Null is at once.
    #[serde(rename = "for")]
    pub lasting: Option<String>,
    /// Whether it reports before its windows have been open for their whole range.
    pub partial: bool,
    /// How long it waits for a source that is unreachable. Null is for ever.
    pub max_wait: Option<String>,
    /// How much work goes to the sources.
    pub pushdown: String,
    /// The most bytes that its state may take.
    pub memory_limit: usize,
    /// The time in its streams' history at which it started.
    #[schema(format = DateTime)]
    pub since: Option<String>,
    /// The instant with which it ends.
    #[schema(format = DateTime)]
    pub until: Option<String>,
    /// How far back late rows correct its reports, or `off`.
    pub corrections: String,
    pub format: Encoding,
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
    /// The rows that sources have sent for it, after their filters and partial aggregates.
    pub rows: u64,
    /// The rows that arrived behind their stream's progress.
    pub late: u64,
    /// The bytes that the query's state takes.
    pub memory: u64,
    /// The CPU time that it has taken on this client.
    pub cpu_seconds: f64,
    /// Whether its reports can have corrections.
    pub may_correct: bool,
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

impl QueryInfo {
    /// What the formats need to know of the query.
    pub fn heading(&self) -> Heading {
        let (columns, prefixes) = (self.columns.clone(), self.prefixes.clone());
        Heading { columns, triples: self.triples, prefixes, ..Heading::default() }.named(&self.iri)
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
