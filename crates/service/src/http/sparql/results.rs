//! The standard formats of SPARQL's results, and the choice among them by `Accept`.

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
struct LimitedBody {
    bytes: Vec<u8>,
    limit: usize,
}

impl Write for LimitedBody {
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

    pub fn write(self, columns: &[String], results: &Results, limit: usize) -> Result<Vec<u8>> {
        let body = self.serialize(columns, results, LimitedBody { bytes: Vec::new(), limit });
        body.map(|body| body.bytes).map_err(|error| {
            Diagnostic::new(format!("the answer cannot be written as {}: {error}", self.0))
                .help("ask for another format, or narrow the query")
        })
    }

    fn serialize(
        self,
        columns: &[String],
        results: &Results,
        mut body: LimitedBody,
    ) -> io::Result<LimitedBody> {
        let rows = match results {
            Results::Solutions(rows) | Results::Triples(rows) => rows,
            Results::Boolean(_) => &Rows::new(0),
        };
        if matches!(self.1, Serializer::RdfXml | Serializer::Solutions(QueryResultsFormat::Xml)) {
            rows.iter().flatten().try_for_each(check_for_xml)?;
        }
        let mut triples = rows.iter().filter_map(triple);
        match (self.1, results) {
            (Serializer::Solutions(format), Results::Boolean(answer)) => {
                QueryResultsSerializer::from_format(format)
                    .serialize_boolean_to_writer(body, *answer == Some(true))
            }
            (Serializer::Solutions(format), _) => {
                let variables: Vec<_> = columns.iter().map(Variable::new_unchecked).collect();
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
            (Serializer::RdfXml, _) => super::rdf_xml::write(triples, &mut body).map(|()| body),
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

/// XML has no way to write most control characters, and a reader refuses a whole text that has one.
fn check_for_xml(value: &Value) -> io::Result<()> {
    let is_banned =
        |c: &char| matches!(c, ..' ' | '\u{fffe}' | '\u{ffff}') && !"\t\n\r".contains(*c);
    match value.text().and_then(|text| text.chars().find(is_banned)) {
        Some(c) => Err(io::Error::other(format!("a literal has the character U+{:04X}", c as u32))),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(accept: &str, triples: &[[Value; 3]], limit: usize) -> Result<String> {
        let mut rows = Rows::new(3);
        triples.iter().for_each(|triple| rows.push(triple.clone()));
        let for_triples = !accept.contains("results");
        let results = if for_triples {
            Results::Triples(rows.into())
        } else {
            Results::Solutions(rows.into())
        };
        let columns = ["s", "p", "o"].map(String::from);
        let body = ResultFormat::choose(accept, for_triples)?.write(&columns, &results, limit)?;
        Ok(String::from_utf8(body).unwrap())
    }

    #[test]
    fn the_most_specific_range_gives_a_format_its_quality() {
        for (accept, expected) in [
            ("", Some("application/sparql-results+json")),
            ("TEXT/*, application/json;q=0.9", Some("text/csv")),
            ("text/*, text/csv; q=0", Some("text/tab-separated-values")),
            ("text/html, application/xml;q=0.9, */*;q=0.8", Some("application/xml")),
            ("text/turtle, */*;q=0", None),
        ] {
            let chosen = ResultFormat::choose(accept, false).ok().map(|format| format.0);
            assert_eq!(chosen, expected, "{accept}");
        }
    }

    #[test]
    fn rdf_xml_is_read_back_as_the_same_triples() {
        let (blank, iri) = (Value::Blank("b1".into()), Value::iri);
        let triples = [
            [blank.clone(), iri(oxrdf::vocab::rdf::TYPE.as_str()), iri("urn:kind/7")],
            [iri("urn:a?b&c"), iri("urn:p/2nd-é.1"), blank.clone()],
            [blank.clone(), iri("urn:p/a%2Fb"), Value::string(" <a>\r\n&\"]]> ")],
            [blank.clone(), iri("urn:p"), Value::string("")],
            [blank, iri("urn:p"), Value::Int(7)],
        ];
        let text = written("application/rdf+xml", &triples, 1 << 20).unwrap();
        let read = oxrdfxml::RdfXmlParser::new().for_slice(&text).map(Result::unwrap);
        assert!(read.eq(triples.iter().map(|row| triple(row).unwrap())), "{text}");
        assert!(!text.contains('\r') && text.contains("rdf:resource=\"urn:kind/7\""), "{text}");
    }

    #[test]
    fn what_a_format_cannot_hold_is_an_error() {
        for (accept, property, text, limit, cause) in [
            ("application/rdf+xml", "urn:p/1", "a", 1000, "urn:p/1"),
            ("application/rdf+xml", "urn:p", "a\u{1}", 1000, "U+0001"),
            ("application/sparql-results+xml", "urn:p", "\0", 1000, "U+0000"),
            ("text/turtle", "urn:p", "a", 10, "larger"),
        ] {
            let triples = [[Value::iri("urn:s"), Value::iri(property), Value::string(text)]];
            let error = written(accept, &triples, limit).unwrap_err();
            assert!(error.message.contains(cause), "{error}");
            assert!(written("application/ld+json", &triples, 1000).is_ok());
        }
    }
}
