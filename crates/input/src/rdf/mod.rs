//! Files and messages that are RDF already, as rows of subject, predicate and object.

mod elements;
#[cfg(feature = "json-ld")]
mod json_ld;
mod messages;
mod rows;
mod syntax;
mod terms;
#[cfg(test)]
mod tests;
mod triples;
mod usual;

pub(crate) use messages::RdfMessages;
pub(crate) use rows::Elements;
pub(crate) use syntax::RdfSyntax;

use crate::spec::Common;
use crate::toml_file::TomlFile;
use crate::{table, text};
use encoding_rs::Encoding;
use eywa_model::{Diagnostic, Place, Result, Value};
use oxrdf::{GraphName, Quad, Term};
use std::path::{Path, PathBuf};
use syntax::{Contexts, SyntaxFault};
use terms::Blanks;

#[derive(Clone, Debug)]
pub(crate) struct RdfFile {
    path: PathBuf,
    syntax: RdfSyntax,
    contexts: Contexts,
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
    /// `None` unless the file's name or the key `format` says that it is RDF.
    pub fn new(path: &Path, keys: &Common<'_>, file: &TomlFile) -> Result<Option<Self>> {
        let Some(syntax) = RdfSyntax::of_key(keys).or(syntax(path)) else { return Ok(None) };
        let encoding = table::encoding(keys.encoding, file)?;
        let origin = eywa_model::origin(&[&keys.resolved_iri(file)?]);
        Ok(Some(Self {
            path: path.to_owned(),
            syntax,
            contexts: Contexts::new(keys, file)?,
            encoding,
            origin,
        }))
    }

    pub fn has_graphs(&self) -> bool {
        matches!(self.syntax, RdfSyntax::TriG | RdfSyntax::NQuads | RdfSyntax::JsonLd)
    }

    /// A new sink that has had all the statements.
    fn read<S: Sink>(&self, new_sink: impl Fn() -> S) -> Result<S> {
        if !matches!(self.syntax, RdfSyntax::Xml | RdfSyntax::JsonLd) {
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
        for quad in self.syntax.quads(text::open(&self.path, self.encoding)?, &self.contexts)? {
            let Quad { subject, predicate, object, graph_name } =
                quad.map_err(|fault| self.error(fault))?;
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

    fn error(&self, fault: SyntaxFault) -> Diagnostic {
        use std::io::{BufRead, BufReader, Read};
        let (cause, line, column) = match fault {
            SyntaxFault::Unreadable(error) => return text::unreadable(&self.path, &error),
            SyntaxFault::At(cause, line, column) => (cause, line, column),
            SyntaxFault::AtOffset(cause, offset) => {
                let lines_before = |text: text::Text| {
                    BufReader::new(text.take(offset)).split(b'\n').map_while(Result::ok).count()
                        as u64
                };
                (cause, text::open(&self.path, self.encoding).map_or(0, lines_before), 0)
            }
        };
        let way_out = "correct the file; the end of its name says which syntax it is read in";
        self.syntax.invalid(&cause, Place::new(self.path.display(), line, column), way_out)
    }
}

fn syntax(path: &Path) -> Option<RdfSyntax> {
    RdfSyntax::named(&text::extension(path))
}

pub(crate) fn is_rdf(path: &Path) -> bool {
    syntax(path).is_some()
}
