//! The shape of a report, which `eywa-format` writes by hand.

#![expect(dead_code, reason = "these types only describe")]

use serde::Serialize;
use std::collections::BTreeMap;
use utoipa::ToSchema;

/// What a query reports at one instant. A mark is there only where it applies.
#[derive(ToSchema)]
#[schema(as = Report)]
pub(in crate::http) struct ReportSchema {
    /// The instant.
    time: String,
    /// The query's name.
    query: String,
    /// The report's place among the query's.
    number: u64,
    /// The solutions of a SELECT query. A variable with no value is left out.
    #[schema(nullable = false)]
    bindings: Option<Vec<BTreeMap<String, TermSchema>>>,
    /// The triples of a CONSTRUCT query, each with `subject`, `predicate` and `object`.
    #[schema(nullable = false)]
    triples: Option<Vec<BTreeMap<String, TermSchema>>>,
    /// The answer of an ASK query.
    #[schema(nullable = false)]
    boolean: Option<bool>,
    #[schema(nullable = false)]
    removed: Option<RemovedSchema>,
    /// Only in present results that are asked for `with_since`: when each of them came, in their
    /// order. It is null where that report is no longer kept.
    #[schema(nullable = false)]
    since: Option<Vec<Option<String>>>,
    /// Earlier instants that late rows had missed. Each replaces all results of its time.
    #[schema(nullable = false)]
    corrections: Option<Vec<CorrectionSchema>>,
    /// A time window has not been open for its whole range.
    #[schema(nullable = false)]
    partial: Option<bool>,
    /// The rows that arrived behind their stream's progress since the previous report.
    #[schema(nullable = false)]
    late: Option<u64>,
    /// The rows that were lost, and that this report's windows may have held.
    #[schema(nullable = false)]
    dropped: Option<u64>,
    /// The streams that the report was made without.
    #[schema(nullable = false)]
    missing: Option<Vec<String>>,
    /// The streams that the query has been waiting for for a minute.
    #[schema(nullable = false)]
    waiting: Option<Vec<String>>,
}

/// All results of an earlier instant.
#[derive(ToSchema)]
#[schema(as = Correction)]
struct CorrectionSchema {
    /// The instant.
    time: String,
    /// The solutions of a SELECT query.
    #[schema(nullable = false)]
    bindings: Option<Vec<BTreeMap<String, TermSchema>>>,
    /// The triples of a CONSTRUCT query.
    #[schema(nullable = false)]
    triples: Option<Vec<BTreeMap<String, TermSchema>>>,
    /// The answer of an ASK query.
    #[schema(nullable = false)]
    boolean: Option<bool>,
}

/// What went at this instant, in a query that reports changes.
#[derive(Serialize, ToSchema)]
#[schema(as = Removed)]
#[serde(untagged)]
enum RemovedSchema {
    Results(Vec<BTreeMap<String, TermSchema>>),
    Answer(bool),
}

/// An RDF term in the format `jsonl`, or a plain value in the format `json`.
#[derive(Serialize, ToSchema)]
#[schema(as = Term)]
#[serde(untagged)]
enum TermSchema {
    Rdf(RdfTerm),
    Text(String),
    Number(f64),
    Boolean(bool),
}

/// A term as in SPARQL 1.1 JSON results.
#[derive(Serialize, ToSchema)]
struct RdfTerm {
    /// `uri`, `bnode` or `literal`.
    #[schema(rename = "type")]
    kind: String,
    /// The IRI, the label or the lexical form.
    value: String,
    /// The IRI of a literal's datatype, unless it is a string.
    #[schema(nullable = false)]
    datatype: Option<String>,
    /// A string's language.
    #[schema(rename = "xml:lang", nullable = false)]
    language: Option<String>,
}
