//! The standard formats of SPARQL's results, and the choice among them by `Accept`.

use eywa_format::Heading;
use eywa_model::{Diagnostic, Result, Results, Rows, Value};
use oxrdf::{Triple, Variable};
use sparesults::{QueryResultsFormat, QueryResultsSerializer};
use std::io::{self, Write};

#[derive(Clone, Copy)]
pub(super) struct ResultFormat(&'static str, Serializer);

#[derive(Clone, Copy)]
enum Serializer {
    Solutions(QueryResultsFormat),
    /// This is Turtle as well.
    NTriples,
    RdfXml,
    JsonLd,
}

/// Among those that a client likes equally, the earlier is taken.
const FORMATS: [ResultFormat; 12] = [
    ResultFormat(
        "application/sparql-results+json",
        Serializer::Solutions(QueryResultsFormat::Json),
    ),
    ResultFormat("application/sparql-results+xml", Serializer::Solutions(QueryResultsFormat::Xml)),
    ResultFormat("text/csv", Serializer::Solutions(QueryResultsFormat::Csv)),
    ResultFormat("text/tab-separated-values", Serializer::Solutions(QueryResultsFormat::Tsv)),
    ResultFormat("application/json", Serializer::Solutions(QueryResultsFormat::Json)),
    ResultFormat("application/xml", Serializer::Solutions(QueryResultsFormat::Xml)),
    ResultFormat("text/turtle", Serializer::NTriples),
    ResultFormat("application/n-triples", Serializer::NTriples),
    ResultFormat("application/rdf+xml", Serializer::RdfXml),
    ResultFormat("application/ld+json", Serializer::JsonLd),
    ResultFormat("text/n3", Serializer::NTriples),
    ResultFormat("text/plain", Serializer::NTriples),
];

/// A body that refuses to grow past a limit.
struct Body {
    bytes: Vec<u8>,
    limit: usize,
}

impl Write for Body {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.bytes.len() + bytes.len() > self.limit {
            return Err(io::Error::other(format!("it is larger than {} MiB", self.limit >> 20)));
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// How much a header `Accept` wants a media type. The most specific of its ranges decides.
fn quality(accept: &str, media_type: &str) -> f32 {
    let family = format!("{}/*", media_type.split('/').next().unwrap_or_default());
    let of_range = |wanted: &str| {
        let mut ranges = accept.split(',').map(|range| range.split(';').map(str::trim));
        let mut parameters = ranges
            .find_map(|mut parts| parts.next()?.eq_ignore_ascii_case(wanted).then_some(parts))?;
        Some(parameters.find_map(|part| part.strip_prefix("q=")?.parse().ok()).unwrap_or(1.0))
    };
    [media_type, &family, "*/*"].into_iter().find_map(of_range).unwrap_or(0.0)
}

impl ResultFormat {
    pub fn choose(accept: &str, for_triples: bool) -> Result<Self> {
        let accept = if accept.trim().is_empty() { "*/*" } else { accept };
        let fitting = FORMATS
            .into_iter()
            .filter(|format| matches!(format.1, Serializer::Solutions(_)) != for_triples);
        let rated = fitting.clone().rev().map(|format| (quality(accept, format.0), format));
        let best = rated.filter(|(quality, _)| *quality > 0.0).max_by(|a, b| a.0.total_cmp(&b.0));
        best.map(|(_, format)| format).ok_or_else(|| {
            let names = Vec::from_iter(fitting.map(|format| format.0)).join(", ");
            Diagnostic::new("the header `Accept` names no format for this query's results")
                .help(format!("they are {names}"))
        })
    }

    pub fn content_type(self) -> String {
        if self.0.starts_with("text/") {
            format!("{}; charset=utf-8", self.0)
        } else {
            self.0.into()
        }
    }

    pub fn write(self, heading: &Heading, results: &Results, limit: usize) -> Result<Vec<u8>> {
        let body = self.serialize(heading, results, Body { bytes: Vec::new(), limit });
        body.map(|body| body.bytes).map_err(|error| {
            Diagnostic::new(format!("the answer cannot be written as {}: {error}", self.0))
                .help("add a LIMIT, or ask for another format")
        })
    }

    fn serialize(self, heading: &Heading, results: &Results, mut body: Body) -> io::Result<Body> {
        let rows = match results {
            Results::Solutions(rows) | Results::Triples(rows) => rows,
            Results::Boolean(_) => &Rows::new(0),
        };
        let mut triples = rows.iter().filter_map(triple);
        match (self.1, results) {
            (Serializer::Solutions(format), Results::Boolean(answer)) => {
                QueryResultsSerializer::from_format(format)
                    .serialize_boolean_to_writer(body, *answer == Some(true))
            }
            (Serializer::Solutions(format), _) => {
                let variables: Vec<_> =
                    heading.columns.iter().map(Variable::new_unchecked).collect();
                let mut writer = QueryResultsSerializer::from_format(format)
                    .serialize_solutions_to_writer(body, variables.clone())?;
                for row in rows.iter() {
                    let terms: Vec<_> = row.iter().map(Value::to_term).collect();
                    writer.serialize(variables.iter().zip(&terms).filter_map(|(name, term)| {
                        Some((name.as_ref(), term.as_ref()?.as_ref()))
                    }))?;
                }
                writer.finish()
            }
            (Serializer::NTriples, _) => {
                triples.try_for_each(|triple| writeln!(body, "{triple} .")).map(|()| body)
            }
            (Serializer::RdfXml, _) => {
                let mut writer = oxrdfxml::RdfXmlSerializer::new().for_writer(body);
                triples.try_for_each(|triple| writer.serialize_triple(&triple))?;
                writer.finish()
            }
            (Serializer::JsonLd, _) => {
                let mut writer = oxjsonld::JsonLdSerializer::new().for_writer(body);
                triples.try_for_each(|triple| {
                    writer.serialize_quad(&triple.in_graph(oxrdf::GraphName::DefaultGraph))
                })?;
                writer.finish()
            }
        }
    }
}

fn triple(row: &[Value]) -> Option<Triple> {
    let [subject, predicate, object] = row else { return None };
    Triple::from_terms(subject.to_term()?, predicate.to_term()?, object.to_term()?).ok()
}
