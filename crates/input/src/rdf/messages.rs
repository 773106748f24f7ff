//! RDF as it arrives: a message, or each named graph in it, is one element of a stream.

use super::syntax::{Contexts, RdfSyntax, SyntaxFault};
use super::terms::Blanks;
use crate::spec::StreamSpec;
use crate::toml_file::TomlFile;
use eywa_model::{Diagnostic, Place, Result, Time, Type, Value};
use foldhash::{HashMap, HashSet};
use oxrdf::{GraphName, Term};

/// Prefixes repeat text, so a message's triples can be far longer than it is.
const MAX_EXPANDED: usize = 16 << 20;

/// The contexts that a message writes out cost up to the square of their size.
const MAX_CONTEXTS: usize = 32 << 10;

/// The prefixes that the key `time` may use.
const PREFIXES: [(&str, &str); 4] = [
    ("prov:", "http://www.w3.org/ns/prov#"),
    ("sosa:", "http://www.w3.org/ns/sosa/"),
    ("dcterms:", "http://purl.org/dc/terms/"),
    ("saref:", "https://saref.etsi.org/core/"),
];

const WAY_OUT: &str = "send Turtle, N-Triples, TriG, N-Quads or JSON-LD; for a table, declare `columns` in the node file";

/// How a live input reads its messages as RDF.
#[derive(Debug)]
pub(crate) struct RdfMessages {
    syntax: Option<RdfSyntax>,
    contexts: Contexts,
    /// The predicate that gives an element's time, and whether every element must have it.
    time: Value,
    needs_time: bool,
}

/// The triples of one element, as rows with a position, and its time if it says one.
pub(crate) struct LiveElement {
    pub time: Option<Time>,
    pub cells: Vec<Value>,
}

type Statement = ([Value; 3], Option<Value>);

impl RdfMessages {
    /// Whether a live stream takes RDF: it says so, or says nothing of a table.
    pub fn are_meant(spec: &StreamSpec) -> bool {
        let has_table = spec.mapping.is_some() || spec.columns.is_some() || spec.derived.is_some();
        RdfSyntax::of_key(&spec.common()).is_some() || (!has_table && spec.format.is_none())
    }

    pub fn new(spec: &StreamSpec, file: &TomlFile) -> Result<Self> {
        let mut time = Value::iri("http://www.w3.org/ns/prov#generatedAtTime");
        if let Some(key) = &spec.time {
            let name = key.get_ref().as_slice().join(" ");
            let name = name.trim_matches(['<', '>']);
            let expanded = PREFIXES
                .iter()
                .find_map(|(prefix, iri)| Some(format!("{iri}{}", name.strip_prefix(prefix)?)));
            let iri = expanded.unwrap_or_else(|| name.into());
            oxiri::Iri::parse(&*iri).map_err(|_| {
                file.error(key, "a stream with no `mapping` and no `columns` takes RDF, where `time` is a predicate's IRI")
                    .help("write time = \"http://www.w3.org/ns/sosa/resultTime\", or declare `columns` for a table")
            })?;
            time = Value::iri(&iri);
        }
        let keys = spec.common();
        let contexts = Contexts { max_written: MAX_CONTEXTS, ..Contexts::new(&keys, file)? };
        let syntax = RdfSyntax::of_key(&keys);
        Ok(Self { syntax, contexts, time, needs_time: spec.time.is_some() })
    }

    /// All elements of a message, or none. `name` is what an error calls it.
    pub fn elements(
        &self,
        text: &[u8],
        content_type: Option<&str>,
        name: &str,
    ) -> Result<Vec<LiveElement>> {
        let read = |syntax| self.statements(syntax, text, name);
        let mut marks = text.iter().filter(|byte| !byte.is_ascii_whitespace() && **byte != b'[');
        let statements = match content_type.and_then(RdfSyntax::named).or(self.syntax) {
            // Its entities can make gigabytes of a few lines, before the parser gives a triple.
            Some(RdfSyntax::Xml) => {
                let error = Diagnostic::new("RDF/XML is read only from files");
                return Err(error.at(Place::new(name, 0, 0)).help(WAY_OUT));
            }
            Some(syntax) => read(syntax)?,
            None if marks.next() == Some(&b'{') && marks.next() == Some(&b'"') => {
                read(RdfSyntax::JsonLd)?
            }
            None => {
                read(RdfSyntax::TriG).or_else(|error| read(RdfSyntax::NQuads).map_err(|_| error))?
            }
        };
        if statements.is_empty() {
            return Err(Diagnostic::new("this message has no triples")
                .at(Place::new(name, 0, 0))
                .help(
                    "JSON-LD needs an @context; for a table, declare `columns` in the node file",
                ));
        }
        self.group(statements).map_err(|error| error.at(Place::new(name, 0, 0)))
    }

    fn statements(&self, syntax: RdfSyntax, text: &[u8], name: &str) -> Result<Vec<Statement>> {
        // A label names one node only within its message.
        let (mut blanks, mut statements, mut bytes) =
            (Blanks::new(fastrand::u64(..)), Vec::new(), 0);
        for quad in syntax.quads(text, &self.contexts)? {
            let quad = quad.map_err(|fault| {
                let (cause, line, column) = match fault {
                    SyntaxFault::At(cause, line, column) => (cause, line, column),
                    SyntaxFault::AtOffset(cause, _) => (cause, 0, 0),
                    SyntaxFault::Unreadable(cause) => (cause.to_string(), 0, 0),
                };
                syntax.invalid(&cause, Place::new(name, line, column), WAY_OUT)
            })?;
            let mut value = |term: Term| match term {
                Term::BlankNode(blank) => blanks.value(&blank),
                term => Value::from_term(term.as_ref()),
            };
            let graph = match quad.graph_name {
                GraphName::NamedNode(iri) => Some(value(iri.into())),
                GraphName::BlankNode(blank) => Some(value(blank.into())),
                GraphName::DefaultGraph => None,
            };
            let triple = [quad.subject.into(), quad.predicate.into(), quad.object].map(&mut value);
            bytes += triple.iter().chain(&graph).map(Value::memory).sum::<usize>();
            if bytes > MAX_EXPANDED {
                let message = format!(
                    "the triples of this message take more than {} MiB",
                    MAX_EXPANDED >> 20
                );
                return Err(Diagnostic::new(message)
                    .at(Place::new(name, 0, 0))
                    .help("send them in several"));
            }
            statements.push((triple, graph));
        }
        Ok(statements)
    }

    /// The elements in time order. One has the time that the default graph gives its name, or else
    /// the latest time in it, or else the latest in the message.
    fn group(&self, statements: Vec<Statement>) -> Result<Vec<LiveElement>> {
        let names: HashSet<_> = statements.iter().filter_map(|(_, graph)| graph.as_ref()).collect();
        let (mut elements, mut places, mut stamps) =
            (Vec::new(), HashMap::default(), HashMap::default());
        let mut seen = HashSet::default();
        for ([subject, predicate, object], graph) in
            statements.iter().filter(|one| seen.insert(*one))
        {
            let time = (*predicate == self.time).then(|| time_of(object)).transpose()?;
            if graph.is_none() && time.is_some() && names.contains(subject) {
                let stamp = stamps.entry(subject).or_insert(time);
                *stamp = time.max(*stamp);
                continue;
            }
            let place = *places.entry(graph.as_ref()).or_insert(elements.len());
            elements.extend(
                (place == elements.len())
                    .then(|| (graph, LiveElement { time: None, cells: Vec::new() })),
            );
            let element = &mut elements[place].1;
            element.time = element.time.max(time);
            element.cells.extend([&Value::Null, subject, predicate, object].map(Value::clone));
        }
        for (graph, element) in &mut elements {
            element.time = graph.as_ref().and_then(|name| *stamps.get(name)?).or(element.time);
        }
        let latest = elements.iter().filter_map(|(_, element)| element.time).max();
        if self.needs_time && latest.is_none() {
            return Err(Diagnostic::new(format!("this message has no {}", self.time))
                .help("give every message a time, or remove `time` from the node file"));
        }
        let timed = elements
            .into_iter()
            .map(|(_, element)| LiveElement { time: element.time.or(latest), ..element });
        let mut elements: Vec<_> = timed.collect();
        elements.sort_by_key(|element| element.time);
        Ok(elements)
    }
}

/// JSON-LD often leaves a time a plain string.
fn time_of(value: &Value) -> Result<Time> {
    let parsed = || Value::parse(&value.text()?, Type::DateTime)?.as_time();
    value.as_time().or_else(parsed).ok_or_else(|| {
        Diagnostic::new(format!("the time {:.80} is not an xsd:dateTime", value.to_string()))
            .help("write it as in \"2024-03-01T10:00:00Z\"^^xsd:dateTime")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn messages() -> RdfMessages {
        let context = r#"{"@context": {"@vocab": "urn:"}}"#;
        let named = std::sync::Arc::new([("urn:known".into(), context.into())].into());
        let contexts = Contexts { named, max_written: MAX_CONTEXTS };
        RdfMessages { syntax: None, contexts, time: Value::iri("urn:at"), needs_time: false }
    }

    /// Each element's second and its number of triples.
    fn read(text: &str) -> Result<Vec<(Option<i64>, usize)>> {
        let elements =
            messages().elements(text.replace("T0", "1970-01-01T00:00:0").as_bytes(), None, "m")?;
        Ok(elements
            .iter()
            .map(|own| (own.time.map(|time| time.0 / 1_000_000), own.cells.len() / 4))
            .collect())
    }

    #[test]
    fn a_message_or_each_graph_in_it_is_one_element() {
        assert_eq!(read("[] <urn:p> 1, 1, 2 .").unwrap(), [(None, 2)]);
        assert_eq!(read("[] <urn:p> 1 ; <urn:at> 'T03Z' .").unwrap(), [(Some(3), 2)]);
        let trig =
            "<g> { [] <urn:p> 1 } <h> { [] <urn:at> 'T02Z' ; <urn:p> 1 } <g> <urn:at> 'T05Z' .";
        assert_eq!(read(trig).unwrap(), [(Some(2), 2), (Some(5), 1)]);
        assert_eq!(
            read("<urn:s> <urn:p> \"1\" <urn:g> .\n<urn:g> <urn:at> \"T04Z\" .").unwrap(),
            [(Some(4), 1)]
        );
        assert!(read("time,value\n1,2").is_err() && read("[] <urn:at> 'soon' .").is_err());
    }

    #[test]
    #[cfg(feature = "json-ld")]
    fn a_context_comes_from_the_node_file_or_not_at_all() {
        let message =
            r#"{"@context": "urn:known", "@id": "urn:g", "at": "T01Z", "@graph": [{"p": [1, 2]}]}"#;
        assert_eq!(read(message).unwrap(), [(Some(1), 2)]);
        assert!(
            read(&message.replace("known", "other")).unwrap_err().message.contains("contexts = ")
        );
        assert!(read(r#"{"plain": 1}"#).unwrap_err().message.contains("no triples"));
        assert!(read(&"{\"@context\":".repeat(50_000)).unwrap_err().message.contains("brackets"));
    }

    #[test]
    #[cfg(feature = "json-ld")]
    fn a_context_that_would_exhaust_the_parser_is_refused() {
        let refusal = |text: String| read(&text).unwrap_err().message;
        for link in [r#""tNEXT:x/""#, r#""tNEXT""#, r#"{"@id": "urn:p", "@type": "tNEXT"}"#] {
            let chain = |length: usize| {
                let term =
                    |n: usize| format!(r#""t{n}": {link},"#).replace("NEXT", &(n + 1).to_string());
                format!(r#"{{{} "t{length}": "urn:p/"}}"#, String::from_iter((0..length).map(term)))
            };
            let message = |context: String| format!(r#"{{"@context": {context}, "urn:p": 1}}"#);
            assert_eq!(read(&message(chain(1))).unwrap(), [(None, 1)]);
            let scoped = format!(r#"[null, {{"urn:p": {{"@context": {}}}}}]"#, chain(17));
            assert!(refusal(message(scoped)).contains("16 others"));
            assert!(refusal(message(chain(500)).replace("@c", "\\u0040c")).contains("16 others"));
            assert!(refusal(message(chain(20_000))).contains("32 KiB"));
        }
        let context = format!(r#""@context": {{"p": "urn:{}"}}"#, "p".repeat(20_000));
        assert_eq!(
            read(&format!(r#"[{{{context}, "p": 1}}, {{"p": 2, {context}}}]"#)).unwrap(),
            [(None, 2)]
        );
        assert!(refusal(format!(r#"{{"p": [{{{context}}}], {context}}}"#)).contains("32 KiB"));
        assert!(super::super::json_ld::check_context_file(r#"{"p": "urn:p"}"#).is_err());
    }

    #[test]
    fn xml_is_refused() {
        let error = messages().elements(b"<!DOCTYPE", Some("application/rdf+xml"), "m").err();
        assert!(error.unwrap().message.contains("only from files"));
    }

    #[test]
    #[cfg(feature = "json-ld")]
    fn no_mutation_of_a_message_panics() {
        let seeds = [
            r#"{"@context": ["urn:known", {"e": "urn:e/", "a": {"@id": "e:a", "@type": "@id"},
                "l": {"@container": "@list", "@context": {"r": {"@reverse": "a"}}}}], "@id": "g", "at": "T01Z",
                "@graph": [{"@type": "e:C", "a": "b\"", "l": [1.5, {"r": {"p": {"@value": "x", "@language": "en"}}}]}]}"#,
            "@prefix e: <urn:> . e:g { [] e:p ( 1 'a'@en ) ; e:at 'T02Z' } e:g e:at 'T05Z' .",
        ];
        let (mut valid, mut all) = (0, 0);
        for mut random in crate::table::tests::rounds(3000) {
            let parts = random.choice(seeds).unwrap().split_inclusive(['"', ' ']);
            let mut parts = Vec::from_iter(parts);
            for _ in 0..random.usize(1..3) {
                let at = random.usize(..parts.len());
                parts[at] = parts[random.usize(..parts.len())];
            }
            valid += usize::from(read(&parts.concat()).is_ok());
            all += 1;
        }
        assert!(0 < valid && valid < all);
    }
}
