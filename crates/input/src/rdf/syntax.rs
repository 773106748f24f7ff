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

/// The text of each JSON-LD context that a document may name by its IRI.
pub(super) type Contexts = Arc<BTreeMap<String, String>>;

/// Why a text is not valid, and where: at a line and a column, or at an offset in XML.
pub(super) enum SyntaxFault {
    Unreadable(std::io::Error),
    At(String, u64, u64),
    AtOffset(String, u64),
}

pub(super) type Quads<'a> = Box<dyn Iterator<Item = Result<Quad, SyntaxFault>> + 'a>;

pub(super) fn contexts(keys: &Common<'_>, file: &TomlFile) -> Result<Contexts> {
    let entries = in_written_order(keys.contexts).into_iter();
    let read =
        entries.map(|(iri, path)| Ok((iri.get_ref().clone(), read_text(&file.existing(path)?)?)));
    read.collect::<Result<_>>().map(Arc::new)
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
            Self::JsonLd => json_ld(text, contexts.clone())?,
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

#[cfg(feature = "json-ld")]
fn json_ld<'a>(text: impl Read + 'a, contexts: Contexts) -> Result<Quads<'a>> {
    use oxjsonld::{JsonLdParseError, JsonLdParser, JsonLdRemoteDocument};
    let parser = JsonLdParser::new()
        .with_base_iri(BASE)
        .map_err(|error| Diagnostic::new(error.to_string()))?;
    let quads = parser.for_reader(Shallow::new(text)).with_load_document_callback(move |iri, _| {
        let unknown = || format!("Eywa fetches nothing; save it, and add contexts = {{ \"{iri:.200}\" = \"FILE\" }} to the node file");
        let document = contexts.get(iri).ok_or_else(unknown)?.clone().into_bytes();
        Ok(JsonLdRemoteDocument { document, document_url: iri.into() })
    });
    Ok(Box::new(quads.map(|next| {
        next.map_err(|error| match error {
            JsonLdParseError::Io(error) => SyntaxFault::Unreadable(error),
            JsonLdParseError::Syntax(error) => {
                let (line, column) =
                    error.location().map_or((0, 0), |at| (at.start.line + 1, at.start.column + 1));
                SyntaxFault::At(error.to_string(), line, column)
            }
        })
    })))
}

#[cfg(not(feature = "json-ld"))]
fn json_ld<'a>(_: impl Read + 'a, _: Contexts) -> Result<Quads<'a>> {
    Err(Diagnostic::new("this program was built without JSON-LD")
        .help("build it with --features json-ld"))
}

/// JSON that fails to be read once it nests deeply, since the parser recurses through a context.
#[cfg(feature = "json-ld")]
struct Shallow<R> {
    text: R,
    depth: usize,
    in_string: bool,
    is_escaped: bool,
}

#[cfg(feature = "json-ld")]
impl<R> Shallow<R> {
    const MAX_DEPTH: usize = 64;

    fn new(text: R) -> Self {
        Self { text, depth: 0, in_string: false, is_escaped: false }
    }
}

#[cfg(feature = "json-ld")]
impl<R: Read> Read for Shallow<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let count = self.text.read(buffer)?;
        for byte in &buffer[..count] {
            match (byte, self.in_string) {
                _ if std::mem::take(&mut self.is_escaped) => {}
                (b'"', _) => self.in_string = !self.in_string,
                (b'\\', true) => self.is_escaped = true,
                (b'{' | b'[', false) if self.depth == Self::MAX_DEPTH => {
                    return Err(std::io::Error::other(format!(
                        "it has more than {} open brackets",
                        self.depth
                    )));
                }
                (b'{' | b'[', false) => self.depth += 1,
                (b'}' | b']', false) => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
        Ok(count)
    }
}
