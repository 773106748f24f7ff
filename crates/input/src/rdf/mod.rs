//! Files that are RDF already, as rows of subject, predicate and object.

mod elements;
mod rows;
mod terms;
#[cfg(test)]
mod tests;
mod triples;
mod usual;

pub(crate) use rows::Elements;

use crate::spec::Common;
use crate::toml_file::TomlFile;
use crate::{table, text};
use encoding_rs::Encoding;
use eywa_model::{Diagnostic, Place, Result, Value};
use oxrdf::{GraphName, Quad, Term, Triple};
use oxrdfxml::{RdfXmlParseError, RdfXmlParser};
use oxttl::{NQuadsParser, TriGParser, TurtleParseError, TurtleParser};
use std::path::{Path, PathBuf};
use terms::Blanks;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Syntax {
    Turtle,
    Xml,
    TriG,
    NQuads,
}

#[derive(Clone, Debug)]
pub(crate) struct RdfFile {
    path: PathBuf,
    syntax: Syntax,
    encoding: Option<&'static Encoding>,
    /// Sets this file's blank nodes apart from those of other streams and graphs.
    origin: u64,
}

/// What takes the statements of a file.
trait Sink {
    /// Takes a triple, and the name of its graph unless that is the default one, as [`terms`].
    fn add(&mut self, triple: [&[u8]; 3], graph: Option<&[u8]>) -> Result<()>;
}

impl RdfFile {
    /// `None` if the file's name is not that of an RDF file.
    pub fn new(path: &Path, keys: &Common<'_>, file: &TomlFile) -> Result<Option<Self>> {
        let Some(syntax) = syntax(path) else { return Ok(None) };
        let encoding = table::encoding(keys.encoding, file)?;
        let origin = eywa_model::origin(&[&keys.resolved_iri(file)?]);
        Ok(Some(Self { path: path.to_owned(), syntax, encoding, origin }))
    }

    pub fn has_graphs(&self) -> bool {
        matches!(self.syntax, Syntax::TriG | Syntax::NQuads)
    }

    /// A new sink that has had all the statements.
    fn read<S: Sink>(&self, new_sink: impl Fn() -> S) -> Result<S> {
        if self.syntax != Syntax::Xml {
            let (text, mut sink) = (text::open(&self.path, self.encoding)?, new_sink());
            if usual::read(text, self.syntax, Blanks::new(self.origin), &mut sink)? {
                return Ok(sink);
            }
        }
        let mut sink = new_sink();
        self.read_any(&mut sink).map(|()| sink)
    }

    fn read_any(&self, sink: &mut impl Sink) -> Result<()> {
        let (mut blanks, mut name) = (Blanks::new(self.origin), Vec::new());
        let mut triple: [Vec<u8>; 3] = Default::default();
        for quad in self.quads()? {
            let Quad { subject, predicate, object, graph_name } = quad?;
            let graph = match graph_name {
                GraphName::NamedNode(iri) => Some(Value::iri(iri.as_str())),
                GraphName::BlankNode(blank) => Some(blanks.value(&blank)),
                GraphName::DefaultGraph => None,
            };
            graph.iter().for_each(|graph| terms::encode(graph, &mut name));
            for (term, bytes) in
                [subject.into(), predicate.into(), object].into_iter().zip(&mut triple)
            {
                match term {
                    Term::BlankNode(blank) => terms::encode(&blanks.value(&blank), bytes),
                    term => terms::encode(&Value::from_term(term.as_ref()), bytes),
                }
            }
            sink.add(triple.each_ref().map(Vec::as_slice), graph.map(|_| &name[..]))?;
        }
        Ok(())
    }

    fn quads(&self) -> Result<Box<dyn Iterator<Item = Result<Quad>> + '_>> {
        let (text, base) = (text::open(&self.path, self.encoding)?, eywa_syntax::BASE);
        let bad_base = |error| Diagnostic::new(format!("<{base}> is no base for IRIs: {error}"));
        let unnamed = |triple: Triple| triple.in_graph(GraphName::DefaultGraph);
        Ok(match self.syntax {
            Syntax::Turtle => {
                let triples =
                    TurtleParser::new().with_base_iri(base).map_err(bad_base)?.for_reader(text);
                Box::new(
                    triples.map(move |next| next.map(unnamed).map_err(|e| self.turtle_error(e))),
                )
            }
            Syntax::TriG => {
                let quads =
                    TriGParser::new().with_base_iri(base).map_err(bad_base)?.for_reader(text);
                Box::new(quads.map(|next| next.map_err(|error| self.turtle_error(error))))
            }
            Syntax::NQuads => {
                let quads = NQuadsParser::new().for_reader(text);
                Box::new(quads.map(|next| next.map_err(|error| self.turtle_error(error))))
            }
            Syntax::Xml => {
                let mut triples =
                    RdfXmlParser::new().with_base_iri(base).map_err(bad_base)?.for_reader(text);
                Box::new(std::iter::from_fn(move || {
                    let next = triples.next()?.map(unnamed);
                    Some(next.map_err(|error| self.xml_error(error, triples.buffer_position())))
                }))
            }
        })
    }

    fn turtle_error(&self, error: TurtleParseError) -> Diagnostic {
        match error {
            TurtleParseError::Io(error) => text::unreadable(&self.path, &error),
            TurtleParseError::Syntax(error) => {
                let start = error.location().start;
                self.invalid(error.message(), start.line + 1, start.column + 1)
            }
        }
    }

    fn xml_error(&self, error: RdfXmlParseError, offset: u64) -> Diagnostic {
        use std::io::{BufRead, BufReader, Read};
        let lines_before = |text: text::Text| {
            BufReader::new(text.take(offset)).split(b'\n').map_while(Result::ok).count() as u64
        };
        match error {
            RdfXmlParseError::Io(error) => text::unreadable(&self.path, &error),
            RdfXmlParseError::Syntax(error) => {
                let line = text::open(&self.path, self.encoding).map_or(0, lines_before);
                self.invalid(&error.to_string(), line, 0)
            }
        }
    }

    fn invalid(&self, cause: &str, line: u64, column: u64) -> Diagnostic {
        let syntax = match self.syntax {
            Syntax::Turtle => "Turtle",
            Syntax::Xml => "RDF/XML",
            Syntax::TriG => "TriG",
            Syntax::NQuads => "N-Quads",
        };
        let help = if cause.to_lowercase().contains("utf-8") {
            "save the file as UTF-8, or name its encoding, as in encoding = \"windows-1252\""
        } else {
            "correct the file; the end of its name says which syntax it is read in"
        };
        Diagnostic::new(format!("this is not valid {syntax}: {cause}"))
            .at(Place::new(self.path.display(), line, column))
            .help(help)
    }
}

fn syntax(path: &Path) -> Option<Syntax> {
    match text::extension(path).as_str() {
        "ttl" | "n3" | "nt" => Some(Syntax::Turtle),
        "rdf" | "owl" | "xml" => Some(Syntax::Xml),
        "trig" => Some(Syntax::TriG),
        "nq" | "nquads" => Some(Syntax::NQuads),
        _ => None,
    }
}

pub(crate) fn is_rdf(path: &Path) -> bool {
    syntax(path).is_some()
}
