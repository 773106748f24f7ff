//! RDF's syntaxes: their names, and one way to parse any of them.

use crate::spec::{Common, in_written_order};
use crate::text::read_text;
use crate::toml_file::TomlFile;
use eywa_model::{Diagnostic, Place, Result};
use eywa_syntax::BASE;
use oxrdf::{GraphName, Quad, Triple};
use oxttl::{NQuadsParser, TriGParser, TurtleParseError, TurtleParser};
use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RdfSyntax {
    /// N-Triples is a part of it.
    Turtle,
    Xml,
    TriG,
    NQuads,
    JsonLd,
}

/// The JSON-LD contexts that a document may have.
#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "json-ld"), expect(dead_code))]
pub(super) struct Contexts {
    /// The text of each that it may name by its IRI.
    pub named: Arc<BTreeMap<String, String>>,
    /// The most bytes of those that it writes out around one node.
    pub max_written: usize,
}

/// Why a text is not valid, and where: at a line and a column, or at an offset in XML.
pub(super) enum SyntaxFault {
    Unreadable(std::io::Error),
    At(String, u64, u64),
    AtOffset(String, u64),
}

pub(super) type Quads<'a> = Box<dyn Iterator<Item = Result<Quad, SyntaxFault>> + 'a>;

impl Default for Contexts {
    fn default() -> Self {
        Self { named: Arc::default(), max_written: usize::MAX }
    }
}

impl Contexts {
    /// Reads the files of the key `contexts`.
    pub fn new(keys: &Common<'_>, file: &TomlFile) -> Result<Self> {
        let mut named = BTreeMap::new();
        for (iri, path) in in_written_order(keys.contexts) {
            let text = read_text(&file.existing(path)?)?;
            #[cfg(feature = "json-ld")]
            super::json_ld::check_context_file(&text).map_err(|why| {
                file.error(path, format!("this file is no JSON-LD context: {why}"))
                    .help("save the JSON that its IRI gives for `Accept: application/ld+json`")
            })?;
            named.insert(iri.get_ref().clone(), text);
        }
        Ok(Self { named: named.into(), ..Self::default() })
    }
}

impl RdfSyntax {
    /// The syntax with this name, file extension or media type.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.split(';').next()?.trim().to_lowercase().replace(['-', '_', ' '], "");
        Some(match &*name {
            "ttl"
            | "n3"
            | "nt"
            | "turtle"
            | "ntriples"
            | "text/turtle"
            | "text/n3"
            | "application/ntriples"
            | "application/xturtle" => Self::Turtle,
            "rdf" | "owl" | "xml" | "rdfxml" | "application/rdf+xml" => Self::Xml,
            "trig" | "application/trig" => Self::TriG,
            "nq" | "nquads" | "application/nquads" => Self::NQuads,
            "jsonld" | "application/ld+json" => Self::JsonLd,
            _ => return None,
        })
    }

    /// The one that the key `format` names.
    pub fn of_key(keys: &Common<'_>) -> Option<Self> {
        Self::named(keys.format.as_ref()?.get_ref())
    }

    pub(super) fn quads<'a>(self, text: impl Read + 'a, contexts: &Contexts) -> Result<Quads<'a>> {
        let bad_base = |error| Diagnostic::new(format!("<{BASE}> is no base for IRIs: {error}"));
        let unnamed = |triple: Triple| triple.in_graph(GraphName::DefaultGraph);
        Ok(match self {
            Self::Turtle => {
                let triples =
                    TurtleParser::new().with_base_iri(BASE).map_err(bad_base)?.for_reader(text);
                Box::new(triples.map(move |next| next.map(unnamed).map_err(turtle_fault)))
            }
            Self::TriG => {
                let quads =
                    TriGParser::new().with_base_iri(BASE).map_err(bad_base)?.for_reader(text);
                Box::new(quads.map(|next| next.map_err(turtle_fault)))
            }
            Self::NQuads => Box::new(
                NQuadsParser::new().for_reader(text).map(|next| next.map_err(turtle_fault)),
            ),
            Self::Xml => {
                let mut triples = oxrdfxml::RdfXmlParser::new()
                    .with_base_iri(BASE)
                    .map_err(bad_base)?
                    .for_reader(text);
                Box::new(std::iter::from_fn(move || {
                    Some(triples.next()?.map(unnamed).map_err(|error| match error {
                        oxrdfxml::RdfXmlParseError::Io(error) => SyntaxFault::Unreadable(error),
                        error => {
                            SyntaxFault::AtOffset(error.to_string(), triples.buffer_position())
                        }
                    }))
                }))
            }
            #[cfg(feature = "json-ld")]
            Self::JsonLd => super::json_ld::quads(text, contexts.clone())?,
            #[cfg(not(feature = "json-ld"))]
            Self::JsonLd => {
                let _ = contexts;
                return Err(Diagnostic::new("this program was built without JSON-LD")
                    .help("build it with --features json-ld"));
            }
        })
    }

    pub(super) fn invalid(self, cause: &str, place: Place, way_out: &str) -> Diagnostic {
        let name = match self {
            Self::Turtle => "Turtle",
            Self::Xml => "RDF/XML",
            Self::TriG => "TriG",
            Self::NQuads => "N-Quads",
            Self::JsonLd => "JSON-LD",
        };
        let help = if cause.to_lowercase().contains("utf-8") {
            "save the file as UTF-8, or name its encoding, as in encoding = \"windows-1252\""
        } else {
            way_out
        };
        Diagnostic::new(format!("this is not valid {name}: {cause}")).at(place).help(help)
    }
}

fn turtle_fault(error: TurtleParseError) -> SyntaxFault {
    match error {
        TurtleParseError::Io(error) => SyntaxFault::Unreadable(error),
        TurtleParseError::Syntax(error) => {
            let start = error.location().start;
            SyntaxFault::At(error.message().into(), start.line + 1, start.column + 1)
        }
    }
}
